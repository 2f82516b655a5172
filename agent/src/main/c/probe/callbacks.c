/*
 * Records which thread runs which host callback: the only edge of a deadlock cycle that is invisible to the JVM. Job
 * threads and the driver's callback thread; not signal-safe.
 */
#include "probe/callbacks.h"

#include "probe/threads.h"

static struct callback_target { sw_word function, data; } callback_targets[SW_MAX_CALLBACKS];

static void release_reference(int index) {
  if (!ATOMIC_ADD(sw_record->callbacks[index].reference_count, -1)) ATOMIC_ADD(sw_hot_state.pending_callback_count, -1);
}

static void run_callback(struct callback_target *callback_target, bool has_status_parameter, void *stream, int status) {
  int index = (int)(callback_target - callback_targets);
  struct sw_thread_context *thread_context = sw_get_thread_context();
  if (thread_context) STORE_RELEASE(thread_context->slot->callback, (uint16_t)index);
  if (has_status_parameter)
    ((void (*)(void *, int, sw_word))callback_target->function)(stream, status, callback_target->data);
  else
    ((void (*)(sw_word))callback_target->function)(callback_target->data);
  if (thread_context) STORE_RELEASE(thread_context->slot->callback, SW_NONE);
  release_reference(index);
}

static void run_host_function(void *callback_target) { run_callback(callback_target, false, NULL, 0); }
static void run_stream_callback(void *stream, int status, void *callback_target) {
  run_callback(callback_target, true, stream, status);
}

int sw_wrap_callback(sw_word arguments[2], uint16_t stream, bool has_status_parameter) {
  for (int i = 0; i < SW_MAX_CALLBACKS && arguments[0]; i++) {
    struct sw_callback *callback = &sw_record->callbacks[i];
    uint32_t expected_count = 0;
    if (LOAD_RELAXED(callback->reference_count) || !COMPARE_EXCHANGE(callback->reference_count, &expected_count, 2))
      continue; /* one reference each for the enqueuing and the executing thread */
    STORE_RELAXED(callback->end_timestamp, 0);
    STORE_RELAXED(callback->stream, stream);
    ATOMIC_ADD(sw_hot_state.pending_callback_count, 1);
    callback_targets[i] = (struct callback_target){arguments[0], arguments[1]};
    arguments[0] = has_status_parameter ? (sw_word)run_stream_callback : (sw_word)run_host_function;
    arguments[1] = (sw_word)&callback_targets[i];
    return i;
  }
  return -1;
}

void sw_finish_callback_enqueue(int index, uint64_t end_timestamp) {
  STORE_RELEASE(sw_record->callbacks[index].end_timestamp, end_timestamp);
  if (!end_timestamp) release_reference(index);
  release_reference(index);
}
