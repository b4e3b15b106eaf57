/* `fallow run --plugin`: the host of a plugin's dispatcher half. Everything here blocks, and what fails ends
 * the process with a message. */
#pragma once

#include <signal.h>

#include "dispatcher/pool/client.h"
#include "dispatcher/progress.h"
#include "dispatcher/submit/submit.h"
#include "wire/files/fetch.h"
#include "wire/format/plugin.h"

/* ---- library.c */

struct disp_plugin {
    const char *name; /* as typed */
    char *path;       /* absolute */
    const struct fallow_plugin *calls;
    GHashTable *values; /* by key */
    msg_Blob blob;      /* of its file, once it has a job */
};

/* Where fallow's own plugins are; a new string. */
char *disp_plugins_folder(void);

/* `name` is one of those, or a file. */
void disp_plugin_open(struct disp_plugin *plugin, const char *name);
void disp_plugin_take_keys(struct disp_plugin *plugin, char *const *words);

/* Prints its usage, and returns the exit status. */
int disp_plugin_describe(const char *name);

/* ---- job.c */

/* The feed gets the job's spec and shipment, and its frames the Inputs. */
void disp_plugin_make_job(struct disp_plugin *plugin, const struct disp_request *request,
                          const struct disp_client *pool, struct disp_feed *out_feed);

/* ---- record.c: what outlasts the process */

struct disp_record {
    char *folder;
    int lock_fd, slot_fds[3];
    int last_slot, synced_slot;
    int64_t synced_mono_ns;
    GString *storage;
};

/* The folder of a job's record; and of the latest with a recipe, or NULL. New strings. */
char *disp_record_folder(uint64_t recipe, int64_t submitted_unix_ns);
char *disp_record_find(uint64_t recipe);

/* Deletes the records that have long been left alone. */
void disp_records_sweep(void);

/* Takes over `folder`, making it if need be. False if another process has it. */
bool disp_record_open(struct disp_record *record, char *folder);

/* False if it holds no whole round. The round points into the record, until the next save. */
bool disp_record_load(struct disp_record *record, msg_SavedRound *out_round);
void disp_record_save(struct disp_record *record, msg_SavedRound *round);

/* The exit status with which its job ended, or -1 for none. A job that succeeds keeps no round. */
int disp_record_status(const struct disp_record *record);
void disp_record_set_status(const struct disp_record *record, int status);

/* ---- offer.c */

struct disp_offer {
    GArray *cores;        /* of struct fallow_core */
    GHashTable *machines; /* by number: how the job's tasks have fared there */
    int64_t asked_mono_ns;
};

void disp_offer_init(struct disp_offer *offer);

/* `machines` is a list of Machine; `most` bounds the cores unless it is 0. */
void disp_offer_set(struct disp_offer *offer, struct bytes machines, uint32_t most);
void disp_offer_note_result(struct disp_offer *offer, const msg_Result *result, float cost_s);

/* ---- courier.c: the talk with the pool. Calls that return false have lost the connection. */

struct disp_courier {
    struct disp_client *client;
    const struct disp_job *job;
    struct disp_shipment *shipment;
    struct disp_progress progress;
    void (*show)(void *context, const msg_Plan *plan);
    void *context;
    bool cancels; /* at Ctrl-C */
    void (*on_cancelled)(void *context);

    uint64_t id;                /* of the job; 0 until its first round is accepted */
    uint64_t tasks, first_kept; /* that the pool has */
    GHashTable *large;          /* by hash: the round's tasks that travel as files */

    struct wire_lane *hasher, *disk;
    struct wire_fetcher *fetcher;
    struct wire_server *server;
    struct wire_timer pause;
    GQueue answers; /* of encoded messages */
    GString *answer;
    unsigned n_fetching;
    int fetch_error;
    volatile sig_atomic_t signal_number;
};

void disp_courier_connect(struct disp_courier *courier);

/* The number of the job that was made from the same record and is still open, or 0. */
uint64_t disp_courier_find(struct disp_courier *courier);

/* Starts a new job; or goes on with one, and returns how that stands. */
void disp_courier_open(struct disp_courier *courier);
msg_JobStatus disp_courier_take_up(struct disp_courier *courier, uint64_t id);

/* Waits for the pool for as long as it takes. False if the job has been closed. */
bool disp_courier_reconnect(struct disp_courier *courier);

/* What these two give lasts until the next call. */
bool disp_courier_ask_offer(struct disp_courier *courier, double horizon_s, struct bytes *out_machines);
bool disp_courier_receive(struct disp_courier *courier, struct bytes *out_results);

/* Adds the round's tasks to the job. Either this or a pull comes before each receive. */
bool disp_courier_submit(struct disp_courier *courier, const msg_SavedRound *round, uint64_t n_taken);
void disp_courier_pull(struct disp_courier *courier, uint64_t task);

/* Brings the large outputs of a list of Result into `folder`, each named by its task. */
bool disp_courier_fetch(struct disp_courier *courier, struct bytes results, const char *folder);

/* Ends the job: after its last result, or at once. */
bool disp_courier_close(struct disp_courier *courier, msg_JobStatus *out_status);
void disp_courier_cancel(struct disp_courier *courier);

/* ---- guard.c: Ctrl-C and crashes inside the plugin's code */

/* Call it once the courier has connected. */
void disp_guard_init(struct disp_courier *guarded);
void disp_guard_set(bool is_on);

/* ---- background.c: --detach */

/* Returns only in a new process, whose stdout goes to the record. The caller's waits for the next function,
 * prints the job's number, and exits. */
void disp_background_enter(const char *folder);
void disp_background_announce(const char *folder, uint64_t job);

/* Shows what a background process has printed and `wait` has not. */
void disp_background_show(const char *folder);

/* ---- calls.c: what a plugin may ask of its host */

struct disp_host {
    struct fallow_job job; /* first: the plugin's calls bring only this */
    struct disp_plugin plugin;
    struct disp_feed feed;
    struct disp_courier courier;
    struct disp_record record;
    struct disp_offer offer;
    msg_SavedRound round; /* points into the next two */
    GString *items, *traits;
    GHashTable *written; /* paths */
    enum {
        DISP_STARTING,
        DISP_EMITTING,
        DISP_TAKING
    } stage;
    uint64_t n_taken, n_failed; /* of the round */
    struct bytes untaken_traits;
    bool is_detached;
};

void disp_host_init_calls(struct disp_host *host);

/* ---- rounds.c: both return the exit status */

int disp_plugin_run(const struct disp_request *request);

/* `fallow wait`, or with `again` `fallow retry`, for a plugin's job. */
int disp_plugin_go_on(const msg_JobStatus *status, bool again, bool detach);
