/*
 * Records markers: events without timing, queued after the job's work, that show the GPU's progress. Markers must be
 * transparent to the job, so a marker is recorded only inside the job's call on that stream, in the job's current
 * context, and is destroyed before that context. Job threads; not signal-safe.
 */
#include "probe/markers.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "probe/contexts.h"
#include "probe/errors.h"
#include "probe/marker_queue.h"
#include "util/internal_threads.h"
#include "util/stderr_logger.h"
#include "util/wakeup.h"

/*
 * The maximum time that a job thread waits for the reader to return from the driver, which takes 0.6 s after a fault.
 */
#define LOCK_TIMEOUT_NS (2 * NS_PER_SECOND)

enum { EVENT_DISABLE_TIMING = 2, ANONYMOUS_LOCK_HOLDER = SW_MAX_THREADS + 1 };

struct sw_marker_queue sw_marker_queues[SW_MAX_STREAMS];

static struct sw_marker rings[SW_MAX_STREAMS][SW_MARKER_QUEUE_CAPACITY];
static bool is_stopped;
static int suspension_count; /* number of calls in progress that may destroy a context */
static pid_t reader_pid;     /* the process that started the reader thread; a forked child has no reader */

bool sw_markers_have_stopped(void) { return __atomic_load_n(&is_stopped, __ATOMIC_SEQ_CST); }

/* Stops all markers. Returns true for the first caller only. */
static bool stop_markers(void) {
  bool is_first = !__atomic_exchange_n(&is_stopped, true, __ATOMIC_SEQ_CST);
  ATOMIC_ADD(sw_hot_state.cache_epoch, 1);
  return is_first;
}

static void disable_markers(const char *reason) {
  if (stop_markers())
    sw_log_line_async(
        "stallwatch: markers disabled: %s; stalls are detected from call durations only, as with markers=off", reason);
}

void sw_handle_marker_failure(struct sw_marker_queue *queue, const char *call, int result) {
  if (queue && sw_is_sticky_error(result)) return STORE_RELAXED(queue->failed, true);
  struct sw_string_buffer reason = {0};
  sw_append_format(&reason, "%s returned %d", call, result);
  disable_markers(reason.bytes);
}

enum sw_marker_policy sw_select_marker_policy(const struct sw_driver *driver) {
  bool has_required_functions = driver->cuStreamGetCtx && driver->cuEventCreate && driver->cuEventRecord &&
                                driver->cuEventQuery && driver->cuEventDestroy_v2 && driver->cuStreamIsCapturing &&
                                driver->cuThreadExchangeStreamCaptureMode;
  if (sw_settings.markers == SW_MARKERS_OFF || sw_markers_have_stopped() || !LOAD_RELAXED(driver->is_fully_wrapped))
    return SW_MARKER_POLICY_NONE;
  if (driver->has_unknown_destructor)
    return disable_markers("the driver has an unknown version of a function that destroys contexts"),
           SW_MARKER_POLICY_NONE;
  if (!has_required_functions) return disable_markers("the driver is too old"), SW_MARKER_POLICY_NONE;
  return sw_settings.markers == SW_MARKERS_ALL ? SW_MARKER_POLICY_ALL : SW_MARKER_POLICY_ADAPTIVE;
}

static bool lock_with_timeout(int *lock) {
  int64_t deadline_ns = sw_get_time_ns() + LOCK_TIMEOUT_NS;
  while (!sw_try_lock(lock, ANONYMOUS_LOCK_HOLDER)) {
    if (sw_get_time_ns() > deadline_ns) return false;
    sw_sleep_ns(NS_PER_MS / 10);
  }
  return true;
}

/* Registered after the driver's exit handlers, so it runs before they deinitialize the driver. */
static void stop_at_exit(void) {
  if (LOAD_RELAXED(reader_pid) != getpid()) return;
  stop_markers();
  for (struct sw_marker_queue *queue = sw_marker_queues; queue < sw_marker_queues + SW_MAX_STREAMS; queue++) {
    if (!LOAD_ACQUIRE(queue->recorded_count)) continue;
    if (!lock_with_timeout(&queue->reader_lock)) return;
    sw_release_lock(&queue->reader_lock);
  }
}

static COLD void start_reader(void) {
  if (!COMPARE_EXCHANGE(reader_pid, &(pid_t){0}, getpid())) return;
  if (atexit(stop_at_exit) || sw_start_thread("stallwatch-gpu", sw_run_marker_reader))
    disable_markers("cannot create a thread");
}

/* Requires both locks of `queue`. The record retains the last observed head and its time. */
static void discard_pending_markers(struct sw_marker_queue *queue) {
  struct sw_stream *stream = &sw_record->streams[queue - sw_marker_queues];
  STORE_RELEASE(queue->completed_count, LOAD_RELAXED(queue->recorded_count));
  STORE_RELAXED(stream->is_backlogged, false);
}

static void destroy_events(struct sw_marker_queue *queue) {
  discard_pending_markers(queue);
  for (; queue->reused_count != queue->recorded_count; queue->reused_count++)
    queue->driver->cuEventDestroy_v2(sw_get_marker(queue, queue->reused_count)->event);
  queue->owner = (struct sw_event_owner){0};
  queue->generation = 0;
}

/*
 * Assigns `queue` to the thread's selected stream. Returns false if events of the current context cannot be recorded
 * on that stream.
 */
