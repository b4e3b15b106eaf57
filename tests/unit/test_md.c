/* The md plugin under a stand-in for the host, against a slow sum over all pairs in double precision. */
#include "tests/unit/suite.h"

#include <dlfcn.h>
#include <fallow/task.h>
#include <math.h>
#include <stdio.h>

#include "base/auto.h"

#define MAX_CORES 4
#define MAX_ATOMS 2000
#define CUTOFF 2.5
#define SALT "species=Na,Cl,Ar sigma=Na:0.8,Cl:1.1 epsilon=Na:1.5,Ar:0.5 mass=Cl:2 charge=Na:0.5,Cl:-0.5"

static const struct fallow_plugin *plugin;

static struct host {
    struct fallow_job job;
    struct fallow_core cores[MAX_CORES];
    char **words;
    struct emitted {
        GBytes *data;
        double cost_s;
        uint32_t agent;
    } tasks[MAX_CORES];
    size_t n_tasks;
    GByteArray *result;
    char *written;
} host;

struct frame {
    size_t n;
    double box, energy;
    bool is_doubtful; /* a pair is within rounding of the cutoff, so either answer is right */
    struct atom {
        double x[3], v[3], f[3], mass, charge, sigma, epsilon;
    } atoms[MAX_ATOMS];
};

static const char *text(struct fallow_job *job, const char *key)
{
    const struct fallow_key *known = plugin->keys;

    for (char **word = host.words; *word; word++)
        if (g_str_has_prefix(*word, key) && (*word)[strlen(key)] == '=')
            return *word + strlen(key) + 1;
    while (strcmp(known->name, key) != 0)
        known++;
    return known->preset;
}

static double number(struct fallow_job *job, const char *key, double least, double most)
{
    return strtod(text(job, key), NULL);
}

static int64_t integer(struct fallow_job *job, const char *key, int64_t least, int64_t most)
{
    return number(job, key, least, most);
}

/* Always moves the state, as a job that resumes would. */
static void *resize(struct fallow_job *job, size_t size)
{
    void *state = g_malloc0(size);

    if (job->state)
        memcpy(state, job->state, MIN(size, job->state_size));
    g_free(job->state);
    job->state_size = size;
    return job->state = state;
}

static void emit(struct fallow_job *job, const void *data, size_t size, double cost_s, uint32_t agent)
{
    host.tasks[host.n_tasks++] = (struct emitted){g_bytes_new(data, size), cost_s, agent};
}

static void progress(struct fallow_job *job, double share)
{
    assert_true(share > 0 && share <= 1);
}

static void keep_file(struct fallow_job *job, const char *path, const void *data, size_t size)
{
    host.written = g_strndup(data, size);
}

__attribute__((noreturn)) static void fail_job(struct fallow_job *job, const char *format, ...)
{
    fail_msg("%s", format);
    abort();
}

static void reply(struct fallow_task *task, const void *data, size_t size)
{
    g_byte_array_append(host.result, data, size);
}

static int clear_host(void **state)
{
    for (size_t t = 0; t < host.n_tasks; t++)
        g_bytes_unref(host.tasks[t].data);
    g_strfreev(host.words);
    g_free(host.job.state);
    g_free(host.written);
    host = (struct host){0};
    return 0;
}

static void call_round(void)
{
    AUTO_CLOSE int out = dup(STDOUT_FILENO);
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY);

    fflush(stdout);
    dup2(nowhere, STDOUT_FILENO);
    plugin->round(&host.job);
    dup2(out, STDOUT_FILENO);
    host.job.round++;
}

/* Up to the first round's tasks. `speeds` has MAX_CORES places; 0 is no core. */
static void begin(const char *words, const double *speeds)
{
    clear_host(NULL);
    host.words = g_strsplit(words, " ", 0);
    host.job = (struct fallow_job){.cores = host.cores,
                                   .text = text,
                                   .number = number,
                                   .integer = integer,
                                   .resize = resize,
                                   .emit = emit,
                                   .progress = progress,
                                   .write = keep_file,
                                   .fail = fail_job};
    for (size_t c = 0; c < MAX_CORES && speeds[c] > 0; c++)
        host.cores[host.job.n_cores++] = (struct fallow_core){c + 1, speeds[c]};
    resize(&host.job, plugin->state_size);
    plugin->start(&host.job);
    call_round();
}

