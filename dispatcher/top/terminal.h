/* The live screen of `fallow top`, and its keys. */
#pragma once

#include "dispatcher/top/view.h"

struct disp_top_terminal {
    const struct disp_top_view *view;
    enum disp_top_pane focus;
    int first_rows[DISP_TOP_N_PANES];  /* that are shown */
    uint64_t selected_job, doomed_job; /* the second awaits a yes */
    char *notice;                      /* for the last line, or NULL */
};

void disp_top_terminal_open(void);
void disp_top_terminal_close(void);
void disp_top_terminal_draw(struct disp_top_terminal *terminal);

/* Takes over `notice`, which may be NULL. */
void disp_top_terminal_tell(struct disp_top_terminal *terminal, char *notice);

/* Acts on the keys that have been pressed. False if it is time to leave. */
bool disp_top_terminal_take_keys(struct disp_top_terminal *terminal);
