/*
 * Queries the markers, and stores each stream's head in the record. Runs on a dedicated thread, because driver calls
 * can hang; every wait for this thread has a timeout. It accesses only events. Not signal-safe.
 */
#include "probe/marker_queue.h"
#include "util/wakeup.h"

/*
 * After a fault, events return their true status for at least 1.8 ms, and then all return the error. One poll must
 * occur in that window.
 */
#define POLL_INTERVAL_NS NS_PER_MS

/*
 * If no marker has completed for this long, the kernel may be long-running by design, and the poll interval increases.
 */
#define SLOW_POLL_THRESHOLD_NS (10 * NS_PER_SECOND)
#define SLOW_POLL_INTERVAL_NS (20 * NS_PER_MS)

/* If no marker has been pending for this long, the reader sleeps until one is recorded. */
#define IDLE_TIMEOUT_NS (10 * NS_PER_MS)

/* A marker that is still pending this long after it was queued shows that the stream is backlogged. */
#define BACKLOG_THRESHOLD_NS (NS_PER_MS / 5)

/*
 * A stream that lags by this much receives marker credits, which cover the start of the job's next step before a poll
 * detects the backlog.
 */
#define CREDIT_THRESHOLD_NS (3 * NS_PER_MS)

enum { CREDITS_PER_POLL = 4, MAX_CREDIT_COUNT = 64, CAPTURE_MODE_RELAXED = 2 };

static struct sw_wakeup wakeup;
static bool needs_wakeup;
static int used_queue_count;

void sw_notify_marker_reader(int queue) {
  for (int used_count = LOAD_RELAXED(used_queue_count);
       used_count <= queue && !COMPARE_EXCHANGE(used_queue_count, &used_count, queue + 1);)
    continue;
  if (__atomic_load_n(&needs_wakeup, __ATOMIC_SEQ_CST)) sw_signal_wakeup(&wakeup);
}

/*
 * Sets the relaxed capture mode. In any other mode, a query on this thread would invalidate a capture on another
 * thread.
 */
static bool set_relaxed_capture_mode(const struct sw_driver *driver) {
  static const struct sw_driver *relaxed_driver;
  int result = relaxed_driver == driver ? 0 : driver->cuThreadExchangeStreamCaptureMode(&(int){CAPTURE_MODE_RELAXED});
  if (result) sw_handle_marker_failure(NULL, "cuThreadExchangeStreamCaptureMode", result);
  relaxed_driver = driver;
  return !result;
}

/*
 * Advances *first to the first pending marker in [*first, end), or to `end` if none is pending. Returns 0 or a driver
 * error. Usually none or all have completed, so both ends are queried before the binary search.
 */
static int find_first_pending_marker(const struct sw_marker_queue *queue, uint32_t *first, uint32_t end) {
  for (int step = 0; *first != end; step++) {
    uint32_t position = step == 0 ? *first : step == 1 ? end - 1 : *first + (end - *first) / 2;
    int result = queue->driver->cuEventQuery(sw_get_marker(queue, position)->event);
    if (result == SW_NOT_READY)
      end = position;
    else if (result)
      return result;
    else
      *first = position + 1;
  }
  return 0;
}

/* Returns true if a marker of `queue` has completed since the previous poll. */
static bool read_queue(struct sw_marker_queue *queue, struct sw_stream *stream) {
  uint32_t recorded_count = LOAD_ACQUIRE(queue->recorded_count), first = queue->completed_count;
  int64_t queried_at = sw_get_time_ns();
  int error = find_first_pending_marker(queue, &first, recorded_count);
  bool has_progress = first != queue->completed_count;
  if (has_progress) {
    STORE_RELAXED(stream->moved_at, sw_get_time_ns());
    sw_store_maximum(&stream->completed_up_to, sw_get_marker(queue, first - 1)->sequence_number);
  }
  const struct sw_marker *head = first == recorded_count ? NULL : sw_get_marker(queue, first);
  if (head) STORE_RELAXED(stream->head_queued_at, head->queued_at);
  if (head && !error) STORE_RELAXED(stream->head_seen_at, queried_at);
  STORE_RELEASE(stream->head_end, head ? head->sequence_number : 0);
  bool is_backlogged = head && queried_at - head->queued_at > BACKLOG_THRESHOLD_NS;
  if (LOAD_RELAXED(stream->is_backlogged) != is_backlogged) STORE_RELAXED(stream->is_backlogged, is_backlogged);
  bool needs_credits = head && queried_at - head->queued_at > CREDIT_THRESHOLD_NS;
  if (needs_credits && LOAD_RELAXED(stream->marker_credits) < MAX_CREDIT_COUNT)
    STORE_RELAXED(stream->marker_credits, LOAD_RELAXED(stream->marker_credits) + CREDITS_PER_POLL);
  STORE_RELEASE(queue->completed_count, first);
  if (error) sw_handle_marker_failure(queue, "cuEventQuery", error);
  return has_progress;
}

static bool has_pending_marker(const struct sw_marker_queue *queue) {
  return __atomic_load_n(&queue->recorded_count, __ATOMIC_SEQ_CST) != LOAD_ACQUIRE(queue->completed_count) &&
         !LOAD_RELAXED(queue->failed);
}

/* Returns true if any marker was pending. Sets *has_progress if a marker has completed. */
static bool read_all_queues(bool *has_progress) {
  bool pending = false;
  for (int i = 0; i < __atomic_load_n(&used_queue_count, __ATOMIC_SEQ_CST); i++) {
    struct sw_marker_queue *queue = &sw_marker_queues[i];
    if (!has_pending_marker(queue)) continue;
    pending = true;
    if (!sw_try_lock(&queue->reader_lock, 1)) continue;
    if (queue->generation != LOAD_RELAXED(sw_record->streams[i].generation))
      STORE_RELEASE(queue->completed_count,
                    LOAD_ACQUIRE(queue->recorded_count)); /* the entry has been reused for another stream */
    else if (!sw_markers_have_stopped() && set_relaxed_capture_mode(queue->driver))
      *has_progress |= read_queue(queue, &sw_record->streams[i]);
    sw_release_lock(&queue->reader_lock);
  }
  return pending;
}

/* Sets needs_wakeup before reading the queues, so that no wakeup for a concurrently recorded marker is lost. */
static void wait_for_marker(void) {
  bool has_progress = false;
  __atomic_store_n(&needs_wakeup, true, __ATOMIC_SEQ_CST);
  if (!read_all_queues(&has_progress)) sw_wait_without_timeout(&wakeup);
  STORE_RELAXED(needs_wakeup, false);
}

void *sw_run_marker_reader(void *unused) {
  for (int64_t progress_at = sw_get_time_ns(); !sw_markers_have_stopped();) {
    bool has_progress = false, pending = read_all_queues(&has_progress);
    int64_t idle_time_ns = has_progress ? 0 : sw_get_time_ns() - progress_at;
    bool should_sleep = !pending && idle_time_ns > IDLE_TIMEOUT_NS;
    if (should_sleep)
      wait_for_marker();
    else
      sw_sleep_ns(idle_time_ns > SLOW_POLL_THRESHOLD_NS ? SLOW_POLL_INTERVAL_NS : POLL_INTERVAL_NS);
    if (has_progress || should_sleep) progress_at = sw_get_time_ns();
  }
  return unused;
}
