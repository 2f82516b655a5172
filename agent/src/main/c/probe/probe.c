/*
 * The driver probe, and the hot path of both probes: writes each call to the record. Job threads; not signal-safe.
 * Uses no lock, allocation or system call once the thread, stream and kernel are registered.
 */
#include "probe/probe.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "probe/contexts.h"
#include "probe/enqueue.h"
#include "probe/errors.h"
#include "probe/markers.h"
#include "probe/polls.h"
#include "probe/resource_tracking.h"
#include "probe/threads.h"

/*
 * The legacy glibc form of pthread_cleanup_push. Unlike the newer forms, its handlers also run when longjmp unwinds
 * their frame.
 */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*handler)(void *), void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int run);

static bool is_enqueue(enum sw_effect effect) { return effect & SW_FLAG_ENQUEUE; }
static bool is_wait(enum sw_effect effect) { return effect & SW_FLAG_WAIT; }
static bool has_event_operand(enum sw_effect effect) { return effect & SW_FLAG_EVENT; }

/* Invalidates the thread's cached stream and kernel, and reloads its marker policy. */
static COLD void refresh_thread_cache(struct sw_thread_context *thread_context, struct sw_driver *driver) {
  thread_context->cache_epoch = LOAD_RELAXED(sw_hot_state.cache_epoch);
  thread_context->stream_handle = UINT64_MAX;
  thread_context->kernel_handle = thread_context->kernel_name = 0;
  thread_context->marker_policy = sw_select_marker_policy(driver);
  if (!LOAD_RELAXED(driver->is_initialized)) {
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    STORE_RELAXED(sw_record->launches.blocking, blocking && !strcmp(blocking, "1"));
    sw_initialize_driver_logging(driver);
  }
  thread_context->launches_block = LOAD_RELAXED(sw_record->launches.blocking);
}

INLINE void begin_wait(struct sw_thread_context *thread_context, struct sw_call_context *call_context) {
  struct sw_stream_position wait_position = {.stream = SW_NONE};
  call_context->stream_entry = NULL;
  if (has_event_operand(call_context->effect)) {
    wait_position = sw_get_event_position(call_context->operand);
    if (LIKELY(wait_position.stream != SW_NONE)) call_context->stream_entry = &sw_record->streams[wait_position.stream];
  } else if (call_context->effect == SW_EFFECT_WAIT_CONTEXT) {
    STORE_RELAXED(call_context->call_record->context,
                  call_context->operand ? sw_find_context(call_context->operand)
                                        : sw_get_current_context(thread_context, call_context->binding->driver));
    wait_position.begin_timestamp = sw_advance_logical_clock();
  } else {
    select_stream(thread_context, call_context);
    bool covers_other_streams = call_context->stream <= SW_STREAM_LEGACY;
    if (LIKELY(call_context->stream_entry))
      wait_position = (struct sw_stream_position){
          covers_other_streams ? sw_advance_logical_clock() : sw_read_logical_clock(),
          sw_get_last_sequence_number(call_context->stream_entry), thread_context->stream_index};
  }
  STORE_RELAXED(call_context->call_record->begin_timestamp, wait_position.begin_timestamp);
  STORE_RELAXED(call_context->call_record->sequence_number, wait_position.sequence_number);
  STORE_RELEASE(call_context->call_record->stream, wait_position.stream);
}

INLINE void finish_wait(struct sw_thread_context *thread_context, const struct sw_call_context *call_context) {
  const struct sw_call_record *call_record = call_context->call_record;
  bool is_copy = call_context->effect == SW_EFFECT_COPY_IN || call_context->effect == SW_EFFECT_COPY_OUT;
  if (is_copy) STORE_RELAXED(thread_context->submission_count, thread_context->submission_count + 1);
  /* A host-to-device copy may return before it completes, and a copy of zero bytes waits for nothing. */
  if (call_context->effect == SW_EFFECT_COPY_IN ||
      (is_copy && UNLIKELY(!(call_context->arguments && call_context->arguments[2]))))
    return;
  if (LIKELY(call_context->stream_entry))
    sw_record_stream_completion(call_context->stream_entry, call_record->sequence_number, call_record->begin_timestamp);
  else if (call_context->effect == SW_EFFECT_WAIT_CONTEXT && call_record->context != SW_NONE)
    sw_record_context_completion(call_record->context, call_record->begin_timestamp);
}

