/* What the dashboard answers. A page checks its pass and reads on the store's lane, and is written on the
 * loop. */
#pragma once

#include "coordinator/peers/week.h"
#include "coordinator/store/harvest.h"
#include "coordinator/store/passes.h"
#include "coordinator/store/supply.h"
#include "coordinator/web/http.h"
#include "coordinator/web/web.h"
#include "view/json.h"

struct coord_web {
    struct coord_pool *pool;
    struct coord_http *server;
    msg_WebPass place; /* its host, port and scheme */
    char cookie_name[32];
    double start_unix_s;
    struct wire_timer sample;
    struct coord_turns turns; /* of all visitors */
};

struct coord_visit {
    struct coord_request request; /* `who` is the visitor, and `job` the number in the path */
    struct coord_exchange *exchange;
    const struct coord_page *page;
    char secret[COORD_PASS_BYTES];
    double now_unix_s;
    /* What pages read, besides the request's `out` and `status`. */
    GString *list;
    GArray *harvests;
    struct coord_supply *supply;
};

struct coord_page {
    const char *method, *path; /* a path that ends with a slash takes a job's number */
    msg_PassKind pass;
    void (*read)(struct coord_visit *visit, struct coord_store *store);
    void (*write)(struct coord_visit *visit); /* and replies */
};

extern const struct coord_page coord_page_login, coord_page_logout, coord_page_pool, coord_page_machines,
    coord_page_jobs, coord_page_job, coord_page_harvest, coord_page_forecasts, coord_page_metrics;

/* ---- routes.c */

void coord_web_route(void *web, struct coord_exchange *exchange, const char *method, const char *path);

/* Adds who is looking, and when. Releases `object`. */
void coord_visit_reply_json(struct coord_visit *visit, json_t *object);

/* ---- assets.c */

/* Replies with one of the files in pages/, or returns false. */
bool coord_asset_serve(struct coord_exchange *exchange, const char *path);

/* ---- census.c */

/* Of the agents that someone may use. Only those that are connected count, except in `states`. */
struct coord_census {
    json_t *states; /* new: how many agents are in each */
    uint32_t n_connected, cores;
    msg_Offer totals;
};

/* `offers` is as from coord_store_list_agents(). */
struct coord_census coord_census_take(const struct coord_request *request, struct bytes offers);

/* Adds one to a member of a JSON object, which starts at 0. */
void coord_tally(json_t *counts, const char *key);

/* ---- capacity.c */

/* With fewer shared machines, their sum would show a user their owners' habits. */
#define COORD_CROWD_AGENTS 5

/* What agents expect together, and how well they have done so. */
struct coord_capacity {
    uint32_t n_agents, n_scored;
    bool is_withheld; /* shared agents are left out, being too few */
    double cores;
    double free_cores[COORD_WEEK_HOURS]; /* from the present hour on */
    double free_error, up_error;         /* mean squares, over the scored */
};

/* Of the agents that `who` may use and know that much of; with NULL, of the shared ones. */
void coord_capacity_sum(const struct coord_pool *pool, const struct coord_member *who, double now_unix_s,
                        struct coord_capacity *out_capacity);
json_t *coord_capacity_json(const struct coord_visit *visit);

/* From now on, keeps the pool's supply in the store. */
void coord_capacity_start_recording(struct coord_web *web);
