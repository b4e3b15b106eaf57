/* `fallow overflow`: tends the pilots until the user's jobs have ended, or it is stopped. */
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/overflow/overflow.h"

#define ROUND_MS 500

static struct disp_fleet fleet;

static void cancel_queued(void)
{
    disp_fleet_end(&fleet);
}

static int run_overflow(const struct disp_command *command, int argc, char **argv)
{
    const struct disp_overflow_options *options = &fleet.options;

    fleet.options = disp_overflow_options_load(argc, argv);
    disp_command_operand(command, argc, argv, NULL);
    disp_line_open(&fleet.line);
    disp_roll_open(&fleet.roll, options, &fleet.line.client->ticket);
    fleet.line.client->before_death = cancel_queued;

    g_autofree char *time = base_text_duration(options->time_s);
    base_log("while your tasks wait, up to %u pilot%s of %u core%s will run for up to %s each.",
             options->pilots, base_plural(options->pilots), options->cores, base_plural(options->cores),
             time);
    while (!fleet.line.is_stopped && !disp_fleet_is_hopeless(&fleet)) {
        if (!disp_fleet_tend(&fleet) && !options->stays) {
            base_log("you have no job left for pilots, and no pilot.");
            return BASE_EXIT_DONE;
        }
        disp_line_rest(&fleet.line, ROUND_MS);
    }
    cancel_queued();
    if (disp_fleet_is_hopeless(&fleet))
        base_die(
            BASE_EXIT_FAILED,
            "pilots keep ending with no task done, so no more are submitted.\nIf they do not join, check "
            "--agent, --scratch and --address. If they do, the nodes may lack what the tasks need, or "
            "--time is shorter than a task.");
    base_log("stopped. Pilots that have joined leave when they are idle.");
    return BASE_EXIT_DONE;
}

/* Its options' table gives the help. */
const struct disp_command disp_overflow = {"overflow", "run your waiting tasks on a Slurm or PBS cluster too",
                                           .run = run_overflow};
