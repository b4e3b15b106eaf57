/* Holding back the jobs of users whose storage is full. No result is ever refused: tasks that agents already
 * hold end as usual, and no others start. */
#include "coordinator/peers/peer.h"
#include "coordinator/queue/queue.h"
#include "coordinator/store/quotas.h"

#define REVIEW_SOON_MS 20
/* Room comes back in many ways, so it is looked for while any job waits for it. */
#define REVIEW_AGAIN_MS 200

struct entry {
    uint64_t job, cursor;
    uint32_t user;
    enum coord_pace pace;
};

struct review {
    struct coord_request request;
    GArray *entries; /* one for each live job */
    bool is_unfinished;
};

static void review_user(struct review *review, struct coord_store *store, uint32_t user)
{
    struct entry *entries = (struct entry *)review->entries->data;

    for (guint i = 0; i < review->entries->len; i++)
        if (entries[i].user == user)
            coord_store_set_delivered(store, entries[i].job, entries[i].cursor, false);

    enum coord_room room = coord_store_make_room(store, user, 0);
    review->is_unfinished |= room == COORD_ROOM_COMING;
    for (guint i = 0; i < review->entries->len && room != COORD_ROOM_ENOUGH; i++)
        if (entries[i].user == user)
            entries[i].pace =
                coord_store_is_collectable(store, entries[i].job) ? COORD_PACE_STOPPED : COORD_PACE_SINGLE;
}

static void run_review(struct coord_request *request, struct coord_store *store)
{
    for (uint32_t user = 0; (user = coord_store_next_full_user(store, user));)
        review_user((struct review *)request, store, user);
}

static void on_reviewed(struct coord_request *request)
{
    const struct review *review = (const struct review *)request;
    g_autoptr(GArray) entries = review->entries;
    struct coord_pool *pool = request->pool;

    for (guint i = 0; i < entries->len; i++) {
        const struct entry *entry = &g_array_index(entries, struct entry, i);
        struct coord_job *job = coord_job_find(pool, entry->job);
        if (job && job->pace != entry->pace) {
            job->pace = entry->pace;
            coord_plan_job(job, SC_JOB_SET);
        }
        if (entry->pace != COORD_PACE_FREE)
            wire_timer_start(pool->loop, &pool->quota_review, REVIEW_AGAIN_MS);
    }
    if (review->is_unfinished)
        coord_quota_review(pool);
}

static void start_review(void *context)
{
    struct coord_pool *pool = context;
    struct review *review = coord_request_new(sizeof *review, pool, NULL, NULL);

    review->entries = g_array_new(FALSE, FALSE, sizeof(struct entry));
    for (uint32_t slot = 0; slot < pool->job_slots.items->len; slot++) {
        const struct coord_job *job = coord_slot_item(&pool->job_slots, slot);
        if (job && job->status.id)
            g_array_append_vals(review->entries,
                                &(struct entry){job->status.id, job->status.cursor, job->user}, 1);
    }
    coord_request_submit(&review->request, run_review, on_reviewed);
}

void coord_quota_review(struct coord_pool *pool)
{
    if (!pool->embedded)
        wire_timer_start(pool->loop, &pool->quota_review, REVIEW_SOON_MS);
}

void coord_quota_init(struct coord_pool *pool)
{
    pool->quota_review = (struct wire_timer){start_review, pool};
    coord_quota_review(pool);
}
