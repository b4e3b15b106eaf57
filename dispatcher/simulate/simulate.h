/* The parts of `fallow sim`. Bad input ends the process with a message. */
#pragma once

#include "dispatcher/draw/gantt.h"
#include "dispatcher/forecast/forecast.h"
#include "sim/program.h"

#define DISP_SIM_MAX_MACHINES 10000
#define DISP_SIM_MAX_TASKS 1000000

struct disp_scenario {
    struct sim_world world;
    bool has_synthetic_pool, has_synthetic_job;
    double bound_s;
};

/* ---- pool.c */

/* Adds the machines and sets the start. One without an offset is on the first machine's wall clock. */
void disp_sim_read_pool(struct sim_world *world, const char *path, struct disp_moment start);

/* ---- job.c */

void disp_sim_read_job(struct sim_world *world, const char *path);

/* Adds tasks whose costs are log-normal. */
void disp_sim_make_job(struct sim_world *world, uint32_t count, double median_s, double sigma, GRand *random);

/* For a synthetic office. */
void disp_sim_make_paper_job(struct sim_world *world);

/* Replaces every estimate with its cost, off by `factor` at one standard deviation. */
void disp_sim_misjudge(struct sim_world *world, double factor, GRand *random);

/* ---- program.c */

enum disp_sim_program_option {
    DISP_SIM_RANKS = 256,
    DISP_SIM_PATTERN,
    DISP_SIM_ITERATIONS,
    DISP_SIM_COMPUTE,
    DISP_SIM_MESSAGE,
    DISP_SIM_STATE,
    DISP_SIM_SITE,
    DISP_SIM_LINK,
};

struct disp_sim_program {
    struct sim_program is;
    enum sim_pattern pattern; /* or SIM_N_PATTERNS for each */
    bool is_asked;
};

extern const struct disp_sim_program disp_sim_usual_program;

/* False if the option is none of these. */
bool disp_sim_take_program_option(struct disp_sim_program *wishes, int option, const char *text);
void disp_sim_report_program(const struct disp_scenario *scenario, const struct disp_sim_program *wishes,
                             bool as_json);

/* ---- schedule.c */

void disp_sim_write_events(const struct sim_world *world, const struct sim_result *result, const char *path);
struct view_gantt *disp_sim_gantt(const struct sim_world *world, const struct sim_result *result);

/* ---- report.c. `results` has one for each policy. */

void disp_sim_print_json(const struct disp_scenario *scenario, enum sc_policy policy,
                         const struct sim_result *result);
void disp_sim_print_one(const struct disp_scenario *scenario, enum sc_policy policy,
                        const struct sim_result *result);
void disp_sim_write_svg(const struct disp_scenario *scenario, enum sc_policy policy,
                        const struct sim_result *result, const char *path);
void disp_sim_print_policies(const struct disp_scenario *scenario, const struct sim_result *results);

/* In the form of table 2 of Smirnov's paper, and beside its totals. */
void disp_sim_print_rounds(const struct disp_scenario *scenario, const struct sim_result *results);

_Noreturn void disp_sim_die_unfinished(const struct sim_world *world, const struct sim_result *result);
