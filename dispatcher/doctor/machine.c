#include <fcntl.h>
#include <liburing.h>
#include <linux/landlock.h>
#include <linux/magic.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "base/files.h"
#include "dispatcher/doctor/doctor.h"

#define LEAST_KERNEL "5.19"
#define LEAST_LANDLOCK 2

static enum disp_health if_lending(const struct disp_doctor *doctor)
{
    return doctor->lends ? DISP_BROKEN : DISP_WEAK;
}

static void check_kernel(struct disp_doctor *doctor)
{
    struct utsname system;

    uname(&system);
    bool is_new = strverscmp(system.release, LEAST_KERNEL) >= 0;
    disp_doctor_note(doctor, "kernel", is_new ? DISP_OK : DISP_BROKEN,
                     "Install Linux " LEAST_KERNEL " or later.", "Linux %s%s", system.release,
                     is_new ? "" : " is too old");
}

static void check_io_uring(struct disp_doctor *doctor)
{
    struct io_uring ring;
    int error = io_uring_queue_init(8, &ring, 0);

    if (error == 0)
        io_uring_queue_exit(&ring);
    disp_doctor_note(doctor, "io_uring", error ? DISP_BROKEN : DISP_OK,
                     base_read_number(AT_FDCWD, "/proc/sys/kernel/io_uring_disabled", "", 0)
                         ? "Set the sysctl kernel.io_uring_disabled=0."
                         : "Raise `ulimit -l`; in a container, allow io_uring in its seccomp profile.",
                     "%s", error ? g_strerror(-error) : "works");
}

static void check_bpf(struct disp_doctor *doctor)
{
    g_autofree char *lockdown = base_read_text(AT_FDCWD, "/sys/kernel/security/lockdown");

    if (doctor->has_probe)
        disp_doctor_note(doctor, "bpf", DISP_OK, NULL, "the agent's probe is loaded");
    else if (access("/sys/kernel/btf/vmlinux", F_OK) < 0)
        disp_doctor_note(doctor, "bpf", DISP_WEAK,
                         "Boot a kernel built with CONFIG_DEBUG_INFO_BTF, as Debian's is.",
                         "the kernel has no BTF, so an agent notices its owner later, through /proc/stat");
    else if (strstr(lockdown, "[confidentiality]"))
        disp_doctor_note(
            doctor, "bpf", DISP_WEAK, "Boot with lockdown=integrity.",
            "lockdown forbids the probe, so an agent notices its owner later, through /proc/stat");
    else if (doctor->desks->len)
        disp_doctor_note(doctor, "bpf", DISP_WEAK,
                         "The start of its log says why: `journalctl -u fallow-agentd`.",
                         "the agent runs without its probe, and notices its owner later, through /proc/stat");
    else
        disp_doctor_note(doctor, "bpf", DISP_OK, NULL, "the kernel has BTF");
}

static bool is_cgroup2(const char *path)
{
    struct statfs about;
    return statfs(path, &about) == 0 && about.f_type == CGROUP2_SUPER_MAGIC;
}

static void check_cgroups(struct disp_doctor *doctor)
{
    static const char unify[] = "Boot with systemd.unified_cgroup_hierarchy=1 and no cgroup_disable.";
    g_autofree char *text = g_strchomp(base_read_text(AT_FDCWD, "/sys/fs/cgroup/cgroup.controllers"));
    g_auto(GStrv) has = g_strsplit(text, " ", -1);
    g_autoptr(GString) missing = g_string_new(NULL);

    for (const char *const *name = (const char *[]){"cpu", "memory", "pids", NULL}; *name; name++)
        if (!g_strv_contains((const char *const *)has, *name))
            g_string_append_printf(missing, "%s%s", missing->len ? ", " : "", *name);

    if (!is_cgroup2("/sys/fs/cgroup") && !is_cgroup2("/sys/fs/cgroup/unified"))
        disp_doctor_note(doctor, "cgroups", if_lending(doctor), unify,
                         "cgroup v2 is not mounted, and a shared agent needs it");
    else if (missing->len)
        disp_doctor_note(doctor, "cgroups", DISP_WEAK, unify,
                         "cgroup v2 lacks %s: guests can be frozen, but an agent polls for its limits",
                         missing->str);
    else if (doctor->desks->len && !base_read_number(AT_FDCWD, "/sys/fs/cgroup/fallow.slice/cpu.idle", "", 0))
        disp_doctor_note(doctor, "cgroups", DISP_BROKEN,
                         "Remove any override of fallow.slice, and restart the agent.",
                         "fallow.slice is not idle, so guests compete with the owner");
    else
        disp_doctor_note(doctor, "cgroups", DISP_OK, NULL, "v2, with cpu, memory and pids");
}