/* Each task takes just its cost, and the round `delay_s` longer. */
static void run_round(double delay_s)
{
    host.job.last_round_s = 0;
    for (size_t t = 0; t < host.n_tasks; t++) {
        g_autoptr(GBytes) data = host.tasks[t].data;
        g_autoptr(GByteArray) result = host.result = g_byte_array_new();
        uint32_t agent = host.tasks[t].agent;
        double run_s = host.tasks[t].cost_s / host.cores[agent - 1].speed;

        plugin->work(&(struct fallow_task){
            .data = g_bytes_get_data(data, NULL), .size = g_bytes_get_size(data), .reply = reply});
        plugin->take(&host.job, &(struct fallow_result){t, result->data, result->len, agent, run_s});
        host.job.last_round_s = fmax(host.job.last_round_s, run_s + delay_s);
    }
    host.n_tasks = 0;
    call_round();
}

static void parse_numbers(char **cursor, double *out, size_t n)
{
    for (size_t k = 0; k < n; k++)
        out[k] = strtod(*cursor, cursor);
}

/* Runs to the end, and reads the output. The species are those of SALT, if `words` has it. */
static struct frame *simulate(const char *words, const double *speeds)
{
    g_autofree char *all = g_strconcat(words, " output=out.xyz", NULL);
    struct frame *frame = g_new0(struct frame, 1);
    bool is_salt = strstr(words, SALT);
    double momentum[3];

    for (begin(all, speeds); host.n_tasks;)
        run_round(0);
    frame->n = strtol(host.written, NULL, 10);
    frame->box = strtod(strchr(host.written, '"') + 1, NULL);
    frame->energy = strtod(strstr(host.written, "energy=") + strlen("energy="), NULL);

    char *cursor = strchr(strstr(host.written, "pbc"), '\n');
    for (struct atom *atom = frame->atoms; atom < frame->atoms + frame->n; atom++) {
        char initial = cursor[1];
        cursor += strlen("\nAr");
        atom->sigma = !is_salt ? 1 : initial == 'N' ? 0.8 : initial == 'C' ? 1.1 : 1;
        atom->epsilon = !is_salt ? 1 : initial == 'N' ? 1.5 : initial == 'C' ? 1 : 0.5;
        parse_numbers(&cursor, atom->x, 3);
        parse_numbers(&cursor, atom->v, 3);
        parse_numbers(&cursor, &atom->mass, 1);
        parse_numbers(&cursor, momentum, 3);
        parse_numbers(&cursor, &atom->charge, is_salt);
        parse_numbers(&cursor, atom->f, 3);
    }
    return frame;
}

struct oracle {
    bool all_pairs, shifted;
    double alpha; /* negative without damped Coulomb forces */
};

static double damped_force(double alpha, double r)
{
    return erfc(alpha * r) / (r * r) + M_2_SQRTPI * alpha * exp(-alpha * alpha * r * r) / r;
}

static double pair_energy(struct oracle oracle, const struct atom *a, const struct atom *b, double r,
                          double *force)
{
    double charges = a->charge * b->charge, alpha = oracle.alpha;
    double energy = oracle.all_pairs ? charges / r : 0;

    *force = energy / r;
    if (r >= CUTOFF)
        return energy;
    double sigma = (a->sigma + b->sigma) / 2, epsilon = sqrt(a->epsilon * b->epsilon);
    double s6 = pow(sigma / r, 6), edge6 = oracle.shifted ? pow(sigma / CUTOFF, 6) : 0;
    energy += 4 * epsilon * (s6 * (s6 - 1) - edge6 * (edge6 - 1));
    *force += 24 * epsilon * s6 * (2 * s6 - 1) / r;
    if (alpha >= 0) {
        energy += charges * (erfc(alpha * r) / r - erfc(alpha * CUTOFF) / CUTOFF +
                             damped_force(alpha, CUTOFF) * (r - CUTOFF));
        *force += charges * (damped_force(alpha, r) - damped_force(alpha, CUTOFF));
    }
    return energy;
}

