#ifndef SW_CALLBACKS_H
#define SW_CALLBACKS_H

#include "hook/driver.h"

/*
 * Replaces the function and data in `arguments` with a wrapper that records when the callback runs. Returns the
 * callback's index in the record, or -1 with `arguments` unchanged if too many callbacks are pending.
 */
int sw_wrap_callback(sw_word arguments[2], uint16_t stream, bool has_status_parameter);

/* Call when the call that enqueues callback `index` has returned. `end_timestamp` is 0 if that call failed. */
void sw_finish_callback_enqueue(int index, uint64_t end_timestamp);

#endif