/*
 * Most calls are too short to justify a second clock read. Only calls that overlap a watchdog heartbeat are timed, and
 * each such sample counts for at least one heartbeat interval.
 */
static COLD void record_duration(int group, int64_t started_at) {
  struct sw_header *header = &sw_record->header;
  int64_t duration = sw_get_coarse_time_ns() - started_at;
  int bucket = -1;
  for (int64_t bound = 250 * NS_PER_MS; bucket + 1 < SW_DURATION_BUCKET_COUNT && duration > bound; bound *= 4) bucket++;
  if (bucket >= 0) ATOMIC_ADD(header->slow_call_counts[group][bucket], 1);
  ATOMIC_ADD(header->call_time_ns[group], sw_max(duration, SW_HEARTBEAT_INTERVAL_NS));
}

static COLD void record_failure(struct sw_thread_context *thread_context, const struct sw_call_record *call_record,
                                const sw_word *arguments, const struct sw_packed_operation *launch) {
  int name_index = sw_settings.calls[call_record->call].text_arg;
  struct sw_op op = {0};
  if (launch) memcpy((char *)&op + offsetof(struct sw_op, operand), launch, sizeof *launch);
  const char *operand = call_record->kernel            ? sw_get_name(call_record->kernel)
                        : name_index >= 0 && arguments ? (char *)arguments[name_index]
                                                       : NULL;
  sw_record_call_failure(thread_context, call_record, call_record->result, operand, launch ? &op : NULL);
}

INLINE void enter_call(struct sw_thread_context *thread_context, struct sw_call_context *call_context, void *caller) {
  int64_t started_at = sw_get_coarse_time_ns();
  struct sw_thread *slot = thread_context->slot;
  uint64_t sequence = slot->sequence;
  uint16_t call = call_context->binding->call;
  struct sw_call_record *call_record = call_context->call_record = sw_get_call_record(slot, sequence);
  call_context->heartbeat_count = LOAD_RELAXED(sw_hot_state.heartbeat_count);
  STORE_RELAXED(call_record->started_at, started_at);
  STORE_RELAXED(call_record->caller, (uint64_t)caller);
  STORE_RELAXED(call_record->arguments_address, (uint64_t)call_context->arguments);
  STORE_RELAXED(call_record->kernel, 0);
  STORE_RELAXED(call_record->begin_timestamp, 0);
  STORE_RELAXED(call_record->call, call);
  STORE_RELAXED(call_record->enclosing_call, thread_context->enclosing_call);
  STORE_RELAXED(call_record->stream, SW_NONE);
  STORE_RELAXED(call_record->context, thread_context->context);
  if (is_kernel(call_context->effect)) STORE_RELAXED(call_record->first_launch, false);
  STORE_RELAXED(slot->call_counts[call], slot->call_counts[call] + 1);
  thread_context->enclosing_call_state = SW_ENCLOSING_CALL_OBSERVED;
  STORE_RELEASE(slot->sequence,
                sequence + 1); /* published early, because the probe's own driver queries can also hang */
  if (UNLIKELY(thread_context->cache_epoch != LOAD_RELAXED(sw_hot_state.cache_epoch)))
    refresh_thread_cache(thread_context, call_context->binding->driver);
  if (is_enqueue(call_context->effect))
    begin_enqueue(thread_context, call_context);
  else if (is_wait(call_context->effect))
    begin_wait(thread_context, call_context);
  else if (call_context->effect != SW_EFFECT_INIT)
    STORE_RELAXED(call_record->context, sw_get_current_context(thread_context, call_context->binding->driver));
}

/*
 * Ends a call that failed or was long, or whose thread is polling or has an open failure. Not inlined, so that the
 * fast path stays a few consecutive instructions. `target` is the stream or event.
 */
