/* A session about one of the user's own jobs, for commands that ask one thing after another. Each call
 * blocks, and ends the process if the pool refuses or is lost. */
#pragma once

#include "dispatcher/pool/client.h"
#include "wire/files/fetch.h"
#include "wire/files/serve.h"

struct disp_visit {
    struct disp_client *client;
    msg_JobStatus status; /* as it was at the start, with its spec */
    wire_locate *locate;  /* answers the coordinator's Wants; set it before naming any input */
    void *context;

    struct wire_fetcher *fetcher;
    struct wire_server *server;
    struct wire_lane *aside;
    pb_size_t awaited_tag;
    GString *status_storage, *answer_storage;
    msg_Message answer;
    int fetch_error;
};

/* `job` is 0 for the user's latest. A visit lasts as long as the process. */
struct disp_visit *disp_visit_open(uint64_t job);

/* The answer lasts until the next question. */
const msg_Message *disp_visit_ask(struct disp_visit *visit, const msg_Message *question,
                                  pb_size_t answer_tag);

/* Runs what may wait for long, such as a hash or a pager, on a lane, and keeps the link alive meanwhile. */
void disp_visit_aside(struct disp_visit *visit, wire_callback *work, void *context);

/* Calls `take` with each row of the range in order, holding one page at a time. With output, `take` may use
 * the visit; without, it runs aside. */
typedef void disp_row_taker(void *context, const msg_Row *row);
void disp_visit_rows(struct disp_visit *visit, msg_Rows range, disp_row_taker *take, void *context);

/* Writes to stdout or stderr, or ends the process. */
void disp_print_or_die(int fd, struct bytes data);

/* Fetches one of the job's files to `path`. Returns an error of wire_fetch(). */
int disp_visit_fetch(struct disp_visit *visit, const msg_Blob *blob, const char *path);

/* Turns this process into `fallow COMMAND JOB --into FOLDER`. */
_Noreturn void disp_hand_over(const char *command, uint64_t job, const char *folder);
