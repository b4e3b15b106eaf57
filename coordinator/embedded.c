#include "coordinator/embedded.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>

#include "base/log.h"
#include "base/paths.h"
#include "coordinator/peers/peer.h"

#define IDLE_LOOK_MS 1000
/* Long enough that a script of several `fallow` calls starts the pool once. */
#define IDLE_LOOKS 10

struct embedded {
    struct coord_pool *pool;
    struct wire_timer look;
    uint64_t last_job;
    int n_idle_looks;
};

static bool is_in_use(const struct embedded *embedded)
{
    const struct coord_pool *pool = embedded->pool;

    /* One member is the agent. */
    return pool->members.length > 1 || pool->strangers.length || g_hash_table_size(pool->jobs) ||
           pool->store_backlog_bytes || pool->last_job != embedded->last_job;
}

static void look(void *context)
{
    struct embedded *embedded = context;

    embedded->n_idle_looks = is_in_use(embedded) ? 0 : embedded->n_idle_looks + 1;
    embedded->last_job = embedded->pool->last_job;
    if (embedded->n_idle_looks >= IDLE_LOOKS)
        wire_loop_stop(embedded->pool->loop);
    wire_timer_start(embedded->pool->loop, &embedded->look, IDLE_LOOK_MS);
}

static void on_agent_exit(void *unused)
{
    base_die(BASE_EXIT_FAILED, "the embedded pool's agent has stopped.");
}

static void die_with_parent(void *unused)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

void coord_embedded_start(struct coord_pool *pool, const char *socket_path)
{
    g_autofree char *program = base_path_program("fallow-agentd");
    g_autofree char *state = g_build_filename(pool->store.folder, "agent", NULL);
    const char *argv[] = {program, "--state", state, "--embedded", socket_path, NULL};
    g_autoptr(GError) error = NULL;
    GPid pid;

    if (!g_spawn_async(NULL, (char **)argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, die_with_parent, NULL, &pid,
                       &error))
        base_die(BASE_EXIT_FAILED,
                 "cannot start the agent: %s.\nInstall all of fallow's programs in one folder.",
                 error->message);
    wire_loop_watch(pool->loop, pidfd_open(pid, 0), on_agent_exit, NULL);

    struct embedded *embedded = g_new(struct embedded, 1);
    *embedded = (struct embedded){pool, {look, embedded}};
    wire_timer_start(pool->loop, &embedded->look, IDLE_LOOK_MS);
}