static __attribute__((noinline)) void leave_call_slow_path(struct sw_thread_context *thread_context,
                                                           const struct sw_binding *binding, const sw_word *arguments,
                                                           sw_word target, bool was_long,
                                                           const struct sw_packed_operation *launch) {
  struct sw_thread *slot = thread_context->slot;
  const struct sw_call_record *call_record = sw_get_call_record(slot, slot->sequence);
  enum sw_effect effect = binding->effect;
  int result = call_record->result;
  bool submits_work = binding->group == SW_GROUP_LAUNCH || binding->group == SW_GROUP_COPY;
  if (effect & SW_FLAG_POLL && result == SW_NOT_READY)
    sw_record_unready_poll(thread_context, call_record, target);
  else if (submits_work || effect == SW_EFFECT_WAIT_CONTEXT ||
           (is_wait(effect) && thread_context->polled_handle == target))
    sw_end_polling_loop(thread_context);
  if (was_long) record_duration(binding->group, call_record->started_at);
  bool failed = result && result != SW_NOT_READY && result != SW_NO_RESULT;
  if (failed) sw_classify_unknown_error(binding->driver, result);
  STORE_RELEASE(slot->sequence, slot->sequence + 1);
  if (failed)
    record_failure(thread_context, call_record, arguments, launch);
  else if (thread_context->has_open_failure)
    sw_record_call_success(thread_context, binding);
}

INLINE void leave_call(struct sw_thread_context *thread_context, struct sw_call_context *call_context, int result) {
  struct sw_thread *slot = thread_context->slot;
  enum sw_effect effect = call_context->effect;
  if (is_enqueue(effect)) {
    finish_enqueue(thread_context, call_context, result);
  } else if (is_wait(effect)) {
    if (LIKELY(!result)) finish_wait(thread_context, call_context);
  } else {
    if (call_context->binding->group == SW_GROUP_SETUP && !sw_loads_code(effect))
      sw_invalidate_current_context(thread_context);
    if (!result) sw_record_resource_change(thread_context, call_context);
  }
  STORE_RELAXED(call_context->call_record->result, result);
  bool was_long = call_context->heartbeat_count != LOAD_RELAXED(sw_hot_state.heartbeat_count),
       is_polling = slot->poll & 1;
  if (UNLIKELY((result != 0) | was_long | is_polling | thread_context->has_open_failure)) {
    struct sw_packed_operation launch = is_kernel(effect) ? call_context->work : (struct sw_packed_operation){0};
    return leave_call_slow_path(thread_context, call_context->binding, call_context->arguments,
                                has_event_operand(effect) ? call_context->operand : call_context->stream, was_long,
                                is_kernel(effect) ? &launch : NULL);
  }
  STORE_RELEASE(slot->sequence, slot->sequence + 1);
}

void sw_enter_call(struct sw_thread_context *thread_context, struct sw_call_context *call_context) {
  enter_call(thread_context, call_context, NULL);
}
void sw_leave_call(struct sw_thread_context *thread_context, struct sw_call_context *call_context, int result) {
  leave_call(thread_context, call_context, result);
}

/* Runs when longjmp unwinds the thread's call, typically from a signal handler. */
static void handle_longjmp(void *thread) {
  struct sw_thread_context *thread_context = thread;
  if (thread_context != sw_thread_context || !(thread_context->slot->sequence & 1)) return;
  STORE_RELAXED(sw_get_call_record(thread_context->slot, thread_context->slot->sequence)->result, SW_NO_RESULT);
  sw_release_marker_locks(thread_context);
  sw_end_polling_loop(thread_context);
  thread_context->enclosing_call = SW_NONE;
  STORE_RELEASE(thread_context->slot->sequence, thread_context->slot->sequence + 1);
}

INLINE int forward_call(const struct sw_binding *binding, const sw_word *arguments, enum sw_effect effect, bool wide) {
  typedef sw_word word;
  bool is_guarded = !is_enqueue(effect) && !is_wait(effect);
  if (is_guarded) sw_begin_resource_call(binding, arguments);
  int (*narrow_call)(word, word, word, word, word, word, word, word) = (void *)binding->real_address;
  int (*wide_call)(word, word, word, word, word, word, word, word, word, word, word, word, word, word) =
      (void *)binding->real_address;
  int result = wide ? wide_call(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5],
                                arguments[6], arguments[7], arguments[8], arguments[9], arguments[10], arguments[11],
                                arguments[12], arguments[13])
                    : narrow_call(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5],
                                  arguments[6], arguments[7]);
  if (is_guarded) sw_end_resource_call(binding, arguments, result);
  return result;
}

