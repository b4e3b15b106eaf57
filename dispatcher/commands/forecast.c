/* `fallow forecast`: the coming days of this machine, or of a trace. */
#include <getopt.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/forecast/forecast.h"
#include "dispatcher/pool/desk.h"
#include "dispatcher/show.h"
#include "view/gantt.h"

#define HORIZON_MAX_S (28 * 86400)
/* Older slots have decayed to nothing. */
#define LEARNED_SLOTS (2 * SC_HISTORY_SLOTS)

struct wishes {
    const char *trace, *at, *svg, *score;
    int64_t horizon_s, step_s;
    double cost_s;
    enum sc_method method;
    bool csv, json, patterns, export, benchmark;
};

/* What is forecast from: a machine's slots up to `now`. */
struct past {
    struct disp_slots slots;
    struct disp_row now;
    float index;
};

static int64_t duration_or_die(const char *option, const char *text)
{
    double duration_s = base_text_parse_duration(text);

    if (duration_s < 1 || duration_s > HORIZON_MAX_S)
        base_die(BASE_EXIT_USAGE, "%s takes a time from 1s to 28d, such as 15m or 8h, not \"%s\".", option,
                 text);
    return (int64_t)duration_s;
}

static enum sc_method method_named(const char *name)
{
    for (enum sc_method method = 0; method < SC_N_METHODS; method++)
        if (g_ascii_strcasecmp(name, sc_method_names[method]) == 0)
            return method;
    if (g_ascii_strcasecmp(name, "default") != 0)
        base_die(BASE_EXIT_USAGE, "--method takes blend, patterns, last or weekly, not \"%s\".", name);
    return SC_METHOD_BLEND;
}

