#ifndef SW_PROBE_H
#define SW_PROBE_H

#include "probe/call_context.h"

void sw_enter_call(struct sw_thread_context *thread_context, struct sw_call_context *call_context);
void sw_leave_call(struct sw_thread_context *thread_context, struct sw_call_context *call_context, int result);

/* Sets binding->probe to the probe function for the binding's effect. */
void sw_select_probe(struct sw_binding *binding);

#endif
