#include <math.h>
#include <sys/timex.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/paths.h"
#include "base/text.h"
#include "dispatcher/doctor/doctor.h"
#include "dispatcher/pool/client.h"
#include "dispatcher/pool/desk.h"
#include "wire/format/ticket.h"
#include "wire/net/socket.h"

/* Forecasts go by ten-minute slots, and results carry the agent's time. */
#define MAX_SKEW_S 60
#define SYNC_FIX "Turn on time synchronisation: `timedatectl set-ntp true`."

void disp_doctor_find_agents(struct disp_doctor *doctor)
{
    g_autoptr(GArray) fds = disp_desk_connect();
    g_autoptr(GString) storage = g_string_new(NULL);

    doctor->desks = g_array_new(FALSE, FALSE, sizeof(msg_Desk));
    for (guint i = 0; i < fds->len; i++) {
        AUTO_CLOSE int fd = g_array_index(fds, int, i);
        msg_Message reply;
        if (disp_desk_ask(fd, WIRE_MESSAGE(load, {0}), storage, &reply))
            doctor->has_probe |= reply.load.by_probe;
        if (!disp_desk_ask(fd, WIRE_MESSAGE(owner_request, 0), storage, &reply))
            continue;
        reply.desk.name.data = (uint8_t *)bytes_to_text(reply.desk.name);
        reply.desk.pool.data = (uint8_t *)bytes_to_text(reply.desk.pool);
        g_array_append_val(doctor->desks, reply.desk);
    }
    doctor->lends = doctor->desks->len || geteuid() == 0;
}

static void check_agent(struct disp_doctor *doctor, const msg_Desk *desk)
{
    const char *name = (const char *)desk->name.data, *address = (const char *)desk->pool.data;
    g_autofree char *why = NULL;
    AUTO_CLOSE int fd = desk->connected ? -1 : wire_connect(address, &why);

    if (desk->connected)
        disp_doctor_note(doctor, "agent", DISP_OK, NULL, "%s is in the pool at %s", name, address);
    else if (fd < 0)
        disp_doctor_note(
            doctor, "agent", DISP_BROKEN,
            "Check that the coordinator runs, that its name resolves here, and that its port is open.",
            "cannot reach the pool at %s: %s", address, why);
    else
        disp_doctor_note(doctor, "agent", DISP_BROKEN, "Its log says why: `journalctl -u fallow-agentd`.",
                         "%s answers, but the agent is not in its pool", address);
}

/* Another command tries first, since a failure to reach the pool ends its process. */
static const msg_Welcome *check_login(struct disp_doctor *doctor)
{
    g_autofree char *credential = base_path_config(DISP_CREDENTIAL_NAME),
                    *program = base_path_program("fallow");
    g_autofree char *told = NULL;
    int status = -1;

    if (access(credential, F_OK) < 0) {
        disp_doctor_note(doctor, "pool", DISP_OK, NULL,
                         "you have joined none, so your jobs run on this machine");
        return NULL;
    }
    g_spawn_sync(NULL, (char *[]){program, "share", NULL}, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL,
                 &told, &status, NULL);
    if (status != 0) {
        g_auto(GStrv) lines =
            g_strsplit(told && strchr(told, ' ') ? g_strchomp(strchr(told, ' ') + 1) : "no answer", "\n", 2);
        disp_doctor_note(doctor, "pool", DISP_BROKEN,
                         lines[1] ? g_intern_string(lines[1]) : "Ask the pool's admin.", "%.*s",
                         (int)strlen(lines[0]) - g_str_has_suffix(lines[0], "."), lines[0]);
        return NULL;
    }

    struct disp_client *client = disp_client_new();
    const msg_Welcome *welcome = &disp_client_ask(client, NULL, msg_Message_welcome_tag)->welcome;
    disp_doctor_note(doctor, "pool", DISP_OK, NULL, "%s knows you as the %s %s", client->ticket.address,
                     wire_role_name(welcome->role), welcome->name);
    return welcome;
}

static void check_clock(struct disp_doctor *doctor, const msg_Welcome *welcome)
{
    double skew_s = welcome ? base_unix_s() - welcome->unix_s : 0;
    g_autofree char *skew = base_text_duration(fabs(skew_s));

    if (fabs(skew_s) > MAX_SKEW_S)
        disp_doctor_note(doctor, "clock", DISP_WEAK, SYNC_FIX, "it is %s %s the coordinator's", skew,
                         skew_s > 0 ? "ahead of" : "behind");
    else if (welcome)
        disp_doctor_note(doctor, "clock", DISP_OK, NULL, "it agrees with the coordinator's");
    else if (adjtimex(&(struct timex){0}) == TIME_ERROR)
        disp_doctor_note(doctor, "clock", DISP_WEAK, SYNC_FIX,
                         "it is not synchronised, so forecasts may drift");
    else
        disp_doctor_note(doctor, "clock", DISP_OK, NULL, "synchronised");
}

void disp_doctor_check_pool(struct disp_doctor *doctor)
{
    for (guint i = 0; i < doctor->desks->len; i++)
        check_agent(doctor, &g_array_index(doctor->desks, msg_Desk, i));
    if (doctor->desks->len == 0 && g_file_test("/var/lib/fallow/agent", G_FILE_TEST_IS_DIR))
        disp_doctor_note(doctor, "agent", DISP_BROKEN, "`systemctl status fallow-agentd` says why.",
                         "this machine has had an agent, and none is running");
    else if (doctor->desks->len == 0)
        disp_doctor_note(doctor, "agent", DISP_OK, NULL, "none runs here, so this machine lends nothing");
    check_clock(doctor, check_login(doctor));
}
