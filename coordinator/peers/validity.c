/* Whether a job's spec and inputs are well formed, so that no agent will choke on them. */
#include <signal.h>
#include <sys/stat.h>

#include "base/paths.h"
#include "coordinator/peers/peer.h"
#include "wire/format/software.h"

static bool is_list_of_text(struct bytes list)
{
    for (struct bytes item; wire_list_next(&list, &item);)
        if (memchr(item.data, '\0', item.size))
            return false;
    return list.size == 0;
}

static bool are_valid_saves(const msg_Saves *saves)
{
    return base_path_is_beneath(saves->folder) && saves->signal <= SIGSYS && saves->every_s > 0;
}

static bool is_valid_mpi(const msg_JobSpec *spec)
{
    struct bytes traffic = spec->mpi.traffic;

    for (msg_Flow flow; WIRE_LIST_NEXT(&traffic, Flow, &flow);)
        if (MAX(flow.from, flow.to) >= spec->mpi.ranks || flow.size > WIRE_FLOW_MAX_BYTES)
            return false;
    return !traffic.size && spec->mpi.traffic.size <= WIRE_TRAFFIC_MAX_BYTES && spec->mpi.ranks >= 1 &&
           spec->mpi.ranks <= WIRE_MAX_RANKS && spec->kind == msg_TASK_COMMAND && !spec->saves.signal;
}

bool coord_spec_is_valid(const msg_JobSpec *spec)
{
    struct bytes folder = spec->folder;

    if (MAX(spec->results_folder.size, spec->joblog.size) > PATH_MAX)
        return false;
    if (!is_list_of_text(spec->columns) || spec->columns.size > WIRE_SPEC_MAX_BYTES)
        return false;
    if (!wire_software_is_valid(spec) || !wire_folders_are_valid(spec->site.folders))
        return false;
    if (!is_list_of_text(spec->outputs) || spec->outputs.size > WIRE_OUTPUTS_MAX_BYTES)
        return false;
    if ((uint32_t)spec->kind > _msg_TaskKind_MAX ||
        (spec->kind == msg_TASK_OPAQUE &&
         (spec->axes != 1 || !spec->keep_order || spec->plugin.size > PATH_MAX)))
        return false;
    if ((spec->has_saves && !are_valid_saves(&spec->saves)) || (spec->has_mpi && !is_valid_mpi(spec)))
        return false;
    return spec->words.size && is_list_of_text(spec->words) && is_list_of_text(spec->environment) &&
           spec->words.size + spec->environment.size <= WIRE_SPEC_MAX_BYTES && spec->axes >= 1 &&
           spec->axes <= WIRE_MAX_AXES && spec->shape.cores <= WIRE_MAX_CORES &&
           (uint32_t)spec->copying <= _msg_Copying_MAX && folder.size && folder.data[0] == '/' &&
           (folder.size == 1 || base_path_is_beneath(bytes_after(folder, 1)));
}

static bool is_in_pack(const msg_Input *input)
{
    return input->blob.size <= WIRE_PACK_MAX_BYTES &&
           (uint64_t)input->slice.offset + input->slice.size <= input->blob.size;
}

static bool is_valid_input(const msg_Input *input)
{
    if (input->blob.size > INT64_MAX || input->home_size > INT64_MAX || input->source.size >= PATH_MAX ||
        (input->has_slice && !is_in_pack(input)))
        return false;
    if (input->stays_home && (input->has_blob || input->axis != WIRE_AXIS_JOB))
        return false;
    if (wire_input_is_outside(input))
        return input->has_blob && wire_bundle_path_is_valid(input->path);
    return base_path_is_beneath(input->path) &&
           (input->has_blob
                ? S_ISREG(input->mode)
                : S_ISDIR(input->mode) || input->stays_home || (S_ISLNK(input->mode) && input->source.size));
}

bool coord_inputs_are_valid(struct bytes inputs)
{
    for (msg_Input input; WIRE_LIST_NEXT(&inputs, Input, &input);)
        if (!is_valid_input(&input))
            return false;
    return !inputs.size;
}
