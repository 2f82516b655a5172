#ifndef SW_RESOURCE_TRACKING_H
#define SW_RESOURCE_TRACKING_H

#include "probe/call_context.h"

/*
 * These functions enclose every driver call that neither enqueues nor waits, even on an unmonitored thread, because
 * the safety of markers depends on them.
 */
void sw_begin_resource_call(const struct sw_binding *binding, const sw_word *arguments);
void sw_end_resource_call(const struct sw_binding *binding, const sw_word *arguments, int result);

/* Records the resource that the successful call in `call_context` created, named or destroyed. */
void sw_record_resource_change(struct sw_thread_context *thread_context, const struct sw_call_context *call_context);

/* Returns true if a call with `effect` may load code. */
static inline bool sw_loads_code(enum sw_effect effect) { return effect < 32 && SW_CODE_LOADING_EFFECTS >> effect & 1; }

#endif
