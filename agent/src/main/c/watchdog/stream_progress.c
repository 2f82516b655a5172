/* Tracks each stream's progress from what waits and markers have written to the record. Watchdog thread; signal-safe.
 */
#include "watchdog/stream_progress.h"

#include "watchdog/thresholds.h"

/* `monotonic` is the CLOCK_MONOTONIC time of an event that occurred since the previous poll. */
static int64_t convert_to_run_time(struct sw_poll_time now, int64_t monotonic) {
  return now.run_time - sw_max(0, sw_min(now.monotonic - monotonic, now.elapsed));
}

static bool is_non_blocking(const struct sw_stream *stream) {
  return LOAD_RELAXED(stream->order) == SW_ORDER_INDEPENDENT;
}
static bool has_external_wait(const struct sw_stream *stream) {
  return LOAD_RELAXED(stream->last_wait) > LOAD_RELAXED(stream->completed_up_to);
}

/* Returns true if the stream has completed work. */
static bool update_stream(struct sw_stream_progress *progress, const struct sw_record *record, uint16_t index,
                          int64_t previous_poll_at) {
  const struct sw_stream *stream = &record->streams[index];
  const struct sw_poll_time now = progress->now;
  struct sw_stream_state *previous = &progress->streams[index];
  struct sw_stream_state current = {.generation = LOAD_RELAXED(stream->generation),
                                    .head_end = LOAD_ACQUIRE(stream->head_end)};
  current.completed_up_to = LOAD_RELAXED(stream->completed_up_to);
  current.moved_at = LOAD_RELAXED(stream->moved_at);
  current.head_queued_at = LOAD_RELAXED(stream->head_queued_at);
  if (current.head_end <= current.completed_up_to) current.head_end = 0;
  if (current.generation != previous->generation)
    *previous = (struct sw_stream_state){.completed_up_to = LOAD_RELAXED(stream->first_sequence_number),
                                         .moved_at = previous->moved_at};

  progress->has_blocking_stream_wait |= !is_non_blocking(stream) && has_external_wait(stream);
  bool moved = current.moved_at != previous->moved_at;
  int64_t moved_at = moved ? convert_to_run_time(now, current.moved_at) : now.run_time;
  if (moved)
    progress->completions[progress->completion_count++] = (struct sw_stream_completion){
        index, moved_at, previous->head_end ? previous->head_queued_at : previous_poll_at};
  current.unchanged_since = current.head_end == previous->head_end && !moved
                                ? previous->unchanged_since
                                : convert_to_run_time(now, sw_max(current.moved_at, current.head_queued_at));
  if (current.head_end) progress->max_head_age = sw_max(progress->max_head_age, now.run_time - current.unchanged_since);
  bool completed_work = current.completed_up_to > previous->completed_up_to &&
                        previous->completed_up_to < LOAD_RELAXED(stream->last_work);
  if (completed_work) progress->completed_at = sw_max(progress->completed_at, moved_at);
  *previous = current;
  return completed_work;
}

/* Returns true if any thread has submitted work. */
static bool update_submission_counts(struct sw_stream_progress *progress, const struct sw_stream_sample *sample) {
  bool submitted = false;
  for (int i = 0; i < LOAD_ACQUIRE(sample->record->header.thread_slot_count); i++) {
    uint32_t count = LOAD_RELAXED(sample->thread_contexts[i].submission_count);
    submitted |= count != progress->submission_counts[i];
    progress->submission_counts[i] = count;
  }
  return submitted;
}

/*
 * A context synchronization advances the context's logical timestamp, not its streams. Returns true
 * if one has returned, and work had been submitted since the previous one.
 */
static bool update_contexts(struct sw_stream_progress *progress, const struct sw_record *record, bool submitted) {
  uint64_t timestamp_sum = 0;
  for (int i = 0; i < SW_MAX_CONTEXTS; i++)
    timestamp_sum +=
        LOAD_RELAXED(record->contexts[i].completed_up_to) + LOAD_RELAXED(record->contexts[i].blocking_completed_up_to);
  bool completed_work =
      (progress->has_unsynchronized_work || submitted) && timestamp_sum != progress->context_timestamp_sum;
  progress->has_unsynchronized_work = submitted || (progress->has_unsynchronized_work && !completed_work);
  progress->context_timestamp_sum = timestamp_sum;
  if (completed_work) progress->completed_at = progress->now.run_time;
  return completed_work;
}

