/* `fallow run --jsdl`: has fallow-jsdl read the document, and makes a request of its answer. */
#include <signal.h>
#include <sys/wait.h>

#include "base/auto.h"
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/jsdl/answer.h"
#include "dispatcher/submit/submit.h"

static GVariant *ask(const struct disp_request *request, bool in_place)
{
    g_autofree char *program = base_path_program("fallow-jsdl"),
                    *saves = bytes_to_text(request->saves.folder);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    AUTO_CLOSE int fd = -1;
    GError *error = NULL;
    GPid pid;

    g_strv_builder_add_many(builder, program, "fallow", request->jsdl, in_place ? JSDL_HERE : JSDL_POOL,
                            NULL);
    for (guint i = 0; i < request->inputs->len; i++)
        g_strv_builder_add(builder, request->inputs->pdata[i]);
    if (*saves)
        g_strv_builder_add(builder, saves);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    if (!g_spawn_async_with_pipes(NULL, argv, NULL,
                                  G_SPAWN_FILE_AND_ARGV_ZERO | G_SPAWN_DO_NOT_REAP_CHILD |
                                      G_SPAWN_CHILD_INHERITS_STDIN | G_SPAWN_LEAVE_DESCRIPTORS_OPEN,
                                  NULL, NULL, &pid, NULL, &fd, NULL, &error))
        base_die(BASE_EXIT_USAGE, "%s.\nInstall all of fallow's programs in one folder.", error->message);

    g_autoptr(GIOChannel) channel = g_io_channel_unix_new(fd);
    char *data = NULL;
    gsize size = 0;
    int status = 0;
    g_io_channel_set_encoding(channel, NULL, NULL);
    g_io_channel_read_to_end(channel, &data, &size, NULL);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGXCPU)
        base_die(BASE_EXIT_USAGE, "%s takes more than %d s to read.\nSimplify its Sweeps, or split the job.",
                 request->jsdl, JSDL_MAX_CPU_S);
    if (WIFSIGNALED(status))
        base_die(BASE_EXIT_USAGE,
                 "cannot read %s: fallow-jsdl ended with \"%s\".\nPlease report it, with the file.",
                 request->jsdl, g_strsignal(WTERMSIG(status)));
    /* It has said why. */
    if (status || !size)
        _exit(BASE_EXIT_USAGE);
    return g_variant_new_from_data(G_VARIANT_TYPE(JSDL_ANSWER_TYPE), data, size, FALSE, g_free, data);
}

void disp_jsdl_read(struct disp_request *request, bool in_place)
{
    static char *words[] = {"bash", "--norc", "-c", NULL, NULL};
    static GVariant *answer; /* the request points into it */
    g_autoptr(GVariantIter) inputs = NULL;
    const char *variable, *architecture;
    msg_Shape shape = {0}, *given = &request->shape;
    double time_s;

    if (request->arguments[0] || request->plugin || request->params || request->colsep || request->link ||
        request->once)
        base_die(BASE_EXIT_USAGE, "with --jsdl, the document gives the command and its values.\n"
                                  "Leave out any command, --plugin, --params, --colsep, --link and --once.");
    answer = ask(request, in_place);
    g_variant_get(answer, "(&s&sas&suuttd@a(uuay))", &words[3], &variable, &inputs, &architecture,
                  &request->mpi.ranks, &shape.cores, &shape.memory_bytes, &shape.disk_bytes, &time_s,
                  &request->axes);

    /* Each rank runs the line, so for MPI it is a program's argument. */
    request->arguments = request->mpi.ranks ? words : &words[3];
    if (*variable)
        g_ptr_array_add(request->variables, (char *)variable);
    for (char *input; g_variant_iter_next(inputs, "&s", &input);)
        g_ptr_array_add(request->inputs, input);
    if (*architecture)
        request->features |= disp_needs_parse(architecture);
    given->cores = given->cores ? given->cores : shape.cores;
    given->memory_bytes = given->memory_bytes ? given->memory_bytes : shape.memory_bytes;
    given->disk_bytes = given->disk_bytes ? given->disk_bytes : shape.disk_bytes;
    given->time_s = given->time_s > 0 ? given->time_s : (float)time_s;
}
