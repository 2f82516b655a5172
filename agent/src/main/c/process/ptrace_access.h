#ifndef SW_PTRACE_ACCESS_H
#define SW_PTRACE_ACCESS_H

#include <sys/types.h>

/* Records the argument of the job's own prctl(PR_SET_PTRACER), before that call runs. Signal-safe. */
void sw_record_job_ptracer(unsigned long ptracer);

/*
 * Lets helper_ancestor and its descendants trace this process until helper_ancestor exits. Does
 * nothing if Yama does not restrict tracing, or if the job has set a ptracer of its own.
 */
void sw_grant_ptrace_access(pid_t helper_ancestor);

#endif
