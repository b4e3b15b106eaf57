/* Which page a request is for, and whether its pass admits it. The store is asked each time, so a revocation
 * holds from the next request on. */
#include "base/clock.h"
#include "coordinator/web/page.h"

#define BEARER "Bearer "

static const struct coord_page *const pages[] = {
    &coord_page_login, &coord_page_logout,  &coord_page_pool,      &coord_page_machines, &coord_page_jobs,
    &coord_page_job,   &coord_page_harvest, &coord_page_forecasts, &coord_page_metrics,
};

static const char *const refusals[] = {
    [msg_PASS_LINK] = "That link has been used, or has expired. `fallow dashboard` prints a new one.\n",
    [msg_PASS_SESSION] = "You are not logged in. `fallow dashboard` prints a link that logs you in.\n",
    [msg_PASS_METRICS] =
        "Send the token from `fallow dashboard --metrics-token` as \"Authorization: Bearer TOKEN\".\n",
};

static int append_json(const char *text, size_t size, void *body)
{
    bytes_append(body, bytes_at(text, size));
    return 0;
}

void coord_visit_reply_json(struct coord_visit *visit, json_t *object)
{
    const struct coord_member *who = &visit->request.who;
    g_autoptr(GString) body = g_string_new(NULL);

    json_object_set_new(object, "now", json_real(visit->now_unix_s));
    json_object_set_new(object, "viewer",
                        json_pack("{so sb}", "name", view_json_text(bytes_of_text(who->name)), "admin",
                                  who->role == msg_ROLE_ADMIN));
    json_dump_callback(object, append_json, body, JSON_COMPACT | JSON_REAL_PRECISION(13));
    json_decref(object);
    coord_http_reply(visit->exchange,
                     (struct coord_reply){COORD_HTTP_OK, "application/json", bytes_of(body)});
}

static void read_page(struct coord_request *request, struct coord_store *store)
{
    struct coord_visit *visit = (struct coord_visit *)request;

    if (coord_store_find_pass(store, visit->secret, visit->page->pass, visit->now_unix_s, &request->who))
        visit->page->read(visit, store);
}

static void write_page(struct coord_request *request)
{
    struct coord_visit *visit = (struct coord_visit *)request;

    if (request->who.role == msg_ROLE_NONE)
        coord_http_refuse(visit->exchange, COORD_HTTP_UNAUTHORIZED, refusals[visit->page->pass]);
    else
        visit->page->write(visit);
    buffer_free(visit->list);
    g_array_unref(visit->harvests);
    g_free(visit->supply);
}

/* Only a session is a cookie: no other site can have a browser send an Authorization header here. */
static const char *secret_of(const struct coord_web *web, struct coord_exchange *exchange, msg_PassKind kind)
{
    const char *header = coord_http_header(exchange, "Authorization");

    if (kind == msg_PASS_SESSION)
        return coord_http_cookie(exchange, web->cookie_name);
    return g_ascii_strncasecmp(header, BEARER, strlen(BEARER)) == 0 ? header + strlen(BEARER) : "";
}

static void visit_page(struct coord_web *web, struct coord_exchange *exchange, const struct coord_page *page,
                       uint64_t job)
{
    const char *secret = secret_of(web, exchange, page->pass);

    if (strlen(secret) != COORD_PASS_BYTES - 1) {
        coord_http_refuse(exchange, COORD_HTTP_UNAUTHORIZED, refusals[page->pass]);
        return;
    }

    struct coord_visit *visit = coord_request_new(sizeof *visit, web->pool, NULL, NULL);
    visit->request.job = job;
    visit->request.turns = &web->turns;
    visit->exchange = exchange;
    visit->page = page;
    visit->now_unix_s = base_unix_s();
    visit->list = g_string_new(NULL);
    visit->harvests = g_array_new(FALSE, FALSE, sizeof(struct coord_user_harvest));
    memcpy(visit->secret, secret, COORD_PASS_BYTES);
    coord_request_submit(&visit->request, read_page, write_page);
}

static const struct coord_page *page_at(const char *path, guint64 *out_job)
{
    for (size_t i = 0; i < G_N_ELEMENTS(pages); i++) {
        const char *own = pages[i]->path;
        if (g_str_has_suffix(own, "/")
                ? g_str_has_prefix(path, own) &&
                      g_ascii_string_to_unsigned(path + strlen(own), 10, 1, INT64_MAX, out_job, NULL)
                : strcmp(path, own) == 0)
            return pages[i];
    }
    return NULL;
}

/* To a cookie's SameSite, another port of this host is no other site. */
static bool is_from_elsewhere(struct coord_exchange *exchange)
{
    const char *site = coord_http_header(exchange, "Sec-Fetch-Site");

    return *site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0;
}

void coord_web_route(void *web, struct coord_exchange *exchange, const char *method, const char *path)
{
    guint64 job = 0;
    const struct coord_page *page = page_at(path, &job);

    if (strcmp(strcmp(method, "HEAD") == 0 ? "GET" : method, page ? page->method : "GET") != 0)
        coord_http_refuse(exchange, COORD_HTTP_WRONG_METHOD, "That method is not for this page.\n");
    else if (page && is_from_elsewhere(exchange))
        coord_http_refuse(exchange, COORD_HTTP_FORBIDDEN, "Only the dashboard's own pages may ask this.\n");
    else if (page)
        visit_page(web, exchange, page, job);
    else if (!coord_asset_serve(exchange, path))
        coord_http_refuse(exchange, COORD_HTTP_NOT_FOUND, "There is no such page.\n");
}
