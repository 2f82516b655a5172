#ifndef SW_STALL_DETECTOR_H
#define SW_STALL_DETECTOR_H

#include "watchdog/wait_timers.h"

enum sw_stall_status {
  SW_STALL_NEW, /* detected by the last update */
  SW_STALL_OPEN,
  SW_STALL_WAIT_ENDED, /* recovered: the call returned, or polling stopped */
  SW_STALL_WORK_MOVED, /* recovered: the wait continues, but its work made progress */
};

struct sw_stall {
  enum sw_stall_status status;
  struct sw_wait wait; /* a copy of the wait, made at detected_at */
  int64_t detected_at;
  /* The caller sets `incident` and `thread_name`, because the record can overwrite both while the stall is open. */
  struct sw_incident incident;
  char thread_name[sizeof((struct sw_thread *)0)->name];
};

struct sw_stall_detector {
  struct sw_stall stalls[SW_MAX_STREAMS]; /* oldest first; a recovered stall remains until the next update */
  int stall_count;
  int64_t suppressed_until;
};

struct sw_stall_sample {
  const struct sw_wait *waits;
  int wait_count;
  bool suppressed; /* a deadlock, a suspension or the termination explains overdue waits */
};

struct sw_stall_summary {
  int open_count;
  int64_t oldest_detected_at; /* SW_NEVER if open_count is 0 */
  uint16_t head_stream;       /* the stream of the open stall that has no waiting thread, or SW_NONE */
};

static inline bool sw_stall_is_open(const struct sw_stall *stall) { return stall->status <= SW_STALL_OPEN; }

/* Updates the status of each stall in `detector`, and adds at most one new stall. */
struct sw_stall_summary sw_stall_detector_update(struct sw_stall_detector *detector,
                                                 const struct sw_stall_sample *sample, int64_t now);

#endif