static void check_sandbox(struct disp_doctor *doctor)
{
    long landlock = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    if (landlock < LEAST_LANDLOCK) {
        disp_doctor_note(doctor, "sandbox", if_lending(doctor),
                         "Add landlock to the kernel's lsm= list, and reboot.",
                         "Landlock is %s, and a shared agent needs it", landlock < 0 ? "off" : "too old");
        return;
    }
    if (syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(uint32_t){SECCOMP_RET_ERRNO}) < 0) {
        disp_doctor_note(doctor, "sandbox", if_lending(doctor),
                         "Boot a kernel built with CONFIG_SECCOMP_FILTER.",
                         "seccomp is missing, and a shared agent needs it");
        return;
    }
    for (const char *const *kind = (const char *[]){"mnt", "pid", "net", "ipc", "uts", NULL}; *kind; kind++) {
        g_autofree char *path = g_strdup_printf("/proc/sys/user/max_%s_namespaces", *kind);
        if (base_read_number(AT_FDCWD, path, "", 0) == 0) {
            disp_doctor_note(doctor, "sandbox", if_lending(doctor), "Raise that sysctl.",
                             "user.max_%s_namespaces is 0, and a shared agent needs them", *kind);
            return;
        }
    }
    disp_doctor_note(doctor, "sandbox", DISP_OK, NULL, "Landlock %ld, seccomp and namespaces%s", landlock,
                     doctor->desks->len ? "; the agent has built a cell" : "");
}

/* What a program prints, as a new string; empty if it is absent. */
static char *output_of(const char *command)
{
    char *out = NULL;
    g_autofree char *err = NULL;

    g_spawn_command_line_sync(command, &out, &err, NULL, NULL);
    return out ? out : g_strdup("");
}

static void check_suspend(struct disp_doctor *doctor)
{
    g_autofree char *states = base_read_text(AT_FDCWD, "/sys/power/state");
    g_autofree char *target = output_of("systemctl is-enabled suspend.target");
    g_autofree char *logind =
        output_of("busctl --timeout=2 get-property org.freedesktop.login1 /org/freedesktop/login1 "
                  "org.freedesktop.login1.Manager IdleAction");
    g_autofree char *gnome =
        output_of("gsettings get org.gnome.settings-daemon.plugins.power sleep-inactive-ac-type");
    bool has_slept = false, keeps_awake = false,
         can_sleep = strstr(states, "mem") && !strstr(target, "masked");

    for (guint i = 0; i < doctor->desks->len; i++) {
        has_slept |= g_array_index(doctor->desks, msg_Desk, i).has_slept;
        keeps_awake |= g_array_index(doctor->desks, msg_Desk, i).keeps_awake;
    }
    if (can_sleep && (strstr(gnome, "suspend") || strstr(gnome, "hibernate")))
        disp_doctor_note(
            doctor, "suspend", DISP_WEAK,
            "Set org.gnome.settings-daemon.plugins.power sleep-inactive-ac-type to 'nothing', for the "
            "owner and the login screen.",
            "GNOME suspends this machine when it is idle, and it then lends nothing");
    else if (!keeps_awake &&
             (has_slept || (can_sleep && (strstr(logind, "suspend") || strstr(logind, "hibernate")))))
        disp_doctor_note(
            doctor, "suspend", DISP_WEAK, "If that is not wanted, give the agent its keep-awake option.",
            "%s, and it then lends nothing",
            has_slept ? "this machine has been suspended" : "logind suspends this machine when it is idle");
    else
        disp_doctor_note(doctor, "suspend", DISP_OK, NULL, "%s",
                         keeps_awake ? "the agent holds off idle suspend" : "no idle suspend was found");
}

void disp_doctor_check_machine(struct disp_doctor *doctor)
{
    check_kernel(doctor);
    check_io_uring(doctor);
    check_bpf(doctor);
    check_cgroups(doctor);
    check_sandbox(doctor);
    check_suspend(doctor);
}
