#ifndef SW_RETRY_DETECTOR_H
#define SW_RETRY_DETECTOR_H

#include "watchdog/termination_policy.h"

struct sw_retry_detector {
  bool has_baseline;
  uint64_t call_counts[SW_MAX_CALLS], sticky_error_count; /* counter values at the last update */
  int retry_count; /* number of updates in the current series that found a retry */
  int64_t first_retry_at, last_retry_at;
  struct sw_call_times times;
};

/* Call at each poll after a fatal error. */
struct sw_call_times sw_retry_detector_update(struct sw_retry_detector *detector, const struct sw_record *record,
                                              int64_t now);

#endif
