/* The cost model of each user's program, from the store into memory and back. Jobs that run the same program
 * share one. */
#include "coordinator/peers/peer.h"
#include "coordinator/queue/queue.h"
#include "wire/files/hash.h"

/* In memory, at up to 375 KiB each. A job that finds no room has no model. */
#define MAX_PROGRAMS 128
/* A crash forgets this much learning. The second delay keeps the write out of the way of a job's end. */
#define SAVE_BUSY_MS 30000
#define SAVE_IDLE_MS 1000

struct program_request {
    struct coord_request request;
    uint32_t user;
    uint64_t key;
};

static bool names_script(const char *word)
{
    return word && word[0] != '-' && !g_ascii_isdigit(word[0]) && !strpbrk(word, "{<>|");
}

/* A program is the command's first word, with the second if that could be a script or a subcommand. */
static uint64_t key_of(const struct coord_job *job)
{
    g_auto(GStrv) words = wire_list_to_strings(job->spec.words);
    g_autofree char *line = g_strjoinv(" ", words);
    g_auto(GStrv) parts = g_strsplit(g_strchug(line), " ", 3);
    g_autofree char *name = g_strdup_printf("%u %s %s", job->user, parts[0] ? parts[0] : "",
                                            parts[0] && names_script(parts[1]) ? parts[1] : "");
    uint8_t hash[WIRE_HASH_BYTES];
    uint64_t key;

    wire_hash_bytes(bytes_of_text(name), hash);
    memcpy(&key, hash, sizeof key);
    return key;
}

static struct coord_request *new_request(const struct coord_program *program)
{
    struct program_request *request = coord_request_new(sizeof *request, program->pool, NULL, NULL);

    request->user = program->user;
    request->key = program->key;
    return &request->request;
}

static void read_model(struct coord_request *request, struct coord_store *store)
{
    const struct program_request *of = (struct program_request *)request;
    coord_store_get_program(store, of->user, of->key, request->out);
}

static void write_model(struct coord_request *request, struct coord_store *store)
{
    const struct program_request *of = (struct program_request *)request;
    coord_store_set_program(store, of->user, of->key, bytes_of(request->in));
}

static void on_model(struct coord_request *request)
{
    struct coord_program *program =
        g_hash_table_lookup(request->pool->programs, &((struct program_request *)request)->key);

    if (program && !program->is_loaded) {
        sc_cost_restore(&program->model, request->out->str, request->out->len);
        program->is_loaded = true;
    }
}

static void save(void *context)
{
    struct coord_program *program = context;

    if (program->is_unsaved) {
        struct coord_request *request = new_request(program);
        bytes_append(request->in, bytes_at(&program->model, sc_cost_bytes(&program->model)));
        coord_request_submit(request, write_model, NULL);
        program->is_unsaved = false;
    }
    if (program->n_jobs == 0) {
        g_hash_table_remove(program->pool->programs, &program->key);
        g_free(program);
    }
}

struct coord_program *coord_program_acquire(const struct coord_job *job)
{
    struct coord_pool *pool = job->pool;
    uint64_t key = key_of(job);
    struct coord_program *program = g_hash_table_lookup(pool->programs, &key);

    if (program) {
        program->n_jobs++;
        return program;
    }
    if (g_hash_table_size(pool->programs) >= MAX_PROGRAMS)
        return NULL;

    program = g_new0(struct coord_program, 1);
    program->pool = pool;
    program->key = key;
    program->user = job->user;
    program->n_jobs = 1;
    program->save = (struct wire_timer){save, program};
    sc_cost_init(&program->model, SC_COST_LAW);
    g_hash_table_insert(pool->programs, &program->key, program);
    coord_request_submit(new_request(program), read_model, on_model);
    return program;
}

void coord_program_changed(struct coord_program *program)
{
    program->is_unsaved = true;
    wire_timer_start(program->pool->loop, &program->save, SAVE_BUSY_MS);
}

void coord_program_release(struct coord_program *program)
{
    if (--program->n_jobs == 0)
        wire_timer_start(program->pool->loop, &program->save, SAVE_IDLE_MS);
}
