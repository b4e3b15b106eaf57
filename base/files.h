/* File operations that must be whole or must not follow links. All return a negative errno on failure. */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "base/bytes.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

/* Writes everything, waiting if `fd` does not block by itself. */
int base_write_all(int fd, struct bytes data);

/* Reads until `size` bytes or the end of the file, and returns how many. */
ssize_t base_read_all(int fd, void *out, size_t size);

/* Writes `text` to a file that exists, such as one of the kernel's. */
int base_write_at(int dir_fd, const char *path, const char *text);

/* The content of a file, as a new string: empty if it cannot be read. */
char *base_read_text(int dir_fd, const char *path);

/* The number that follows the first `label` in a text or a file, or `otherwise`. For the kernel's files. */
uint64_t base_number_after(const char *text, const char *label, uint64_t otherwise);
uint64_t base_read_number(int dir_fd, const char *path, const char *label, uint64_t otherwise);

/* Copies from the position of `from_fd` to its end, sharing blocks where the file system can. */
int base_copy(int from_fd, int to_fd);

/* Pass a descriptor over a Unix socket, with some data. The second does not wait, returns the size of the
 * data, and sets *out_fd to -1 if none came. */
int base_send_fd(int socket_fd, struct bytes data, int fd);
ssize_t base_receive_fd(int socket_fd, void *out, size_t size, int *out_fd);

/* Replaces `path`, atomically and durably, with a file that only its owner can read. */
int base_save_private(const char *path, struct bytes content);

/* Opens `path` below `dir_fd`, through no link and no "..". Returns the descriptor. */
int base_open_beneath(int dir_fd, const char *path, int flags, mode_t mode);

/* Opens the folder that holds `path` in the same way, making missing folders with `mode`. */
int base_open_parent(int dir_fd, const char *path, mode_t mode);

/* Opens a folder for listing, not through a final link. NULL with errno on failure. */
DIR *base_dir_open(int dir_fd, const char *name);

/* The next name other than "." and "..", or NULL. */
const char *base_dir_next(DIR *dir);

/* Whether a folder surely has the entries that it had at the last call with this stamp, which starts at 0. */
bool base_dir_is_unchanged(int64_t *stamp, int fd);

/* Removes a file, or a tree of any depth and any modes that no process is changing. Absent is success. */
int base_remove_tree(int dir_fd, const char *name);

/* Locks a file that is open for writing, for this process alone: no child keeps the lock alive, and closing
 * any descriptor of the file ends it. -EWOULDBLOCK if another process has it. */
int base_lock(int fd);

/* Makes `path` if need be, and takes its lock for as long as the returned descriptor is open. */
int base_lock_folder(const char *path);

/* Raises the limit on open files to what the system allows. */
void base_raise_file_limit(void);
