/*
 * After a fatal error, distinguishes a job that keeps submitting work to the failed GPU from one that
 * has fallen back to the CPU and only releases resources or queries status. Watchdog thread; signal-safe.
 */
#include "watchdog/retry_detector.h"

#include <string.h>

#include "watchdog/thresholds.h"

enum call_class { CALL_RELEASE, CALL_QUERY, CALL_SYNC, CALL_WORK, CALL_CLASS_COUNT };

static enum call_class classify_call(const struct sw_call *call) {
  static const char *const release_verbs[] = {"Free",  "Destroy", "Release",    "Unload", "Unmap",
                                              "Close", "Reset",   "Unregister", "Unbind", "Trim"};
  for (size_t i = 0; i < ARRAY_LENGTH(release_verbs); i++)
    if (strstr(call->name, release_verbs[i])) return CALL_RELEASE;
  if (call->effect & SW_FLAG_POLL || strstr(call->name, "MemGetInfo")) return CALL_QUERY;
  return call->group == SW_GROUP_SYNC ? CALL_SYNC : CALL_WORK;
}

struct sw_call_times sw_retry_detector_update(struct sw_retry_detector *detector, const struct sw_record *record,
                                              int64_t now) {
  struct sw_call_times *times = &detector->times;
  int64_t call_window = sw_get_call_window(&record->settings);
  bool called[CALL_CLASS_COUNT] = {0};
  int thread_count = LOAD_ACQUIRE(record->header.thread_slot_count);
  for (int call = 0; call < record->settings.call_count; call++) {
    uint64_t count = 0;
    for (int i = 0; i < thread_count; i++) count += LOAD_RELAXED(record->threads[i].call_counts[call]);
    if (detector->has_baseline && count != detector->call_counts[call])
      called[classify_call(&record->settings.calls[call])] = true;
    detector->call_counts[call] = count;
  }
  uint64_t sticky_error_count = LOAD_RELAXED(record->header.sticky_error_count);
  bool has_failed = sticky_error_count != detector->sticky_error_count;
  detector->sticky_error_count = sticky_error_count;
  if (!detector->has_baseline) *times = (struct sw_call_times)SW_CALL_TIMES_INITIALIZER;
  detector->has_baseline = true;

  /* Cleanup code often synchronizes, or records an event, before it frees. */
  bool is_cleanup = called[CALL_RELEASE] && !called[CALL_WORK];
  if (!is_cleanup && (called[CALL_WORK] || called[CALL_SYNC] || called[CALL_QUERY])) {
    if (now - times->called_at >= call_window) times->calling_since = now;
    times->called_at = now;
  }
  if (has_failed && !is_cleanup && (called[CALL_WORK] || called[CALL_SYNC])) {
    if (now - detector->last_retry_at >= SW_RETRY_GAP_TIMEOUT) detector->retry_count = 0;
    if (!detector->retry_count++) detector->first_retry_at = now;
    detector->last_retry_at = now;
  }
  bool is_sustained = detector->retry_count >= SW_MIN_RETRY_COUNT &&
                      detector->last_retry_at - detector->first_retry_at >= call_window / 2;
  times->retried_at = is_sustained ? detector->last_retry_at : SW_LONG_AGO;
  return *times;
}
