#include "coordinator/store/backup.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"
#include "coordinator/store/store.h"
#include "wire/files/hash.h"
#include "wire/net/tls.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3, sqlite3_close)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

/* One read transaction, which holds up no writer. */
static int snapshot(const char *from, const char *to, char **out_why)
{
    g_autofree char *source = g_build_filename(from, "pool.db", NULL),
                    *target = g_build_filename(to, "pool.db", NULL);
    g_autoptr(sqlite3) db = NULL;
    g_autoptr(sqlite3_stmt) statement = NULL;

    if (sqlite3_open_v2(source, &db, SQLITE_OPEN_READONLY, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(db, 10000) != SQLITE_OK ||
        sqlite3_prepare_v2(db, "VACUUM INTO ?", -1, &statement, NULL) != SQLITE_OK ||
        sqlite3_bind_text(statement, 1, target, -1, SQLITE_STATIC) != SQLITE_OK ||
        sqlite3_step(statement) != SQLITE_DONE)
        return base_fail(out_why, -EIO, "%s: %s", source, sqlite3_errmsg(db));
    return 0;
}

/* `hash` may be NULL. */
static int copy_file(const char *from, const char *to, const char *name, const uint8_t *hash, char **out_why)
{
    g_autofree char *source = g_build_filename(from, name, NULL), *target = g_build_filename(to, name, NULL);
    g_autofree char *folder = g_path_get_dirname(target);
    AUTO_CLOSE int from_fd = open(source, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int to_fd = from_fd < 0 || g_mkdir_with_parents(folder, 0700) < 0
                               ? -1
                               : open(target, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = to_fd < 0 ? -errno : base_copy(from_fd, to_fd);
    msg_Blob found;

    if (error == 0 && hash)
        error = lseek(to_fd, 0, SEEK_SET) < 0 ? -errno : wire_hash_file(to_fd, &found);
    if (error < 0)
        return base_fail(out_why, error, "%s: %s", source, g_strerror(-error));
    return hash && !wire_hash_table_equal(hash, found.hash)
               ? base_fail(out_why, -EBADMSG, "%s is damaged", source)
               : 0;
}

static int copy_files(struct base_sql *sql, const char *from, const char *to, struct coord_copy *copy,
                      char **out_why)
{
    AUTO_RESET sqlite3_stmt *row = SQL_QUERY(sql, "SELECT user, hash FROM file WHERE content IS NULL");
    int error = copy_file(from, to, "key.pem", NULL, out_why);

    for (; error == 0 && base_sql_row(row); copy->n_files++) {
        const uint8_t *hash = base_sql_bytes(row, 1).data;
        g_autofree char *name =
            g_strdup_printf("files/%lu/%s", base_sql_uint(row, 0), wire_hex_of(hash).text);
        error = copy_file(from, to, name, hash, out_why);
    }
    return error;
}

int coord_store_copy(const char *from, const char *to, struct coord_copy *out_copy, char **out_why)
{
    g_autofree char *files = g_build_filename(from, "files", NULL);
    /* A running coordinator deletes no file while this is held. */
    AUTO_CLOSE int files_fd = open(files, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct coord_copy copy = {0};
    struct base_sql *sql;

    if (files_fd >= 0)
        flock(files_fd, LOCK_SH);
    AUTO_CLOSE int to_fd = mkdir(to, 0700) < 0 ? -1 : open(to, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (to_fd < 0)
        return base_fail(out_why, -errno, "%s: %s", to, g_strerror(errno));

    int error = snapshot(from, to, out_why);
    if (error < 0 || (error = coord_store_open_database(to, &sql, out_why)) < 0)
        return error;
    error = copy_files(sql, from, to, &copy, out_why);
    copy.n_jobs = SQL_NUMBER(sql, "SELECT count(*) FROM job WHERE NOT removed");
    copy.n_members = SQL_NUMBER(sql, "SELECT count(*) FROM member WHERE NOT revoked");
    copy.size_bytes = SQL_NUMBER(sql, "SELECT sum(stored_bytes) FROM user");
    base_sql_close(sql);
    if (error == 0 && syncfs(to_fd) < 0)
        return base_fail(out_why, -errno, "%s: %s", to, g_strerror(errno));
    *out_copy = copy;
    return error;
}

int coord_store_renew(const char *folder, char **out_why)
{
    uint8_t secret[WIRE_SECRET_BYTES];
    uint64_t pool_id;
    struct base_sql *sql;
    int error = coord_store_open_database(folder, &sql, out_why);

    if (error < 0)
        return error;
    /* With these new, attempts and users' cursors from later times count for nothing. */
    wire_random(&pool_id, sizeof pool_id);
    wire_random(secret, sizeof secret);
    SQL_RUN(sql, "UPDATE pool SET id = ?, secret = ?", SQL_INT(pool_id),
            SQL_BLOB(bytes_at(secret, sizeof secret)));
    /* Agents keep their caches by user number, which a newcomer must not inherit. */
    SQL_RUN(sql, "UPDATE sqlite_sequence SET seq = seq + 1000 WHERE name = 'user'");
    SQL_RUN(sql, "DELETE FROM presence");
    base_sql_close(sql);
    return 0;
}
