/*
 * Retains the operations of a deep queue in the record. A stream's ring is small, so that it stays in the cache; an
 * incomplete operation that is evicted from it moves to an overflow buffer. A full buffer retains the oldest
 * operations if markers show that the stream is stalled at them, and otherwise the newest. Job threads; signal-safe.
 */
#include "probe/overflow_buffers.h"

typedef uint64_t __attribute__((may_alias)) op_word;

static struct buffer_lease {
  struct sw_stream *stream;
  struct sw_op newest; /* only sequence_number and end_timestamp are set */
} buffer_leases[SW_OVERFLOW_BUFFER_COUNT];

static COLD bool acquire_overflow_buffer(struct sw_stream *stream, const struct sw_op *op) {
  for (int i = 0; i < SW_OVERFLOW_BUFFER_COUNT; i++) {
    struct buffer_lease *buffer_lease = &buffer_leases[i];
    struct sw_stream *holder = LOAD_RELAXED(buffer_lease->stream);
    bool is_free = !holder || LOAD_RELAXED(holder->overflow_buffer_id) != i + 1 ||
                   sw_is_op_complete(holder, &buffer_lease->newest);
    if (!is_free || !COMPARE_EXCHANGE(buffer_lease->stream, &holder, stream)) continue;
    if (holder) COMPARE_EXCHANGE(holder->overflow_buffer_id, &(uint16_t){i + 1}, 0);
    STORE_RELAXED(buffer_lease->newest.sequence_number, LOAD_RELAXED(op->sequence_number));
    STORE_RELAXED(buffer_lease->newest.end_timestamp, LOAD_RELAXED(op->end_timestamp));
    STORE_RELAXED(stream->overflow_start_index, sw_get_op_index(LOAD_RELAXED(op->sequence_number)));
    STORE_RELEASE(stream->overflow_buffer_id, (uint16_t)(i + 1));
    return true;
  }
  return false;
}

__attribute__((noinline)) void sw_spill_operation(struct sw_stream *stream, const struct sw_op *op) {
  uint64_t sequence_number = LOAD_RELAXED(op->sequence_number), index = sw_get_op_index(sequence_number);
  if (sw_is_op_complete(stream, op)) return sw_store_maximum(&stream->completed_up_to, sequence_number);
  if (!LOAD_RELAXED(stream->overflow_buffer_id) && !acquire_overflow_buffer(stream, op)) return;
  int buffer_index = LOAD_RELAXED(stream->overflow_buffer_id) - 1;
  bool is_full = index - sw_get_op_index(LOAD_RELAXED(stream->completed_up_to)) >= SW_OVERFLOW_BUFFER_SIZE;
  if (buffer_index < 0 || (is_full && LOAD_RELAXED(stream->head_end) > LOAD_RELAXED(stream->completed_up_to))) return;
  op_word *destination = (op_word *)&sw_record->overflow_buffers[buffer_index].ops[index % SW_OVERFLOW_BUFFER_SIZE];
  for (size_t i = 1; i < sizeof *op / sizeof *destination; i++)
    STORE_RELAXED(destination[i], LOAD_RELAXED(((const op_word *)op)[i]));
  STORE_RELEASE(destination[0], sequence_number);
  STORE_RELAXED(buffer_leases[buffer_index].newest.sequence_number, sequence_number);
  STORE_RELAXED(buffer_leases[buffer_index].newest.end_timestamp, LOAD_RELAXED(op->end_timestamp));
}
