#ifndef SW_THREADS_H
#define SW_THREADS_H

#include "probe/thread_context.h"

/*
 * Allocates a slot for the calling thread, and starts monitoring if necessary. Returns NULL if the thread is not
 * monitored.
 */
struct sw_thread_context *sw_register_thread(void);

static inline struct sw_thread_context *sw_get_thread_context(void) {
  return LIKELY(sw_thread_context) ? sw_thread_context : sw_register_thread();
}

bool sw_is_thread_table_full(void);

/* Prepares a process, or a forked child, for its first sw_register_thread. */
void sw_reset_thread_table(void);

#endif
