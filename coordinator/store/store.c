#include "coordinator/store/store.h"

#include "coordinator/store/pilots.h"
#include "coordinator/store/quotas.h"
#include "wire/net/tls.h"

/* job.state holds a JobState, member.role a Role; blobs named after a message hold it encoded. */
static const char *const migrations[] = {
    "CREATE TABLE pool (id INTEGER NOT NULL, secret BLOB NOT NULL, epoch INTEGER NOT NULL);"
    "CREATE TABLE presence (agent INTEGER PRIMARY KEY);"

    "CREATE TABLE user (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE,"
    "  stored_bytes INTEGER NOT NULL DEFAULT 0, quota_bytes INTEGER NOT NULL DEFAULT (50 << 30),"
    "  weight REAL NOT NULL DEFAULT 1, usage_cores REAL NOT NULL DEFAULT 0, usage_unix_s REAL NOT NULL "
    "DEFAULT 0);"
    "CREATE TABLE invitation (id INTEGER PRIMARY KEY AUTOINCREMENT, hash BLOB NOT NULL UNIQUE,"
    "  revoked INTEGER NOT NULL, role INTEGER NOT NULL, name TEXT NOT NULL,"
    "  user INTEGER REFERENCES user, uses_left INTEGER NOT NULL, expires_unix_s REAL NOT NULL);"
    "CREATE TABLE member (id INTEGER PRIMARY KEY AUTOINCREMENT, hash BLOB NOT NULL UNIQUE,"
    "  role INTEGER NOT NULL, name TEXT NOT NULL, user INTEGER REFERENCES user,"
    "  invitation INTEGER, revoked INTEGER NOT NULL DEFAULT 0,"
    "  joined_unix_s REAL NOT NULL DEFAULT (unixepoch()), facts BLOB);"

    "CREATE TABLE job (id INTEGER PRIMARY KEY AUTOINCREMENT, user INTEGER NOT NULL REFERENCES user,"
    "  state INTEGER NOT NULL, keep_order INTEGER NOT NULL, in_place INTEGER NOT NULL,"
    "  open INTEGER NOT NULL DEFAULT 1, cut_short INTEGER NOT NULL DEFAULT 0,"
    "  troubled INTEGER NOT NULL DEFAULT 0,"
    "  held INTEGER NOT NULL DEFAULT 0, removed INTEGER NOT NULL DEFAULT 0,"
    "  earlier INTEGER NOT NULL DEFAULT 0, awaiting INTEGER NOT NULL DEFAULT 0,"
    "  made_files INTEGER NOT NULL DEFAULT 0,"
    "  first_serial INTEGER NOT NULL DEFAULT 0, first_place INTEGER NOT NULL DEFAULT 0,"
    "  tasks INTEGER NOT NULL DEFAULT 0, done INTEGER NOT NULL DEFAULT 0, failed INTEGER NOT NULL DEFAULT 0,"
    "  cursor INTEGER NOT NULL DEFAULT 0, created_unix_s REAL NOT NULL, finished_unix_s REAL,"
    "  shed INTEGER NOT NULL DEFAULT 0," /* results before this place have given up their output */
    "  collected_unix_s REAL);"
    "CREATE INDEX job_by_user ON job (user);"
    "CREATE TABLE job_spec (job INTEGER PRIMARY KEY REFERENCES job ON DELETE CASCADE, spec BLOB NOT NULL);"

    /* A waiting task has no row: it is a number, whose digits pick one item from each axis. */
    "CREATE TABLE axis_page (job INTEGER NOT NULL, axis INTEGER NOT NULL, first INTEGER NOT NULL,"
    "  count INTEGER NOT NULL, items BLOB NOT NULL, traits BLOB NOT NULL, PRIMARY KEY (job, axis, first));"
    "CREATE TABLE input (job INTEGER NOT NULL, axis INTEGER NOT NULL, key INTEGER NOT NULL,"
    "  input BLOB NOT NULL);"
    "CREATE INDEX input_by_key ON input (job, axis, key);"

    /* `place` is the result's place in the order of delivery. */
    "CREATE TABLE result (job INTEGER NOT NULL, task INTEGER NOT NULL, place INTEGER NOT NULL,"
    "  failed INTEGER NOT NULL, result BLOB NOT NULL, PRIMARY KEY (job, task));"
    "CREATE INDEX result_by_place ON result (job, place);"
    "CREATE INDEX result_failed ON result (job, task) WHERE failed;"

    /* `model` is the used part of a struct sc_cost_model. */
    "CREATE TABLE program (user INTEGER NOT NULL REFERENCES user, key INTEGER NOT NULL,"
    "  saved_unix_s REAL NOT NULL, model BLOB NOT NULL, PRIMARY KEY (user, key));"

    /* `content` is NULL for a large file, which is files/USER/HASH. */
    "CREATE TABLE file (user INTEGER NOT NULL REFERENCES user, hash BLOB NOT NULL, size INTEGER NOT NULL,"
    "  content BLOB, PRIMARY KEY (user, hash));"
    "CREATE TABLE job_file (job INTEGER NOT NULL, user INTEGER NOT NULL, hash BLOB NOT NULL,"
    "  size INTEGER NOT NULL, uses INTEGER NOT NULL DEFAULT 1, PRIMARY KEY (user, hash, job));"
    "CREATE INDEX job_file_by_job ON job_file (job);" COORD_QUOTA_SCHEMA

    "CREATE TABLE checkpoint (job INTEGER NOT NULL, task INTEGER NOT NULL, user INTEGER NOT NULL,"
    "  hash BLOB NOT NULL, size INTEGER NOT NULL, saved_s REAL NOT NULL, PRIMARY KEY (job, task));"
    "CREATE INDEX checkpoint_by_file ON checkpoint (user, hash)",

    /* In a plugin's job, rows of job_file after `last_own_file` are the present round's. */
    "ALTER TABLE job ADD in_rounds INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE job ADD last_own_file INTEGER;"
    "ALTER TABLE member ADD service INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE member ADD original INTEGER;" /* of a clone */
    /* coord_store_add_results() charges a whole batch at once. */
    "DROP TRIGGER result_insert",

    /* `day` and `hour` count from 1970; day 0 is all days together. pass.kind holds a PassKind. */
    "CREATE TABLE pass (id INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE, member INTEGER NOT NULL,"
    "  kind INTEGER NOT NULL, expires_unix_s REAL);"
    "CREATE INDEX pass_by_member ON pass (member, kind);"
    "CREATE TABLE harvest (user INTEGER NOT NULL, day INTEGER NOT NULL, core_s REAL NOT NULL,"
    "  tasks INTEGER NOT NULL, PRIMARY KEY (user, day)) WITHOUT ROWID;"
    "CREATE TABLE supply (hour INTEGER PRIMARY KEY, free_cores_sum REAL NOT NULL DEFAULT 0,"
    "  samples INTEGER NOT NULL DEFAULT 0, hour_ahead_cores REAL, day_ahead_cores REAL)",

    "CREATE TABLE neighbour (user INTEGER PRIMARY KEY REFERENCES user, neighbour BLOB NOT NULL)",

    COORD_PILOT_SCHEMA,
    NULL,
};

