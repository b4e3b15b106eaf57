/* While a plugin's code runs, the loop does not, so signals need handlers of their own. */
#include <signal.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/log.h"
#include "dispatcher/plugin/plugin.h"

/* A call that returns within this time lets the job stop in the usual way. */
#define PATIENCE_S 1

static struct disp_courier *courier;
static sigset_t stopping;
static volatile sig_atomic_t is_inside;

static void say(const char *first, const char *second, const char *third)
{
    struct iovec parts[] = {
        {(char *)first, strlen(first)}, {(char *)second, strlen(second)}, {(char *)third, strlen(third)}};
    (void)!writev(STDERR_FILENO, parts, G_N_ELEMENTS(parts));
}

static void on_stop(int number)
{
    courier->signal_number = number;
    alarm(PATIENCE_S);
}

static void on_alarm(int number)
{
    say("fallow: stopped inside the plugin's round() or take(). ", "The job keeps its last round.\n",
        "`fallow wait last` goes on with it, and `fallow cancel last` ends it.\n");
    _exit(BASE_EXIT_BY_SIGNAL + courier->signal_number);
}

static void on_crash(int number)
{
    if (is_inside)
        say("fallow: the plugin's round() or take() was killed by SIG", sigabbrev_np(number),
            ".\nCorrect it; the same command with --resume then goes on from its last round.\n");
    raise(number);
}

void disp_guard_init(struct disp_courier *guarded)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT},
                     stops[] = {SIGINT, SIGTERM, SIGHUP};
    static char stack[64 * KIB];
    sigset_t blocked;

    courier = guarded;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(crashes); i++)
        sigaction(crashes[i],
                  &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_RESETHAND | SA_ONSTACK}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    /* The loop has blocked those that it catches. */
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (size_t i = 0; i < G_N_ELEMENTS(stops); i++)
        if (sigismember(&blocked, stops[i]) && sigaddset(&stopping, stops[i]) == 0)
            sigaction(stops[i], &(struct sigaction){.sa_handler = on_stop, .sa_flags = SA_RESTART}, NULL);
}

void disp_guard_set(bool is_on)
{
    is_inside = is_on;
    pthread_sigmask(is_on ? SIG_UNBLOCK : SIG_BLOCK, &stopping, NULL);
    if (!is_on && courier->signal_number)
        alarm(0);
}
