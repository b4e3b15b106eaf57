/* Jobs and tasks, spelled for people. Strings that are not const are the caller's to free, and printable
 * whatever users put in them. */
#pragma once

#include "wire/format/template.h"

#define VIEW_NO_AGENT "no agent is connected and in service"
#define VIEW_NO_MATCH "no connected machine suits it"
#define VIEW_NO_STORAGE "your storage quota on the pool is full"
#define VIEW_NO_DESKTOP "no desktop is free"

const char *view_state_name(const msg_JobStatus *status);

/* That the job is held, or what it needs of an earlier job, with the user's next step; NULL if neither. */
char *view_restraint_text(const msg_JobStatus *status);

/* A job's command as it could be typed. */
char *view_command_text(const msg_JobSpec *spec);

/* The same, cut to fit a table. */
char *view_command_summary(const msg_JobSpec *spec);

/* One task's command, with its values filled in, and quoted where they need it. */
char *view_task_text(const msg_JobSpec *spec, struct wire_values values);

/* "task 3 (a.csv) failed on lab-7 with exit status 1" */
char *view_failure_text(const msg_Result *result);

/* The software that no connected machine has, and what to do; or NULL. */
char *view_lack_text(const msg_Plan *plan);

/* "tasks run only on machines with the shared folder /data", or NULL. */
char *view_site_text(const msg_Site *site);

static inline bool view_has_undelivered(const msg_JobStatus *status)
{
    /* The cursor of a job that was run again no longer counts its results. */
    return !status->collected && status->done + status->failed > (status->first_serial ? 0 : status->cursor);
}