/* Returns the potential, and subtracts the true forces from the frame's. */
static double consult(struct oracle oracle, struct frame *frame)
{
    double energy = 0, alpha = oracle.alpha, force, d[3];

    for (struct atom *a = frame->atoms; a < frame->atoms + frame->n; a++) {
        if (alpha >= 0)
            energy -=
                a->charge * a->charge / 2 *
                (erfc(alpha * CUTOFF) / CUTOFF + damped_force(alpha, CUTOFF) * CUTOFF + M_2_SQRTPI * alpha);
        for (struct atom *b = frame->atoms; b < a; b++) {
            for (int k = 0; k < 3; k++)
                d[k] = a->x[k] - b->x[k] - frame->box * rint((a->x[k] - b->x[k]) / frame->box);
            double r = sqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]);
            frame->is_doubtful |= fabs(r - CUTOFF) < 5e-7;
            energy += pair_energy(oracle, a, b, r, &force);
            for (int k = 0; k < 3; k++) {
                a->f[k] -= force * d[k] / r;
                b->f[k] += force * d[k] / r;
            }
        }
    }
    return energy;
}

static const double one_core[MAX_CORES] = {1};

static bool can_run(const char *kernel)
{
#ifdef __x86_64__
    if (strcmp(kernel, "avx512") == 0)
        return __builtin_cpu_supports("avx512f");
    if (strcmp(kernel, "avx2") == 0)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
    return strcmp(kernel, "portable") == 0;
}

/* The tolerance is far below the 0.04 of one pair missed at the cutoff. */
static void assert_true_forces(const char *words, struct oracle oracle)
{
    const char *kernels[] = {"avx512", "avx2", "portable"};

    for (size_t k = 0; k < G_N_ELEMENTS(kernels); k++) {
        if (!can_run(kernels[k]))
            continue;
        g_autofree char *all = g_strconcat(words, " kernel=", kernels[k], NULL);
        g_autofree struct frame *frame = simulate(all, one_core);
        double energy = consult(oracle, frame);
        if (frame->is_doubtful)
            continue;
        assert_true(fabs(energy - frame->energy) < 1e-5 * frame->n);
        for (size_t a = 0; a < frame->n; a++)
            for (int axis = 0; axis < 3; axis++)
                assert_true(fabs(frame->atoms[a].f[axis]) < 2e-3);
    }
}

static void every_kernel_finds_the_true_forces(void **state)
{
    assert_true_forces("atoms=499 steps=30", (struct oracle){.alpha = -1});
    assert_true_forces("atoms=498 steps=30 coulomb=none " SALT, (struct oracle){.alpha = -1});
    assert_true_forces("atoms=497 steps=30 " SALT, (struct oracle){.alpha = 0.8});
    assert_true_forces("atoms=256 steps=30 alpha=0 " SALT, (struct oracle){.alpha = 0});
    assert_true_forces("atoms=256 steps=30 alpha=2.4 " SALT, (struct oracle){.alpha = 2.4});
    assert_true_forces("atoms=863 steps=10 coulomb=all " SALT,
                       (struct oracle){.all_pairs = true, .alpha = -1});
}

static void a_few_atoms_in_the_smallest_box_are_right(void **state)
{
    for (int n = 1; n <= 35; n += 1 + n / 6) {
        g_autofree char *words = g_strdup_printf("atoms=%d density=%.12f steps=200 " SALT, n, n / 125.0);
        assert_true_forces(words, (struct oracle){.alpha = 0.8});
    }
}

