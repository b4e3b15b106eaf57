/* What came of simulations, for people and as JSON. */
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/show.h"
#include "dispatcher/simulate/simulate.h"
#include "view/gantt.h"

#define TIME_FORMAT "%a %Y-%m-%d %H:%M"

static const struct sim_round *round_at(const struct sim_result *result, guint index)
{
    return &g_array_index(result->rounds, struct sim_round, index);
}

static guint count_of(const struct sim_result *result, enum sim_outcome outcome)
{
    guint count = 0;

    for (guint i = 0; i < result->attempts->len; i++)
        count += g_array_index(result->attempts, struct sim_attempt, i).outcome == outcome;
    return count;
}

static double work_s_of(const struct sim_world *world)
{
    double work_s = 0;

    for (guint i = 0; i < world->tasks->len; i++)
        work_s += sim_task_at(world, i)->cost_s;
    return work_s;
}

static char *time_text(const struct sim_world *world, double unix_s)
{
    return view_wall_text((int64_t)unix_s + sim_machine_at(world, 0)->offset_s, TIME_FORMAT);
}

static char *scenario_text(const struct disp_scenario *scenario)
{
    const struct sim_world *world = &scenario->world;
    g_autofree char *start = time_text(world, world->start_s);

    return g_strdup_printf("%u %stask%s on %u %smachine%s from %s, seed %u", world->tasks->len,
                           scenario->has_synthetic_job ? "synthetic " : "", base_plural(world->tasks->len),
                           world->machines->len, scenario->has_synthetic_pool ? "synthetic " : "",
                           base_plural(world->machines->len), start, world->seed);
}

static void print_scenario(const struct disp_scenario *scenario)
{
    g_autofree char *text = scenario_text(scenario);

    printf("%s.\n", text);
    if (scenario->has_synthetic_pool)
        puts("The office is made up; --pool FILE replays real traces.");
    if (scenario->has_synthetic_job)
        puts("The job is made up; --job FILE gives real costs.");
    putchar('\n');
}

/* ---- One policy */

static json_t *round_json(const struct sim_round *round)
{
    bool is_known = round->forecast_s > 0;

    return json_pack("{sf so so so}", "makespan", round->took_s, "forecast",
                     view_json_seconds(is_known, round->forecast_s), "low",
                     view_json_seconds(is_known, round->low_s), "high",
                     view_json_seconds(is_known, round->high_s));
}

void disp_sim_print_json(const struct disp_scenario *scenario, enum sc_policy policy,
                         const struct sim_result *result)
{
    const struct sim_world *world = &scenario->world;
    json_t *rounds = json_array();

    for (guint i = 0; i < result->rounds->len; i++)
        json_array_append_new(rounds, round_json(round_at(result, i)));
    disp_json_print(json_pack(
        "{ss sf sf so? sf si si si si si sI sI sb sb so}", "policy", sc_policy_names[policy], "makespan",
        result->makespan_s, "wasted", result->wasted_s, "lower_bound", json_real(scenario->bound_s), "work",
        work_s_of(world), "machines", world->machines->len, "tasks", world->tasks->len, "attempts",
        result->attempts->len, "lost", count_of(result, SIM_LOST), "cancelled",
        count_of(result, SIM_CANCELLED), "start", (json_int_t)world->start_s, "seed", (json_int_t)world->seed,
        "synthetic_pool", scenario->has_synthetic_pool, "synthetic_job", scenario->has_synthetic_job,
        "rounds", rounds));
}

static char *outcome_text(const struct disp_scenario *scenario, enum sc_policy policy,
                          const struct sim_result *result)
{
    g_autofree char *took = base_text_duration(result->makespan_s),
                    *bound = base_text_duration(scenario->bound_s),
                    *wasted = base_text_duration(result->wasted_s);

    if (!result->is_complete)
        return g_strdup_printf("Policy %s did not finish before the traces ended", sc_policy_names[policy]);
    return g_strdup_printf("Policy %s took %s (lower bound %s) and wasted %s of work",
                           sc_policy_names[policy], took, bound, wasted);
}

void disp_sim_print_one(const struct disp_scenario *scenario, enum sc_policy policy,
                        const struct sim_result *result)
{
    struct view_gantt *gantt = disp_sim_gantt(&scenario->world, result);
    g_autofree char *outcome = outcome_text(scenario, policy, result);

    print_scenario(scenario);
    disp_gantt_print(gantt);
    printf("\n%s.\n", outcome);
    view_gantt_free(gantt);
}

