/* A shared agent's history and speed, kept in SQLite, and the forecaster that learns from them. The history
 * never leaves the machine: the pool gets only the outlook. */
#include <errno.h>
#include <stdio.h>

#include "agentd/outlook/refresh.h"
#include "agentd/outlook/unowned.h"
#include "agentd/worker/machine/recorder.h"
#include "agentd/worker/worker.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/sql.h"
#include "sched-core/forecast/forecaster.h"

#define DATABASE "history.db"
#define DAMAGED DATABASE ".damaged"
/* How late a suspend can be noticed, and so misplaced. */
#define TICK_S 60
#define ROOM_MIN_BYTES (4 * MIB)

/* `value` is as in sched-core/forecast/history.h; `offset_s` gives the wall clock, which habits follow. */
static const char *const migrations[] = {
    "CREATE TABLE slot (start_unix_s INTEGER PRIMARY KEY, offset_s INTEGER NOT NULL, value INTEGER NOT NULL);"
    "CREATE TABLE speed (id INTEGER PRIMARY KEY, integer REAL NOT NULL, floating REAL NOT NULL, memory REAL "
    "NOT NULL)",
    NULL,
};

struct entry {
    int64_t start_unix_s;
    int32_t offset_s;
    uint8_t value;
};

struct agent_history {
    struct agent_worker *worker;
    struct wire_lane *lane;
    struct wire_timer tick;
    struct agent_recorder recorder;
    struct agent_refresh refresh;
    GArray *unsaved; /* of entry */
    struct sc_forecaster forecaster;
};

struct saving {
    struct wire_work work;
    struct agent_history *history;
    GArray *entries;
    msg_Speed speed;
    wire_callback *measured; /* if the speed is to be measured too */
    void *context;
};

static int32_t offset_at(time_t unix_s)
{
    struct tm local;

    tzset();
    return localtime_r(&unix_s, &local) ? (int32_t)local.tm_gmtoff : 0;
}

static struct agent_clocks read_clocks(void)
{
    return (struct agent_clocks){time(NULL), base_mono_ns() / NS_PER_S,
                                 base_clock_ns(CLOCK_BOOTTIME) / NS_PER_S};
}

/* ---- The database, which is open only while it is used: an idle agent must stay small. */

static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out_path)
{
    g_strlcpy(out_path, path, (gsize)size);
    return SQLITE_OK;
}

/* SQLite makes paths absolute, and the worker may not enter the folders above its own. */
static void use_relative_paths(void)
{
    static sqlite3_vfs vfs;

    vfs = *sqlite3_vfs_find("unix");
    vfs.zName = "relative";
    vfs.xFullPathname = keep_path;
    sqlite3_vfs_register(&vfs, true);
}

/* Asked before each use, because base_sql ends the process when it meets a bad page. */
static bool is_damaged(void)
{
    sqlite3 *db = NULL;
    sqlite3_stmt *check = NULL;
    int status = sqlite3_open_v2(DATABASE, &db, SQLITE_OPEN_READWRITE, NULL);

    if (status == SQLITE_OK)
        status = sqlite3_prepare_v2(db, "PRAGMA quick_check(1)", -1, &check, NULL);
    if (status == SQLITE_OK)
        status = sqlite3_step(check);
    if (status == SQLITE_ROW && strcmp(base_sql_text(check, 0), "ok") != 0)
        status = SQLITE_CORRUPT;
    sqlite3_finalize(check);
    sqlite3_close(db);
    return status == SQLITE_CORRUPT || status == SQLITE_NOTADB;
}

/* In place of any earlier one. SQLite discards a log that it finds beside a new database. */
static bool set_aside(void)
{
    bool is_moved = rename(DATABASE, DAMAGED) == 0;

    if (is_moved)
        base_warn(DATABASE " is damaged; it is now " DAMAGED ", and a new history begins.");
    else
        base_warn(DATABASE " is damaged, and cannot be set aside: %s.\nRemove it.", g_strerror(errno));
    return is_moved;
}

/* NULL if it cannot be opened, or the disk is full. That only costs the forecast some of its past. */
static struct base_sql *open_database(void)
{
    g_autofree char *why = NULL;
    struct base_sql *sql = NULL;
    struct statvfs disk;

