/*
 * Queries the driver for whether cuda-checkpoint has locked the process. Every GPU call then blocks, which is not a
 * stall. The query runs on a dedicated thread, because any driver call can hang. Not signal-safe.
 */
#include "watchdog/checkpoint.h"

#include <unistd.h>

#include "hook/driver.h"
#include "util/files.h"
#include "util/wakeup.h"
#include "watchdog/thresholds.h"

enum { STATE_LOCKED = 1, STATE_CHECKPOINTED = 2 }; /* values of CUprocessState */

/* Shared by the watchdog and the checkpoint thread. */
static struct {
  struct sw_wakeup wakeup;
  bool polling, locked;
} checkpoint;

bool sw_checkpoint_is_locked(bool may_stall) {
  if (!ATOMIC_EXCHANGE(checkpoint.polling, may_stall) && may_stall) sw_signal_wakeup(&checkpoint.wakeup);
  return may_stall && LOAD_RELAXED(checkpoint.locked);
}

void *sw_run_checkpoint_thread(void *unused) {
  for (;;) {
    sw_wait_for_wakeup(&checkpoint.wakeup, LOAD_RELAXED(checkpoint.polling) ? SW_CHECKPOINT_POLL_INTERVAL : INT64_MAX);
    int state = 0;
    /* Under cuda-gdb the query fails, and a failed call while cuda-gdb attaches can hang it. */
    int (*get_state)(int, int *) = LOAD_RELAXED(checkpoint.polling) && !sw_get_tracer_pid()
                                       ? sw_get_loaded_driver()->cuCheckpointProcessGetState
                                       : NULL;
    STORE_RELAXED(checkpoint.locked,
                  get_state && !get_state(getpid(), &state) && (state == STATE_LOCKED || state == STATE_CHECKPOINTED));
  }
  return unused;
}
