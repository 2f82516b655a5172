/*
 * Samples the host on the sampler thread, at the interval that the watchdog requests, and holds the
 * state that those threads share. Everything but sw_sample_host_if_due is signal-safe.
 */
#include "watchdog/host_sampler.h"

#include "record/incidents.h"
#include "watchdog/thresholds.h"

struct sw_wakeup sw_sampler_wakeup;

static struct {
  /* Written by the watchdog. */
  int64_t run_time, interval;
  bool urgent;
  /* Written by the sampler thread. Its times are monotonic. */
  int64_t first_sample_at, last_sample_at, min_interval;
  struct sw_host_activity activity;
} sampler = {.interval = SW_NEVER, .first_sample_at = SW_NEVER, .activity = SW_HOST_ACTIVITY_INITIALIZER};

/* Declared separately from `sampler`, so that this multi-megabyte struct is in .bss. */
static struct sw_usage_reader reader;
static struct sw_usage_adjustments adjustments;

const struct sw_host_activity *sw_host_sampler_synchronize(int64_t now) {
  STORE_RELEASE(sampler.run_time, now);
  return &sampler.activity;
}

void sw_host_sampler_request(int64_t interval, bool immediately) {
  bool changed = ATOMIC_EXCHANGE(sampler.interval, interval) != interval;
  if (immediately) changed |= !ATOMIC_EXCHANGE(sampler.urgent, true);
  if (changed) sw_signal_wakeup(&sw_sampler_wakeup);
}

int64_t sw_sample_host_if_due(void) {
  int64_t interval = LOAD_RELAXED(sampler.interval), now = sw_get_time_ns();
  if (interval == SW_NEVER) return sampler.first_sample_at = SW_NEVER;
  bool is_first = sampler.first_sample_at == SW_NEVER;
  int64_t due_at =
      sw_max(sampler.last_sample_at + (LOAD_RELAXED(sampler.urgent) ? 0 : sw_max(interval, sampler.min_interval)),
             sampler.first_sample_at + SW_MIN_SAMPLE_SPAN);
  if (!is_first && now < due_at) return due_at - now;

  STORE_RELAXED(sampler.urgent, false);
  int64_t started_at = LOAD_ACQUIRE(sampler.run_time), initial_cpu_time = sw_read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
  struct sw_host_activity_sample sample = {&sw_settings, sw_usage_reader_update(&reader, sw_record, &adjustments),
                                           now - sampler.last_sample_at, started_at, sw_has_writable_file_mapping};
  sampler.min_interval = SW_SAMPLING_COST_FACTOR * (sw_read_clock_ns(CLOCK_THREAD_CPUTIME_ID) - initial_cpu_time);
  if (is_first) {
    sampler.first_sample_at = now;
    STORE_RELAXED(sampler.activity.busy, false);
  } else {
    sw_host_activity_update(&sampler.activity, &sample, LOAD_ACQUIRE(sampler.run_time));
    sw_signal_wakeup(&sw_watchdog_wakeup);
  }
  sampler.last_sample_at = now;
  return 0;
}

bool sw_is_job_saving(void) {
  return LOAD_RELAXED(sampler.run_time) - LOAD_RELAXED(sampler.activity.saved_at) < sw_get_write_window(&sw_settings);
}

void sw_count_socket_transfer(bool sent, int64_t bytes) {
  if (bytes <= 0) return;
  ATOMIC_ADD(adjustments.socket_counters.values[sent ? SW_WRITTEN_BYTES : SW_READ_BYTES], bytes);
  if (sent) ATOMIC_ADD(adjustments.socket_counters.values[SW_WRITE_COUNT], 1);
}

void sw_set_internal_child(int pid) {
  if (ATOMIC_EXCHANGE(adjustments.internal_child, pid)) STORE_RELAXED(adjustments.internal_child_exited, true);
}
