#ifndef SW_DUMP_H
#define SW_DUMP_H

#include "util/base.h"

/* Enables user-triggered GPU dumps through the environment. Call before the driver is initialized. */
void sw_enable_gpu_dump(void);

/*
 * Requests the dump on the first call. Call repeatedly until it returns true: the dump is then written or has failed.
 */
bool sw_poll_gpu_dump(int64_t now);

/* Any thread: returns false from the request until its outcome has been logged. */
bool sw_dump_is_idle(void);

#endif
