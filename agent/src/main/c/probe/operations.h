/* Accessors for the operations of a stream. Any thread; signal-safe. */
#ifndef SW_OPERATIONS_H
#define SW_OPERATIONS_H

#include "record/record.h"

static inline uint64_t sw_get_op_index(uint64_t sequence_number) { return sequence_number >> SW_REPEAT_BITS; }
static inline uint64_t sw_get_repeat_count(uint64_t sequence_number) {
  return sequence_number & ((1 << SW_REPEAT_BITS) - 1);
}

static inline void sw_store_maximum(uint64_t *target, uint64_t value) {
  for (uint64_t current = LOAD_RELAXED(*target); current < value && !COMPARE_EXCHANGE(*target, &current, value);)
    continue;
}

/* Returns true if a wait or a marker has shown that `op` has completed. */
static inline bool sw_is_op_complete(const struct sw_stream *stream, const struct sw_op *op) {
  uint16_t context = LOAD_RELAXED(stream->context), order = LOAD_RELAXED(stream->order);
  if (LOAD_RELAXED(op->sequence_number) <= LOAD_RELAXED(stream->completed_up_to)) return true;
  if (context == SW_NONE) return false;
  bool is_blocking = order == SW_ORDER_LEGACY || order == SW_ORDER_BLOCKING;
  return LOAD_RELAXED(op->end_timestamp) < LOAD_RELAXED(sw_record->contexts[context].completed_up_to) ||
         (is_blocking &&
          LOAD_RELAXED(op->end_timestamp) < LOAD_RELAXED(sw_record->contexts[context].blocking_completed_up_to));
}

#endif
