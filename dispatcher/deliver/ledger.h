/* What has come home of one command in one folder, over all its jobs: the file that --resume reads.
 * It is not synced, and a failure to write it is ignored: what it lacks only runs again. */
#pragma once

#include "wire/format/message.h"

struct disp_ledger {
    char *path; /* NULL: nothing is recorded */
    int64_t submitted_unix_ns;
    GString *entries, *paths; /* of the batch in hand, and of its task in hand */
};

void disp_ledger_init(struct disp_ledger *ledger, const msg_JobSpec *spec, const char *folder);

/* A result's pieces come first, and then the result. Pieces that no result follows are joined files. */
void disp_ledger_note_piece(struct disp_ledger *ledger, const msg_Piece *piece);
void disp_ledger_note_result(struct disp_ledger *ledger, const msg_Result *result, bool landed);

/* Records the results noted so far. Call it once their files are durable. */
void disp_ledger_commit(struct disp_ledger *ledger);

/* A new list of LedgerPage, the oldest first. */
GString *disp_ledger_read(const msg_JobSpec *spec, const char *folder);
