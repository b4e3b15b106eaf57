/* The floor for any task runner: SLOTS processes that do nothing but posix_spawn() and wait. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int run_slot(long count, char **argv)
{
    for (long i = 0; i < count; i++) {
        pid_t pid;
        int status;
        if (posix_spawn(&pid, argv[0], NULL, NULL, argv, environ) != 0 || waitpid(pid, &status, 0) < 0 ||
            status)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("Usage: spawn-loop SLOTS COUNT PROGRAM [ARG...]\n", stderr);
        return EXIT_FAILURE;
    }

    long slots = strtol(argv[1], NULL, 10), count = strtol(argv[2], NULL, 10);
    int failed = 0;
    for (long slot = 0; slot < slots; slot++)
        if (fork() == 0)
            return run_slot((count + slot) / slots, argv + 3);
    for (int status; wait(&status) > 0;)
        failed |= status;
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
