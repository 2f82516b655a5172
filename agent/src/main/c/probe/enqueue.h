/*
 * The probe's steps before and after a call that enqueues an operation in a stream. Included only by probe.c, where
 * inlining removes the steps that an effect does not need. Job threads; not signal-safe.
 */
#ifndef SW_ENQUEUE_H
#define SW_ENQUEUE_H

#include "probe/call_context.h"
#include "probe/callbacks.h"
#include "probe/debugger_exit_guard.h"
#include "probe/errors.h"
#include "probe/handles.h"
#include "probe/kernels.h"
#include "probe/marker_order.h"
#include "probe/markers.h"

/*
 * Finding the Java call site of a launch takes microseconds, so each thread is limited to a burst of 64 and then 10
 * per second.
 */
#define SITE_SAMPLE_INTERVAL_NS (100 * NS_PER_MS)
#define SITE_SAMPLE_BURST_NS (64 * SITE_SAMPLE_INTERVAL_NS)

enum { KERNEL_CACHE_SIZE = 256 };

/* The leading members of CUlaunchConfig. */
struct launch_config {
  uint32_t grid[3], block[3], shared_bytes;
  sw_word stream;
};

static bool is_kernel(enum sw_effect effect) { return effect & SW_FLAG_KERNEL; }
static bool is_host_callback(enum sw_effect effect) { return effect & SW_FLAG_HOST_CALLBACK; }

INLINE void select_stream(struct sw_thread_context *thread_context, struct sw_call_context *call_context) {
  if (UNLIKELY(thread_context->stream_handle != call_context->stream))
    sw_select_stream(thread_context, call_context->binding->driver, call_context->stream);
  call_context->stream_entry = thread_context->stream;
}

/*
 * A per-thread cache of launched kernels. In the global table, a hundred kernels occupy a hundred pages, which the
 * job's work between two launches evicts from the TLB.
 */
static struct kernel_cache_entry {
  uint64_t handle, name;
  uint32_t cache_epoch; /* the entry is valid while it equals sw_hot_state.cache_epoch */
  int16_t index;
} kernel_caches[SW_MAX_THREADS][KERNEL_CACHE_SIZE];

static struct kernel_cache_entry *get_kernel_cache_entry(const struct sw_thread_context *thread_context,
                                                         sw_word handle) {
  return &kernel_caches[thread_context->index][sw_hash_handle(handle) % KERNEL_CACHE_SIZE];
}

static void cache_kernel(struct sw_thread_context *thread_context, sw_word handle, int index) {
  static const struct sw_kernel unknown_kernel;
  const struct sw_kernel *kernel = index < 0 ? &unknown_kernel : &sw_kernels[index];
  thread_context->kernel = (int16_t)index;
  thread_context->kernel_handle = index < 0 ? 0 : handle;
  thread_context->kernel_name = LOAD_ACQUIRE(kernel->name);
  thread_context->kernel_site = LOAD_RELAXED(kernel->site);
  thread_context->kernel_needs_slow_path = !LOAD_RELAXED(kernel->launched) || LOAD_RELAXED(kernel->collective_count);
  /* A Java call site can change at any launch, so it is stored only in the global table. */
  bool is_cacheable = !thread_context->kernel_needs_slow_path && thread_context->enclosing_call == SW_NONE;
  if (is_cacheable)
    *get_kernel_cache_entry(thread_context, handle) = (struct kernel_cache_entry){
        handle, thread_context->kernel_name, thread_context->cache_epoch, thread_context->kernel};
}

INLINE void select_kernel(struct sw_thread_context *thread_context, sw_word handle) {
  const struct kernel_cache_entry *cache_entry = get_kernel_cache_entry(thread_context, handle);
  if (thread_context->enclosing_call != SW_NONE || cache_entry->handle != handle ||
      cache_entry->cache_epoch != thread_context->cache_epoch || !sw_is_name_valid(cache_entry->name))
    return cache_kernel(thread_context, handle, sw_find_kernel(handle));
  thread_context->kernel = cache_entry->index;
  thread_context->kernel_handle = handle;
  thread_context->kernel_name = cache_entry->name;
  thread_context->kernel_site = 0;
  thread_context->kernel_needs_slow_path = false;
}

