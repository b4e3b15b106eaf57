/* A treap: a search tree by weight, kept shallow by also being a heap by a hash of the task's number. */
#include "sched-core/plan/books.h"

enum {
    HEAVIER,
    LIGHTER
};

static bool goes_before(const struct task *a, const struct task *b)
{
    return a->weight != b->weight ? a->weight > b->weight : a->is.number < b->is.number;
}

static uint64_t height_of(const struct sc_planner *planner, const struct task *task)
{
    uint64_t hash = (task->is.number + ((uint64_t)planner->setup.seed << 32) + 1) * 0x9E3779B97F4A7C15;

    hash = (hash ^ hash >> 31) * 0xBF58476D1CE4E5B9;
    return hash ^ hash >> 29;
}

void sc_ladder_add(struct sc_planner *planner, uint32_t *ladder, struct task *task)
{
    struct task *tasks = planner->tasks;
    uint64_t height = height_of(planner, task);

    while (*ladder != SC_NONE && height_of(planner, &tasks[*ladder]) > height)
        ladder = &tasks[*ladder].rungs[goes_before(&tasks[*ladder], task)];

    /* What hung here is split between the task's two sides. */
    uint32_t *ends[] = {&task->rungs[HEAVIER], &task->rungs[LIGHTER]};
    for (uint32_t slot = *ladder; slot != SC_NONE;) {
        int side = goes_before(&tasks[slot], task) ? HEAVIER : LIGHTER;
        *ends[side] = slot;
        ends[side] = &tasks[slot].rungs[!side];
        slot = *ends[side];
    }
    *ends[HEAVIER] = *ends[LIGHTER] = SC_NONE;
    *ladder = sc_task_slot(planner, task);
}

void sc_ladder_remove(struct sc_planner *planner, uint32_t *ladder, const struct task *task)
{
    struct task *tasks = planner->tasks;
    uint32_t sides[] = {task->rungs[HEAVIER], task->rungs[LIGHTER]};

    while (&tasks[*ladder] != task)
        ladder = &tasks[*ladder].rungs[goes_before(&tasks[*ladder], task)];
    while (sides[HEAVIER] != SC_NONE && sides[LIGHTER] != SC_NONE) {
        int side = height_of(planner, &tasks[sides[LIGHTER]]) > height_of(planner, &tasks[sides[HEAVIER]]);
        *ladder = sides[side];
        ladder = &tasks[sides[side]].rungs[!side];
        sides[side] = *ladder;
    }
    *ladder = sides[sides[HEAVIER] == SC_NONE];
}

struct task *sc_ladder_heaviest(const struct sc_planner *planner, uint32_t ladder, float max_weight)
{
    struct task *found = NULL;

    while (ladder != SC_NONE) {
        struct task *task = &planner->tasks[ladder];
        found = task->weight <= max_weight ? task : found;
        ladder = task->rungs[found != task];
    }
    return found;
}

struct task *sc_ladder_lightest(const struct sc_planner *planner, uint32_t ladder)
{
    struct task *found = NULL;

    for (; ladder != SC_NONE; ladder = found->rungs[LIGHTER])
        found = &planner->tasks[ladder];
    return found;
}

struct task *sc_ladder_next(const struct sc_planner *planner, uint32_t ladder, const struct task *task)
{
    struct task *found = NULL;

    while (ladder != SC_NONE) {
        struct task *other = &planner->tasks[ladder];
        found = goes_before(task, other) ? other : found;
        ladder = other->rungs[found != other];
    }
    return found;
}
