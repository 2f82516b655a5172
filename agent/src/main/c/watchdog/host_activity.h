#ifndef SW_HOST_ACTIVITY_H
#define SW_HOST_ACTIVITY_H

#include "watchdog/resource_usage.h"
#include "watchdog/termination_policy.h"

struct sw_host_activity {
  /* These members are written atomically, because other threads read them. Times are the watchdog's run time. */
  int64_t bulk_write_at, saved_at, wrote_at, bulk_read_at, busy_at;
  int64_t sampled_at; /* when the last sample began; written last */
  int64_t cpu_time;   /* total CPU time of all samples */
  bool busy;

  int64_t flush_started_at;
  int64_t pending_cpu_time, pending_span; /* totals of samples spanning less than SW_MIN_SAMPLE_SPAN */
  bool was_runnable;
};

#define SW_HOST_ACTIVITY_INITIALIZER                                                                             \
  {                                                                                                              \
    .bulk_write_at = SW_LONG_AGO, .saved_at = SW_LONG_AGO, .wrote_at = SW_LONG_AGO, .bulk_read_at = SW_LONG_AGO, \
    .busy_at = SW_LONG_AGO, .sampled_at = SW_LONG_AGO                                                            \
  }

struct sw_host_activity_sample {
  const struct sw_settings *settings;
  struct sw_resource_usage usage;
  int64_t span_ns, started_at;
  bool (*has_mapped_file)(void); /* expensive, so called only if the page faults could be bulk writing */
};

void sw_host_activity_update(struct sw_host_activity *activity, const struct sw_host_activity_sample *sample,
                             int64_t now);

#endif