INLINE void set_launch_dimensions(struct sw_packed_operation *work, uint32_t grid_x, uint32_t grid_y, uint32_t grid_z,
                                  uint32_t block_x, uint32_t block_y, uint32_t block_z) {
  work->grid_xy = grid_x | (uint64_t)grid_y << 32;
  work->grid_z_block_xy = grid_z | (uint64_t)(uint16_t)block_x << 32 | (uint64_t)block_y << 48;
  work->block_z_call_thread_stream |= (uint16_t)block_z;
}

INLINE void prepare_kernel_launch(struct sw_thread_context *thread_context, struct sw_call_context *call_context) {
  const sw_word *arguments = call_context->arguments;
  if (call_context->effect == SW_EFFECT_KERNEL && arguments)
    set_launch_dimensions(&call_context->work, (uint32_t)arguments[1], (uint32_t)arguments[2], (uint32_t)arguments[3],
                          (uint32_t)arguments[4], (uint32_t)arguments[5], (uint32_t)arguments[6]);
  if (call_context->effect == SW_EFFECT_KERNEL_EX && arguments && arguments[0]) {
    const struct launch_config *config = (void *)arguments[0];
    set_launch_dimensions(&call_context->work, config->grid[0], config->grid[1], config->grid[2], config->block[0],
                          config->block[1], config->block[2]);
    if (config->stream) call_context->stream = config->stream;
  }
  if (thread_context->kernel_handle != call_context->operand) select_kernel(thread_context, call_context->operand);
  STORE_RELAXED(call_context->call_record->kernel, thread_context->kernel_name);
  if (LIKELY(!thread_context->kernel_needs_slow_path)) return;
  STORE_RELAXED(call_context->call_record->first_launch,
                thread_context->kernel < 0 || !LOAD_RELAXED(sw_kernels[thread_context->kernel].launched));
  call_context->needs_enclosing_markers =
      thread_context->kernel >= 0 && LOAD_RELAXED(sw_kernels[thread_context->kernel].collective_count);
}

INLINE void prepare_graph_launch(struct sw_call_context *call_context) {
  int graph = sw_find_graph(call_context->operand);
  call_context->work.operand = graph < 0 ? 0 : LOAD_RELAXED(sw_kernels[graph].name);
  call_context->needs_enclosing_markers = graph >= 0 && LOAD_RELAXED(sw_kernels[graph].collective_count);
  call_context->graph_has_work = graph >= 0 && LOAD_RELAXED(sw_kernels[graph].has_work);
}

/* Returns true if the operation just queued has every implicit dependency that a marker after it would have. */
INLINE bool has_marker_dependencies(const struct sw_call_context *call_context) {
  if (call_context->effect == SW_EFFECT_GRAPH) return call_context->graph_has_work;
  return call_context->effect & SW_FLAG_LAUNCH || call_context->effect == SW_EFFECT_RECORD_EVENT ||
         sw_call_has_work(call_context->binding, call_context->arguments);
}

INLINE void record_trailing_marker(struct sw_thread_context *thread_context,
                                   const struct sw_call_context *call_context) {
  if (has_marker_dependencies(call_context) || sw_stream_is_uncoupled(thread_context))
    sw_record_marker(thread_context, call_context->binding->driver, call_context->stream);
  else
    STORE_RELAXED(call_context->stream_entry->ops_since_marker,
                  SW_MAX_OPS_PER_MARKER); /* the marker is due after the next operation */
}

