/* Jobs, tasks and tables, spelled for terminals and as JSON. Returned strings are the caller's to free, and
 * printable whatever users put in them. */
#pragma once

#include <jansson.h>

#include "wire/format/template.h"

#define DISP_TROUBLE "some files could not land where their tasks put them"
#define DISP_NO_AGENT "no agent is connected and in service"
#define DISP_NO_MATCH "no connected machine suits it"
#define DISP_NO_STORAGE "your storage quota on the pool is full"
#define DISP_NO_DESKTOP "no desktop is free"

const char *disp_state_name(const msg_JobStatus *status);
const char *disp_agent_state_name(const msg_AgentOffer *agent);

/* "12.5/s", "3.0/min" */
void disp_rate_append(GString *text, double per_s);

/* That the job is held, or what it needs of an earlier job, with the user's next step; NULL if neither. The
 * phrase lasts as long as the process, and equal ones have one address. */
const char *disp_restraint(const msg_JobStatus *status);

/* A job's command as it could be typed. */
char *disp_command_text(const msg_JobSpec *spec);

/* The same, cut to fit a table. */
char *disp_command_summary(const msg_JobSpec *spec);

/* One task's command, with its values filled in, and quoted where they need it. */
char *disp_task_text(const msg_JobSpec *spec, struct wire_values values);

/* "task 3 (a.csv) failed on lab-7 with exit status 1" */
char *disp_failure_text(const msg_Result *result);

/* The software that no connected machine has, and what to do, as a constant phrase; or NULL. */
const char *disp_lack_text(const msg_Plan *plan);

/* "tasks run only on machines with the shared folder /data", as a constant phrase; or NULL. */
const char *disp_site_text(const msg_Site *site);

/* Why a job is not advancing, as a constant phrase, or NULL. */
const char *disp_obstacle(const msg_Plan *plan);

void disp_report_cancelled(const msg_JobStatus *status);

static inline bool disp_has_undelivered(const msg_JobStatus *status)
{
    /* The cursor of a job that was run again no longer counts its results. */
    return !status->collected && status->done + status->failed > (status->first_serial ? 0 : status->cursor);
}

/* A new JSON string, with invalid UTF-8 replaced. */
json_t *disp_json_text(struct bytes text);

/* A new JSON number, to four places. */
json_t *disp_json_share(double share);

/* A new JSON number, to the millisecond, or null. */
json_t *disp_json_seconds(bool is_known, double seconds);

/* Prints and releases. */
void disp_json_print(json_t *value);

/* Lines whose cells are parted by tabs, as aligned columns. */
char *disp_table_text(const GString *table);
void disp_table_print(const GString *table);

/* Appends a cell of CSV. One that a spreadsheet would take for a formula gets a ' before it. */
void disp_csv_append(GString *out, const char *text);
