/*
 * Tracks the calls that create, name and destroy contexts, streams, kernels and graphs. Job threads; not signal-safe.
 */
#include "probe/resource_tracking.h"

#include "probe/context_lifetime.h"
#include "probe/context_registry.h"
#include "probe/contexts.h"
#include "probe/graphs.h"
#include "probe/kernels.h"

enum { STREAM_NON_BLOCKING = 1, CAPTURE_INVALIDATED = 901, CAPTURE_UNJOINED = 904 };

void sw_begin_resource_call(const struct sw_binding *binding, const sw_word *arguments) {
  enum sw_effect effect = binding->effect;
  sw_begin_context_call(binding, arguments);
  if (effect == SW_EFFECT_BEGIN_CAPTURE) ATOMIC_ADD(sw_hot_state.active_capture_count, 1);
}

void sw_end_resource_call(const struct sw_binding *binding, const sw_word *arguments, int result) {
  enum sw_effect effect = binding->effect;
  sw_end_context_call(binding, arguments, result);
  /* An invalidated or unjoined capture also ends, but without a graph. */
  bool has_capture_ended = !result || result == CAPTURE_INVALIDATED || result == CAPTURE_UNJOINED;
  if ((effect == SW_EFFECT_BEGIN_CAPTURE && result) || (effect == SW_EFFECT_END_CAPTURE && has_capture_ended))
    ATOMIC_ADD(sw_hot_state.active_capture_count, -1);
}

static void record_context_destruction(sw_word handle) {
  uint16_t context = sw_find_context(handle);
  sw_unregister_stream(handle); /* the context handle is the key of its legacy stream */
  if (context == SW_NONE) return;
  /* After a fault, the context's launches must remain pending for the report. */
  if (!LOAD_RELAXED(sw_record->header.incidents_by_kind[SW_KIND_FATAL]))
    sw_record_context_completion(context, sw_advance_logical_clock());
  sw_remove_context(context);
}

static void record_kernel_alias(sw_word alias, sw_word kernel) {
  int original = sw_find_kernel(kernel);
  if (original >= 0) sw_set_kernel_name(alias, sw_get_name(LOAD_ACQUIRE(sw_kernels[original].name)));
}

/* Returns the handle that a call has stored through its first argument. */
static sw_word get_created_handle(const sw_word *arguments) { return *(sw_word *)arguments[0]; }

static void record_call_arguments(struct sw_thread_context *thread_context, const struct sw_driver *driver,
                                  enum sw_effect effect, const sw_word *arguments) {
  switch (effect) {
    case SW_EFFECT_INVALIDATE_EVENT: return sw_remove_event(arguments[1]);
    case SW_EFFECT_DESTROY_CONTEXT: return record_context_destruction(arguments[0]);
    case SW_EFFECT_NAME_KERNEL:
      return (void)sw_set_kernel_name(get_created_handle(arguments), (const char *)arguments[2]);
    case SW_EFFECT_ALIAS_KERNEL: return record_kernel_alias(get_created_handle(arguments), arguments[1]);
    case SW_EFFECT_NAME_GRAPH: return sw_record_graph_kernels(driver, get_created_handle(arguments), arguments[1]);
    case SW_EFFECT_DESTROY_GRAPH: return sw_remove_graph(arguments[0]);
    case SW_EFFECT_UPDATE_GRAPH: return sw_clear_graph_kernels(arguments[0]);
    case SW_EFFECT_CREATE_STREAM:
      return sw_register_stream(get_created_handle(arguments), sw_get_current_context(thread_context, driver),
                                arguments[1] & STREAM_NON_BLOCKING ? SW_ORDER_INDEPENDENT : SW_ORDER_BLOCKING);
    default: return;
  }
}

void sw_record_resource_change(struct sw_thread_context *thread_context, const struct sw_call_context *call_context) {
  enum sw_effect effect = call_context->effect;
  if (effect == SW_EFFECT_DESTROY_STREAM) sw_unregister_stream(call_context->stream);
  if (effect == SW_EFFECT_DESTROY_EVENT) sw_remove_event(call_context->operand);
  bool retains_context = effect == SW_EFFECT_RELEASE_PRIMARY && call_context->arguments &&
                         sw_is_primary_retained(call_context->binding->driver, (int)call_context->arguments[0]);
  if (effect == SW_EFFECT_UNLOAD || (sw_may_destroy_context(effect) && !retains_context)) sw_invalidate_kernel_names();
  if (call_context->arguments)
    return record_call_arguments(thread_context, call_context->binding->driver, effect, call_context->arguments);
  /* Only the JCuda probe has intercepted the call, so sw_begin_resource_call has not run. */
  if (effect == SW_EFFECT_BEGIN_CAPTURE) ATOMIC_ADD(sw_hot_state.active_capture_count, 1);
  if (effect == SW_EFFECT_END_CAPTURE) ATOMIC_ADD(sw_hot_state.active_capture_count, -1);
}
