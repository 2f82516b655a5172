#ifndef SW_DEADLOCK_TRACKER_H
#define SW_DEADLOCK_TRACKER_H

#include "record/layout.h"
#include "util/base.h"

struct sw_deadlock_tracker {
  int64_t detected_at; /* SW_NEVER while no deadlock is open */
  int64_t gpu_progress_at, checked_at;
};

#define SW_DEADLOCK_TRACKER_INITIALIZER \
  { .detected_at = SW_NEVER }

struct sw_deadlock_sample {
  bool confirmed; /* the reporter's last check found a cycle */
  bool has_gpu_progress, has_slow_callback;
};

struct sw_deadlock_result {
  bool detected, recovered;
  bool needs_check; /* the caller is to request a check from the reporter */
};

struct sw_deadlock_result sw_deadlock_tracker_update(struct sw_deadlock_tracker *tracker,
                                                     const struct sw_deadlock_sample *sample, int64_t now);

#endif
