/* Tests stream progress, wait timers, stream dependencies and the stall detector, on a record that the tests write. */
#include <string.h>

#include "test.h"
#include "watchdog/stall_detector.h"
#include "watchdog/stream_dependencies.h"

static struct {
  struct sw_poll_time now;
  struct sw_thread_context thread_contexts[SW_MAX_THREADS];
  struct sw_stream_progress progress;
  struct sw_wait_timers timers;
  struct sw_stream_dependencies dependencies;
  struct sw_stall_detector detector;
  bool has_gpu_progress, suppressed, marker_reader_hangs;
  struct sw_wait_summary waits;
  struct sw_stall_summary stalls;
} state;

enum { LEGACY, BLOCKING_A, BLOCKING_B, STREAM_A, STREAM_B, STREAM_COUNT, THREAD_COUNT = 3 };

/* Polls once, after `elapsed` run time and `suspended` time in which the process could not run. */
static void poll_after_delay(int64_t elapsed, int64_t suspended) {
  state.now = (struct sw_poll_time){state.now.run_time + elapsed, state.now.monotonic + elapsed + suspended, elapsed};
  for (int i = 0; i < STREAM_COUNT && !state.marker_reader_hangs; i++)
    sw_record->streams[i].head_seen_at = state.now.monotonic;
  state.has_gpu_progress = sw_stream_progress_update(
      &state.progress, &(struct sw_stream_sample){sw_record, state.thread_contexts}, state.now);
  struct sw_wait_sample sample = {&sw_settings,    sw_record, state.thread_contexts,
                                  &state.progress, 0,         state.stalls.head_stream};
  state.waits = sw_wait_timers_update(&state.timers, &sample, state.now);
  sw_stream_dependencies_resolve(&state.dependencies, sw_record, state.timers.waits, state.timers.wait_count);
  state.stalls = sw_stall_detector_update(
      &state.detector, &(struct sw_stall_sample){state.timers.waits, state.timers.wait_count, state.suppressed},
      state.now.run_time);
}

static void poll_for_duration(int64_t duration) {
  for (; duration > 0; duration -= SW_HEARTBEAT_INTERVAL_NS) poll_after_delay(SW_HEARTBEAT_INTERVAL_NS, 0);
}

static void set_up_record(void) {
  memset(&state, 0, sizeof state);
  state.stalls.head_stream = SW_NONE;
  sw_record->header.thread_slot_count = THREAD_COUNT;
  for (int i = 0; i < THREAD_COUNT; i++) sw_record->threads[i].callback = SW_NONE;
  for (int i = 0; i < STREAM_COUNT; i++) {
    sw_record->header.stream_used[i] = true;
    sw_record->streams[i].order = i == LEGACY    ? SW_ORDER_LEGACY
                                  : i < STREAM_A ? SW_ORDER_BLOCKING
                                                 : SW_ORDER_INDEPENDENT;
  }
  poll_for_duration(NS_PER_SECOND);
}

/* Queues an operation with a marker after it. `other` is the stream of the event that it waits for, or SW_NONE. */
static void enqueue_operation(int index, uint16_t other) {
  struct sw_stream *stream = &sw_record->streams[index];
  uint64_t sequence_number = (stream->tail += 1 << SW_REPEAT_BITS) + 1;
  stream->ops[sequence_number >> SW_REPEAT_BITS] =
      (struct sw_op){.sequence_number = sequence_number,
                     .call = other == SW_NONE ? CALL_LAUNCH : CALL_WAIT_EVENT,
                     .event_stream = other};
  *(other == SW_NONE ? &stream->last_work : &stream->last_wait) = sequence_number;
  if (stream->head_end <= stream->completed_up_to)
    stream->head_end = sequence_number, stream->head_queued_at = state.now.monotonic;
}

static void launch_kernel(int stream) { enqueue_operation(stream, SW_NONE); }

static void complete_operation(int index) {
  struct sw_stream *stream = &sw_record->streams[index];
  stream->completed_up_to = stream->head_end;
  stream->head_end = stream->completed_up_to < stream->tail ? stream->completed_up_to + (1 << SW_REPEAT_BITS) : 0;
  stream->moved_at = state.now.monotonic;
}

