/* Files by content. Each user has their own, so knowing a hash gives no access to another's file. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"
#include "coordinator/store/store.h"

#define SQL_HASH(hash) SQL_BLOB(bytes_at(hash, WIRE_HASH_BYTES))

struct file_name {
    uint64_t user;
    uint8_t hash[WIRE_HASH_BYTES];
};

static uint64_t user_of(struct coord_store *store, uint64_t job)
{
    return SQL_NUMBER(store->sql, "SELECT user FROM job WHERE id = ?", SQL_INT(job));
}

static char *path_of(const struct coord_store *store, uint64_t user, const uint8_t hash[WIRE_HASH_BYTES])
{
    return g_strdup_printf("%s/files/%lu/%s", store->folder, user, wire_hex_of(hash).text);
}

static bool is_stored(struct coord_store *store, uint64_t user, const uint8_t hash[WIRE_HASH_BYTES])
{
    return SQL_NUMBER(store->sql, "SELECT 1 FROM file WHERE user = ? AND hash = ?", SQL_INT(user),
                      SQL_HASH(hash));
}

void coord_store_open_files(struct coord_store *store)
{
    g_autofree char *incoming = g_build_filename(store->folder, "incoming", NULL);
    g_autofree char *files = g_build_filename(store->folder, "files", NULL);

    store->folders_to_sync = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    store->files_to_remove = g_array_new(FALSE, FALSE, sizeof(struct file_name));
    store->last_use = SQL_NUMBER(store->sql, "SELECT max(rowid) FROM job_file");
    base_remove_tree(AT_FDCWD, incoming);
    if (mkdir(files, 0700) == 0)
        g_hash_table_add(store->folders_to_sync, g_strdup(store->folder));
}

char *coord_store_incoming_path(const struct coord_store *store)
{
    g_autofree char *name = g_uuid_string_random();
    return g_build_filename(store->folder, "incoming", name, NULL);
}

void coord_store_use_file(struct coord_store *store, uint64_t job, const msg_Blob *blob)
{
    SQL_RUN(
        store->sql,
        "INSERT INTO job_file (rowid, job, user, hash, size) SELECT ?, id, user, ?, ? FROM job WHERE id = ? "
        "ON CONFLICT DO UPDATE SET uses = uses + 1",
        SQL_INT(++store->last_use), SQL_HASH(blob->hash), SQL_INT(blob->size), SQL_INT(job));
}

void coord_store_unuse_file(struct coord_store *store, uint64_t job, const msg_Blob *blob)
{
    uint64_t user = user_of(store, job);

    SQL_RUN(store->sql, "UPDATE job_file SET uses = uses - 1 WHERE user = ? AND hash = ? AND job = ?",
            SQL_INT(user), SQL_HASH(blob->hash), SQL_INT(job));
    if (SQL_RUN(store->sql, "DELETE FROM job_file WHERE user = ? AND hash = ? AND job = ? AND uses = 0",
                SQL_INT(user), SQL_HASH(blob->hash), SQL_INT(job)))
        coord_store_drop_file(store, user, blob->hash);
}

void coord_store_get_missing(struct coord_store *store, uint64_t job, uint64_t *cursor, uint32_t max_count,
                             GString *out_list)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "SELECT used.rowid, used.hash, used.size, file.rowid NOTNULL FROM job_file AS used "
                  "LEFT JOIN file USING (user, hash) WHERE job = ? AND used.rowid > ? ORDER BY used.rowid",
                  SQL_INT(job), SQL_INT(*cursor));

    while (max_count && base_sql_row(row)) {
        msg_Blob blob = {.size = base_sql_uint(row, 2)};
        *cursor = base_sql_uint(row, 0);
        if (base_sql_uint(row, 3))
            continue;
        memcpy(blob.hash, base_sql_bytes(row, 1).data, WIRE_HASH_BYTES);
        WIRE_LIST_ADD(out_list, Blob, &blob);
        max_count--;
    }
}

static int move_in(struct coord_store *store, const char *from, const char *to)
{
    g_autofree char *folder = g_path_get_dirname(to);

    if (mkdir(folder, 0700) == 0)
        g_hash_table_add(store->folders_to_sync, g_path_get_dirname(folder));
    if (rename(from, to) < 0)
        return -errno;
    g_hash_table_add(store->folders_to_sync, g_steal_pointer(&folder));
    return 0;
}

int coord_store_put_file(struct coord_store *store, uint64_t user, const msg_Blob *blob, const char *path,
                         struct bytes content)
{
    g_autofree char *final_path = path_of(store, user, blob->hash);
    int error = path ? move_in(store, path, final_path) : 0;

    if (error < 0)
        return error;
    SQL_RUN(store->sql, "INSERT OR IGNORE INTO file VALUES (?, ?, ?, iif(?, NULL, ?))", SQL_INT(user),
            SQL_HASH(blob->hash), SQL_INT(blob->size), SQL_INT(path != NULL), SQL_BLOB(content));
    return 0;
}

int coord_store_add_file(struct coord_store *store, uint64_t job, const msg_Blob *blob, const char *path,
                         struct bytes content)
{
    uint64_t user = user_of(store, job);
    int error = user ? coord_store_put_file(store, user, blob, path, content) : -ENOENT;

    if (error == 0)
        coord_store_use_file(store, job, blob);
    return error;
}

void coord_store_drop_file(struct coord_store *store, uint64_t user, const uint8_t hash[WIRE_HASH_BYTES])
{
    struct file_name name = {user};

    memcpy(name.hash, hash, WIRE_HASH_BYTES);
    if (SQL_RUN(store->sql,
                "DELETE FROM file WHERE user = ?1 AND hash = ?2 "
                "AND NOT EXISTS (SELECT 1 FROM job_file WHERE user = ?1 AND hash = ?2) "
                "AND NOT EXISTS (SELECT 1 FROM checkpoint WHERE user = ?1 AND hash = ?2)",
                SQL_INT(user), SQL_HASH(name.hash)))
        g_array_append_val(store->files_to_remove, name);
}

void coord_store_discard_file(struct coord_store *store, uint64_t job, const uint8_t hash[WIRE_HASH_BYTES])
{
    struct file_name name = {user_of(store, job)};

    memcpy(name.hash, hash, WIRE_HASH_BYTES);
    SQL_RUN(store->sql, "DELETE FROM file WHERE user = ? AND hash = ?", SQL_INT(name.user), SQL_HASH(hash));
    g_array_append_val(store->files_to_remove, name);
}

bool coord_store_find_file(struct coord_store *store, uint64_t job, const uint8_t hash[WIRE_HASH_BYTES],
                           char **out_path, GString *out_content)
{
    uint64_t user = user_of(store, job);
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "SELECT content FROM file WHERE user = ?1 AND hash = ?2 AND ("
                  "EXISTS (SELECT 1 FROM job_file WHERE user = ?1 AND hash = ?2 AND job = ?3) OR "
                  "EXISTS (SELECT 1 FROM checkpoint WHERE user = ?1 AND hash = ?2 AND job = ?3))",
                  SQL_INT(user), SQL_HASH(hash), SQL_INT(job));

    if (!base_sql_row(row))
        return false;
    if (sqlite3_column_type(row, 0) == SQLITE_NULL)
        *out_path = path_of(store, user, hash);
    else
        bytes_append(out_content, base_sql_bytes(row, 0));
    return true;
}

int coord_store_release_files(struct coord_store *store, uint64_t job, uint64_t cursor, uint32_t max_count)
{
    AUTO_RESET sqlite3_stmt *row =
        SQL_QUERY(store->sql,
                  "DELETE FROM job_file WHERE rowid IN (SELECT rowid FROM "
                  "job_file WHERE job = ? AND rowid > ? LIMIT ?) RETURNING user, hash",
                  SQL_INT(job), SQL_INT(cursor), SQL_INT(max_count));
    int count = 0;

    for (; base_sql_row(row); count++)
        coord_store_drop_file(store, base_sql_uint(row, 0), base_sql_bytes(row, 1).data);
    return count;
}

static gboolean sync_folder(void *path, void *unused, void *unused_too)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 || fsync(fd) < 0)
        base_die(BASE_EXIT_FAILED, "cannot sync %s: %s.\nCheck the disk, then start again.", (char *)path,
                 g_strerror(errno));
    return TRUE;
}

void coord_store_sync_files(struct coord_store *store)
{
    g_hash_table_foreach_remove(store->folders_to_sync, sync_folder, NULL);
}

void coord_store_remove_files(struct coord_store *store)
{
    if (store->files_to_remove->len == 0)
        return;

    /* While a backup holds the folder, they wait for a later commit. */
    g_autofree char *folder = g_build_filename(store->folder, "files", NULL);
    AUTO_CLOSE int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(folder_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return;
    for (guint i = 0; i < store->files_to_remove->len; i++) {
        const struct file_name *name = &g_array_index(store->files_to_remove, struct file_name, i);
        g_autofree char *path = path_of(store, name->user, name->hash);
        /* The same commit may have brought it back. */
        if (!is_stored(store, name->user, name->hash))
            unlink(path);
    }
    g_array_set_size(store->files_to_remove, 0);
}
