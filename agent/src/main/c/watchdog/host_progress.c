/*
 * Combines the sampled host activity with the reporter's classification of the job's stacks, so
 * that a spin does not count as progress. Watchdog thread; signal-safe.
 */
#include "watchdog/host_progress.h"

#include "watchdog/thresholds.h"

void sw_host_progress_update(struct sw_host_progress *progress, const struct sw_host_progress_sample *sample) {
  const struct sw_host_activity *activity = sample->activity;
  progress->classification.is_new = progress->request.outstanding && sample->response >= 0;
  if (progress->classification.is_new) {
    progress->classification =
        (struct sw_classification){sample->response, progress->request.sent_at, sample->in_process, true};
    progress->spin_count =
        progress->request.was_busy && sample->response == SW_RESPONSE_HOST_HANG ? progress->spin_count + 1 : 0;
    progress->request.outstanding = false;
  }
  int64_t sampled_at = LOAD_ACQUIRE(activity->sampled_at), read_at = LOAD_RELAXED(activity->bulk_read_at);
  progress->busy = LOAD_RELAXED(activity->busy);
  if (!progress->busy) progress->spin_count = 0;
  int64_t computed_at =
      progress->spin_count >= SW_SPIN_CONFIRMATION_COUNT ? read_at : sw_max(read_at, LOAD_RELAXED(activity->busy_at));
  progress->times = (struct sw_progress_times){LOAD_RELAXED(activity->bulk_write_at), LOAD_RELAXED(activity->saved_at),
                                               LOAD_RELAXED(activity->wrote_at), computed_at, sampled_at};
  progress->transferred_at = sw_max(progress->times.bulk_write_at, read_at);
  progress->cpu_time = LOAD_RELAXED(activity->cpu_time);
}

bool sw_host_progress_begin_classification(struct sw_host_progress *progress, int64_t now) {
  if (progress->request.outstanding) return false;
  progress->request = (struct sw_classification_request){true, progress->busy, now};
  return true;
}

bool sw_host_progress_schedule_spin_check(struct sw_host_progress *progress, bool deferred_by_cpu, int64_t now) {
  const struct sw_classification *last = &progress->classification;
  int64_t *backoff = &progress->spin_check_backoff;
  if (!deferred_by_cpu || (last->is_new && last->response == SW_RESPONSE_HOST_HANG))
    *backoff = 0;
  else if (last->is_new)
    *backoff = sw_min(SW_MAX_SPIN_CHECK_BACKOFF, sw_max(SW_MIN_SPIN_CHECK_BACKOFF, 2 * *backoff));
  return deferred_by_cpu && now - last->requested_at >= sw_max(SW_SPIN_CHECK_INTERVAL, *backoff);
}
