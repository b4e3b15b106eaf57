#include "agentd/meter/meter.h"

#include "base/log.h"

struct agent_meter *agent_meter_open(uint64_t guest_cgroup_id, char **out_why)
{
    struct agent_meter *meter = agent_meter_open_probe(guest_cgroup_id, out_why);

    if (!meter)
        meter = agent_meter_open_stat();
    meter->cpus = g_new0(msg_CpuTime, meter->n_cpus);
    for (uint32_t cpu = 0; cpu < meter->n_cpus; cpu++)
        meter->cpus[cpu].cpu = cpu;
    return meter;
}

msg_Load agent_meter_read_load(struct agent_meter *meter, GString *storage)
{
    meter->read(meter);
    g_string_truncate(storage, 0);
    for (const msg_CpuTime *time = meter->cpus; time < meter->cpus + meter->n_cpus; time++)
        if (time->owner_ns || time->guest_ns || time->system_ns || time->idle_ns)
            WIRE_LIST_ADD(storage, CpuTime, time);
    return (msg_Load){.cpus = bytes_of(storage), .by_probe = meter->grain_ns == 0};
}

int agent_meter_serve(int fd, uint64_t guest_cgroup_id)
{
    static struct agent_meter *meter;
    g_autoptr(GString) storage = g_string_new(NULL);
    g_autofree char *why = NULL;

    meter = agent_meter_open(guest_cgroup_id, &why);
    for (msg_Message message; wire_frame_read(fd, storage, &message) == 0; wire_frame_write(fd, &message))
        message =
            (msg_Message){.which_body = msg_Message_load_tag, .load = agent_meter_read_load(meter, storage)};
    return BASE_EXIT_DONE;
}
