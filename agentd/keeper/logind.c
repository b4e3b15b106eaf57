/* What logind knows: whether someone is using a session. fallow never opens an input device. */
#include <fcntl.h>
#include <systemd/sd-bus.h>

#include "agentd/keeper/keeper.h"
#include "base/auto.h"
#include "base/clock.h"

#define SERVICE "org.freedesktop.login1"
#define MANAGER SERVICE, "/org/freedesktop/login1", SERVICE ".Manager"
#define SESSION(path) SERVICE, path, SERVICE ".Session"
#define CALL_TIMEOUT_US 1000000
/* logind calls a terminal idle only after half an hour, or never, so its last input is looked at instead. */
#define TERMINAL_IN_USE_S 300

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_bus_message, sd_bus_message_unref)

struct agent_logind {
    sd_bus *bus;
    int inhibitor_fd;
};

struct agent_logind *agent_logind_new(void)
{
    return g_memdup2(&(struct agent_logind){.inhibitor_fd = -1}, sizeof(struct agent_logind));
}

static sd_bus *connect_bus(struct agent_logind *logind)
{
    if (logind->bus && sd_bus_is_open(logind->bus) <= 0)
        logind->bus = sd_bus_close_unref(logind->bus);
    if (!logind->bus && sd_bus_open_system(&logind->bus) >= 0)
        sd_bus_set_method_call_timeout(logind->bus, CALL_TIMEOUT_US);
    /* Nothing here listens for signals, but those that come unasked must not pile up. */
    while (logind->bus && sd_bus_process(logind->bus, NULL) > 0)
        ;
    return logind->bus;
}

static bool flag_of(sd_bus *bus, const char *session, const char *name)
{
    int value = 0;
    sd_bus_get_property_trivial(bus, SESSION(session), name, NULL, 'b', &value);
    return value;
}

/* From systemd 256 on, people also have sessions of such classes as "user-early". */
static bool is_in_use(sd_bus *bus, const char *session)
{
    g_autofree char *class = NULL, *type = NULL;
    uint64_t input_unix_us = 0;

    if (sd_bus_get_property_string(bus, SESSION(session), "Class", NULL, &class) < 0 ||
        sd_bus_get_property_string(bus, SESSION(session), "Type", NULL, &type) < 0 ||
        !g_str_has_prefix(class, "user") || !flag_of(bus, session, "Active") ||
        flag_of(bus, session, "LockedHint") || flag_of(bus, session, "IdleHint"))
        return false;
    if (g_strv_contains((const char *[]){"x11", "wayland", "mir", NULL}, type))
        return true;
    sd_bus_get_property_trivial(bus, SESSION(session), "IdleSinceHint", NULL, 't', &input_unix_us);
    return base_unix_s() - (double)input_unix_us / 1e6 < TERMINAL_IN_USE_S;
}

bool agent_logind_is_present(struct agent_logind *logind)
{
    sd_bus *bus = connect_bus(logind);
    g_autoptr(sd_bus_message) reply = NULL;
    const char *session;

    if (!bus || sd_bus_call_method(bus, MANAGER, "ListSessions", NULL, &reply, "") < 0 ||
        sd_bus_message_enter_container(reply, 'a', "(susso)") < 0)
        return false;
    while (sd_bus_message_read(reply, "(susso)", NULL, NULL, NULL, NULL, &session) > 0)
        if (is_in_use(bus, session))
            return true;
    return false;
}

void agent_logind_keep_awake(struct agent_logind *logind, bool awake)
{
    g_autoptr(sd_bus_message) reply = NULL;
    int fd;

    if (!awake)
        base_close(&logind->inhibitor_fd);
    else if (logind->inhibitor_fd < 0 && connect_bus(logind) &&
             sd_bus_call_method(logind->bus, MANAGER, "Inhibit", NULL, &reply, "ssss", "idle", "fallow",
                                "Lending idle cores to the pool", "block") >= 0 &&
             sd_bus_message_read(reply, "h", &fd) > 0)
        logind->inhibitor_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
}
