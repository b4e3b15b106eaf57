/* `fallow sim --ranks`: a parallel program in each pattern, under both ways to reserve machines. */
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "dispatcher/show.h"
#include "dispatcher/simulate/simulate.h"

#define MAX_ITERATIONS 1000000
/* Of iterations times machines. */
#define MAX_POLLED 20000000
#define MAX_LINK_MBITS 1000000

static const char *const patterns[SIM_N_PATTERNS] = {"random", "pairs", "ring", "one-to-all", "all-to-all"};
static const char *const reservations[SIM_N_RESERVATIONS] = {"static", "dynamic"};

const struct disp_sim_program disp_sim_usual_program = {{.n_iterations = 200,
                                                         .compute_s = 60,
                                                         .message_bytes = MIB,
                                                         .state_bytes = 100 * MIB,
                                                         .site_machines = 10,
                                                         .link_bits_per_s = 100e6},
                                                        SIM_N_PATTERNS};

static enum sim_pattern pattern_named(const char *name)
{
    for (enum sim_pattern pattern = 0; pattern < SIM_N_PATTERNS; pattern++)
        if (g_ascii_strcasecmp(name, patterns[pattern]) == 0)
            return pattern;
    base_die(BASE_EXIT_USAGE, "--pattern takes random, pairs, ring, one-to-all or all-to-all, not \"%s\".",
             name);
}

static double size_or_die(const char *option, const char *text)
{
    uint64_t bytes = base_text_parse_size(text);

    if (!bytes)
        base_die(BASE_EXIT_USAGE, "%s takes a size such as 64K or 2M, not \"%s\".", option, text);
    return (double)bytes;
}

bool disp_sim_take_program_option(struct disp_sim_program *wishes, int option, const char *text)
{
    struct sim_program *program = &wishes->is;

    switch (option) {
    case DISP_SIM_RANKS:
        program->n_ranks = (uint32_t)base_number_or_die("--ranks", text, 2, DISP_SIM_MAX_MACHINES);
        break;
    case DISP_SIM_PATTERN:
        wishes->pattern = pattern_named(text);
        break;
    case DISP_SIM_ITERATIONS:
        program->n_iterations = (uint32_t)base_number_or_die("--iterations", text, 1, MAX_ITERATIONS);
        break;
    case DISP_SIM_COMPUTE:
        program->compute_s = base_text_parse_duration(text);
        if (!(program->compute_s > 0))
            base_die(BASE_EXIT_USAGE, "--compute takes a time such as 0.5s or 2m, not \"%s\".", text);
        break;
    case DISP_SIM_MESSAGE:
        program->message_bytes = size_or_die("--message", text);
        break;
    case DISP_SIM_STATE:
        program->state_bytes = size_or_die("--state", text);
        break;
    case DISP_SIM_SITE:
        program->site_machines = (uint32_t)base_number_or_die("--site", text, 1, DISP_SIM_MAX_MACHINES);
        break;
    case DISP_SIM_LINK:
        program->link_bits_per_s = 1e6 * (double)base_number_or_die("--link", text, 1, MAX_LINK_MBITS);
        break;
    default:
        return false;
    }
    return wishes->is_asked = true;
}

static void add_row(GString *table, const char *pattern, const char *reservation,
                    const struct sim_program_result *result)
{
    g_autofree char *took = base_text_duration(result->makespan_s),
                    *exchanging = base_text_duration(result->exchanging_s);
    g_autofree char *moving = base_text_duration(result->moving_s);

    if (result->is_complete)
        g_string_append_printf(table, "%s\t%s\t%s\t%s\t%s\t%lu\n", pattern, reservation, took, exchanging,
                               moving, result->n_moves);
    else
        g_string_append_printf(table, "%s\t%s\t%s\t-\t-\t-\n", pattern, reservation,
                               result->was_given_up ? "given up" : "unfinished");
}

static json_t *result_json(const char *pattern, const char *reservation,
                           const struct sim_program_result *result)
{
    return json_pack("{ss ss so? sf sf sI}", "pattern", pattern, "reservation", reservation, "makespan",
                     result->is_complete ? json_real(result->makespan_s) : NULL, "exchanging",
                     result->exchanging_s, "moving", result->moving_s, "moves", (json_int_t)result->n_moves);
}

void disp_sim_report_program(const struct disp_scenario *scenario, const struct disp_sim_program *wishes,
                             bool as_json)
{
    const struct sim_program *program = &wishes->is;
    guint n_machines = scenario->world.machines->len;
    g_autoptr(GString) table = g_string_new("PATTERN\tRESERVATION\tTOOK\tEXCHANGING\tMOVING\tMOVES\n");
    bool has_finished = false, was_given_up = false;

    if (program->n_ranks > n_machines)
        base_die(BASE_EXIT_USAGE, "each of %u ranks needs a machine, and the pool has %u.\nAsk for fewer.",
                 program->n_ranks, n_machines);
    if ((uint64_t)program->n_iterations * n_machines > MAX_POLLED)
        base_die(BASE_EXIT_USAGE,
                 "on %u machines a program can have at most %u iterations.\nSimulate a part of it.",
                 n_machines, MAX_POLLED / n_machines);

    json_t *runs = json_array();
    for (enum sim_pattern pattern = 0; pattern < SIM_N_PATTERNS; pattern++) {
        if (wishes->pattern != SIM_N_PATTERNS && wishes->pattern != pattern)
            continue;
        for (enum sim_reservation way = 0; way < SIM_N_RESERVATIONS; way++) {
            struct sim_program_result result = sim_program_run(&scenario->world, program, pattern, way);
            add_row(table, patterns[pattern], reservations[way], &result);
            json_array_append_new(runs, result_json(patterns[pattern], reservations[way], &result));
            has_finished |= result.is_complete;
            was_given_up |= result.was_given_up;
        }
    }
    if (!has_finished && was_given_up)
        base_die(BASE_EXIT_USAGE, "the pool too seldom keeps %u machines on together.\nAsk for fewer ranks.",
                 program->n_ranks);
    if (!has_finished)
        base_die(
            BASE_EXIT_USAGE,
            "the traces end before the program does.\nStart earlier, or give it fewer ranks or iterations.");
    if (as_json) {
        disp_json_print(json_pack("{si si sb so}", "ranks", program->n_ranks, "machines", n_machines,
                                  "synthetic_pool", scenario->has_synthetic_pool, "runs", runs));
        return;
    }
    json_decref(runs);
    printf("%u ranks and %u iteration%s, simulated on %u %smachines.\n\n", program->n_ranks,
           program->n_iterations, base_plural(program->n_iterations), n_machines,
           scenario->has_synthetic_pool ? "synthetic " : "");
    disp_table_print(table);
}
