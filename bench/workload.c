/* Owners and guests of known shapes. Those that end print their figures as numbers, one on each line. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/clock.h"

#define FRAME_NS (NS_PER_S / 60)
#define WORKING_SET_BYTES (4 * MIB)
#define STREAM_BYTES (256 * MIB)
#define LINE_WORDS 8

static const char usage[] =
    "Usage: workload frames SECONDS STEPS    each frame's ms, at 60 Hz\n"
    "       workload job SECONDS             steps a second\n"
    "       workload bursts COUNT MS PERIOD_MS [FILE]   ms until FILE reads 1, for each\n"
    "       workload switches COUNT          ns for each context switch\n"
    "       workload stream | spin           for ever\n";

/* A random cycle through the cache lines of the working set: fast only while the set stays in the cache. */
static size_t *make_cycle(void)
{
    static size_t words[WORKING_SET_BYTES / sizeof(size_t)];
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    size_t n_lines = G_N_ELEMENTS(words) / LINE_WORDS;

    for (size_t line = 0; line < n_lines; line++)
        words[line * LINE_WORDS] = line * LINE_WORDS;
    for (size_t line = n_lines - 1; line > 0; line--) {
        size_t *other = &words[(size_t)g_rand_int_range(random, 0, (int)line) * LINE_WORDS], kept = *other;
        *other = words[line * LINE_WORDS];
        words[line * LINE_WORDS] = kept;
    }
    return words;
}

static void chase(const size_t *cycle, long steps)
{
    static volatile size_t place;
    size_t next = place;

    while (steps-- > 0)
        next = cycle[next];
    place = next;
}

static void sleep_until(int64_t mono_ns)
{
    struct timespec when = base_timespec_of(mono_ns);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &when, NULL);
}

static void frames(long seconds, long steps)
{
    const size_t *cycle = make_cycle();
    int64_t due_mono_ns = base_mono_ns();

    for (long frame = 0; frame < 60 * seconds; frame++) {
        sleep_until(due_mono_ns += FRAME_NS);
        chase(cycle, steps);
        /* From when it was due, so that a late start counts. */
        printf("%.4f\n", base_seconds_since(due_mono_ns) * 1000);
        due_mono_ns = MAX(due_mono_ns, base_mono_ns() - FRAME_NS);
    }
}

static void job(long seconds)
{
    const size_t *cycle = make_cycle();

    for (long second = 0; second < seconds; second++) {
        int64_t start_mono_ns = base_mono_ns();
        long steps = 0;
        for (; base_seconds_since(start_mono_ns) < 1; steps += 10000)
            chase(cycle, 10000);
        printf("%.0f\n", (double)steps / base_seconds_since(start_mono_ns));
        fflush(stdout);
    }
}

static void bursts(long count, long length_ms, long period_ms, const char *flag_path)
{
    int fd = flag_path ? open(flag_path, O_RDONLY | O_CLOEXEC) : -1;
    int64_t due_mono_ns = base_mono_ns();

    for (long burst = 0; burst < count; burst++) {
        sleep_until(due_mono_ns += period_ms * NS_PER_MS);
        int64_t start_mono_ns = base_mono_ns();
        double flag_ms = (double)length_ms;
        for (double ms; (ms = base_seconds_since(start_mono_ns) * 1000) < (double)length_ms;) {
            char flag;
            if (fd >= 0 && ms < flag_ms && pread(fd, &flag, 1, 0) == 1 && flag == '1')
                flag_ms = ms;
        }
        if (fd >= 0)
            printf("%.3f\n", flag_ms);
    }
}

/* Pin it to one CPU. */
static void switches(long count)
{
    int there[2], back[2];
    char token = 0;

    if (pipe(there) < 0 || pipe(back) < 0)
        exit(EXIT_FAILURE);
    bool is_child = fork() == 0;
    int64_t start_mono_ns = base_mono_ns();
    for (long i = 0; i < count / 2; i++)
        if (write(is_child ? back[1] : there[1], &token, 1) != 1 ||
            read(is_child ? there[0] : back[0], &token, 1) != 1)
            exit(EXIT_FAILURE);
    if (!is_child)
        printf("%.1f\n", (double)(base_mono_ns() - start_mono_ns) / (double)count);
}

_Noreturn static void stream(void)
{
    volatile uint64_t *words = g_malloc(STREAM_BYTES);

    for (uint64_t round = 0;; round++)
        for (size_t i = 0; i < STREAM_BYTES / sizeof *words; i += LINE_WORDS)
            words[i] = round;
}

_Noreturn static void spin(void)
{
    for (volatile uint64_t count = 0;; count++)
        ;
}

int main(int argc, char **argv)
{
    long numbers[3] = {0};
    const char *mode = argc > 1 ? argv[1] : "";

    for (int i = 2; i < MIN(argc, 5); i++)
        numbers[i - 2] = strtol(argv[i], NULL, 10);
    if (strcmp(mode, "frames") == 0)
        frames(numbers[0], numbers[1]);
    else if (strcmp(mode, "job") == 0)
        job(numbers[0]);
    else if (strcmp(mode, "bursts") == 0)
        bursts(numbers[0], numbers[1], numbers[2], argc > 5 ? argv[5] : NULL);
    else if (strcmp(mode, "switches") == 0)
        switches(numbers[0]);
    else if (strcmp(mode, "stream") == 0)
        stream();
    else if (strcmp(mode, "spin") == 0)
        spin();
    else
        return fputs(usage, stderr), EXIT_FAILURE;
    return EXIT_SUCCESS;
}
