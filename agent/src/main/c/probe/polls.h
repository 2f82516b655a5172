#ifndef SW_POLLS_H
#define SW_POLLS_H

#include "probe/streams.h"

/* Records that the query in `call_record` found `target`, a stream or an event, not ready. */
void sw_record_unready_poll(struct sw_thread_context *thread_context, const struct sw_call_record *call_record,
                            sw_word target);

/* Ends the thread's polling loop, if it has one. */
void sw_end_polling_loop(struct sw_thread_context *thread_context);

#endif