    if (statvfs(".", &disk) == 0 && disk.f_bavail * disk.f_frsize >= ROOM_MIN_BYTES &&
        (!is_damaged() || set_aside()) && base_sql_open(DATABASE, migrations, &sql, &why) < 0)
        base_warn("%s", why);
    return sql;
}

static void run_saving(struct wire_work *work)
{
    struct saving *saving = (struct saving *)work;

    if (saving->measured)
        saving->speed = agent_speed_measure();
    struct base_sql *sql = open_database();
    if (!sql)
        return;

    SQL_RUN(sql, "BEGIN");
    for (guint i = 0; i < saving->entries->len; i++) {
        const struct entry *entry = &g_array_index(saving->entries, struct entry, i);
        SQL_RUN(sql, "INSERT OR REPLACE INTO slot VALUES (?, ?, ?)", SQL_INT(entry->start_unix_s),
                SQL_INT(entry->offset_s), SQL_INT(entry->value));
    }
    /* Bounded by count, not by age: a clock that is wrong for a moment must not erase the past. */
    SQL_RUN(sql,
            "DELETE FROM slot WHERE start_unix_s <= (SELECT start_unix_s FROM slot ORDER BY 1 DESC LIMIT 1 "
            "OFFSET ?)",
            SQL_INT(SC_HISTORY_SLOTS));
    if (saving->measured)
        SQL_RUN(sql, "INSERT OR REPLACE INTO speed VALUES (1, ?, ?, ?)", SQL_REAL(saving->speed.integer),
                SQL_REAL(saving->speed.floating), SQL_REAL(saving->speed.memory));
    SQL_RUN(sql, "COMMIT");
    base_sql_close(sql);
}

static void on_saved(struct wire_work *work)
{
    g_autofree struct saving *saving = (struct saving *)work;
    struct agent_worker *worker = saving->history->worker;

    g_array_unref(saving->entries);
    if (saving->measured) {
        agent_speed_adopt(&worker->facts, saving->speed);
        saving->measured(saving->context);
    }
    agent_uplink_tell_forecast(worker);
}

void agent_history_save(struct agent_history *history, wire_callback *measured, void *context)
{
    struct saving *saving = g_new(struct saving, 1);

    *saving = (struct saving){
        {run_saving, on_saved}, history, history->unsaved, .measured = measured, .context = context};
    history->unsaved = g_array_new(FALSE, FALSE, sizeof(struct entry));
    wire_lane_submit(history->lane, &saving->work);
}

static void learn(struct agent_history *history, struct entry entry)
{
    sc_forecaster_observe(&history->forecaster, (entry.start_unix_s + entry.offset_s) / SC_SLOT_S,
                          entry.value);
}

/* Returns the slot after the last one, or 0. Slots in the future are from a clock that was wrong. */
static int64_t replay(struct agent_history *history, struct base_sql *sql)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(sql, "SELECT * FROM slot WHERE start_unix_s < ? ORDER BY 1", SQL_INT(time(NULL)));
    int64_t end = 0;

    while (base_sql_row(row)) {
        struct entry entry = {sqlite3_column_int64(row, 0), sqlite3_column_int(row, 1),
                              (uint8_t)sqlite3_column_int(row, 2)};
        learn(history, entry);
        end = entry.start_unix_s / SC_SLOT_S + 1;
    }
    return end;
}

static void recall_speed(struct base_sql *sql, msg_Facts *facts)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(sql, "SELECT integer, floating, memory FROM speed");

    if (base_sql_row(row))
        agent_speed_adopt(facts, (msg_Speed){(float)sqlite3_column_double(row, 0),
                                             (float)sqlite3_column_double(row, 1),
                                             (float)sqlite3_column_double(row, 2)});
}

/* ---- Recording */

static void take_slot(void *context, int64_t slot, uint8_t value)
{
    struct agent_history *history = context;
    struct entry entry = {slot * SC_SLOT_S, offset_at(slot * SC_SLOT_S), value};

    /* The clock has been set back by more than daylight saving does, so what was learned lies in its future.
     */
    if (history->forecaster.history.end - slot > SC_DAY_SLOTS)
        history->forecaster.history.count = 0;
    learn(history, entry);
    g_array_append_val(history->unsaved, entry);
}

