/* fallow-jsdl, which `fallow run --jsdl` calls: a program of its own, so that no other command loads libxml2.
 */
#include <sys/resource.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "dispatcher/jsdl/answer.h"
#include "dispatcher/jsdl/jsdl.h"

int main(int argc, char **argv)
{
    if (argc < 3)
        base_die(BASE_EXIT_USAGE, "fallow-jsdl is a part of fallow.\nWrite `fallow run --jsdl FILE`.");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    setrlimit(RLIMIT_CPU, &(struct rlimit){JSDL_MAX_CPU_S, JSDL_MAX_CPU_S + 1});

    struct jsdl_job job = {.path = argv[1],
                           .in_place = strcmp(argv[2], JSDL_HERE) == 0,
                           .columns = g_ptr_array_new(),
                           .staged = g_hash_table_new(g_str_hash, g_str_equal),
                           .settled = g_hash_table_new(g_str_hash, g_str_equal),
                           .steps = g_ptr_array_new(),
                           .command = g_ptr_array_new(),
                           .inputs = g_ptr_array_new(),
                           .architecture = ""};
    xmlNode *root = jsdl_document_read(&job);
    xmlNode *description = jsdl_required(&job, root, JSDL_CORE, "JobDescription");

    jsdl_attribute(&job, root, "id");
    jsdl_sweeps_read(&job, root);
    jsdl_take_labels(&job, jsdl_child(&job, description, JSDL_CORE, "JobIdentification"),
                     (const char *[]){"JobName", "Description", "JobAnnotation", "JobProject", NULL});
    jsdl_resources_read(&job, description, jsdl_application_read(&job, description));
    jsdl_document_conclude(&job, root);

    GVariant *answer = jsdl_answer(&job, argv + 3);
    int error =
        base_write_all(STDOUT_FILENO, bytes_at(g_variant_get_data(answer), g_variant_get_size(answer)));
    _exit(error < 0 ? BASE_EXIT_FAILED : BASE_EXIT_DONE);
}
