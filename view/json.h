/* Jobs, failures and their parts as JSON. Every value that is returned is new. */
#pragma once

#include <jansson.h>

#include "wire/format/message.h"

/* A string, with invalid UTF-8 replaced. */
json_t *view_json_text(struct bytes text);

/* A number, to four places. */
json_t *view_json_share(double share);

/* A number, to the millisecond, or null. */
json_t *view_json_seconds(bool is_known, double seconds);

json_t *view_json_job(const msg_JobStatus *status);

/* `message` is its text for people. */
json_t *view_json_failure(const msg_Result *result, const char *message);

/* Sets seconds_left, seconds_left_low and seconds_left_high. */
void view_json_add_finish(json_t *object, const msg_Plan *plan);
