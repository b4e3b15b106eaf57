/* The files of pages/, which the assembler puts into the program. They hold no data, so they need no login.
 */
#include "coordinator/web/page.h"

#define SCRIPT "text/javascript; charset=utf-8"

// clang-format off
#define ASSETS(X) \
    X(index, ".html", "text/html; charset=utf-8") \
    X(style, ".css", "text/css; charset=utf-8") \
    X(icon, ".svg", "image/svg+xml") \
    X(app, ".js", SCRIPT) \
    X(charts, ".js", SCRIPT) \
    X(dom, ".js", SCRIPT) \
    X(forecasts, ".js", SCRIPT) \
    X(format, ".js", SCRIPT) \
    X(gantt, ".js", SCRIPT) \
    X(harvest, ".js", SCRIPT) \
    X(jobs, ".js", SCRIPT) \
    X(machines, ".js", SCRIPT) \
    X(pool, ".js", SCRIPT)
// clang-format on

#define EMBED(name, suffix, type)                                                 \
    extern const char coord_asset_##name[] __attribute__((visibility("hidden"))); \
    __asm__(".pushsection .rodata\n"                                              \
            "coord_asset_" #name ":\n"                                            \
            ".incbin \"" PAGES_FOLDER "/" #name suffix "\"\n"                     \
            ".byte 0\n"                                                           \
            ".popsection");
#define LIST(name, suffix, type) {"/" #name suffix, type, coord_asset_##name},

ASSETS(EMBED)

static const struct asset {
    const char *path, *type, *text;
} assets[] = {ASSETS(LIST)};

bool coord_asset_serve(struct coord_exchange *exchange, const char *path)
{
    for (const struct asset *asset = assets; asset < assets + G_N_ELEMENTS(assets); asset++) {
        if (strcmp(strcmp(path, "/") == 0 ? "/index.html" : path, asset->path) == 0) {
            coord_http_reply(exchange,
                             (struct coord_reply){COORD_HTTP_OK, asset->type, bytes_of_text(asset->text)});
            return true;
        }
    }
    return false;
}
