/* A detached plugin's process, whose stdout and stderr wait in its record for `fallow wait`. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"
#include "dispatcher/plugin/plugin.h"
#include "dispatcher/pool/visit.h"

static int announcement_fd = -1;

static int open_stream(const char *folder, int stream, int flags)
{
    g_autofree char *path = g_build_filename(folder, stream == STDOUT_FILENO ? "stdout" : "stderr", NULL);
    return open(path, flags | O_CLOEXEC, 0600);
}

static void redirect(const char *folder, int stream)
{
    AUTO_CLOSE int fd = g_mkdir_with_parents(folder, 0700) < 0
                            ? -1
                            : open_stream(folder, stream, O_WRONLY | O_CREAT | O_APPEND);

    if (fd < 0 || dup2(fd, stream) < 0)
        base_die(BASE_EXIT_USAGE, "cannot write in %s: %s.\nSet FALLOW_HOME to a folder of yours.", folder,
                 g_strerror(errno));
}

void disp_background_enter(const char *folder)
{
    int ends[2], status;
    uint64_t job;
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

    if (pid < 0)
        base_die(BASE_EXIT_USAGE, "cannot start a process: %s.\nRun it without --detach.", g_strerror(errno));
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0) {
        announcement_fd = ends[1];
        redirect(folder, STDOUT_FILENO);
        return;
    }
    if (base_read_all(ends[0], &job, sizeof job) != sizeof job)
        _exit(waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status) : BASE_EXIT_FAILED);
    base_log(
        "job %lu makes its rounds in the background, here: they pause while this machine sleeps or is off.\n"
        "`fallow wait %lu` shows its output, and goes on after a restart.",
        job, job);
    printf("%lu\n", job);
    _exit(fflush(stdout) == 0 ? BASE_EXIT_DONE : BASE_EXIT_FAILED);
}

void disp_background_announce(const char *folder, uint64_t job)
{
    if (announcement_fd < 0)
        return;

    AUTO_CLOSE int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    setsid();
    dup2(null_fd, STDIN_FILENO);
    redirect(folder, STDERR_FILENO);
    base_write_all(announcement_fd, bytes_at(&job, sizeof job));
    base_close(&announcement_fd);
}

void disp_background_show(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "shown", NULL);
    AUTO_CLOSE int shown_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    uint8_t data[64 * KIB];

    flock(shown_fd, LOCK_EX);
    for (int stream = STDOUT_FILENO; shown_fd >= 0 && stream <= STDERR_FILENO; stream++) {
        AUTO_CLOSE int fd = open_stream(folder, stream, O_RDONLY);
        off_t shown = 0, place = stream * (off_t)sizeof shown;
        (void)!pread(shown_fd, &shown, sizeof shown, place);
        for (ssize_t size; (size = pread(fd, data, sizeof data, shown)) > 0;) {
            disp_print_or_die(stream, bytes_at(data, (size_t)size));
            shown += size;
            if (pwrite(shown_fd, &shown, sizeof shown, place) < 0)
                base_die(BASE_EXIT_USAGE, "cannot write %s: %s.\nCheck the room there.", path,
                         g_strerror(errno));
        }
    }
}
