#ifndef SW_CONTEXT_LIFETIME_H
#define SW_CONTEXT_LIFETIME_H

#include "hook/driver.h"

/*
 * These functions enclose each driver call that neither enqueues nor waits. The first destroys the markers of each
 * context that the call may destroy.
 */
void sw_begin_context_call(const struct sw_binding *binding, const sw_word *arguments);
void sw_end_context_call(const struct sw_binding *binding, const sw_word *arguments, int result);

#endif