void disp_sim_write_svg(const struct disp_scenario *scenario, enum sc_policy policy,
                        const struct sim_result *result, const char *path)
{
    struct view_gantt *gantt = disp_sim_gantt(&scenario->world, result);
    g_autofree char *title = outcome_text(scenario, policy, result), *caption = scenario_text(scenario);

    disp_gantt_write_svg(gantt, title, caption, path);
    view_gantt_free(gantt);
}

void disp_sim_die_unfinished(const struct sim_world *world, const struct sim_result *result)
{
    g_autofree char *start = time_text(world, world->start_s),
                    *end = time_text(world, world->start_s + result->makespan_s);

    if (result->makespan_s == 0)
        base_die(BASE_EXIT_USAGE,
                 "the traces end before the job starts: no machine is on from %s.\n"
                 "Give an earlier --start.",
                 start);
    base_die(BASE_EXIT_USAGE,
             "the traces end before the job does: %u of %u task%s done by %s.\n"
             "Give an earlier --start, longer traces or a smaller job.",
             count_of(result, SIM_DONE), world->tasks->len, base_plural(world->tasks->len), end);
}

/* ---- All policies */

static void add_policy(GString *table, const struct disp_scenario *scenario, const struct sim_result *result)
{
    g_autofree char *took = base_text_duration(result->makespan_s);
    double work_s = work_s_of(&scenario->world);

    if (!result->is_complete)
        g_string_append(table, "\tdid not finish\n");
    else
        g_string_append_printf(table, "\t%s\t%.2f\t%.1f%%\t%u\t%u\t%u\n", took,
                               scenario->bound_s > 0 ? result->makespan_s / scenario->bound_s : 1,
                               work_s > 0 ? 100 * result->wasted_s / work_s : 0, result->attempts->len,
                               count_of(result, SIM_LOST), count_of(result, SIM_CANCELLED));
}

void disp_sim_print_policies(const struct disp_scenario *scenario, const struct sim_result *results)
{
    g_autoptr(GString) table = g_string_new("POLICY\tTIME\tOVER BOUND\tWASTED\tATTEMPTS\tLOST\tCANCELLED\n");
    g_autofree char *bound = base_text_duration(scenario->bound_s);

    for (int policy = SC_N_POLICIES - 1; policy >= 0; policy--)
        add_policy(g_string_append(table, sc_policy_names[policy]), scenario, &results[policy]);
    g_string_append_printf(table, "lower bound\t%s\n", bound);
    print_scenario(scenario);
    disp_table_print(table);
    puts("\nNo policy beats the bound, even one that knows the future.\n"
         "WASTED is the work of attempts that gave no result, as a share of the job's.");
}

void disp_sim_print_rounds(const struct disp_scenario *scenario, const struct sim_result *results)
{
    static const char *const published[SC_N_POLICIES] = {
        [SC_POLICY_RANDOM] = "2254", [SC_POLICY_INDEX] = "1048", [SC_POLICY_PAPER] = "953"};
    const struct sim_world *world = &scenario->world;
    guint n_rounds = sim_task_at(world, world->tasks->len - 1)->round + 1;
    g_autoptr(GString) table = g_string_new("ROUND");

    for (int policy = SC_N_POLICIES - 1; policy >= 0; policy--)
        g_string_append_printf(table, "\t%s", sc_policy_names[policy]);
    for (guint round = 0; round < n_rounds; round++) {
        g_string_append_printf(table, "\n%u", round + 1);
        for (int policy = SC_N_POLICIES - 1; policy >= 0; policy--) {
            if (results[policy].is_complete)
                g_string_append_printf(table, "\t%5.0f", round_at(&results[policy], round)->took_s / 60);
            else
                g_string_append(table, round ? "\t" : "\tdid not finish");
        }
    }
    g_string_append(table, "\ntotal");
    for (int policy = SC_N_POLICIES - 1; policy >= 0; policy--)
        g_string_append_printf(table, results[policy].is_complete ? "\t%5.0f" : "\t",
                               results[policy].makespan_s / 60);
    g_string_append(table, "\nSmirnov's");
    for (int policy = SC_N_POLICIES - 1; policy >= 0; policy--)
        g_string_append_printf(table, "\t%5s", published[policy] ? published[policy] : "-");
    print_scenario(scenario);
    disp_table_print(table);
    printf("\nTimes are minutes; the lower bound is %.0f. The last row is from table 2 of\n"
           "Smirnov (2009), whose machines had these indices, but other owners and tasks.\n",
           scenario->bound_s / 60);
}
