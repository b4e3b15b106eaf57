/* `fallow estimate`: how well a log's run times can be predicted. */
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/estimate/estimate.h"
#include "dispatcher/show.h"

#define MAX_SHOWN_PREDICTIONS 20

static const char *const method_names[SC_COST_METHODS] = {"law", "knn", "mean"};

struct options {
    const char *path, *svg_path, *method_name;
    enum sc_cost_method method;
    bool csv, json, score;
};

/* ---- One method on one log */

static json_t *score_json(const struct disp_run_log *log, enum sc_cost_method method, struct disp_score score)
{
    bool known = score.n_scored > 0;

    return json_pack("{ss ss sI so? so? so?}", "log", log->name, "method", method_names[method], "scored",
                     (json_int_t)score.n_scored, "log_error", known ? json_real(score.log_error) : NULL,
                     "median_error", known ? json_real(score.median_error) : NULL, "coverage",
                     known ? json_real(score.coverage) : NULL);
}

static json_t *seconds_json(float seconds)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];

    /* Through text, or a float's 0.1 would print as 0.1000000014901. */
    g_ascii_formatd(digits, sizeof digits, "%.7g", seconds);
    return seconds > 0 ? json_real(g_ascii_strtod(digits, NULL)) : json_null();
}

static void print_json(const struct disp_run_log *log, enum sc_cost_method method, struct disp_score score)
{
    json_t *all = score_json(log, method, score), *runs = json_array();

    for (size_t run = 0; run < log->n_runs; run++) {
        const struct sc_estimate *estimate = &log->estimates[run];
        json_array_append_new(runs,
                              json_pack("{so so so so}", "predicted", seconds_json(estimate->cost_s), "low",
                                        seconds_json(estimate->low_s), "high", seconds_json(estimate->high_s),
                                        "seconds", seconds_json(log->real_s[run])));
    }
    json_object_set_new(all, "runs", runs);
    disp_json_print(all);
}

static void print_csv(const struct disp_run_log *log)
{
    puts("predicted,low,high");
    for (const struct sc_estimate *each = log->estimates; each < log->estimates + log->n_runs; each++) {
        if (each->cost_s > 0)
            printf("%.7g,%.7g,%.7g\n", each->cost_s, each->low_s, each->high_s);
        else
            puts(",,");
    }
}

static char *seconds_text(float seconds)
{
    return seconds < 60 ? g_strdup_printf("%.3gs", seconds) : base_text_duration(seconds);
}

static void print_predictions(const struct disp_run_log *log)
{
    size_t count = 0;

    for (size_t run = 0; run < log->n_runs; run++) {
        const struct sc_estimate *estimate = &log->estimates[run];
        if (!isnan(log->real_s[run]) || estimate->cost_s == 0 || count++ >= MAX_SHOWN_PREDICTIONS)
            continue;
        g_autofree char *cost = seconds_text(estimate->cost_s), *low = seconds_text(estimate->low_s),
                        *high = seconds_text(estimate->high_s);
        printf("%sRun %zu should take %s (%s to %s).\n", count == 1 ? "\n" : "", run + 1, cost, low, high);
    }
    if (count > MAX_SHOWN_PREDICTIONS)
        printf("--csv has the other %zu.\n", count - MAX_SHOWN_PREDICTIONS);
}

static void print_summary(const struct disp_run_log *log, enum sc_cost_method method, struct disp_score score)
{
    printf("%s: %zu run%s, each predicted from those before it by method %s.\n", log->name, log->n_runs,
           base_plural(log->n_runs), method_names[method]);
    if (score.n_scored) {
        printf("Half the predictions are within %.1f%%; mean |log(predicted/real)| is %.3f.\n"
               "The 80%% range held %.1f%% of the runs.\n\n",
               100 * score.median_error, score.log_error, 100 * score.coverage);
        disp_scatter_print(log);
    } else {
        puts("It takes two timed runs to check a prediction.");
    }
    print_predictions(log);
}

static void write_svg(const struct disp_run_log *log, const struct options *options, struct disp_score score)
{
    if (!score.n_scored)
        base_die(BASE_EXIT_USAGE, "%s has nothing to draw.\nIt needs two timed runs.", options->path);

    g_autofree char *caption = g_strdup_printf("method %s: %zu runs, half within %.1f%%, %.1f%% in range",
                                               method_names[options->method], score.n_scored,
                                               100 * score.median_error, 100 * score.coverage);
    disp_scatter_write_svg(log, caption, options->svg_path);
}

static void estimate(const struct options *options)
{
    struct disp_run_log *log = disp_run_log_read(options->path);
    struct disp_score score = disp_run_log_replay(log, options->method);

    if (options->svg_path)
        write_svg(log, options, score);
    if (options->csv)
        print_csv(log);
    else if (options->json)
        print_json(log, options->method, score);
    else
        print_summary(log, options->method, score);
    disp_run_log_free(log);
}

/* ---- All methods on many logs */

static GPtrArray *list_logs(const char *path)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(DIR) dir = opendir(path);

    if (!dir)
        g_ptr_array_add(paths, g_strdup(path));
    for (const char *name; dir && (name = base_dir_next(dir));) {
        const char *ending = strrchr(name, '.');
        if (name[0] != '.' && ending &&
            (!g_ascii_strcasecmp(ending, ".csv") || !g_ascii_strcasecmp(ending, ".tsv")))
            g_ptr_array_add(paths, g_build_filename(path, name, NULL));
    }
    if (paths->len == 0)
        base_die(BASE_EXIT_USAGE, "%s holds no .csv or .tsv file.\nName a log, or a folder of logs.", path);
    g_ptr_array_sort(paths, base_text_compare);
    return paths;
}

