/* Runs one input. A parser that would end the process comes back here instead. */
#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#include <setjmp.h>
#include <stdio.h>

#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"
#include "tests/fuzz/fuzz.h"

/* In memory, since some targets sync. */
static char scratch[] = "/dev/shm/fallow-fuzz.XXXXXX";
static jmp_buf refusal;

/* A failed assertion shows its stack, in place of its message. */
const char *__asan_default_options(void)
{
    return "handle_abort=1:quarantine_size_mb=16";
}

static void remove_scratch(void)
{
    base_remove_tree(AT_FDCWD, scratch);
}

static void on_death(void)
{
    longjmp(refusal, 1);
}

static void prepare(void)
{
    if (!g_mkdtemp(scratch))
        base_die(BASE_EXIT_FAILED, "cannot make %s: %s.", scratch, g_strerror(errno));
    atexit(remove_scratch);
    g_setenv("FALLOW_HOME", scratch, TRUE);
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    base_before_death = on_death;
    /* This silences the refusals. The sanitizers write to the descriptor. */
    stderr = fopen("/dev/null", "we");
}

const char *fuzz_path(const char *name)
{
    g_autofree char *path = g_build_filename(scratch, name, NULL);
    return g_intern_string(path);
}

void fuzz_write(const char *path, struct bytes content)
{
    /* ext4 flushes a file that is truncated and written again. */
    unlink(path);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int error = base_write_all(fd, content);

    assert(fd >= 0 && !error);
}

const char *fuzz_file(struct bytes content)
{
    fuzz_write(fuzz_path("input"), content);
    return fuzz_path("input");
}

const struct fuzz_target *fuzz_target_at(size_t index)
{
    const struct fuzz_target *const lists[] = {fuzz_files, fuzz_messages, fuzz_pieces, fuzz_stored,
                                               fuzz_words};

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (const struct fuzz_target *target = lists[i]; target->name; target++)
            if (index-- == 0)
                return target;
    return NULL;
}

static bool survive(const struct fuzz_target *target, struct bytes input)
{
    int first_free_fd = dup(STDERR_FILENO);

    close(first_free_fd);
    if (setjmp(refusal) == 0)
        return target->parse(input);
    assert(target->may_leak);
    close(first_free_fd);
    return false;
}

bool fuzz_run(struct bytes input)
{
    const struct fuzz_target *target = input.size ? fuzz_target_at(input.data[0]) : NULL;

    if (!target)
        return false;
    if (base_before_death != on_death)
        prepare();

    g_autofree char *copy = g_malloc0(input.size);
    memcpy(copy, input.data + 1, input.size - 1);
    if (target->may_leak)
        __lsan_disable();
    bool is_taken = survive(target, bytes_at(copy, input.size - 1));
    if (target->may_leak)
        __lsan_enable();
    return is_taken;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_run(bytes_at(data, size));
    return 0;
}
