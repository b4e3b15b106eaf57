/* Battery, heat, presence and sleep. */
#include <fcntl.h>
#include <glob.h>
#include <sys/eventfd.h>

#include "agentd/keeper/keeper.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"

#define BUSY_LOOK_NS (2 * NS_PER_S)
#define IDLE_LOOK_NS (10 * NS_PER_S)
/* Guests stop this far below where the hardware would throttle, and stay stopped until it is cooler still. */
#define HOT_MARGIN_MILLI_C 5000
#define COOL_MARGIN_MILLI_C 15000
/* For a sensor that names no limit of its own, as AMD's does not. */
#define USUAL_LIMIT_MILLI_C 95000
#define LOWEST_LIMIT_MILLI_C 60000

static bool reads(const char *folder, const char *name, const char *expected)
{
    g_autofree char *path = g_build_filename(folder, name, NULL), *text = base_read_text(AT_FDCWD, path);
    return strcmp(g_strchomp(text), expected) == 0;
}

static int64_t number_in(const char *folder, const char *name, int64_t otherwise)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return (int64_t)base_read_number(AT_FDCWD, path, "", (uint64_t)otherwise);
}

static bool any_folder(const char *pattern, bool (*test)(const char *folder, int64_t margin), int64_t margin)
{
    glob_t found = {0};
    bool any = false;

    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && !any; i++)
        any = test(found.gl_pathv[i], margin);
    globfree(&found);
    return any;
}

/* A mouse's battery has the scope "Device". */
static bool is_draining(const char *supply, int64_t unused)
{
    return (reads(supply, "type", "Battery") || reads(supply, "type", "UPS")) &&
           !reads(supply, "scope", "Device") && reads(supply, "status", "Discharging");
}

/* Only processors' sensors: reading a disk's can wake it. */
static bool processor_is_hot(const char *sensor, int64_t margin_milli_c)
{
    return (reads(sensor, "name", "coretemp") || reads(sensor, "name", "k10temp")) &&
           number_in(sensor, "temp1_input", 0) >=
               number_in(sensor, "temp1_crit", USUAL_LIMIT_MILLI_C) - margin_milli_c;
}

static bool zone_is_hot(const char *zone, int64_t margin_milli_c)
{
    int64_t limit_milli_c = INT64_MAX;

    for (int trip = 0;; trip++) {
        g_autofree char *type = g_strdup_printf("trip_point_%d_type", trip),
                        *temp = g_strdup_printf("trip_point_%d_temp", trip);
        if (reads(zone, type, ""))
            break;
        int64_t trip_milli_c = number_in(zone, temp, 0);
        /* "active" trips only start fans. */
        if (!reads(zone, type, "active") && trip_milli_c >= LOWEST_LIMIT_MILLI_C)
            limit_milli_c = MIN(limit_milli_c, trip_milli_c);
    }
    return limit_milli_c != INT64_MAX && number_in(zone, "temp", 0) >= limit_milli_c - margin_milli_c;
}

static bool is_hot(bool was_hot)
{
    int64_t margin_milli_c = was_hot ? COOL_MARGIN_MILLI_C : HOT_MARGIN_MILLI_C;

    return any_folder("/sys/class/hwmon/hwmon*", processor_is_hot, margin_milli_c) ||
           any_folder("/sys/class/thermal/thermal_zone*", zone_is_hot, margin_milli_c);
}

static int64_t slept_ns(void)
{
    return base_clock_ns(CLOCK_BOOTTIME) - base_mono_ns();
}

void *agent_surroundings_run(void *context)
{
    struct agent_keeper *keeper = context;
    const struct agent_options *options = keeper->options;
    struct agent_logind *logind = agent_logind_new();
    struct agent_surroundings now = {0}, told = {0};
    int64_t slept_before_ns = slept_ns();

    for (bool busy;;
         agent_keeper_sleep(keeper->wake_surroundings_fd, -1, busy ? BUSY_LOOK_NS : IDLE_LOOK_NS)) {
        busy = keeper->holding || agent_gate_has_cells(&keeper->gate);
        now.on_battery = any_folder("/sys/class/power_supply/*", is_draining, 0);
        keeper->gate.is_hot = now.hot = is_hot(now.hot);
        agent_gate_allow(&keeper->gate, AGENT_BY_SURROUNDINGS, now.on_battery || now.hot ? 0 : UINT32_MAX);

        /* Presence only lengthens a wait, so an idle agent need not wake logind to ask. */
        now.present = !options->dedicated && (busy || options->policy->needs_absence) &&
                      agent_logind_is_present(logind);
        if (atomic_exchange(&keeper->present, now.present) != now.present)
            eventfd_write(keeper->wake_watch_fd, 1);
        agent_logind_keep_awake(logind, options->keeps_awake && !now.on_battery && keeper->is_lending);

        if (!now.has_slept && slept_ns() - slept_before_ns > NS_PER_S) {
            now.has_slept = true;
            base_log(
                "this machine has slept, and gave the pool nothing meanwhile.%s",
                options->keeps_awake
                    ? ""
                    : "\nIf it does so whenever it is idle, --keep-awake holds that off on mains power.");
        }
        if (memcmp(&now, &told, sizeof now) != 0 &&
            agent_keeper_tell(keeper, (struct agent_notice){AGENT_SURROUNDINGS, .surroundings = now}))
            told = now;
    }
    return NULL;
}
