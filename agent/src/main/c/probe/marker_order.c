/* Determines where a marker adds no dependency between streams; see marker_order.h. Job threads; not signal-safe. */
#include "probe/marker_order.h"

bool sw_call_has_work(const struct sw_binding *binding, const sw_word *arguments) {
  const struct sw_call *call = &sw_settings.calls[binding->call];
  if (!arguments || call->size_arg < 0) return false;
  if (!call->size_count) return true;
  if (binding->version != call->max_version) return false; /* older versions take 32-bit sizes */
  const sw_word *sizes = arguments + call->size_arg;
  if (call->size_index)
    sizes = (const sw_word *)*sizes + call->size_index;
  else if (arguments[0] == arguments[1])
    return false; /* the driver may skip a copy whose destination is its source */
  for (int i = 0; i < call->size_count; i++)
    if (!sizes[i]) return false;
  return true;
}

bool sw_stream_is_uncoupled(const struct sw_thread_context *thread_context) {
  switch (LOAD_RELAXED(thread_context->stream->order)) {
    case SW_ORDER_INDEPENDENT: return true;
    case SW_ORDER_LEGACY: return !sw_order_is_used(SW_ORDER_BLOCKING) && !sw_order_is_used(SW_ORDER_UNKNOWN);
    default:
      return !sw_order_is_used(SW_ORDER_LEGACY) ||
             (LOAD_RELAXED(thread_context->stream->context) == thread_context->context &&
              sw_legacy_stream_is_idle(thread_context->context_handle));
  }
}
