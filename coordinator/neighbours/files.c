/* A loan's files cross the link between the pools once, and wait here for this pool's agents; and the other
 * way round. They lie among the store's incoming files, which a restart clears. */
#include <unistd.h>

#include "coordinator/neighbours/neighbour.h"
#include "wire/files/hash.h"

/* Counted by reference: the loan's table and a fetch each hold one. */
struct coord_lent_file {
    struct wire_work removal;
    struct coord_loan *loan; /* NULL once it has left the table */
    struct wire_lane *disk;
    msg_Blob blob;
    char *path;
    unsigned n_needs;
    bool is_counted; /* in the neighbour's bytes: it is here, or on its way */
    bool is_here, is_kept;
    int error;
};

static void remove_now(struct wire_work *work)
{
    unlink(((struct coord_lent_file *)work)->path);
}

static void on_removed(struct wire_work *work)
{
    g_free(((struct coord_lent_file *)work)->path);
    g_free(work);
}

static void clear(void *memory)
{
    struct coord_lent_file *file = g_memdup2(memory, sizeof *file);

    file->removal = (struct wire_work){remove_now, on_removed};
    wire_lane_submit(file->disk, &file->removal);
}

static void set_counted(struct coord_lent_file *file, bool is_counted)
{
    file->loan->neighbour->files_bytes += (uint64_t)(is_counted - file->is_counted) * file->blob.size;
    file->is_counted = is_counted;
}

static void leave_table(void *memory)
{
    struct coord_lent_file *file = memory;

    set_counted(file, false);
    file->loan = NULL;
    g_rc_box_release_full(file, clear);
}

void coord_lent_files_init(struct coord_loan *loan)
{
    loan->files = g_hash_table_new_full(wire_hash_table_hash, wire_hash_table_equal, NULL, leave_table);
}

static void let_go(void *memory)
{
    struct coord_lent_file *file = memory;

    if (--file->n_needs == 0 && !(file->is_kept && file->is_here))
        g_hash_table_remove(file->loan->files, file->blob.hash);
}

GPtrArray *coord_need_new(void)
{
    return g_ptr_array_new_with_free_func(let_go);
}

static struct coord_lent_file *hold(struct coord_loan *loan, GPtrArray *need, const msg_Blob *blob)
{
    struct coord_pool *pool = loan->neighbour->pool;
    struct coord_lent_file *file = g_hash_table_lookup(loan->files, blob->hash);

    if (!file) {
        file = g_rc_box_new(struct coord_lent_file);
        *file = (struct coord_lent_file){
            .loan = loan, pool->disk_lane, *blob, coord_store_incoming_path(&pool->store)};
        g_hash_table_insert(loan->files, file->blob.hash, file);
    }
    file->n_needs++;
    g_ptr_array_add(need, file);
    return file;
}

void coord_need_add(struct coord_loan *loan, GPtrArray *need, const msg_Blob *blob)
{
    hold(loan, need, blob);
}

void coord_need_add_inputs(struct coord_loan *loan, GPtrArray *need, struct bytes inputs)
{
    /* A plugin's are for one round. */
    for (msg_Input input; WIRE_LIST_NEXT(&inputs, Input, &input);)
        if (input.has_blob)
            hold(loan, need, &input.blob)->is_kept = loan->job->spec.kind != msg_TASK_OPAQUE;
}

GPtrArray *coord_need_of_output(struct coord_loan *loan, const msg_Blob *blob, const char *path)
{
    GPtrArray *need = coord_need_new();
    struct coord_lent_file *file = hold(loan, need, blob);

    file->is_here |= rename(path, file->path) == 0;
    set_counted(file, file->is_here || file->is_counted);
    return need;
}

/* ---- Fetching */

static void on_fetched(void *context, int error, struct bytes unused)
{
    struct coord_lent_file *file = context;

    if (file->loan) {
        struct coord_neighbour *neighbour = file->loan->neighbour;
        file->is_here |= error == 0;
        file->error = error == -ECANCELED ? 0 : error;
        set_counted(file, file->is_here);
        if (error == -EBADMSG || error == -ENODATA)
            coord_neighbour_send(neighbour, WIRE_MESSAGE(damage, file->loan->number, true, file->blob));
        wire_timer_start(neighbour->pool->loop, &neighbour->pool->plan, 0);
    }
    g_rc_box_release_full(file, clear);
}

static gboolean is_unneeded(void *hash, void *file, void *unused)
{
    return ((const struct coord_lent_file *)file)->n_needs == 0;
}

static void drop_unneeded(void *number, void *loan, void *unused)
{
    g_hash_table_foreach_remove(((struct coord_loan *)loan)->files, is_unneeded, NULL);
}

bool coord_lent_files_have_room(struct coord_neighbour *neighbour, uint64_t size_bytes)
{
    if (neighbour->files_bytes + size_bytes > COORD_LENT_MAX_BYTES)
        g_hash_table_foreach(neighbour->loans, drop_unneeded, NULL);
    return neighbour->files_bytes + size_bytes <= COORD_LENT_MAX_BYTES;
}

static int ask(struct coord_lent_file *file)
{
    struct coord_neighbour *neighbour = file->loan->neighbour;

    if (!coord_lent_files_have_room(neighbour, file->blob.size))
        return -ENOSPC;
    set_counted(file, true);
    wire_fetch(neighbour->fetcher,
               &(struct wire_fetch_order){file->loan->number, file->blob, file->path, .done = on_fetched,
                                          .context = g_rc_box_acquire(file)});
    return 0;
}

int coord_need_check(const GPtrArray *need)
{
    bool is_met = true;

    for (guint i = 0; i < need->len; i++) {
        struct coord_lent_file *file = need->pdata[i];
        /* An error is told once, and the next task tries again. */
        int error = file->is_here ? 0 : file->error ? file->error : file->is_counted ? 0 : ask(file);
        file->error = 0;
        if (error < 0)
            return error;
        is_met &= file->is_here;
    }
    return is_met;
}

void coord_lent_file_serve(const struct coord_loan *loan, struct wire_read *read, const msg_Want *want)
{
    const struct coord_lent_file *file = loan ? g_hash_table_lookup(loan->files, want->hash) : NULL;

    wire_read_file(read, file && file->is_here ? file->path : NULL);
}