INLINE void begin_enqueue(struct sw_thread_context *thread_context, struct sw_call_context *call_context) {
  enum sw_effect effect = call_context->effect;
  const struct sw_driver *driver = call_context->binding->driver;
  struct sw_stream_position event = effect == SW_EFFECT_AFTER_EVENT ? sw_get_event_position(call_context->operand)
                                                                    : (struct sw_stream_position){.stream = SW_NONE};
  uint64_t call = call_context->binding->call, thread = thread_context->index, event_stream = event.stream;
  call_context->work = (struct sw_packed_operation){
      .operand = event.begin_timestamp, .block_z_call_thread_stream = call << 16 | thread << 32 | event_stream << 48};
  /* The cause of a stall depends on whether the stream is blocked at such an operation or before it. */
  call_context->needs_enclosing_markers = is_host_callback(effect) || effect == SW_EFFECT_AFTER_VALUE;
  if (is_kernel(effect)) prepare_kernel_launch(thread_context, call_context);
  if (effect == SW_EFFECT_GRAPH) prepare_graph_launch(call_context);
  select_stream(thread_context, call_context);
  STORE_RELAXED(call_context->call_record->stream, thread_context->stream_index);
  /* Work that is captured into a graph does not run now, and its callbacks may run many times. */
  if (UNLIKELY(LOAD_RELAXED(sw_hot_state.active_capture_count) > 0) &&
      sw_stream_is_captured(driver, call_context->stream))
    call_context->stream_entry = NULL;
  call_context->callback = -1;
  call_context->begin_timestamp = sw_read_logical_clock();
  if (UNLIKELY(!call_context->stream_entry)) return;
  /* The call may still fail, so its own dependencies cannot justify this marker. */
  if (UNLIKELY(call_context->needs_enclosing_markers) && LOAD_RELAXED(call_context->stream_entry->ops_since_marker) &&
      sw_stream_is_uncoupled(thread_context))
    sw_record_marker(thread_context, driver, call_context->stream);
  if (is_host_callback(effect) && call_context->arguments)
    call_context->callback = sw_wrap_callback(call_context->arguments + 1, thread_context->stream_index,
                                              effect == SW_EFFECT_STREAM_CALLBACK);
  call_context->initial_tail = LOAD_RELAXED(call_context->stream_entry->tail);
  /* The prefetches complete during the driver call. */
  __builtin_prefetch(&call_context->stream_entry->ops[sw_get_op_index(call_context->initial_tail) % SW_OP_RING_SIZE]);
  __builtin_prefetch(
      &call_context->stream_entry->ops[(sw_get_op_index(call_context->initial_tail) + 1) % SW_OP_RING_SIZE], 1);
}

/* Only a successful launch shows that `handle` is valid, and so safe to pass to a driver query. */
static __attribute__((noinline)) void record_kernel_slow_path(struct sw_thread_context *thread_context,
                                                              const struct sw_driver *driver, sw_word handle) {
  int index = thread_context->kernel_handle ? thread_context->kernel : sw_query_kernel_name(driver, handle);
  STORE_RELAXED(sw_kernels[index].launched, true);
  sw_install_debugger_exit_guard();
  if (LOAD_RELAXED(sw_kernels[index].collective_count)) sw_record_collectives(&sw_kernels[index], false);
  cache_kernel(thread_context, handle, index);
}

INLINE void record_kernel_launch(struct sw_thread_context *thread_context, struct sw_call_context *call_context) {
  struct sw_thread *slot = thread_context->slot;
  if (UNLIKELY(thread_context->kernel_needs_slow_path)) {
    record_kernel_slow_path(thread_context, call_context->binding->driver, call_context->operand);
    STORE_RELAXED(call_context->call_record->kernel, thread_context->kernel_name);
  }
  call_context->work.operand = thread_context->kernel_name;
  STORE_RELAXED(slot->launched_at, call_context->call_record->started_at);
  if (LIKELY(slot->kernels[0] == thread_context->kernel_name)) return;
  for (int i = SW_KERNEL_HISTORY_LENGTH - 1; i > 0; i--) STORE_RELEASE(slot->kernels[i], slot->kernels[i - 1]);
  STORE_RELEASE(slot->kernels[0], thread_context->kernel_name);
}

/*
 * Requests that the JCuda probe sample the Java call site of `op`. Half of the burst is reserved for kernels without a
 * call site.
 */
