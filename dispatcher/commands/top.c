/* `fallow top`. dispatcher/top/ does its work. */
#include <errno.h>
#include <getopt.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/commands/commands.h"

static int run_top(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {
        {"once", no_argument, NULL, 'o'}, {"help", no_argument, NULL, 'h'}, {0}};
    g_autofree char *program = base_path_program("fallow-top");
    const char *mode = NULL;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1; mode = "--once")
        if (option != 'o')
            disp_command_other_option(command, option, argv);
    disp_command_operand(command, argc, argv, NULL);
    execl(program, "fallow", mode, NULL);
    base_die(BASE_EXIT_USAGE, "cannot start %s: %s.\nInstall all of fallow's programs in one folder.",
             program, g_strerror(errno));
}

const struct disp_command disp_top = {
    "top",
    "watch the pool's jobs, agents and events",
    "Usage: fallow top [--once]\n"
    "Watch jobs, agents and the latest events. An admin sees everyone's jobs, and how free each\n"
    "machine is; others see their own jobs.\n"
    "\n"
    "  Up, Down  select a job, or scroll    h  hold or release the job    q  quit\n"
    "  Tab       go to the next pane        c  cancel it, after asking\n"
    "\n"
    "  --once  print it once, as is done when stdout is no terminal\n"
    "\n"
    "Example:\n"
    "  fallow top\n",
    run_top,
};
