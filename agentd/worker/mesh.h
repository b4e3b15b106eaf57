/* The links between the agents of a gang. */
#pragma once

#include "agentd/worker/attempts/attempts.h"

struct agent_mpi {
    SSL_CTX *tls;
    struct wire_lane *dialler;
    GPtrArray *meshes;
    unsigned n_strangers;
};

/* Listens for other agents, and completes the facts. */
void agent_meshes_init(struct agent_worker *worker);

/* Starts to connect at once. If that fails for long, it ends the attempt. */
struct agent_mesh *agent_mesh_new(struct agent_attempt *attempt);
void agent_mesh_free(struct agent_mesh *mesh);

/* Both take NULL. The second pauses a new cell's link until its tunnel has come through `socket_fd`. */
bool agent_mesh_is_whole(const struct agent_mesh *mesh);
void agent_mesh_attach(struct agent_mesh *mesh, struct wire_link *cell_link, int socket_fd);
