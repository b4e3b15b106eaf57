#include "dispatcher/draw/svg.h"

#include <errno.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"

GString *disp_svg_new(double width, double height)
{
    GString *svg = g_string_new(NULL);

    g_string_printf(svg,
                    "<svg xmlns='http://www.w3.org/2000/svg' width='%.0f' height='%.0f' "
                    "font-family='sans-serif' font-size='12'>\n"
                    "<rect width='100%%' height='100%%' fill='white'/>\n",
                    width, height);
    return svg;
}

void disp_svg_text(GString *svg, double x, double y, const char *attributes, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *printable = base_text_printable(bytes_of_text(raw));
    g_autofree char *text = g_markup_escape_text(printable, -1);
    g_string_append_printf(svg, "<text x='%.1f' y='%.1f' %s>%s</text>\n", x, y, attributes, text);
}

void disp_svg_box(GString *svg, double x, double y, double width, double height, const char *colour)
{
    g_string_append_printf(svg, "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'/>\n", x, y,
                           width, height, colour);
}

void disp_svg_save(GString *svg, const char *path)
{
    FILE *file = fopen(path, "we");

    if (!file || fprintf(file, "%s</svg>\n", svg->str) < 0 || fclose(file) != 0)
        base_die(BASE_EXIT_USAGE, "cannot write %s: %s.\nGive --svg another path.", path, g_strerror(errno));
    g_string_free(svg, TRUE);
}