static void append_csv_score(GString *out, const char *name, enum sc_cost_method method,
                             struct disp_score score)
{
    g_autoptr(GString) quoted = g_string_new(name);

    g_string_replace(quoted, "\"", "\"\"", 0);
    g_string_append_printf(out, "\"%s\",%s,%zu,%.5f,%.5f,%.5f\n", quoted->str, method_names[method],
                           score.n_scored, score.log_error, score.median_error, score.coverage);
}

static void append_table_score(GString *out, const char *name, enum sc_cost_method method,
                               const struct disp_score *scores)
{
    struct disp_score score = scores[method];
    double knn_error = scores[SC_COST_KNN].log_error;
    g_autofree char *ratio =
        knn_error > 0 ? g_strdup_printf("%.2f", score.log_error / knn_error) : g_strdup("-");

    g_string_append_printf(out, "%s\t%s\t%zu\t%.3f\t%s\t%.1f%%\t%.1f%%\n", name, method_names[method],
                           score.n_scored, score.log_error, ratio, 100 * score.median_error,
                           100 * score.coverage);
}

static void score_all(const struct options *options)
{
    g_autoptr(GPtrArray) paths = list_logs(options->path);
    g_autoptr(GString) table = g_string_new("LOG\tMETHOD\tRUNS\tLOG ERROR\tOF KNN\tMEDIAN ERROR\tIN RANGE\n");
    g_autoptr(GString) csv = g_string_new("log,method,scored,log_error,median_error,coverage\n");
    json_t *list = json_array();

    for (guint i = 0; i < paths->len; i++) {
        struct disp_run_log *log = disp_run_log_read(paths->pdata[i]);
        struct disp_score scores[SC_COST_METHODS];
        for (enum sc_cost_method method = 0; method < SC_COST_METHODS; method++)
            scores[method] = disp_run_log_replay(log, method);
        if (!scores[0].n_scored)
            base_log("%s is left out: it takes two timed runs to check a prediction.", log->name);
        for (enum sc_cost_method method = 0; method < SC_COST_METHODS && scores[0].n_scored; method++) {
            json_array_append_new(list, score_json(log, method, scores[method]));
            append_csv_score(csv, log->name, method, scores[method]);
            append_table_score(table, log->name, method, scores);
        }
        disp_run_log_free(log);
    }
    if (options->json)
        disp_json_print(json_incref(list));
    else if (options->csv)
        fputs(csv->str, stdout);
    else
        disp_table_print(table);
    json_decref(list);
}

/* ---- Options */

static enum sc_cost_method method_or_die(const char *name)
{
    for (enum sc_cost_method method = 0; method < SC_COST_METHODS; method++)
        if (strcmp(name, method_names[method]) == 0)
            return method;
    base_die(BASE_EXIT_USAGE, "--method takes law, knn or mean, not \"%s\".", name);
}

static void check(const struct options *options)
{
    if (!options->path)
        base_die(BASE_EXIT_USAGE, "`fallow estimate` needs --log FILE.\nSee `fallow estimate --help`.");
    if (options->csv && options->json)
        base_die(BASE_EXIT_USAGE, "--csv and --json both go to stdout.\nChoose one.");
    if (options->score && (options->svg_path || options->method_name))
        base_die(BASE_EXIT_USAGE, "--score compares all methods, and %s is for one.\nLeave one of them out.",
                 options->svg_path ? "--svg" : "--method");
    if (!options->score && g_file_test(options->path, G_FILE_TEST_IS_DIR))
        base_die(BASE_EXIT_USAGE, "%s is a folder.\nName one log in it, or add --score.", options->path);
}

static int run_estimate(const struct disp_command *command, int argc, char **argv)
{
    static const struct option known[] = {
        {"log", required_argument, NULL, 'l'}, {"method", required_argument, NULL, 'm'},
        {"svg", required_argument, NULL, 'g'}, {"csv", no_argument, NULL, 'c'},
        {"json", no_argument, NULL, 'j'},      {"score", no_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},      {0},
    };
    struct options options = {0};

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (option == 'l')
            options.path = optarg;
        else if (option == 'm')
            options.method_name = optarg;
        else if (option == 'g')
            options.svg_path = optarg;
        else if (option == 'c')
            options.csv = true;
        else if (option == 'j')
            options.json = true;
        else if (option == 's')
            options.score = true;
        else
            disp_command_other_option(command, option, argv);
    }
    disp_command_operand(command, argc, argv, NULL);
    check(&options);
    options.method = options.method_name ? method_or_die(options.method_name) : SC_COST_LAW;
    if (options.score)
        score_all(&options);
    else
        estimate(&options);
    return BASE_EXIT_DONE;
}

const struct disp_command disp_estimate = {
    "estimate",
    "predict run times from a log of earlier runs",
    "Usage: fallow estimate --log FILE [--method NAME] [--csv | --json] [--svg FILE]\n"
    "       fallow estimate --log FILE|FOLDER --score [--csv | --json]\n"
    "Predict each run of a log from the rows before it, as the pool does for your tasks.\n"
    "A log is CSV: columns of parameters (numbers or words) and `seconds`, in order of arrival.\n"
    "A row with empty seconds is only predicted. FILE may be - for stdin.\n"
    "\n"
    "  --method NAME  law (default): similar runs, scaled by a fitted power law\n"
    "                 knn: the five nearest runs;  mean: of all runs\n"
    "  --csv          print predicted,low,high for each row; the range holds 80% of runs\n"
    "  --json         print the same, and the score\n"
    "  --svg FILE     also draw predicted against real\n"
    "  --score        compare all methods\n"
    "\n"
    "Example:\n"
    "  printf 'n,seconds\\n10,1\\n20,4\\n40,16\\n400,\\n' | fallow estimate --log -\n",
    run_estimate,
};
