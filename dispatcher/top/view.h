/* What `fallow top` shows, as lines of printable text. */
#pragma once

#include "wire/format/message.h"

enum disp_top_pane {
    DISP_TOP_JOBS,
    DISP_TOP_AGENTS,
    DISP_TOP_EVENTS,
    DISP_TOP_N_PANES
};

struct disp_top_view {
    char *summary;
    char **panes[DISP_TOP_N_PANES]; /* each a heading and its rows */
    GArray *jobs;                   /* of JobStatus with no spec: one for each row of that pane */
    GHashTable *paces;              /* by job */
};

/* The answers to QUERY_OFFER, QUERY_JOBS and QUERY_EVENTS. */
void disp_top_view_set(struct disp_top_view *view, const msg_Offer *offer, struct bytes jobs,
                       struct bytes events);
