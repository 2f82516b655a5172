/*
 * Finds the streams whose work an overdue wait may be blocked by. Two waits are independent only if
 * those sets are disjoint, so an ordering that is possible but unconfirmed counts as a dependency.
 * Watchdog thread; signal-safe.
 */
#include "watchdog/stream_dependencies.h"

#include "probe/streams.h"
#include "watchdog/thresholds.h"

static void find_pending_streams(struct sw_stream_dependencies *state, const struct sw_record *record,
                                 const struct sw_wait *waits, int wait_count) {
  for (int i = 0; i < SW_MAX_STREAMS; i++) {
    const struct sw_stream *stream = &record->streams[i];
    if (LOAD_RELAXED(record->header.stream_used[i]) &&
        !sw_is_op_complete(stream, &stream->ops[sw_get_op_index(LOAD_ACQUIRE(stream->tail)) % SW_OP_RING_SIZE]))
      sw_stream_set_add(&state->pending, i);
  }
  /* A blocking copy is ordered in its stream like any operation, but is not in the stream's ring. */
  for (const struct sw_wait *wait = waits; wait < waits + wait_count; wait++)
    if (wait->call_record && wait->stream != SW_NONE &&
        record->settings.calls[LOAD_RELAXED(wait->call_record->call)].group == SW_GROUP_COPY)
      sw_stream_set_add(&state->pending, wait->stream);
}

/* The legacy default stream and the blocking streams of its context synchronize with each other. */
static bool synchronizes_implicitly(const struct sw_stream *stream, const struct sw_stream *other) {
  uint16_t order = LOAD_RELAXED(stream->order), other_order = LOAD_RELAXED(other->order);
  return (order == SW_ORDER_LEGACY || other_order == SW_ORDER_LEGACY) && order != SW_ORDER_INDEPENDENT &&
         other_order != SW_ORDER_INDEPENDENT && LOAD_RELAXED(stream->context) == LOAD_RELAXED(other->context);
}

static void find_direct_blockers(struct sw_stream_dependencies *state, const struct sw_record *record, int index) {
  const struct sw_stream *stream = &record->streams[index];
  struct sw_stream_set *blockers = &state->blockers[index];
  for (int i = 0; i < SW_MAX_STREAMS; i++)
    if (i == index ||
        (sw_stream_set_contains(&state->pending, i) && synchronizes_implicitly(stream, &record->streams[i])))
      sw_stream_set_add(blockers, i);
  if (LOAD_RELAXED(stream->last_wait) <= LOAD_RELAXED(stream->completed_up_to)) return;
  /* An incomplete wait that has left the ring could be for any stream. */
  if (sw_get_op_index(LOAD_RELAXED(stream->tail)) - sw_get_op_index(LOAD_RELAXED(stream->completed_up_to)) >
      SW_OP_RING_SIZE)
    sw_stream_set_add_all(blockers, &state->pending);
  for (const struct sw_op *op = stream->ops; op < stream->ops + SW_OP_RING_SIZE; op++) {
    uint16_t other = LOAD_RELAXED(op->event_stream);
    if (sw_is_op_complete(stream, op)) continue;
    if (other != SW_NONE && sw_stream_set_contains(&state->pending, other)) sw_stream_set_add(blockers, other);
    if (record->settings.calls[LOAD_RELAXED(op->call)].effect ==
        SW_EFFECT_AFTER_VALUE) /* any stream may write the value */
      sw_stream_set_add_all(blockers, &state->pending);
  }
}

static void build_graph(struct sw_stream_dependencies *state, const struct sw_record *record,
                        const struct sw_wait *waits, int wait_count) {
  __builtin_memset(state, 0, sizeof *state);
  find_pending_streams(state, record, waits, wait_count);
  for (int i = 0; i < SW_MAX_STREAMS; i++)
    if (LOAD_RELAXED(record->header.stream_used[i])) find_direct_blockers(state, record, i);
  /* Warshall's transitive closure. */
  for (int via = 0; via < SW_MAX_STREAMS; via++)
    for (int i = 0; i < SW_MAX_STREAMS && sw_stream_set_contains(&state->pending, via); i++)
      if (sw_stream_set_contains(&state->blockers[i], via))
        sw_stream_set_add_all(&state->blockers[i], &state->blockers[via]);
}

/* A call with no stream waits for the work that was queued in its context before the call began. */
static bool is_awaited_by_context_wait(const struct sw_stream *stream, const struct sw_call_record *call) {
  bool is_queued_later = LOAD_RELAXED(stream->head_end) > LOAD_RELAXED(stream->completed_up_to) &&
                         LOAD_RELAXED(stream->head_queued_at) > LOAD_RELAXED(call->started_at) + SW_COARSE_CLOCK_SLACK;
  return !is_queued_later &&
         (LOAD_RELAXED(call->context) == SW_NONE || LOAD_RELAXED(call->context) == LOAD_RELAXED(stream->context));
}

void sw_stream_dependencies_resolve(struct sw_stream_dependencies *state, const struct sw_record *record,
                                    struct sw_wait *waits, int wait_count) {
  bool has_graph = false;
  for (struct sw_wait *wait = waits; wait < waits + wait_count; wait++) {
    if (!wait->overdue) continue;
    if (!has_graph) build_graph(state, record, waits, wait_count);
    has_graph = true;
    if (wait->stream != SW_NONE) wait->streams = state->blockers[wait->stream];
    for (int i = 0; i < SW_MAX_STREAMS && wait->stream == SW_NONE; i++)
      if (sw_stream_set_contains(&state->pending, i) &&
          is_awaited_by_context_wait(&record->streams[i], wait->call_record))
        sw_stream_set_add_all(&wait->streams, &state->blockers[i]);
    wait->has_pending_work = sw_stream_set_intersects(&wait->streams, &state->pending);
  }
}
