/* `fallow doctor`: runs the checks, and prints what they found. */
#include "dispatcher/doctor/doctor.h"

#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/show.h"

static const char *const health_names[] = {[DISP_OK] = "ok", [DISP_WEAK] = "weak", [DISP_BROKEN] = "broken"};

void disp_doctor_note(struct disp_doctor *doctor, const char *check, enum disp_health health, const char *fix,
                      const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_array_append_vals(doctor->findings,
                        &(struct disp_finding){check, health, base_text_printable(bytes_of_text(text)),
                                               health == DISP_OK ? NULL : fix},
                        1);
}

static int run_doctor(const struct disp_command *command, int argc, char **argv)
{
    static struct disp_doctor doctor;
    bool as_json = false, is_broken = false;

    disp_command_parse(command, argc, argv, NULL, &as_json);
    doctor.findings = g_array_new(FALSE, FALSE, sizeof(struct disp_finding));
    disp_doctor_find_agents(&doctor);
    disp_doctor_check_machine(&doctor);
    disp_doctor_check_pool(&doctor);

    json_t *list = as_json ? json_array() : NULL;
    for (guint i = 0; i < doctor.findings->len; i++) {
        const struct disp_finding *each = &g_array_index(doctor.findings, struct disp_finding, i);
        is_broken |= each->health == DISP_BROKEN;
        if (as_json)
            json_array_append_new(list, json_pack("{ss ss ss ss?}", "check", each->check, "health",
                                                  health_names[each->health], "finding", each->text, "fix",
                                                  each->fix));
        else
            printf("%-8s%-10s%s\n", health_names[each->health], each->check, each->text);
        if (!as_json && each->fix)
            printf("%18s%s\n", "", each->fix);
    }
    if (as_json)
        disp_json_print(list);
    return is_broken ? BASE_EXIT_FAILED : BASE_EXIT_DONE;
}

const struct disp_command disp_doctor_command = {
    "doctor",
    "check this machine, and its way to the pool",
    "Usage: fallow doctor [--json]\n"
    "Check the kernel, io_uring, BPF, cgroups, the sandbox, idle suspend, this machine's agent, your\n"
    "way to the pool and the clock, and say how to mend what is wrong. What is weak works, less well.\n"
    "The exit status is 1 if anything is broken. Run it as root before you add an agent.\n"
    "\n"
    "Example:\n"
    "  sudo fallow doctor\n",
    run_doctor,
};
