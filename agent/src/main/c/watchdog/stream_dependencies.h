#ifndef SW_STREAM_DEPENDENCIES_H
#define SW_STREAM_DEPENDENCIES_H

#include "watchdog/wait_timers.h"

struct sw_stream_dependencies {
  struct sw_stream_set pending;                  /* streams with incomplete work */
  struct sw_stream_set blockers[SW_MAX_STREAMS]; /* per stream: itself and the pending streams it may wait for */
};

/* Sets `streams` and `has_pending_work` in each overdue element of `waits`. `state` is scratch memory. */
void sw_stream_dependencies_resolve(struct sw_stream_dependencies *state, const struct sw_record *record,
                                    struct sw_wait *waits, int wait_count);

#endif
