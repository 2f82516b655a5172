#ifndef SW_WAIT_TIMERS_H
#define SW_WAIT_TIMERS_H

#include "watchdog/stream_progress.h"

/* One wait for the GPU: a call in progress, a polling loop, or a stream's pending head that no thread waits for. */
struct sw_wait {
  uint64_t id;                              /* unique within its thread; for a head, its sequence number */
  int thread;                               /* thread index; SW_NONE for a pending head */
  uint16_t stream;                          /* stream index; SW_NONE for a call without a stream */
  const struct sw_call_record *call_record; /* NULL for a pending head */
  int64_t age_ns;                           /* run time since the wait began or its work last progressed */
  int64_t timeout_ns;
  bool polling, overdue;
  bool waits_for_gpu; /* the call synchronizes by definition, or a marker shows that its stream is busy */
  /* Set by sw_stream_dependencies_resolve. */
  bool has_pending_work;
  struct sw_stream_set streams; /* the streams whose work may block this wait */
};

struct sw_wait_timers {
  struct sw_thread_timers {
    struct sw_timer {
      uint64_t id;
      int64_t started_at; /* in the watchdog's run time */
      bool past_half;
      struct sw_stream_set scope;
    } call, poll, callback;
    bool blocked;
  } threads[SW_MAX_THREADS];
  struct sw_wait waits[2 * SW_MAX_THREADS + 1]; /* all waits that the last update found */
  int wait_count;
  struct sw_poll_time now;
  int64_t resumed_at;   /* CLOCK_MONOTONIC time at which the last suspension ended */
  int64_t head_timeout; /* the longest timeout of any call that could wait for a head */
  bool head_past_half;
};

struct sw_wait_sample {
  const struct sw_settings *settings;
  struct sw_record *record; /* the update writes each thread's wait_age_ns, timeout_ns and polling */
  const struct sw_thread_context *thread_contexts;
  const struct sw_stream_progress *streams;
  int64_t clock_lag;       /* the maximum lag of the probes' coarse clock */
  uint16_t stalled_stream; /* stream with a stalled head, which is timed even while threads wait; or SW_NONE */
};

struct sw_wait_summary {
  int64_t time_to_next_timeout;
  int blocked_count; /* threads whose wait is overdue or older than SW_BLOCKED_THREAD_AGE */
  bool has_blocked_copy;
  bool has_overdue_wait;
  bool has_slow_callback; /* a host callback and a wait are both older than SW_SLOW_CALLBACK_AGE */
  bool reached_half;      /* a wait has reached half of its timeout since the previous update */
};

struct sw_wait_summary sw_wait_timers_update(struct sw_wait_timers *timers, const struct sw_wait_sample *sample,
                                             struct sw_poll_time now);

/* After this call, only progress in `wait->streams` restarts the timer of `wait`. */
void sw_wait_timers_restrict_scope(struct sw_wait_timers *timers, const struct sw_wait *wait);

#endif
