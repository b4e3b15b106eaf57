/* `fallow run` and `fallow wait`. session/ does their work. */
#include <getopt.h>

#include "dispatcher/commands/mpirun.h"
#include "dispatcher/commands/run_options.h"
#include "dispatcher/dry_run.h"
#include "dispatcher/plugin/plugin.h"
#include "dispatcher/pool/client.h"
#include "dispatcher/session/session.h"

static int run_run(const struct disp_command *command, int argc, char **argv)
{
    static struct disp_request request;

    disp_run_options_parse(command, argc, argv, &request);
    if (request.jsdl)
        disp_jsdl_read(&request, disp_client_new()->embedded);
    if (request.mpi.ranks)
        disp_mpirun_prepare(&request, false, NULL);
    if (request.plugin)
        return disp_plugin_run(&request);
    return request.dry_run ? disp_dry_run(&request) : disp_session_run(&request);
}

static int run_wait(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {
        {"into", required_argument, NULL, 'i'}, {"help", no_argument, NULL, 'h'}, {0}};
    const char *folder = NULL;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1; folder = optarg)
        if (option != 'i')
            disp_command_other_option(command, option, argv);
    return disp_session_wait(disp_command_job(disp_command_operand(command, argc, argv, "a job")), folder);
}

const struct disp_command disp_run = {
    "run",
    "run a command once for each value",
    "Usage: fallow run [OPTION...] COMMAND [ARG...] [::: VALUE... | :::+ VALUE... | :::: FILE]...\n"
    "       fallow run [OPTION...] --plugin NAME|FILE.so [KEY=VALUE...]    see `fallow plugin --help`\n"
    "       fallow run [OPTION...] --jsdl FILE\n"
    "Run COMMAND once for each value, or for each combination of values from several sources.\n"
    "With no source, the values are the lines of stdin. :::+ pairs its values with those before.\n"
    "A source of one word such as 1..1000, 001..100 or 0..1..0.05 is a range.\n"
    "\n"
    "Files that the command names below the working folder go with it, and files that it\n"
    "makes or changes there come back. Several words run directly; one quoted string, or a\n"
    "word such as '|' or '>', makes a bash line.\n"
    "\n"
    "  {}   the value          {.}   without its extension    {/}  without its folder\n"
    "  {2}  the second value   {/.}  without either           {//} its folder\n"
    "  {#}  the task's number  {seed}  a random seed, the same whenever the task is run again\n"
    "  With none of these, {} is added at the end.\n"
    "\n"
    "  -k, --keep-order    print output in the order of the values, not as tasks finish\n"
    "  -j, --jobs N        run at most N tasks at once\n"
    "  -0, --null          values in files and stdin end with NUL, not newline\n"
    "  --params FILE.csv   one task for each row; {name} is the column of that name\n"
    "  -C, --colsep REGEX  cut each value into {1}, {2} and so on\n"
    "  --link              pair the sources' values, starting shorter sources again\n"
    "  --no-ranges         take a word such as 1..9 as text\n"
    "  --resume            skip tasks that came home from the same command, if their files are unchanged\n"
    "  --once              run the command once, as it is written, and exit with its status\n"
    "  --jsdl FILE         run the job that a JSDL document describes: POSIX, SPMD or a sweep\n"
    "  --in PATH           also send this file, folder or glob; it may hold {}. One from outside the\n"
    "                      working folder stands at its own path, read-only\n"
    "  --out GLOB          bring back only the files and folders that match; it may hold {}\n"
    "  --hide-rest         tasks need no file that is not sent: they see none, and may name any\n"
    "  --env NAME[=VALUE]  pass a variable; on a pool, only PATH, TZ and the locale go unasked\n"
    "  --cores N           cores for each task (default 1)\n"
    "  --cpu NAME,...      only on CPUs with these, such as avx2, x86-64-v4, or native for all of yours\n"
    "  --any-version       also run where the system's programs, such as python3, differ from yours\n"
    "  --mem SIZE          memory for each task (default: its cores' share, as a rule 2G or more)\n"
    "  --disk SIZE         disk for each task's files, and for what it prints (default 10G and 1G)\n"
    "  --time-limit T      stop and fail a task that has run this long, time frozen apart\n"
    "  --retries N         run a task that fails up to N more times, on another machine if possible\n"
    "  --halt N            start no more tasks once N have failed; now,fail=N also stops those running\n"
    "  --seed N            give the tasks the same {seed}s as any other job with this N\n"
    "  --cost N|NAME       that value is the task's cost in seconds (default: learned as tasks end)\n"
    "  --checkpoint DIR    tasks save their state there, and resume from it on any machine\n"
    "  --checkpoint-signal SIG  the signal that asks a task to save, such as USR1\n"
    "  --checkpoint-every T     how often a save is asked for and sent to the pool (default 10m)\n"
    "  --detach            print the job's number and return; `fallow wait` delivers it\n"
    "  --results DIR       keep each task's stdout, stderr and seq in DIR/1/VALUE/2/VALUE..., unprinted\n"
    "  --joblog FILE       log a line for each task, in GNU parallel's columns; +FILE appends\n"
    "  --after JOB         start once that job of yours has succeeded; cancel if it does not\n"
    "  --dry-run           run nothing: show the tasks, what they ship, and when they would end\n"
    "  --priority N        among your own jobs, the highest goes first (default 0)\n"
    "  --neighbours        tasks and their files may also go to pools that lend cores to this one\n"
    "  --no-copies         never run a late task on a second machine too\n"
    "  --copies            allow that even where tasks have a network, as on personal agents\n"
    "\n"
    "Ctrl-C cancels the job. A closed terminal or a lost connection only detaches it.\n"
    "\n"
    "Examples:\n"
    "  fallow run gzip -k {} ::: data/*.csv\n"
    "  fallow run -k './simulate --size {1} --seed {2} > out/{1}-{2}.txt' ::: 10 20 ::: 1 2 3\n",
    run_run,
};

const struct disp_command disp_wait = {
    "wait",
    "deliver a job's results, waiting for the rest",
    "Usage: fallow wait JOB [--into DIR]\n"
    "Deliver the output and files that have not been delivered yet, as `fallow run` would have,\n"
    "until the job ends. JOB is a number, or \"last\". Ctrl-C stops waiting; the job goes on.\n"
    "\n"
    "  --into DIR  put files there, not in the folder that the job was started in\n"
    "\n"
    "Example:\n"
    "  fallow run --detach ./simulate {} ::: 1 2 3\n"
    "  fallow wait last\n",
    run_wait,
};
