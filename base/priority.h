/* Idle priority, for guests and for the work that an agent does on their behalf. */
#pragma once

#include <linux/ioprio.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BASE_LOWEST_NICE 19

/* Lowers the calling thread, and what it starts, on the CPU and on disks. */
static inline void base_lower_priority(void)
{
    setpriority(PRIO_PROCESS, 0, BASE_LOWEST_NICE);
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_PRIO_VALUE(IOPRIO_CLASS_IDLE, 0));
}
