/* Tables and messages for a terminal. Returned strings are the caller's to free, and
 * printable whatever users put in them. */
#pragma once

#include "view/agent.h"
#include "view/job.h"
#include "view/json.h"

#define DISP_TROUBLE "some files could not land where their tasks put them"

/* "12.5/s", "3.0/min" */
void disp_rate_append(GString *text, double per_s);

/* view_restraint_text(), as a phrase that lasts as long as the process; equal ones have one address. */
const char *disp_restraint(const msg_JobStatus *status);

/* view_failure_text(), with a hint if this machine's CPU may explain it. */
char *disp_failure_text(const msg_Result *result);

/* view_site_text(), likewise. */
const char *disp_site_text(const msg_Site *site);

/* Why a job is not advancing, as a constant phrase, or NULL. */
const char *disp_obstacle(const msg_Plan *plan);

void disp_report_cancelled(const msg_JobStatus *status);

/* Prints and releases. */
void disp_json_print(json_t *value);

/* Lines whose cells are parted by tabs, as aligned columns. */
char *disp_table_text(const GString *table);
void disp_table_print(const GString *table);

/* Appends a cell of CSV. One that a spreadsheet would take for a formula gets a ' before it. */
void disp_csv_append(GString *out, const char *text);
