/*
 * Schedules the reporter's deadlock checks and tracks their result. A check stops the JVM at a
 * safepoint, so none is requested while the job makes progress. Watchdog thread; signal-safe.
 */
#include "watchdog/deadlock_tracker.h"

#include "watchdog/thresholds.h"

struct sw_deadlock_result sw_deadlock_tracker_update(struct sw_deadlock_tracker *tracker,
                                                     const struct sw_deadlock_sample *sample, int64_t now) {
  bool was_open = tracker->detected_at != SW_NEVER;
  tracker->detected_at = sample->confirmed ? sw_min(tracker->detected_at, now) : SW_NEVER;
  if (sample->has_gpu_progress) tracker->gpu_progress_at = now;
  bool is_gpu_idle = now - tracker->gpu_progress_at >= SW_DEADLOCK_CHECK_DELAY;
  int64_t interval = sample->has_slow_callback && !sample->confirmed ? SW_SLOW_CALLBACK_AGE
                     : sample->confirmed || is_gpu_idle              ? SW_DEADLOCK_CHECK_INTERVAL
                                                                     : SW_NEVER;
  bool needs_check = now - tracker->checked_at >= interval;
  if (needs_check) tracker->checked_at = now;
  return (struct sw_deadlock_result){sample->confirmed && !was_open, !sample->confirmed && was_open, needs_check};
}