/*
 * Forwards a call without timing it: it is not a GPU call, is nested in another call, or is on an unmonitored thread.
 */
static __attribute__((noinline)) int forward_untimed_call(const struct sw_binding *binding, sw_word *arguments,
                                                          void *caller) {
  (void)caller;
  int result = forward_call(binding, arguments, binding->effect, binding->wide);
  if (binding->effect == SW_EFFECT_SWITCH_CONTEXT && sw_thread_context)
    sw_invalidate_current_context(sw_thread_context);
  uintptr_t *address = (uintptr_t *)arguments[1];
  if (binding->effect == SW_EFFECT_SYMBOL_LOOKUP && !result && address) *address = sw_find_wrapper(*address);
  return result;
}

/* Returns the handle of the kernel, graph, event or context that the call operates on. */
INLINE sw_word get_operand(const struct sw_binding *binding, const sw_word *arguments, enum sw_effect effect) {
  if (effect == SW_EFFECT_WAIT_CONTEXT && binding->version == 1) return 0;
  return effect == SW_EFFECT_KERNEL_EX || effect == SW_EFFECT_AFTER_EVENT ? arguments[1] : arguments[0];
}

INLINE int probe_call(const struct sw_binding *binding, sw_word *arguments, void *caller, enum sw_effect effect,
                      bool wide) {
  struct sw_thread_context *thread_context = sw_get_thread_context();
  if (UNLIKELY(!thread_context || thread_context->slot->sequence & 1))
    return forward_untimed_call(binding, arguments, caller);
  sw_word stream = binding->stream_arg < 0 ? 0 : arguments[binding->stream_arg];
  struct sw_call_context call_context = {.binding = binding,
                                         .effect = effect,
                                         .arguments = arguments,
                                         .stream = !stream && binding->per_thread ? SW_STREAM_PER_THREAD : stream,
                                         .operand = get_operand(binding, arguments, effect)};
  struct _pthread_cleanup_buffer cleanup_buffer;
  _pthread_cleanup_push(&cleanup_buffer, handle_longjmp, thread_context);
  enter_call(thread_context, &call_context, caller);
  int result = forward_call(binding, arguments, effect, wide);
  leave_call(thread_context, &call_context, result);
  _pthread_cleanup_pop(&cleanup_buffer, false);
  return result;
}

/*
 * Each common effect gets a copy of probe_call that is specialized for that constant, and so has a short path with few
 * branches.
 */
// clang-format off
#define FOR_EACH_COMMON_EFFECT(F) F(KERNEL) F(KERNEL_EX) F(GRAPH) F(ENQUEUE) F(RECORD_EVENT) F(COPY_IN) F(COPY_OUT) \
                  F(WAIT_STREAM) F(WAIT_EVENT) F(WAIT_CONTEXT) F(POLL_STREAM) F(POLL_EVENT)
// clang-format on
#define IS_WIDE(effect) (SW_EFFECT_##effect == SW_EFFECT_KERNEL)
#define DEFINE_PROBE(effect)                                                                          \
  static __attribute__((flatten, aligned(64))) int probe_##effect(const struct sw_binding *binding,   \
                                                                  sw_word *arguments, void *caller) { \
    return probe_call(binding, arguments, caller, SW_EFFECT_##effect, IS_WIDE(effect));               \
  }
#define SELECT_PROBE(name) \
  if (binding->effect == SW_EFFECT_##name && binding->wide == IS_WIDE(name)) binding->probe = probe_##name;
FOR_EACH_COMMON_EFFECT(DEFINE_PROBE)

static int probe_generic_call(const struct sw_binding *binding, sw_word *arguments, void *caller) {
  return probe_call(binding, arguments, caller, binding->effect, binding->wide);
}

void sw_select_probe(struct sw_binding *binding) {
  binding->probe = binding->effect & SW_FLAG_UNTIMED ? forward_untimed_call : probe_generic_call;
  FOR_EACH_COMMON_EFFECT(SELECT_PROBE)
}