INLINE void request_call_site(struct sw_thread_context *thread_context, const struct sw_call_context *call_context,
                              struct sw_op *op) {
  if (LIKELY(thread_context->enclosing_call == SW_NONE)) return;
  bool has_site = !is_kernel(call_context->effect) || thread_context->kernel_site;
  if (LIKELY(sw_get_time_until_refilled(&thread_context->site_sample_limiter, call_context->call_record->started_at) >
             (has_site ? SITE_SAMPLE_BURST_NS / 2 : SITE_SAMPLE_BURST_NS)))
    return;
  sw_acquire_permit(&thread_context->site_sample_limiter, call_context->call_record->started_at,
                    SITE_SAMPLE_INTERVAL_NS);
  thread_context->enclosing_call_state = SW_ENCLOSING_CALL_NEEDS_SITE;
  thread_context->launch = op;
}

INLINE struct sw_op *append_operation(struct sw_thread_context *thread_context, struct sw_call_context *call_context,
                                      int result) {
  enum sw_effect effect = call_context->effect;
  int64_t started_at = call_context->call_record->started_at;
  if (is_kernel(effect)) record_kernel_launch(thread_context, call_context);
  int graph = effect == SW_EFFECT_GRAPH && UNLIKELY(call_context->needs_enclosing_markers)
                  ? sw_find_graph(call_context->operand)
                  : -1;
  if (graph >= 0) sw_record_collectives(&sw_kernels[graph], true);
  /* A unique operand prevents a callback from being merged with the preceding one as a repeat. */
  if (call_context->callback >= 0)
    call_context->work.operand = call_context->begin_timestamp + 1 + ((uint64_t)call_context->callback << 48);
  struct sw_op *op = sw_append_stream_operation(
      call_context->stream_entry, call_context->work,
      (struct sw_enqueue_info){effect, call_context->begin_timestamp, call_context->initial_tail, started_at,
                               is_kernel(effect) ? thread_context->kernel_site : 0});
  if (effect & SW_FLAG_LAUNCH) request_call_site(thread_context, call_context, op);
  if (UNLIKELY(result)) return op;
  if (is_kernel(effect) && UNLIKELY(thread_context->launches_block))
    sw_store_maximum(&call_context->stream_entry->completed_up_to, LOAD_RELAXED(op->sequence_number));
  else if (sw_marker_is_due(thread_context, call_context->stream_entry, started_at) ||
           (call_context->needs_enclosing_markers && thread_context->marker_policy != SW_MARKER_POLICY_NONE))
    record_trailing_marker(thread_context, call_context);
  return op;
}

INLINE void finish_enqueue(struct sw_thread_context *thread_context, struct sw_call_context *call_context, int result) {
  /* Waiting for an event can make the stream join a capture. */
  if (call_context->effect == SW_EFFECT_AFTER_EVENT && UNLIKELY(LOAD_RELAXED(sw_hot_state.active_capture_count) > 0) &&
      !result && sw_stream_is_captured(call_context->binding->driver, call_context->stream))
    call_context->stream_entry = NULL;
  /* A blocking launch also returns the fault of its kernel. */
  bool was_executed = LIKELY(!result) || (is_kernel(call_context->effect) && thread_context->launches_block &&
                                          thread_context->kernel_handle && sw_is_first_fatal_error(result));
  struct sw_op *op = LIKELY(was_executed && call_context->stream_entry)
                         ? append_operation(thread_context, call_context, result)
                         : NULL;
  if (LIKELY(!result) && sw_is_work(call_context->effect))
    STORE_RELAXED(thread_context->submission_count, thread_context->submission_count + 1);
  if (call_context->callback >= 0)
    sw_finish_callback_enqueue(call_context->callback, op ? LOAD_RELAXED(op->end_timestamp) : 0);
  if (call_context->effect != SW_EFFECT_RECORD_EVENT || result) return;
  if (op)
    sw_set_event_position(call_context->operand,
                          (struct sw_stream_position){call_context->begin_timestamp, LOAD_RELAXED(op->sequence_number),
                                                      call_context->call_record->stream});
  else
    sw_remove_event(call_context->operand);
}

#endif