static void no_pair_is_missed_at_any_age_of_the_lists(void **state)
{
    for (int steps = 20; steps < 34; steps++) {
        g_autofree char *words = g_strdup_printf("atoms=1000 density=0.3 temperature=8 steps=%d", steps);
        assert_true_forces(words, (struct oracle){.alpha = -1});
    }
}

static double total_energy(const char *words)
{
    g_autofree struct frame *frame = simulate(words, one_core);
    double energy = consult((struct oracle){.shifted = true, .alpha = 0.8}, frame);

    for (struct atom *a = frame->atoms; a < frame->atoms + frame->n; a++)
        energy += a->mass * (a->v[0] * a->v[0] + a->v[1] * a->v[1] + a->v[2] * a->v[2]) / 2;
    return energy / frame->n;
}

static void energy_is_conserved(void **state)
{
    double before = total_energy("atoms=256 dt=0.002 steps=300 " SALT);
    assert_true(fabs(total_energy("atoms=256 dt=0.002 steps=2000 " SALT) - before) < 1e-3);
}

static void the_split_changes_only_the_rounding(void **state)
{
    const char *cases[] = {"", "coulomb=dsf " SALT, "coulomb=all " SALT};

    for (size_t c = 0; c < G_N_ELEMENTS(cases); c++) {
        g_autofree char *words =
            g_strconcat("split=always atoms=1099 steps=12 thermostat=berendsen ", cases[c], NULL);
        g_autofree struct frame *whole = simulate(words + strlen("split=always "), one_core);
        g_autofree struct frame *split = simulate(words, (double[MAX_CORES]){3, 1, 0.7, 0.001});

        assert_true(fabs(split->energy / whole->energy - 1) < 1e-6);
        for (size_t a = 0; a < whole->n; a++)
            for (int axis = 0; axis < 3; axis++)
                assert_true(fabs(split->atoms[a].v[axis] - whole->atoms[a].v[axis]) < 1e-4);
    }
}

static void cheap_steps_stay_in_one_task_on_the_fastest_core(void **state)
{
    begin("atoms=32000 steps=1000", (double[MAX_CORES]){2, 1, 1});
    assert_int_equal(host.n_tasks, 1);
    assert_int_equal(host.tasks[0].agent, 1);
}

static void costly_steps_are_shared_by_speed(void **state)
{
    begin("atoms=100000 coulomb=all " SALT, (double[MAX_CORES]){1, 0.5});
    assert_int_equal(host.n_tasks, 2);
    assert_int_equal(host.tasks[1].agent, 2);
    assert_float_equal(host.tasks[0].cost_s / host.tasks[1].cost_s, 2, 0.02);
}

static void slow_rounds_bring_the_box_back_to_one_core(void **state)
{
    begin("atoms=2000 density=0.1 coulomb=all " SALT, (double[MAX_CORES]){0.02, 0.02});
    assert_int_equal(host.n_tasks, 2);
    for (int round = 0; round < 4 && host.n_tasks == 2; round++)
        run_round(0.1);
    assert_int_equal(host.n_tasks, 1);
}

static int load_plugin(void **state)
{
    void *library = dlopen(MD_PLUGIN, RTLD_NOW);

    plugin = library ? dlsym(library, "fallow_plugin") : NULL;
    return plugin ? 0 : -1;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_finds_the_true_forces),
        cmocka_unit_test(a_few_atoms_in_the_smallest_box_are_right),
        cmocka_unit_test(no_pair_is_missed_at_any_age_of_the_lists),
        cmocka_unit_test(energy_is_conserved),
        cmocka_unit_test(the_split_changes_only_the_rounding),
        cmocka_unit_test(cheap_steps_stay_in_one_task_on_the_fastest_core),
        cmocka_unit_test(costly_steps_are_shared_by_speed),
        cmocka_unit_test(slow_rounds_bring_the_box_back_to_one_core),
    };
    return cmocka_run_group_tests(tests, load_plugin, clear_host);
}
