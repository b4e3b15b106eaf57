/* What the user tells `fallow overflow`, on its command line and in overflow.conf. */
#include <errno.h>

#include "base/config.h"
#include "base/log.h"
#include "dispatcher/overflow/overflow.h"
#include "wire/net/socket.h"

#define TAKER(name) static int name(void *settings, const char *key, const char *value, char **out_why)
#define OPTIONS ((struct disp_overflow_options *)settings)

#define SLURM_SUBMIT "sbatch --parsable --no-requeue -J fallow-pilot -n 1 -c {cores} -t {time} -o {log}"
#define SLURM_CANCEL "scancel"
#define SLURM_STATUS "squeue --me --all --noheader --format=%i"

TAKER(take_pilots)
{
    guint64 pilots = 0;
    int error = base_number_take(key, value, 1, WIRE_MAX_PILOTS, &pilots, out_why);

    OPTIONS->pilots = (uint32_t)pilots;
    return error;
}

TAKER(take_cores)
{
    guint64 cores = 0;
    int error = base_number_take(key, value, 1, WIRE_MAX_CORES, &cores, out_why);

    OPTIONS->cores = (uint32_t)cores;
    return error;
}

TAKER(take_time)
{
    return base_duration_take(key, value, &OPTIONS->time_s, out_why);
}

TAKER(take_idle)
{
    return base_duration_take(key, value, &OPTIONS->idle_s, out_why);
}

TAKER(take_patience)
{
    return base_duration_take(key, value, &OPTIONS->patience_s, out_why);
}

TAKER(take_stay)
{
    OPTIONS->stays = true;
    return 0;
}

static int take_words(const char *key, const char *value, const char **out_words, char **out_why)
{
    g_auto(GStrv) words = NULL;

    if (!g_shell_parse_argv(value, NULL, &words, NULL))
        return base_fail(out_why, -EINVAL, "%s takes one or more words, with every quote closed, not \"%s\".",
                         key, value);
    *out_words = value;
    return 0;
}

TAKER(take_submit)
{
    return take_words(key, value, &OPTIONS->submit, out_why);
}

TAKER(take_extra)
{
    return take_words(key, value, &OPTIONS->extra, out_why);
}

TAKER(take_cancel)
{
    return take_words(key, value, &OPTIONS->cancel, out_why);
}

TAKER(take_status)
{
    return take_words(key, value, &OPTIONS->status, out_why);
}

TAKER(take_agent)
{
    OPTIONS->agent = value;
    return 0;
}

TAKER(take_scratch)
{
    OPTIONS->scratch = value;
    return 0;
}

TAKER(take_address)
{
    g_autofree char *host = NULL;
    uint16_t port;

    if (wire_address_split(value, &host, &port) < 0 || !*host || !port ||
        strlen(value) >= sizeof((msg_Ticket){0}).address)
        return base_fail(out_why, -EINVAL, "%s takes HOST:PORT, not \"%s\".", key, value);
    OPTIONS->address = value;
    return 0;
}

static const struct base_option table[] = {
    {"pilots", "N", "at most N at once, queued or running (default: 4)", "20", take_pilots},
    {"cores", "N", "of each pilot (default: 1)", "8", take_cores},
    {"time", "T", "the wall time of each pilot (default: 1h)", "4h", take_time},
    {"idle", "T", "a pilot leaves after so long without a task (default: 20s)", "2m", take_idle},
    {"patience", "T",
     "submit once tasks have waited so long, and cancel queued pilots once\n"
     "none has for so long (default: 5s)",
     "1m", take_patience},
    {"stay", NULL, "wait for further jobs, instead of ending with the last one", NULL, take_stay},
    {"extra", "WORDS", "more arguments for the submit command", "--partition=short --mem=8G", take_extra},
    {"submit", "COMMAND",
     "reads a script from stdin and prints the job's id; {cores}, {time} (HH:MM:SS),\n"
     "{minutes} and {log} are filled in. The default is for Slurm:\n" SLURM_SUBMIT,
     "qsub -N fallow-pilot -r n -l nodes=1:ppn={cores},walltime={time} -j oe -o {log}", take_submit},
    {"cancel", "COMMAND", "is given a job's id (default: " SLURM_CANCEL ")", "qdel", take_cancel},
    {"status", "COMMAND",
     "prints a line that starts with the id of each queued or running job\n(default: " SLURM_STATUS ")",
     "qselect -N fallow-pilot -s EHQRSTW", take_status},
    {"agent", "FILE", "fallow-agentd on the cluster's nodes (default: the one beside this program)",
     "/opt/fallow/bin/fallow-agentd", take_agent, BASE_OPTION_PATH},
    {"scratch", "DIR", "a folder on each node's own disk (default: $TMPDIR there, or /tmp)", "/scratch",
     take_scratch, BASE_OPTION_PATH},
    {"address", "HOST:PORT", "where the nodes reach the pool (default: where you do)",
     "gateway.example.org:7411", take_address},
};

static struct base_config config = {
    "fallow overflow",
    "overflow",
    "Usage: fallow overflow [--pilots N] [--cores N] [--time T] [OPTION...]\n"
    "Run your waiting tasks on a Slurm or PBS cluster too. Start it where sbatch works: while tasks\n"
    "wait, it submits agents for your jobs alone, called pilots, which leave when they are idle.\n",
    "  fallow run --detach ./simulate {} ::: inputs/*\n"
    "  fallow overflow --pilots 10 --cores 8 --extra --partition=short\n",
    table,
    G_N_ELEMENTS(table),
    .is_users = true,
};

struct disp_overflow_options disp_overflow_options_load(int argc, char **argv)
{
    struct disp_overflow_options options = {
        .pilots = 4,
        .cores = 1,
        .time_s = 3600,
        .idle_s = 20,
        .patience_s = 5,
        .submit = SLURM_SUBMIT,
        .cancel = SLURM_CANCEL,
        .status = SLURM_STATUS,
    };

    base_config_load(&config, argc, argv, &options);
    return options;
}
