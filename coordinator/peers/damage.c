/* A peer says that a stored file is not what its hash promises. The store believes only its own reading. It
 * then forgets the file, so that the next job to name it ships it again. */
#include <fcntl.h>

#include "base/auto.h"
#include "base/log.h"
#include "coordinator/peers/agent.h"
#include "wire/files/hash.h"

/* Reading a whole file is costly, and a peer could ask for it without end. */
#define MAX_INQUIRIES 4

struct inquiry {
    struct wire_work reading;
    struct coord_peer *peer;
    msg_Damage damage;
    char *path;       /* of a large file, */
    GString *content; /* or else a small one */
    bool is_stored, is_intact;
};

struct step {
    struct coord_request request;
    struct inquiry *inquiry;
};

static void ask_store(struct inquiry *inquiry,
                      void (*in_store)(struct coord_request *request, struct coord_store *store),
                      void (*then)(struct coord_request *request))
{
    struct step *step = coord_request_new(sizeof *step, inquiry->peer->pool, NULL, NULL);

    step->inquiry = inquiry;
    coord_request_submit(&step->request, in_store, then);
}

static void store_verdict(struct coord_request *request, struct coord_store *store)
{
    struct inquiry *inquiry = ((struct step *)request)->inquiry;
    msg_Damage *damage = &inquiry->damage;

    if (inquiry->is_intact)
        return;
    if (inquiry->is_stored) {
        base_warn("job %lu: the stored file %s is damaged, and has been dropped.\nCheck the disk.",
                  damage->job, wire_hex_of(damage->blob.hash).text);
        coord_store_discard_file(store, damage->job, damage->blob.hash);
    }
    if (!coord_role_takes_tasks(inquiry->peer->who.role) && coord_store_void_result(store, damage)) {
        damage->confirmed = true;
        coord_store_get_status(store, damage->job, COORD_COUNTS, NULL, &request->status);
    }
}

static void answer(struct coord_request *request)
{
    g_autofree struct inquiry *inquiry = ((struct step *)request)->inquiry;
    struct coord_peer *peer = inquiry->peer;

    if (!coord_role_takes_tasks(peer->who.role))
        coord_peer_send(peer, &(msg_Message){msg_Message_damage_tag, .damage = inquiry->damage});
    peer->n_inquiries--;
    coord_peer_release(peer);
    buffer_free(inquiry->content);
    g_free(inquiry->path);
}

static void read_file(struct wire_work *work)
{
    struct inquiry *inquiry = (struct inquiry *)work;
    AUTO_CLOSE int fd = inquiry->path ? open(inquiry->path, O_RDONLY | O_CLOEXEC) : -1;
    msg_Blob found = {0};

    if (fd >= 0)
        wire_hash_file(fd, &found);
    else if (!inquiry->path)
        wire_hash_bytes(bytes_of(inquiry->content), found.hash);
    /* To be out of descriptors says nothing about the file. */
    else if (errno != ENOENT && errno != EIO)
        found = inquiry->damage.blob;
    inquiry->is_intact = inquiry->is_stored && wire_hash_table_equal(found.hash, inquiry->damage.blob.hash);
}

static void on_read(struct wire_work *work)
{
    ask_store((struct inquiry *)work, store_verdict, answer);
}

static void look_up(struct coord_request *request, struct coord_store *store)
{
    struct inquiry *inquiry = ((struct step *)request)->inquiry;

    inquiry->is_stored = coord_store_find_file(store, inquiry->damage.job, inquiry->damage.blob.hash,
                                               &inquiry->path, inquiry->content);
}

static void on_found(struct coord_request *request)
{
    wire_lane_submit(request->pool->check_lane, &((struct step *)request)->inquiry->reading);
}

int coord_damage_inquire(struct coord_peer *peer, const msg_Damage *damage)
{
    if (peer->agent ? !coord_agent_knows_job(peer->agent, damage->job) : damage->job != peer->job)
        return 0;
    if (peer->n_inquiries >= MAX_INQUIRIES)
        return 0;

    struct inquiry *inquiry = g_new(struct inquiry, 1);
    *inquiry = (struct inquiry){
        {read_file, on_read}, g_rc_box_acquire(peer), *damage, .content = g_string_new(NULL)};
    inquiry->damage.confirmed = false;
    peer->n_inquiries++;
    ask_store(inquiry, look_up, on_found);
    return 0;
}