static struct wishes parse_options(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {
        {"trace", required_argument, NULL, 't'},
        {"at", required_argument, NULL, 'a'},
        {"horizon", required_argument, NULL, 'H'},
        {"step", required_argument, NULL, 's'},
        {"method", required_argument, NULL, 'm'},
        {"svg", required_argument, NULL, 'v'},
        {"score", required_argument, NULL, 'S'},
        {"cost", required_argument, NULL, 'C'},
        {"csv", no_argument, NULL, 'c'},
        {"json", no_argument, NULL, 'j'},
        {"patterns", no_argument, NULL, 'p'},
        {"export", no_argument, NULL, 'e'},
        {"benchmark", no_argument, NULL, 'b'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct wishes wishes = {.horizon_s = (int64_t)SC_WEEK_SLOTS * SC_SLOT_S, .step_s = 3600};
    const char **texts[] = {&wishes.trace, &wishes.at, &wishes.svg, &wishes.score};
    bool *flags[] = {&wishes.csv, &wishes.json, &wishes.patterns, &wishes.export, &wishes.benchmark};
    static const char text_letters[] = "tavS", flag_letters[] = "cjpeb";

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (strchr(text_letters, option))
            *texts[strchr(text_letters, option) - text_letters] = optarg;
        else if (strchr(flag_letters, option))
            *flags[strchr(flag_letters, option) - flag_letters] = true;
        else if (option == 'H')
            wishes.horizon_s = duration_or_die("--horizon", optarg);
        else if (option == 's')
            wishes.step_s = duration_or_die("--step", optarg);
        else if (option == 'C')
            wishes.cost_s = (double)duration_or_die("--cost", optarg);
        else if (option == 'm')
            wishes.method = method_named(optarg);
        else
            disp_command_other_option(command, option, argv);
    }
    disp_command_operand(command, argc, argv, NULL);
    if (wishes.trace && (wishes.export || wishes.benchmark))
        base_die(BASE_EXIT_USAGE, "--export and --benchmark are for this machine.\nLeave out --trace.");
    if ((wishes.csv && wishes.score) ||
        ((wishes.csv || wishes.json) && (wishes.patterns || wishes.cost_s > 0)))
        base_die(BASE_EXIT_USAGE,
                 "--patterns and --cost print only text, and --score only text or --json.\nLeave out --%s.",
                 wishes.csv ? "csv" : "json");
    if (wishes.at && !wishes.trace)
        base_die(BASE_EXIT_USAGE,
                 "--at goes with --trace.\n`fallow forecast --export` makes one of this machine.");
    return wishes;
}

/* ---- The past */

static struct past past_of_trace(const struct wishes *wishes)
{
    struct disp_trace trace = disp_trace_read(wishes->trace);
    struct disp_moment at;

    if (wishes->at && !disp_moment_parse(wishes->at, 0, &at))
        base_die(BASE_EXIT_USAGE, "--at takes Unix seconds, or a time such as 2027-01-31T18:00, not \"%s\".",
                 wishes->at);

    struct disp_row now = wishes->at ? disp_trace_locate(&trace, at) : disp_trace_end(&trace);
    struct past past = {disp_trace_slots(&trace, now, LEARNED_SLOTS), now, 1};
    g_array_unref(trace.rows);
    return past;
}

static struct past past_of_this_machine(const struct wishes *wishes)
{
    g_autoptr(GArray) agents = disp_desk_connect();
    g_autoptr(GString) storage = g_string_new(NULL);
    msg_Message reply;

    if (agents->len == 0)
        base_die(
            BASE_EXIT_UNREACHABLE,
            "no agent runs on this machine, so it has no history.\nTo forecast from a file, use --trace.");
    if (!disp_desk_ask(g_array_index(agents, int, 0), WIRE_MESSAGE(history, .benchmark = wishes->benchmark),
                       storage, &reply))
        _exit(BASE_EXIT_UNREACHABLE);

    const msg_History *history = &reply.history;
    struct past past = {{history->first_slot, g_byte_array_new()},
                        {(int64_t)base_unix_s(), history->offset_s},
                        history->facts.index};
    g_byte_array_append(past.slots.values, history->values.data, (guint)history->values.size);
    if (wishes->benchmark)
        printf("index %.2f: integer %.2f, floating point %.2f, memory %.2f\n", history->facts.index,
               history->facts.speed.integer, history->facts.speed.floating, history->facts.speed.memory);
    return past;
}

static void export(struct disp_slots slots)
{
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();

    puts("time,load");
    for (guint i = 0; i < slots.values->len; i++) {
        int64_t wall_s = (slots.first + i) * SC_SLOT_S;
        int32_t offset_s = g_time_zone_get_offset(
            zone, MAX(g_time_zone_find_interval(zone, G_TIME_TYPE_DAYLIGHT, wall_s), 0));
        g_autofree char *wall = view_wall_text(wall_s, "%Y-%m-%dT%H:%M:%S");
        g_autofree char *time = g_strdup_printf("%s%c%02d:%02d", wall, offset_s < 0 ? '-' : '+',
                                                abs(offset_s) / 3600, abs(offset_s) / 60 % 60);
        if (slots.values->data[i] == SC_OFF)
            printf("%s,\n", time);
        else if (slots.values->data[i] != SC_UNKNOWN)
            printf("%s,%.3f\n", time, 1 - sc_free_of(slots.values->data[i]));
    }
}

/* ---- The future */

/* Over the seconds from `from_s` to `to_s` after the outlook's start; those before it are in the present
 * slot.
 */
static struct sc_step summarise(struct disp_outlook outlook, int64_t from_s, int64_t to_s)
{
    double on_s = 0, load_s = 0, any_load_s = 0, length_s = (double)(to_s - from_s);

    for (int64_t at_s = from_s, next_s; at_s < to_s; at_s = next_s) {
        int64_t slot = (at_s + SC_SLOT_S) / SC_SLOT_S - 1;
        struct sc_step step = outlook.steps[slot];
        next_s = MIN(to_s, (slot + 1) * SC_SLOT_S);
        on_s += (double)(next_s - at_s) * (1 - step.p_off);
        load_s += (double)(next_s - at_s) * (1 - step.p_off) * step.load;
        any_load_s += (double)(next_s - at_s) * step.load;
    }
    float p_off = (float)MAX(1 - on_s / length_s, 0);
    return (struct sc_step){(float)(on_s > 0 ? load_s / on_s : any_load_s / length_s), p_off,
                            outlook.steps[(to_s - 1 + SC_SLOT_S) / SC_SLOT_S - 1].p_up};
}

static void print_rows(const struct wishes *wishes, struct disp_row now, struct disp_outlook outlook)
{
    int64_t start_s = now.unix_s + now.offset_s - outlook.first_slot * SC_SLOT_S;
    json_t *list = wishes->json ? json_array() : NULL;

    if (!list)
        puts("time,load,p_off,p_up");
    for (int64_t lead_s = 0; lead_s < wishes->horizon_s; lead_s += wishes->step_s) {
        struct sc_step step =
            summarise(outlook, start_s + lead_s, start_s + MIN(lead_s + wishes->step_s, wishes->horizon_s));
        if (list)
            json_array_append_new(list,
                                  json_pack("{sI so so so}", "time", (json_int_t)now.unix_s + lead_s, "load",
                                            view_json_share(step.load), "p_off", view_json_share(step.p_off),
                                            "p_up", view_json_share(step.p_up)));
        else
            printf("%ld,%.4f,%.4f,%.4f\n", now.unix_s + lead_s, step.load, step.p_off, step.p_up);
    }
    if (list)
        disp_json_print(list);
}

static void print_remarks(const struct wishes *wishes, const struct past *past,
                          const struct sc_forecaster *forecaster, struct disp_outlook outlook)
{
    int32_t n_known = sc_history_outcome(&forecaster->history, SC_HISTORY_SLOTS, SC_HISTORY_SLOTS).n_known;
    g_autofree char *known = base_text_duration((double)n_known * SC_SLOT_S),
                    *cost = base_text_duration(wishes->cost_s);
    const struct sc_blend *blend = &forecaster->blend;

    printf("By the method \"%s\", from %s%s history.\n", sc_method_names[forecaster->method],
           n_known ? known : "no", n_known ? " of" : "");
    if (forecaster->method == SC_METHOD_BLEND && blend->own.count > 0)
        printf(
            "Its recent errors: %.3f in free share, %.3f in staying up (%.3f and %.3f if nothing changed).\n",
            blend->own.free / blend->own.count, blend->own.up / blend->own.count,
            blend->unchanged.free / blend->own.count, blend->unchanged.up / blend->own.count);
    if (wishes->cost_s == 0)
        return;

    /* The curve starts with the present slot. */
    float gone_s = (float)(past->now.unix_s + past->now.offset_s - (outlook.first_slot - 1) * SC_SLOT_S);
    g_autofree struct sc_curve *curve = g_new(struct sc_curve, 1);
    sc_curve_init(curve, (struct sc_outlook){0, outlook.n_steps + 1, outlook.steps - 1});

    struct sc_run run = sc_curve_run(curve, gone_s, (float)wishes->cost_s / past->index);
    g_autofree char *takes = base_text_duration(run.duration_s);
    if (gone_s + run.duration_s <= (float)((outlook.n_steps + 1) * SC_SLOT_S))
        printf("A task that costs %s would take %s, with a %.0f%% chance that the machine goes off first.\n",
               cost, takes, 100 * run.p_failure);
    else
        printf("A task that costs %s would not end within the horizon.\n", cost);
}

static void forecast(const struct wishes *wishes, const struct past *past)
{
    g_autofree struct sc_forecaster *forecaster = g_new(struct sc_forecaster, 1);
    int64_t now_slot = (past->now.unix_s + past->now.offset_s) / SC_SLOT_S;
    int32_t n_steps = (int32_t)((wishes->horizon_s + SC_SLOT_S - 1) / SC_SLOT_S);
    g_autofree struct sc_step *steps = g_new(struct sc_step, n_steps + 2);

    sc_forecaster_init(forecaster, wishes->patterns ? SC_METHOD_PATTERNS : wishes->method);
    for (guint i = 0; i < past->slots.values->len; i++)
        sc_forecaster_observe(forecaster, past->slots.first + i, past->slots.values->data[i]);
    sc_forecaster_observe(forecaster, now_slot - 1, SC_UNKNOWN);
    sc_forecaster_outlook(forecaster, n_steps + 1, steps + 1);

    uint8_t latest = sc_history_latest(&forecaster->history);
    steps[0] = latest == SC_OFF ? (struct sc_step){steps[1].load, 1, 0}
                                : (struct sc_step){1 - sc_free_of(latest), 0, 1};

    struct disp_outlook outlook = {forecaster->history.end, n_steps, steps + 1};
    if (wishes->svg)
        disp_picture_write_svg(outlook, wishes->svg);
    if (wishes->patterns && forecaster->patterns.patterns[0].n_days == 0) {
        base_die(BASE_EXIT_USAGE, "there are no patterns yet: they need a whole day of history.");
    } else if (wishes->patterns) {
        disp_picture_print_patterns(&forecaster->patterns);
    } else if (wishes->csv || wishes->json) {
        print_rows(wishes, past->now, outlook);
    } else {
        disp_picture_print(outlook);
        print_remarks(wishes, past, forecaster, outlook);
    }
}

static int run_forecast(const struct disp_command *command, int argc, char **argv)
{
    struct wishes wishes = parse_options(command, argc, argv);

    if (wishes.score) {
        disp_score_print(wishes.score, wishes.json);
        return BASE_EXIT_DONE;
    }

    struct past past = wishes.trace ? past_of_trace(&wishes) : past_of_this_machine(&wishes);
    if (wishes.export)
        export(past.slots);
    else if (!wishes.benchmark)
        forecast(&wishes, &past);
    g_byte_array_unref(past.slots.values);
    return BASE_EXIT_DONE;
}

const struct disp_command disp_forecast = {
    "forecast",
    "show when this machine, or a traced one, will be free",
    "Usage: fallow forecast [--trace FILE [--at TIME]] [OPTION...]\n"
    "Draw the coming days of this machine, or of a trace: CSV of time,load, where an empty load is off.\n"
    "\n"
    "  --at TIME      forecast from then, by the rows before it (default: the trace's end)\n"
    "  --horizon T    how far ahead (default 7d)\n"
    "  --method NAME  blend (default), patterns, last or weekly\n"
    "  --csv, --json  print time,load,p_off,p_up for each --step T (default 1h)\n"
    "  --svg FILE     also draw it in that file\n"
    "  --cost T       say how long a task would take that needs T on the reference core\n"
    "  --patterns     show the kinds of day that the method \"patterns\" finds\n"
    "  --score PATH   compare the methods on a trace, or a folder of traces\n"
    "  --export       print this machine's history as a trace\n"
    "  --benchmark    have this machine's agent measure its speed again\n"
    "\n"
    "Example:\n"
    "  fallow forecast --trace office.csv --at 2027-01-04T09:00 --horizon 12h --csv\n",
    run_forecast,
};
