/*
 * Schedules precautionary snapshots of a rank without GPU progress. The first is due shortly before
 * `timeout`, when the ranks that wait for this one stall and the scheduler may kill the whole job.
 * Watchdog thread; signal-safe.
 */
#include "watchdog/snapshot_timer.h"

#include "record/layout.h"
#include "watchdog/thresholds.h"

struct sw_snapshot_result sw_snapshot_timer_update(struct sw_snapshot_timer *timer,
                                                   const struct sw_snapshot_sample *sample, int64_t now) {
  struct sw_snapshot_result result = {0};
  if (sample->timeout_ns == SW_NEVER) return result;
  if (sample->has_gpu_progress || !timer->due_at) {
    result.discard = timer->interval;
    *timer = (struct sw_snapshot_timer){.due_at = now + sample->timeout_ns / 4 * SW_SNAPSHOT_DELAY_QUARTERS};
  }
  result.write = now >= timer->due_at && !sample->suppressed;
  if (!result.write) return result;
  timer->interval =
      sw_min(SW_MAX_SNAPSHOT_INTERVAL_FACTOR * sample->timeout_ns, sw_max(sample->timeout_ns, 2 * timer->interval));
  timer->due_at = now + timer->interval;
  return result;
}
