#ifndef SW_MARKERS_H
#define SW_MARKERS_H

#include "probe/context_registry.h"
#include "probe/streams.h"

/* Selects which operations of a thread are followed by a marker. */
enum sw_marker_policy { SW_MARKER_POLICY_NONE, SW_MARKER_POLICY_ADAPTIVE, SW_MARKER_POLICY_ALL };

enum { SW_MAX_OPS_PER_MARKER = 16 };

/*
 * A marker costs 1 to 2 microseconds of host time, which delays nothing while the stream is backlogged. Otherwise one
 * marker is recorded for every 16 operations, plus those that the thread's rate limiter permits.
 */
#define SW_MARKER_INTERVAL_NS (10 * NS_PER_MS)
#define SW_MARKER_BURST_NS (256 * SW_MARKER_INTERVAL_NS)

enum sw_marker_policy sw_select_marker_policy(const struct sw_driver *driver);

/* Counts an operation just queued in `stream`. Returns true if a marker should follow it. */
INLINE bool sw_marker_is_due(struct sw_thread_context *thread_context, struct sw_stream *stream, int64_t now_ns) {
  if (thread_context->marker_policy == SW_MARKER_POLICY_NONE) return false;
  if (thread_context->marker_policy == SW_MARKER_POLICY_ALL || LOAD_RELAXED(stream->is_backlogged)) return true;
  uint8_t credit_count = LOAD_RELAXED(stream->marker_credits);
  if (credit_count) {
    STORE_RELAXED(stream->marker_credits, credit_count - 1);
    return true;
  }
  if (sw_get_time_until_refilled(&thread_context->marker_limiter, now_ns) < SW_MARKER_BURST_NS) {
    sw_acquire_permit(&thread_context->marker_limiter, now_ns, SW_MARKER_INTERVAL_NS);
    return true;
  }
  uint8_t op_count = LOAD_RELAXED(stream->ops_since_marker) + 1;
  STORE_RELAXED(stream->ops_since_marker, op_count);
  return op_count >= SW_MAX_OPS_PER_MARKER;
}

/*
 * Records a marker after all operations in the thread's selected stream, whose handle is `handle`, if that is
 * currently safe.
 */
void sw_record_marker(struct sw_thread_context *thread_context, const struct sw_driver *driver, sw_word handle);

typedef bool (*sw_owner_filter)(const struct sw_event_owner *owner, sw_word argument);

/*
 * Destroys the markers of each stream for which filter(owner, argument) is true. The caller must prevent new markers
 * from being recorded.
 */
void sw_destroy_markers(sw_owner_filter filter, sw_word argument);

/* No marker is recorded between these two calls, which may nest. */
void sw_suspend_markers(void);
void sw_resume_markers(void);

/*
 * Releases the queue locks of a thread that has left a call by longjmp, possibly while recording a marker.
 * Signal-safe.
 */
void sw_release_marker_locks(const struct sw_thread_context *thread_context);

#endif
