#ifndef SW_CHECKPOINT_H
#define SW_CHECKPOINT_H

#include "util/base.h"

void *sw_run_checkpoint_thread(void *unused);

/*
 * Watchdog thread: returns true if cuda-checkpoint has locked this process. The driver is queried only while
 * `may_stall` is true.
 */
bool sw_checkpoint_is_locked(bool may_stall);

#endif
