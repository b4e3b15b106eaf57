/* The pool's latest events, for `fallow top`. They live in memory; the daemon's log is the lasting record. */
#pragma once

#include "coordinator/pool.h"

/* For admins. It goes to the log too. */
void coord_event_log(struct coord_pool *pool, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* For admins, and for that user. */
void coord_event_note(struct coord_pool *pool, uint32_t user, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Appends an Event for each that `who` may see, the oldest first. */
void coord_events_list(const struct coord_pool *pool, const struct coord_member *who, GString *out_list);
