/* What fallow reads back from a disk. */
#include <math.h>
#include <unistd.h>

#include "dispatcher/deliver/ledger.h"
#include "dispatcher/plugin/plugin.h"
#include "sched-core/cost/cost.h"
#include "tests/fuzz/fuzz.h"
#include "wire/files/hash.h"

/* Whatever the file held, a page that is added after reading it can be read. */
static bool parse_ledger(struct bytes input)
{
    const msg_JobSpec spec = {0};
    struct disp_ledger ledger;

    disp_ledger_init(&ledger, &spec, "/");
    g_autofree char *folder = g_path_get_dirname(ledger.path);
    g_mkdir_with_parents(folder, 0700);
    fuzz_write(ledger.path, input);

    g_autoptr(GString) before = disp_ledger_read(&spec, "/");
    disp_ledger_note_result(&ledger, &(msg_Result){0}, true);
    disp_ledger_commit(&ledger);
    g_autoptr(GString) after = disp_ledger_read(&spec, "/");
    assert(after->len > before->len && memcmp(after->str, input.data, before->len) == 0);
    return before->len == input.size;
}

static void make_ledger(GString *out)
{
    g_autoptr(GString) entries = g_string_new(NULL);

    WIRE_LIST_ADD(entries, LedgerEntry, (&(msg_LedgerEntry){1, 2, true, 3, bytes_of_text("\3out")}));
    for (int page = 1; page <= 2; page++)
        WIRE_LIST_ADD(out, LedgerPage, (&(msg_LedgerPage){page, page, bytes_of(entries)}));
}

/* One slot holds the input as it is, and one holds it behind the right hash. */
static bool parse_round(struct bytes input)
{
    struct disp_record record = {(char *)fuzz_path("")};
    g_autoptr(GString) slot = g_string_set_size(g_string_new(NULL), WIRE_HASH_BYTES);
    msg_SavedRound round;

    wire_hash_bytes(input, (uint8_t *)slot->str);
    bytes_append(slot, bytes_at(&(uint64_t){GUINT64_TO_LE(input.size)}, sizeof(uint64_t)));
    bytes_append(slot, input);
    fuzz_write(fuzz_path("a"), input);
    fuzz_write(fuzz_path("b"), bytes_of(slot));

    bool is_loaded = disp_record_load(&record, &round);
    assert(is_loaded == WIRE_DECODE(input, SavedRound, &round));
    buffer_free(record.storage);
    return is_loaded;
}

static void make_round(GString *out)
{
    wire_encode(out, &msg_SavedRound_msg,
                &(msg_SavedRound){.serial = 3,
                                  .count = 1,
                                  .share = 0.5F,
                                  .state = bytes_of_text("state"),
                                  .items = bytes_of_text("\4task")});
}

static struct sc_cost_model model;
static const struct sc_cost_agent agent = {.index = 1};

static struct sc_cost_task task_of(double size)
{
    struct sc_cost_task task = {0};

    sc_cost_task_set_number(&task, 0, size);
    return task;
}

/* The planner cannot work with a cost or a speed that is no number. */
static bool parse_model(struct bytes input)
{
    struct sc_cost_task task = task_of(7);

    if (!sc_cost_restore(&model, input.data, input.size))
        return false;
    sc_cost_learn_run(&model, &task, &agent, 2);
    assert(isfinite(sc_cost_predict(&model, &task).cost_s) && isfinite(sc_cost_speed(&model, &agent)));
    return true;
}

static void make_model(GString *out)
{
    sc_cost_init(&model, SC_COST_LAW);
    for (int size = 1; size < 10; size++) {
        struct sc_cost_task task = task_of(size);
        sc_cost_learn_run(&model, &task, &agent, (float)size);
    }
    bytes_append(out, bytes_at(&model, sc_cost_bytes(&model)));
}

const struct fuzz_target fuzz_stored[] = {
    {"ledger", parse_ledger, .make_seed = make_ledger, .may_leak = true},
    {"round", parse_round, .make_seed = make_round},
    {"model", parse_model, .make_seed = make_model},
    {NULL},
};
