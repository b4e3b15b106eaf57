/* A simulation's attempts, as CSV and as a chart. */
#include <errno.h>
#include <math.h>

#include "base/log.h"
#include "dispatcher/show.h"
#include "dispatcher/simulate/simulate.h"

static const enum view_bar_kind kinds[] = {
    [SIM_DONE] = VIEW_BAR_DONE, [SIM_LOST] = VIEW_BAR_LOST, [SIM_CANCELLED] = VIEW_BAR_CANCELLED};

_Noreturn static void die_unwritten(const char *path)
{
    base_die(BASE_EXIT_USAGE, "cannot write %s: %s.\nGive --events another path.", path, g_strerror(errno));
}

void disp_sim_write_events(const struct sim_world *world, const struct sim_result *result, const char *path)
{
    g_autoptr(GString) name = g_string_new(NULL);
    FILE *file = fopen(path, "we");

    if (!file)
        die_unwritten(path);
    fputs("task,machine,start,end,outcome\n", file);
    for (guint i = 0; i < result->attempts->len; i++) {
        const struct sim_attempt *attempt = &g_array_index(result->attempts, struct sim_attempt, i);
        disp_csv_append(g_string_truncate(name, 0), sim_machine_at(world, attempt->machine)->name);
        fprintf(file, "%u,%s,%.6f,%.6f,%s\n", attempt->task, name->str, attempt->start_s, attempt->end_s,
                view_bar_looks[kinds[attempt->outcome]].name);
    }
    if (ferror(file) || fclose(file) != 0)
        die_unwritten(path);
}

/* Its mean while on; SIM_OFF if it is off for half of that time. */
static float load_between(const struct sim_machine *machine, double from_s, double until_s)
{
    double on_s = 0, load_s = 0;

    for (guint i = MAX(sim_machine_seek(machine, from_s), 1);
         i < machine->changes->len && sim_change_at(machine, i - 1)->time_s < until_s; i++) {
        const struct sim_change *change = sim_change_at(machine, i - 1);
        double length_s = fmin(sim_change_at(machine, i)->time_s, until_s) - fmax(change->time_s, from_s);
        on_s += change->load == SIM_OFF ? 0 : length_s;
        load_s += fmaxf(change->load, 0) * length_s;
    }
    return 2 * on_s > until_s - from_s ? (float)(load_s / on_s) : SIM_OFF;
}

struct view_gantt *disp_sim_gantt(const struct sim_world *world, const struct sim_result *result)
{
    struct view_gantt *gantt =
        view_gantt_new(world->start_s + sim_machine_at(world, 0)->offset_s, result->makespan_s);
    double step_s = gantt->span_s / VIEW_GANTT_SAMPLES;

    gantt->loads = g_malloc_n(world->machines->len, sizeof(float[VIEW_GANTT_SAMPLES]));
    for (guint lane = 0; lane < world->machines->len; lane++) {
        const struct sim_machine *machine = sim_machine_at(world, lane);
        view_gantt_add_lane(gantt, machine->name);
        for (guint i = 0; i < VIEW_GANTT_SAMPLES; i++)
            gantt->loads[lane * VIEW_GANTT_SAMPLES + i] =
                load_between(machine, world->start_s + i * step_s, world->start_s + (i + 1) * step_s);
    }
    for (guint i = 0; i < result->attempts->len; i++) {
        const struct sim_attempt *attempt = &g_array_index(result->attempts, struct sim_attempt, i);
        view_gantt_add_bar(
            gantt, (struct view_bar){attempt->machine, attempt->task, attempt->start_s - world->start_s,
                                     attempt->end_s - world->start_s, kinds[attempt->outcome]});
    }
    return gantt;
}