void agent_history_note(void *context)
{
    struct agent_history *history = context;
    struct agent_worker *worker = history->worker;
    float free_share =
        (float)agent_terms_limit(worker, worker->share.offered_cores) / (float)worker->options->cores;

    agent_recorder_advance(&history->recorder, read_clocks(), 1 - free_share);
    if (history->unsaved->len)
        agent_history_save(history, NULL, NULL);

    int64_t wait_s =
        agent_refresh_wait_s(&history->refresh, history->recorder.last.awake_s, history->recorder.load);
    if (wait_s == 0)
        agent_uplink_tell_forecast(worker);
    wire_timer_start(worker->loop, &history->tick, 1000 * (wait_s ? MIN(wait_s, TICK_S) : TICK_S));
}

static void ignore(void *unused)
{
}

struct agent_history *agent_history_open(struct agent_worker *worker)
{
    /* It tells of another machine's owner and speed. */
    if (worker->options->is_clone)
        unlink(DATABASE);

    struct agent_history *history = g_new0(struct agent_history, 1);
    int64_t end = 0;

    history->worker = worker;
    history->lane = wire_lane_new(worker->loop, "history");
    history->tick = (struct wire_timer){agent_history_note, history};
    history->unsaved = g_array_new(FALSE, FALSE, sizeof(struct entry));
    sc_forecaster_init(&history->forecaster, SC_METHOD_BLEND);
    use_relative_paths();

    struct base_sql *sql = open_database();
    if (sql) {
        end = replay(history, sql);
        recall_speed(sql, &worker->facts);
        base_sql_close(sql);
    }
    agent_recorder_start(&history->recorder, read_clocks(), end, take_slot, history);
    if (!worker->facts.has_speed)
        agent_history_save(history, ignore, NULL);
    return history;
}

/* ---- Telling */

msg_History agent_history_tell(const struct agent_history *history)
{
    const struct sc_history *past = &history->forecaster.history;

    return (msg_History){past->end - past->count, bytes_at(past->values, (size_t)past->count),
                         offset_at(time(NULL)), true, history->worker->facts};
}

/* With no owner, only the terms keep guests off, and those are known ahead. */
static float load_by_terms(const struct agent_worker *worker, int64_t slot)
{
    return 1 - (float)agent_terms_cores_at(worker, ((double)slot + 0.5) * SC_SLOT_S) /
                   (float)worker->options->cores;
}

msg_Forecast agent_history_forecast(struct agent_history *history, GString *storage)
{
    const struct agent_worker *worker = history->worker;
    bool has_owner = worker->options->trust == AGENT_SHARED && !worker->options->dedicated;
    /* A copy, which is told that the machine is on now even if its last whole slot was an outage. */
    g_autofree struct sc_forecaster *forecaster = g_memdup2(&history->forecaster, sizeof *forecaster);
    g_autofree struct sc_step *steps = g_new(struct sc_step, SC_WEEK_SLOTS);
    int64_t slot = time(NULL) / SC_SLOT_S;
    const struct sc_errors *errors = &forecaster->blend.own;

    sc_forecaster_observe(forecaster, slot + offset_at(time(NULL)) / SC_SLOT_S,
                          sc_value_of(history->recorder.load));
    sc_forecaster_outlook(forecaster, SC_WEEK_SLOTS, steps);
    if (!has_owner)
        agent_unowned_outages(&forecaster->history, SC_WEEK_SLOTS, steps);
    history->refresh = agent_refresh_told(base_mono_ns() / NS_PER_S, history->recorder.load);
    /* The steps follow the wall clock, which daylight saving may move within the week. */
    for (int64_t i = 0, wall = 0; i < SC_WEEK_SLOTS; i++) {
        int64_t wall_slot = slot + 1 + i + offset_at((slot + 1 + i) * SC_SLOT_S) / SC_SLOT_S;
        wall = CLAMP(wall_slot - forecaster->history.end, wall, SC_WEEK_SLOTS - 1);
        const struct sc_step *step = &steps[wall];
        float load = has_owner ? step->load : load_by_terms(worker, slot + 1 + i);
        bytes_append(
            storage,
            bytes_at((uint8_t[]){sc_value_of(load), sc_value_of(step->p_off), sc_value_of(step->p_up)}, 3));
    }
    return (msg_Forecast){(slot + 1) * SC_SLOT_S,
                          bytes_of(storage),
                          true,
                          worker->facts,
                          errors->free / MAX(errors->count, 1),
                          errors->up / MAX(errors->count, 1)};
}