static COLD bool assign_queue(struct sw_marker_queue *queue, const struct sw_thread_context *thread_context,
                              const struct sw_driver *driver, sw_word handle) {
  struct sw_event_owner event_owner;
  if (sw_select_marker_policy(driver) == SW_MARKER_POLICY_NONE)
    return false; /* the thread's policy may be that of another driver copy */
  if (!sw_get_event_owner(driver, handle, LOAD_RELAXED(sw_record->contexts[thread_context->context].gpu),
                          &event_owner) ||
      !sw_can_record_from(&event_owner, thread_context->context_handle))
    return false;
  if (!sw_try_lock(&queue->reader_lock, 1)) return false;
  if (queue->owner.context == event_owner.context && queue->driver == driver)
    discard_pending_markers(queue);
  else
    destroy_events(queue);
  queue->generation = LOAD_RELAXED(thread_context->stream->generation);
  queue->owner = event_owner;
  queue->driver = driver;
  queue->ring = rings[queue - sw_marker_queues];
  STORE_RELAXED(queue->failed, false);
  sw_release_lock(&queue->reader_lock);
  start_reader();
  return true;
}

/*
 * Creates an event for a `queue` in which all events are pending. Returns false if the queue is full or the call
 * fails.
 */
static COLD bool create_event(struct sw_marker_queue *queue, sw_word *event) {
  if (queue->recorded_count - queue->reused_count == SW_MARKER_QUEUE_CAPACITY) return false;
  int result = queue->driver->cuEventCreate(event, EVENT_DISABLE_TIMING);
  if (result) sw_handle_marker_failure(queue, "cuEventCreate", result);
  return !result;
}

static bool record_marker_event(struct sw_marker_queue *queue, struct sw_stream *stream, sw_word handle) {
  bool can_reuse_event = queue->reused_count != LOAD_ACQUIRE(queue->completed_count);
  sw_word event = can_reuse_event ? sw_get_marker(queue, queue->reused_count)->event : 0;
  if (!can_reuse_event && !create_event(queue, &event)) return false;
  uint64_t sequence_number =
      sw_get_last_sequence_number(stream); /* read first, so that all counted operations precede the event */
  int result = queue->driver->cuEventRecord(event, handle);
  if (result) sw_handle_marker_failure(queue, "cuEventRecord", result);
  /* An event recorded during a capture adds no graph node, but querying it would invalidate the capture. */
  if (result || sw_stream_is_captured(queue->driver, handle)) {
    if (!can_reuse_event) queue->driver->cuEventDestroy_v2(event);
    return false;
  }
  queue->reused_count += can_reuse_event;
  *sw_get_marker(queue, queue->recorded_count) = (struct sw_marker){event, sequence_number, sw_get_time_ns()};
  STORE_RELEASE(queue->recorded_count, queue->recorded_count + 1);
  return true;
}

__attribute__((noinline)) void sw_record_marker(struct sw_thread_context *thread_context,
                                                const struct sw_driver *driver, sw_word handle) {
  struct sw_stream *stream = thread_context->stream;
  struct sw_marker_queue *queue = &sw_marker_queues[thread_context->stream_index];
  if (sw_get_current_context(thread_context, driver) == SW_NONE ||
      !sw_try_lock(&queue->writer_lock, 1 + thread_context->index))
    return;
  bool is_recorded =
      !__atomic_load_n(&suspension_count, __ATOMIC_SEQ_CST) && !sw_markers_have_stopped() &&
      !sw_is_last_release_pending(driver, LOAD_RELAXED(sw_record->contexts[thread_context->context].gpu)) &&
      (queue->generation == LOAD_RELAXED(stream->generation) || assign_queue(queue, thread_context, driver, handle)) &&
      sw_can_record_from(&queue->owner, thread_context->context_handle) && !LOAD_RELAXED(queue->failed) &&
      record_marker_event(queue, stream, handle);
  sw_release_lock(&queue->writer_lock);
  /* After a failure, the next operation retries. */
  STORE_RELAXED(stream->ops_since_marker, is_recorded ? 0 : SW_MAX_OPS_PER_MARKER);
  if (is_recorded) sw_notify_marker_reader(thread_context->stream_index);
}

void sw_release_marker_locks(const struct sw_thread_context *thread_context) {
  for (int i = 0; i < SW_MAX_STREAMS; i++)
    COMPARE_EXCHANGE(sw_marker_queues[i].writer_lock, &(int){1 + thread_context->index}, 0);
}

static void destroy_if_matching(struct sw_marker_queue *queue, sw_owner_filter filter, sw_word argument) {
  if (!lock_with_timeout(&queue->writer_lock)) return disable_markers("enqueuing a marker timed out");
  bool affected = queue->owner.context && filter(&queue->owner, argument);
  if (affected && lock_with_timeout(&queue->reader_lock)) {
    destroy_events(queue);
    sw_release_lock(&queue->reader_lock);
  } else if (affected) {
    disable_markers("cuEventQuery has not returned");
  }
  sw_release_lock(&queue->writer_lock);
}

/* Once markers have stopped, their events are not accessed again, and are destroyed with their context. */
void sw_destroy_markers(sw_owner_filter filter, sw_word argument) {
  if (!sw_record || sw_settings.markers == SW_MARKERS_OFF ||
      (LOAD_RELAXED(reader_pid) && LOAD_RELAXED(reader_pid) != getpid()))
    return;
  for (int i = 0; i < SW_MAX_STREAMS && !sw_markers_have_stopped(); i++)
    if (LOAD_RELAXED(sw_record->header.stream_used[i])) destroy_if_matching(&sw_marker_queues[i], filter, argument);
}

void sw_suspend_markers(void) { __atomic_add_fetch(&suspension_count, 1, __ATOMIC_SEQ_CST); }
void sw_resume_markers(void) { ATOMIC_ADD(suspension_count, -1); }
