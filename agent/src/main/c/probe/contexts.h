#ifndef SW_CONTEXTS_H
#define SW_CONTEXTS_H

#include "hook/driver.h"
#include "probe/thread_context.h"

uint16_t sw_query_current_context(struct sw_thread_context *thread_context, const struct sw_driver *driver);

/* Returns the index of the calling thread's current context, or SW_NONE if it has none or the context table is full. */
static inline uint16_t sw_get_current_context(struct sw_thread_context *thread_context,
                                              const struct sw_driver *driver) {
  return LIKELY(thread_context->context != SW_NONE) ? thread_context->context
                                                    : sw_query_current_context(thread_context, driver);
}

uint16_t sw_find_context(sw_word handle);
void sw_remove_context(uint16_t index);

#endif
