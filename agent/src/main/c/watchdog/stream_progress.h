#ifndef SW_STREAM_PROGRESS_H
#define SW_STREAM_PROGRESS_H

#include "probe/thread_context.h"
#include "watchdog/stream_set.h"

/* The watchdog's two clocks at one poll. */
struct sw_poll_time {
  int64_t run_time;  /* excludes time in which the process was suspended */
  int64_t monotonic; /* CLOCK_MONOTONIC, as in the record */
  int64_t elapsed;   /* run time since the previous poll */
};

struct sw_stream_progress {
  struct sw_poll_time now;
  struct sw_stream_state {
    uint64_t generation, completed_up_to, head_end;
    int64_t moved_at, head_queued_at; /* CLOCK_MONOTONIC times */
    int64_t unchanged_since;          /* in the watchdog's run time */
  } streams[SW_MAX_STREAMS];
  /* The streams in which a marker has completed since the previous poll. */
  struct sw_stream_completion {
    uint16_t stream;
    int64_t time_ns;     /* in the watchdog's run time */
    int64_t queued_from; /* CLOCK_MONOTONIC lower bound on when the completed work was queued */
  } completions[SW_MAX_STREAMS];
  int completion_count;
  uint32_t submission_counts[SW_MAX_THREADS];
  uint64_t context_timestamp_sum;
  bool has_unsynchronized_work;  /* work was submitted since the last context synchronization */
  bool has_blocking_stream_wait; /* the legacy stream or a blocking stream waits for an event or a value */
  int64_t completed_at;          /* run time at which the GPU last completed work */
  int64_t max_head_age;
};

struct sw_stream_sample {
  const struct sw_record *record;
  const struct sw_thread_context *thread_contexts;
};

/* A stream's head that markers show to be pending, with more work queued after it. */
struct sw_pending_head {
  uint16_t stream; /* SW_NONE if no stream has pending work */
  uint64_t sequence_number;
  int64_t age_ns;        /* time since the stream last advanced, or the GPU last completed any work */
  int64_t confirmed_age; /* the part of age_ns that the marker reader has confirmed */
};

/* Returns true if the GPU has completed work, or the job has submitted some, since the previous update. */
bool sw_stream_progress_update(struct sw_stream_progress *progress, const struct sw_stream_sample *sample,
                               struct sw_poll_time now);

/*
 * Returns the run time at which work that `call` waits for completed, or -1 if none has since the
 * previous update. If `scope` is not empty, only its streams count.
 */
int64_t sw_get_completion_time(const struct sw_stream_progress *progress, const struct sw_record *record,
                               const struct sw_call_record *call, const struct sw_stream_set *scope);

/* Returns true if `stream`, or any stream for SW_NONE, has a pending marker that was queued before `queued_before`. */
bool sw_has_pending_marker(const struct sw_stream_progress *progress, const struct sw_record *record, uint16_t stream,
                           int64_t queued_before);

/*
 * Returns the pending head of `stream`. If `stream` is SW_NONE, returns the earliest queued pending head of any
 * stream.
 */
struct sw_pending_head sw_find_pending_head(const struct sw_stream_progress *progress, const struct sw_record *record,
                                            uint16_t stream);

#endif