static void start_epoch(struct coord_store *store)
{
    wire_random(&store->pool_id, sizeof store->pool_id);
    wire_random(store->secret, sizeof store->secret);
    SQL_RUN(store->sql, "INSERT INTO pool SELECT ?, ?, 0 WHERE NOT EXISTS (SELECT 1 FROM pool)",
            SQL_INT(store->pool_id), SQL_BLOB(bytes_at(store->secret, sizeof store->secret)));
    SQL_RUN(store->sql, "UPDATE pool SET epoch = epoch + 1");

    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(store->sql, "SELECT id, epoch, secret FROM pool");
    base_sql_row(row);
    store->pool_id = base_sql_uint(row, 0);
    store->epoch = base_sql_uint(row, 1);
    struct bytes secret = base_sql_bytes(row, 2);
    memcpy(store->secret, secret.data, MIN(secret.size, sizeof store->secret));
}

static void recover_jobs(struct coord_store *store)
{
    uint64_t job;

    /* No submitter survives a restart, and nothing tells which tasks of a job in place had begun. */
    while ((job = SQL_NUMBER(store->sql, "SELECT id FROM job WHERE open AND NOT " COORD_OUTLIVES_SUBMITTER)))
        coord_store_abandon_job(store, job);
    while ((job = SQL_NUMBER(store->sql, "SELECT id FROM job WHERE in_place AND finished_unix_s IS NULL")))
        coord_store_cancel_job(store, job);
}

int coord_store_open_database(const char *folder, struct base_sql **out_sql, char **out_why)
{
    g_autofree char *path = g_build_filename(folder, "pool.db", NULL);
    return base_sql_open(path, migrations, out_sql, out_why);
}

int coord_store_open(struct coord_store *store, const char *folder, char **out_why)
{
    int error = coord_store_open_database(folder, &store->sql, out_why);
    if (error < 0)
        return error;

    store->folder = g_strdup(folder);
    coord_store_open_files(store);
    coord_store_begin(store);
    start_epoch(store);
    recover_jobs(store);
    coord_store_commit(store);
    return 0;
}

void coord_store_begin(void *store)
{
    SQL_RUN(((struct coord_store *)store)->sql, "BEGIN");
}

void coord_store_commit(void *store)
{
    coord_store_sync_files(store);
    SQL_RUN(((struct coord_store *)store)->sql, "COMMIT");
    coord_store_remove_files(store);
}
