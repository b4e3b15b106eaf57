/* The checks of `fallow doctor`. None changes anything. */
#pragma once

#include "wire/format/message.h"

enum disp_health {
    DISP_OK,
    DISP_WEAK, /* it works, less well */
    DISP_BROKEN
};

struct disp_finding {
    const char *check;
    enum disp_health health;
    char *text;
    const char *fix; /* NULL if it is well */
};

struct disp_doctor {
    GArray *findings;
    bool lends;     /* an agent runs here, or root asks: what only an agent needs is then a failure */
    GArray *desks;  /* of Desk: this machine's shared agents */
    bool has_probe; /* one of them measures by BPF */
};

void disp_doctor_note(struct disp_doctor *doctor, const char *check, enum disp_health health, const char *fix,
                      const char *format, ...) G_GNUC_PRINTF(5, 6);

/* machine.c: the kernel, io_uring, BPF, cgroups, the sandbox and idle suspend */
void disp_doctor_check_machine(struct disp_doctor *doctor);

/* pool.c: the first comes before all other checks; the second looks at the ways to the pool, and the clock */
void disp_doctor_find_agents(struct disp_doctor *doctor);
void disp_doctor_check_pool(struct disp_doctor *doctor);
