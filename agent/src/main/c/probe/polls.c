/*
 * Merges consecutive not-ready queries into one wait, which the watchdog times. Each stream has a poll series: the
 * period in which queries have found no progress. A thread's polling loop tracks the oldest series that it continues,
 * so among streams that are polled in rotation it converges on a stalled one. Job threads; signal-safe.
 */
#include "probe/polls.h"

struct poll_series {
  _Alignas(64) int64_t started_at, last_query_at;
  uint64_t target, sequence_number;
  uint32_t submission_count; /* polling_thread's submission count at its last query */
  uint16_t polling_thread;
};

/* An event whose stream is unknown uses the series of the thread that polls it. */
static struct poll_series series_by_stream[SW_MAX_STREAMS], series_by_thread[SW_MAX_THREADS];

void sw_end_polling_loop(struct sw_thread_context *thread_context) {
  STORE_RELEASE(thread_context->slot->poll, (thread_context->slot->poll + 1) & ~1ULL);
  STORE_RELAXED(series_by_thread[thread_context->index].last_query_at, 0);
}

enum series_action { RESTART, CONTINUE, IGNORE };

static enum series_action get_series_action(const struct poll_series *poll_series,
                                            const struct sw_thread_context *thread_context,
                                            const struct sw_call_record *call_record, sw_word target) {
  const struct sw_stream *stream = call_record->stream == SW_NONE ? NULL : &sw_record->streams[call_record->stream];
  bool is_recent = call_record->started_at - LOAD_RELAXED(poll_series->last_query_at) < NS_PER_SECOND;
  /* A thread that submits other GPU work between its queries is not waiting. */
  if (LOAD_RELAXED(poll_series->polling_thread) == thread_context->index &&
      LOAD_RELAXED(poll_series->submission_count) != thread_context->submission_count)
    return RESTART;
  if (stream && LOAD_RELAXED(poll_series->sequence_number) <= LOAD_RELAXED(stream->completed_up_to)) return RESTART;
  /* If markers show the stream's head, the query interval and the query's sequence number are irrelevant. */
  bool has_head = stream && LOAD_RELAXED(stream->head_end) > LOAD_RELAXED(stream->completed_up_to) &&
                  call_record->started_at - LOAD_RELAXED(stream->head_seen_at) < NS_PER_SECOND;
  if (has_head) return LOAD_RELAXED(stream->moved_at) > LOAD_RELAXED(poll_series->last_query_at) ? RESTART : CONTINUE;
  if (LOAD_RELAXED(poll_series->target) != target) return is_recent ? IGNORE : RESTART;
  bool has_unmarked_tail = stream && LOAD_RELAXED(stream->ops_since_marker);
  return LOAD_RELAXED(poll_series->sequence_number) == call_record->sequence_number && (is_recent || has_unmarked_tail)
             ? CONTINUE
             : RESTART;
}

static void track_series(struct sw_thread_context *thread_context, const struct sw_call_record *call_record,
                         sw_word target, int64_t started_at) {
  struct sw_thread *slot = thread_context->slot;
  struct sw_call_record *tracked_call = &slot->call_records[SW_CALL_HISTORY_LENGTH];
  STORE_RELEASE(slot->poll, (slot->poll + 1) & ~1ULL);
  thread_context->polled_handle = target;
  STORE_RELAXED(tracked_call->started_at, started_at);
  STORE_RELAXED(tracked_call->caller, call_record->caller);
  STORE_RELAXED(tracked_call->begin_timestamp, call_record->begin_timestamp);
  STORE_RELAXED(tracked_call->sequence_number, call_record->sequence_number);
  STORE_RELAXED(tracked_call->call, call_record->call);
  STORE_RELAXED(tracked_call->enclosing_call, call_record->enclosing_call);
  STORE_RELAXED(tracked_call->stream, call_record->stream);
  STORE_RELAXED(tracked_call->context, call_record->context);
  STORE_RELEASE(slot->poll, slot->poll + 1);
}

void sw_record_unready_poll(struct sw_thread_context *thread_context, const struct sw_call_record *call_record,
                            sw_word target) {
  struct sw_thread *slot = thread_context->slot;
  struct poll_series *poll_series = call_record->stream == SW_NONE ? &series_by_thread[thread_context->index]
                                                                   : &series_by_stream[call_record->stream];
  enum series_action series_action = get_series_action(poll_series, thread_context, call_record, target);
  if (series_action == IGNORE) return;
  int64_t previous_query_at = LOAD_RELAXED(poll_series->last_query_at);
  if (series_action == RESTART) {
    STORE_RELAXED(poll_series->started_at, call_record->started_at);
    STORE_RELAXED(poll_series->target, target);
    STORE_RELAXED(poll_series->sequence_number, call_record->sequence_number);
  }
  STORE_RELAXED(poll_series->last_query_at, call_record->started_at);
  STORE_RELAXED(poll_series->polling_thread, thread_context->index);
  STORE_RELAXED(poll_series->submission_count, thread_context->submission_count);

  const struct sw_call_record *tracked_call = &slot->call_records[SW_CALL_HISTORY_LENGTH];
  int64_t started_at = LOAD_RELAXED(poll_series->started_at);
  bool is_polling = slot->poll & 1, is_tracked = is_polling && tracked_call->stream == call_record->stream;
  /*
   * The tracked series is replaced once this series has been polled twice with no query of the tracked one in between.
   */
  if (is_polling && !is_tracked && tracked_call->started_at <= started_at && previous_query_at <= slot->last_poll_at)
    return;
  STORE_RELAXED(slot->last_poll_at, call_record->started_at);
  STORE_RELAXED(thread_context->poll_interval_ns,
                series_action == CONTINUE ? call_record->started_at - previous_query_at : 0);
  if (!is_tracked || series_action == RESTART || tracked_call->started_at != started_at)
    track_series(thread_context, call_record, target, started_at);
}