bool sw_stream_progress_update(struct sw_stream_progress *progress, const struct sw_stream_sample *sample,
                               struct sw_poll_time now) {
  int64_t previous_poll_at = progress->now.monotonic;
  progress->now = now;
  progress->max_head_age = progress->completion_count = 0;
  progress->has_blocking_stream_wait = false;
  bool submitted = update_submission_counts(progress, sample);
  bool completed = update_contexts(progress, sample->record, submitted);
  for (uint16_t i = 0; i < SW_MAX_STREAMS; i++)
    if (LOAD_RELAXED(sample->record->header.stream_used[i]))
      completed |= update_stream(progress, sample->record, i, previous_poll_at);
  return submitted || completed;
}

/*
 * Returns true if the result is uncertain. A false positive only delays stall detection until the earlier work has
 * completed.
 */
static bool may_wait_for(const struct sw_stream_progress *progress, const struct sw_stream *stream,
                         const struct sw_stream *other) {
  if (stream == other || has_external_wait(stream)) return true;
  /* Blocking streams wait for each other through the legacy default stream. */
  return !is_non_blocking(stream) && (!is_non_blocking(other) || progress->has_blocking_stream_wait);
}

int64_t sw_get_completion_time(const struct sw_stream_progress *progress, const struct sw_record *record,
                               const struct sw_call_record *call, const struct sw_stream_set *scope) {
  uint16_t stream = LOAD_RELAXED(call->stream);
  int64_t latest = -1;
  for (int i = 0; i < progress->completion_count; i++) {
    const struct sw_stream_completion *completion = &progress->completions[i];
    if (completion->queued_from > LOAD_RELAXED(call->started_at) + SW_COARSE_CLOCK_SLACK)
      continue; /* a call does not wait for work that was queued after it began */
    if (!sw_stream_set_is_empty(scope) && !sw_stream_set_contains(scope, completion->stream)) continue;
    if (stream == SW_NONE || may_wait_for(progress, &record->streams[stream], &record->streams[completion->stream]))
      latest = sw_max(latest, completion->time_ns);
  }
  return latest;
}

static int64_t get_time_since_marker_read(const struct sw_stream_progress *progress, const struct sw_stream *stream) {
  return sw_max(0, progress->now.monotonic - LOAD_RELAXED(stream->head_seen_at));
}

bool sw_has_pending_marker(const struct sw_stream_progress *progress, const struct sw_record *record, uint16_t stream,
                           int64_t queued_before) {
  for (int i = 0; i < SW_MAX_STREAMS; i++)
    if ((stream == SW_NONE || stream == i) && progress->streams[i].head_end &&
        progress->streams[i].head_queued_at - SW_COARSE_CLOCK_SLACK <= queued_before &&
        get_time_since_marker_read(progress, &record->streams[i]) < SW_MARKER_STALE_TIMEOUT)
      return true;
  return false;
}

struct sw_pending_head sw_find_pending_head(const struct sw_stream_progress *progress, const struct sw_record *record,
                                            uint16_t stream) {
  struct sw_pending_head oldest = {.stream = SW_NONE, .age_ns = -1};
  int64_t min_queued_at = INT64_MAX;
  for (uint16_t i = 0; i < SW_MAX_STREAMS; i++) {
    const struct sw_stream_state *state = &progress->streams[i];
    if ((stream != SW_NONE && stream != i) || !state->head_end || state->head_queued_at >= min_queued_at) continue;
    if (LOAD_RELAXED(record->streams[i].last_work) <= state->head_end) continue;
    int64_t unconfirmed_time = get_time_since_marker_read(progress, &record->streams[i]);
    if (stream == SW_NONE && unconfirmed_time >= SW_MARKER_STALE_TIMEOUT) continue;
    int64_t age = progress->now.run_time - sw_max(state->unchanged_since, progress->completed_at);
    oldest = (struct sw_pending_head){i, state->head_end, age, age - unconfirmed_time};
    min_queued_at = state->head_queued_at;
  }
  return oldest;
}
