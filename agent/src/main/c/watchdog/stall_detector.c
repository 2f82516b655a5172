/*
 * Tracks the open stalls. An overdue wait is a new stall unless it may be blocked by the same work
 * as an open one. Watchdog thread; signal-safe.
 */
#include "watchdog/stall_detector.h"

#include "watchdog/thresholds.h"

static enum sw_stall_status get_status(const struct sw_stall *stall, const struct sw_stall_sample *sample) {
  for (const struct sw_wait *wait = sample->waits; wait < sample->waits + sample->wait_count; wait++)
    if (wait->id == stall->wait.id && wait->thread == stall->wait.thread)
      return wait->age_ns < stall->wait.age_ns ? SW_STALL_WORK_MOVED : SW_STALL_OPEN;
  return SW_STALL_WAIT_ENDED;
}

/* Requires evidence that `wait` is for separate GPU work, because any call can block on a lock inside the driver. */
static bool is_independent(const struct sw_stall_detector *detector, const struct sw_wait *wait) {
  for (const struct sw_stall *stall = detector->stalls; stall < detector->stalls + detector->stall_count; stall++)
    if (!wait->has_pending_work || !wait->waits_for_gpu || wait->thread == stall->wait.thread ||
        sw_stream_set_intersects(&wait->streams, &stall->wait.streams))
      return false;
  return true;
}

static void detect_new_stall(struct sw_stall_detector *detector, const struct sw_stall_sample *sample, int64_t now) {
  const struct sw_wait *oldest = NULL;
  for (const struct sw_wait *wait = sample->waits; wait < sample->waits + sample->wait_count; wait++)
    if (wait->overdue && (!oldest || wait->age_ns > oldest->age_ns) && is_independent(detector, wait)) oldest = wait;
  if (oldest && detector->stall_count < (int)ARRAY_LENGTH(detector->stalls))
    detector->stalls[detector->stall_count++] =
        (struct sw_stall){.status = SW_STALL_NEW, .wait = *oldest, .detected_at = now};
}

struct sw_stall_summary sw_stall_detector_update(struct sw_stall_detector *detector,
                                                 const struct sw_stall_sample *sample, int64_t now) {
  int retained_count = 0;
  for (int i = 0; i < detector->stall_count; i++) {
    if (!sw_stall_is_open(&detector->stalls[i])) continue;
    struct sw_stall *stall = &detector->stalls[retained_count++];
    *stall = detector->stalls[i];
    stall->status = get_status(stall, sample);
    if (!sw_stall_is_open(stall)) detector->suppressed_until = now + SW_STALL_RECOVERY_DELAY;
  }
  detector->stall_count = retained_count;
  if (!sample->suppressed && now >= detector->suppressed_until) detect_new_stall(detector, sample, now);

  struct sw_stall_summary summary = {.oldest_detected_at = SW_NEVER, .head_stream = SW_NONE};
  for (const struct sw_stall *stall = detector->stalls; stall < detector->stalls + detector->stall_count; stall++) {
    if (!sw_stall_is_open(stall)) continue;
    if (!summary.open_count++) summary.oldest_detected_at = stall->detected_at;
    if (stall->wait.thread == SW_NONE) summary.head_stream = stall->wait.stream;
  }
  return summary;
}
