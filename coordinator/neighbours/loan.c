/* A neighbour's job, as a job of this pool. */
#include "coordinator/neighbours/neighbour.h"

/* Of one neighbour; the tasks of its further jobs are handed back. */
#define MAX_LOANS 256

struct coord_loan *coord_loan_find(const struct coord_neighbour *neighbour, uint64_t number)
{
    return g_hash_table_lookup(neighbour->loans, GSIZE_TO_POINTER(number));
}

struct coord_loan *coord_loan_of(const struct coord_pool *pool, uint64_t id)
{
    const struct coord_job *job = coord_job_find(pool, id);
    return job ? job->loan : NULL;
}

static struct coord_job *add_job(struct coord_loan *loan, const msg_JobBrief *brief)
{
    struct coord_neighbour *neighbour = loan->neighbour;
    struct coord_pool *pool = neighbour->pool;
    msg_JobStatus status = {.id = ++pool->last_lent_job, .state = msg_JOB_RUNNING};
    msg_JobSpec spec = brief->spec;

    /* It goes no further, and runs once on each core of the share. The rest is its own pool's to decide. */
    spec.may_travel = false;
    spec.copying = msg_COPYING_NEVER;
    spec.tolerance = (msg_Tolerance){0};
    spec.max_running = 0;
    g_snprintf(status.user, sizeof status.user, COORD_NEIGHBOUR_PREFIX "%s", neighbour->is.name);

    struct coord_job *job = coord_job_add(pool, neighbour->user, &spec, &status);
    job->loan = loan;
    coord_job_set_inputs(job, brief->inputs);
    coord_plan_job(job, SC_JOB_SET);
    return job;
}

int coord_loan_open(struct coord_neighbour *neighbour, const msg_JobBrief *brief)
{
    struct coord_loan *loan = coord_loan_find(neighbour, brief->job);
    const msg_JobSpec *spec = &brief->spec;

    if (!coord_spec_is_valid(spec) || !spec->may_travel || spec->in_place || spec->has_mpi ||
        spec->site.folders.size || !coord_inputs_are_valid(brief->inputs) ||
        g_hash_table_size(neighbour->loans) > COORD_MAX_JOBS)
        return -EBADMSG;
    if (!loan) {
        loan = g_new(struct coord_loan, 1);
        *loan = (struct coord_loan){neighbour, brief->job,
                                    .visitors = g_hash_table_new_full(NULL, NULL, NULL, coord_visitor_free)};
        coord_lent_files_init(loan);
        if (g_hash_table_size(neighbour->loans) < MAX_LOANS && neighbour->user < COORD_MAX_USERS &&
            coord_slots_used(&neighbour->pool->job_slots) < COORD_MAX_JOBS / 2)
            loan->job = add_job(loan, brief);
        g_hash_table_insert(neighbour->loans, GSIZE_TO_POINTER(brief->job), loan);
    }
    loan->is_confirmed = true;
    return 0;
}

void coord_loan_free(void *memory)
{
    g_autofree struct coord_loan *loan = memory;

    g_hash_table_unref(loan->visitors);
    g_clear_pointer(&loan->need, g_ptr_array_unref);
    g_hash_table_unref(loan->files);
    if (loan->neighbour->fetcher)
        wire_fetcher_cancel(loan->neighbour->fetcher, loan->number);
    if (loan->job)
        coord_job_remove(loan->job);
}