static void begin_call(int thread, uint16_t call, uint16_t stream) {
  struct sw_thread *slot = &sw_record->threads[thread];
  *sw_get_call_record(slot, ++slot->sequence) = (struct sw_call_record){
      .started_at = state.now.monotonic, .call = call, .enclosing_call = SW_NONE, .stream = stream};
}

static void launch_and_wait(int thread, uint16_t stream) {
  launch_kernel(stream);
  begin_call(thread, CALL_STREAM_SYNC, stream);
}

static void end_call(int thread) { sw_record->threads[thread].sequence++; }

TEST(counts_submissions_and_completions_as_progress) {
  set_up_record();
  launch_kernel(STREAM_A);
  state.thread_contexts[0].submission_count++;
  poll_for_duration(SW_HEARTBEAT_INTERVAL_NS);
  EXPECT(state.has_gpu_progress);
  poll_for_duration(NS_PER_SECOND);
  EXPECT(!state.has_gpu_progress && state.progress.max_head_age == NS_PER_SECOND + SW_HEARTBEAT_INTERVAL_NS);
  complete_operation(STREAM_A);
  poll_for_duration(SW_HEARTBEAT_INTERVAL_NS);
  EXPECT(state.has_gpu_progress && state.progress.max_head_age == 0);
}

TEST(does_not_count_synchronizing_an_idle_context_as_progress) {
  set_up_record();
  sw_record->contexts[0].completed_up_to++;
  poll_for_duration(SW_HEARTBEAT_INTERVAL_NS);
  EXPECT(!state.has_gpu_progress);
}

TEST(detects_a_stall_at_its_timeout_and_recovers_when_the_call_returns) {
  set_up_record();
  launch_and_wait(0, STREAM_A);
  poll_for_duration(TIMEOUT - SW_HEARTBEAT_INTERVAL_NS);
  EXPECT(state.stalls.open_count == 0 && state.waits.time_to_next_timeout == SW_HEARTBEAT_INTERVAL_NS &&
         state.waits.blocked_count == 1);
  poll_for_duration(SW_HEARTBEAT_INTERVAL_NS);
  EXPECT(state.stalls.open_count == 1 && state.detector.stalls[0].status == SW_STALL_NEW);
  end_call(0);
  poll_for_duration(SW_HEARTBEAT_INTERVAL_NS);
  EXPECT(state.stalls.oldest_detected_at == SW_NEVER && state.detector.stalls[0].status == SW_STALL_WAIT_ENDED);
}

TEST(restarts_a_timer_only_for_progress_of_the_awaited_stream) {
  set_up_record();
  launch_kernel(STREAM_A);
  launch_kernel(STREAM_B);
  launch_and_wait(0, STREAM_A);
  poll_for_duration(3 * NS_PER_SECOND);
  complete_operation(STREAM_B);
  poll_for_duration(NS_PER_SECOND);
  EXPECT(sw_record->threads[0].wait_age_ns == 4 * NS_PER_SECOND);
  complete_operation(STREAM_A);
  poll_for_duration(NS_PER_SECOND);
  EXPECT(sw_record->threads[0].wait_age_ns == NS_PER_SECOND);
}

TEST(excludes_suspensions_from_a_wait) {
  set_up_record();
  launch_and_wait(0, STREAM_A);
  poll_after_delay(SW_HEARTBEAT_INTERVAL_NS, 2 * TIMEOUT);
  EXPECT(sw_record->threads[0].wait_age_ns == SW_HEARTBEAT_INTERVAL_NS && !state.waits.has_overdue_wait);
}

TEST(times_a_polling_loop_until_its_queries_stop) {
  set_up_record();
  struct sw_thread *slot = &sw_record->threads[0];
  slot->poll = 1;
  slot->call_records[SW_CALL_HISTORY_LENGTH] = (struct sw_call_record){
      .started_at = state.now.monotonic, .call = CALL_QUERY, .enclosing_call = SW_NONE, .stream = STREAM_A};
  for (int i = 0; i < 21; i++) slot->last_poll_at = state.now.monotonic, poll_for_duration(TIMEOUT / 20);
  EXPECT(state.stalls.open_count == 1 && state.detector.stalls[0].wait.polling);
  poll_for_duration(NS_PER_SECOND);
  EXPECT(state.stalls.open_count == 0);
}

