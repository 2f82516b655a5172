#ifndef SW_SNAPSHOT_TIMER_H
#define SW_SNAPSHOT_TIMER_H

#include "util/base.h"

struct sw_snapshot_timer {
  int64_t due_at;
  int64_t interval; /* 0 while no snapshot exists */
};

struct sw_snapshot_sample {
  int64_t timeout_ns; /* the option `timeout`; SW_NEVER disables snapshots */
  bool has_gpu_progress;
  bool suppressed; /* the rank is blocked in the driver, has an open incident, or has not used a GPU */
};

struct sw_snapshot_result {
  bool discard, write;
};

struct sw_snapshot_result sw_snapshot_timer_update(struct sw_snapshot_timer *timer,
                                                   const struct sw_snapshot_sample *sample, int64_t now);

#endif
