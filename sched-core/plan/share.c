/* Whose turn it is. A user's due is in proportion to their weight, and falls as their usage of the last days
 * grows; the next core goes to whoever has had the least of their due in the last minutes. So usage makes a
 * share smaller, but never shuts a user out. */
#include "sched-core/plan/books.h"

#define USAGE_LIFE_S (86400 / 0.693F)
#define RECENT_LIFE_S 20.0F
/* Usage below this many cores, over the last days, counts as this. */
#define USAGE_FLOOR_CORES 0.5F

struct user *sc_user_at(struct sc_planner *planner, uint32_t slot)
{
    while (planner->n_users <= slot)
        planner->users[planner->n_users++] = (struct user){.weight = 1, .at_s = planner->now_s};
    return &planner->users[slot];
}

static void decay(const struct sc_planner *planner, struct user *user)
{
    float age_s = (float)(planner->now_s - user->at_s);

    /* A float cannot follow a decay of days in steps of milliseconds. */
    if (age_s < 1)
        return;
    user->recent_cores *= expf(-age_s / RECENT_LIFE_S);
    user->usage_cores *= expf(-age_s / USAGE_LIFE_S);
    user->at_s = planner->now_s;
}

static double mean_gain(float ran_s, float life_s)
{
    return ran_s < life_s / 1000 ? ran_s / life_s : 1 - expf(-ran_s / life_s);
}

void sc_share_charge(struct sc_planner *planner, struct user *user, uint32_t cores, float ran_s)
{
    decay(planner, user);
    user->recent_cores += cores * mean_gain(ran_s, RECENT_LIFE_S);
    user->usage_cores += cores * mean_gain(ran_s, USAGE_LIFE_S);
}

float sc_planner_usage_cores(struct sc_planner *planner, uint32_t user)
{
    decay(planner, sc_user_at(planner, user));
    return (float)planner->users[user].usage_cores;
}

/* The weight counts twice because, in the long run, so does the share: once more as usage. */
static float due_of(const struct sc_planner *planner, struct user *user)
{
    decay(planner, user);
    return user->weight * user->weight / fmaxf((float)user->usage_cores, USAGE_FLOOR_CORES * user->weight);
}

static float had_of_due(const struct sc_planner *planner, struct user *user)
{
    float due = due_of(planner, user);
    return (user->claim_cores + (float)user->recent_cores) / due;
}

bool sc_share_prefers(const struct sc_planner *planner, const struct job *job, const struct job *other)
{
    if (job->is.user != other->is.user) {
        float had = had_of_due(planner, &planner->users[job->is.user]);
        float other_had = had_of_due(planner, &planner->users[other->is.user]);
        if (had != other_had)
            return had < other_had;
    } else if (job->is.priority != other->is.priority) {
        return job->is.priority > other->is.priority;
    } else if (job->claim_cores != other->claim_cores) {
        return job->claim_cores < other->claim_cores;
    }
    return job->served_s < other->served_s;
}

float sc_share_of(const struct sc_planner *planner, const struct job *job)
{
    float own_cores = fmaxf(job->claim_cores, 0), due = due_of(planner, &planner->users[job->is.user]);
    float dues = due, n_peers = 1;

    for (uint32_t slot = 0; slot < planner->n_users; slot++)
        planner->users[slot].is_counted = slot == job->is.user;
    /* Only jobs with tasks that wait, and no limit that they have reached, take what comes free. */
    for (const struct job *other = planner->jobs; other < planner->jobs + planner->n_jobs; other++) {
        if (other == job || !other->open || other->is.is_held || !other->n_ready ||
            sc_job_is_full(planner, other))
            continue;

        struct user *user = &planner->users[other->is.user];
        n_peers += other->is.user == job->is.user && other->is.priority >= job->is.priority;
        dues += user->is_counted ? 0 : due_of(planner, user);
        user->is_counted = true;
    }
    return fmaxf(due / dues / n_peers, fminf(own_cores / fmaxf((float)planner->all_cores, 1), 1));
}