TEST(detects_a_stalled_head_only_with_queued_work_and_current_markers) {
  set_up_record();
  launch_kernel(STREAM_A);
  poll_for_duration(2 * TIMEOUT);
  EXPECT(state.stalls.open_count == 0);
  state.marker_reader_hangs = true;
  poll_for_duration(NS_PER_SECOND);
  launch_kernel(STREAM_A);
  poll_for_duration(NS_PER_SECOND);
  EXPECT(state.stalls.open_count == 0);
  state.marker_reader_hangs = false;
  poll_for_duration(SW_HEARTBEAT_INTERVAL_NS);
  EXPECT(state.stalls.head_stream == STREAM_A);
}

TEST(detects_no_stall_while_suppressed) {
  set_up_record();
  state.suppressed = true;
  launch_and_wait(0, STREAM_A);
  poll_for_duration(2 * TIMEOUT);
  EXPECT(state.waits.has_overdue_wait && state.stalls.open_count == 0);
}

/* Thread 0 stalls in `first_stream`. A second later, thread 1 makes `call`, after launching a kernel in its stream. */
static int count_stalls(uint16_t first_stream, uint16_t call, uint16_t stream) {
  launch_and_wait(0, first_stream);
  poll_for_duration(NS_PER_SECOND);
  if (stream != SW_NONE) launch_kernel(stream);
  begin_call(1, call, stream);
  poll_for_duration(2 * TIMEOUT);
  return state.stalls.open_count;
}

TEST(counts_independent_waits_separately) {
  set_up_record();
  EXPECT(count_stalls(STREAM_A, CALL_STREAM_SYNC, STREAM_B) == 2);
}

TEST(counts_blocking_streams_separately_while_the_legacy_stream_is_empty) {
  set_up_record();
  EXPECT(count_stalls(BLOCKING_A, CALL_STREAM_SYNC, BLOCKING_B) == 2);
}

TEST(merges_blocking_streams_that_a_copy_on_the_legacy_stream_orders) {
  set_up_record();
  begin_call(2, CALL_COPY, LEGACY);
  EXPECT(count_stalls(BLOCKING_A, CALL_STREAM_SYNC, BLOCKING_B) == 1);
}

TEST(merges_a_stream_that_waits_for_an_event_of_the_stalled_one) {
  set_up_record();
  enqueue_operation(STREAM_B, STREAM_A);
  EXPECT(count_stalls(STREAM_A, CALL_STREAM_SYNC, STREAM_B) == 1);
}

TEST(merges_a_context_wait_with_a_stall_in_its_context) {
  set_up_record();
  EXPECT(count_stalls(STREAM_A, CALL_CONTEXT_SYNC, SW_NONE) == 1);
}

TEST(counts_a_wait_for_another_context_separately) {
  set_up_record();
  sw_record->streams[STREAM_A].context = 1;
  launch_kernel(STREAM_B);
  EXPECT(count_stalls(STREAM_A, CALL_CONTEXT_SYNC, SW_NONE) == 2);
}

TEST(merges_a_call_that_may_be_blocked_by_a_driver_lock) {
  set_up_record();
  sw_record->streams[STREAM_A].context = 1;
  launch_kernel(STREAM_B);
  EXPECT(count_stalls(STREAM_A, CALL_FREE, SW_NONE) == 1);
}

TEST(reports_the_detection_time_of_the_oldest_open_stall) {
  set_up_record();
  count_stalls(STREAM_A, CALL_STREAM_SYNC, STREAM_B);
  EXPECT(state.stalls.oldest_detected_at == NS_PER_SECOND + TIMEOUT);
  complete_operation(STREAM_A);
  end_call(0);
  poll_for_duration(NS_PER_SECOND);
  EXPECT(state.stalls.open_count == 1 && state.stalls.oldest_detected_at == 2 * NS_PER_SECOND + TIMEOUT);
}
