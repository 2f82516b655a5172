#ifndef SW_HELPER_LAUNCHER_H
#define SW_HELPER_LAUNCHER_H

#include "util/base.h"

void *sw_run_helper_thread(void *unused);

/* Call on a successful exit: removes the precautionary snapshot and the record copy. Signal-safe. */
void sw_helper_clean_up(void);

/* Lets a rank save copies of its record again, because the process continues after a failed exec. Signal-safe. */
void sw_helper_cancel_clean_up(void);

/* Records the `pid` that the job has passed to prctl(PR_SET_PTRACER). */
void sw_helper_set_job_ptracer(unsigned long pid);

#endif
