#ifndef SW_STREAMS_H
#define SW_STREAMS_H

#include "hook/driver.h"
#include "probe/operations.h"
#include "probe/thread_context.h"

#define SW_STREAM_LEGACY 1
#define SW_STREAM_PER_THREAD 2

enum { SW_NOT_READY = 600 };

/* A position in a stream: where an event was recorded, or the last operation that a wait covers. */
struct sw_stream_position {
  uint64_t begin_timestamp, sequence_number;
  uint16_t stream;
};

/*
 * The members of sw_op from `operand` to `event_stream`, in the same layout, so that four comparisons detect a repeat.
 */
struct sw_packed_operation {
  uint64_t operand, grid_xy, grid_z_block_xy, block_z_call_thread_stream;
};

/* The remaining attributes of a call that sw_append_stream_operation needs. */
struct sw_enqueue_info {
  enum sw_effect effect;
  uint64_t begin_timestamp; /* logical timestamp */
  uint64_t initial_tail;    /* the stream's tail when the call began */
  int64_t time_ns;
  uint16_t site;
};

/* Returns false if `effect` only records or waits for an event. */
static inline bool sw_is_work(enum sw_effect effect) {
  return effect != SW_EFFECT_RECORD_EVENT && effect != SW_EFFECT_AFTER_EVENT;
}

/* Returns the logical timestamp for work that is about to be queued. */
uint64_t sw_read_logical_clock(void);

/* Returns a logical timestamp greater than that of all work queued so far. */
uint64_t sw_advance_logical_clock(void);

/* Sets thread_context->stream to the entry for `handle`, or to NULL for a default stream without a context. */
void sw_select_stream(struct sw_thread_context *thread_context, const struct sw_driver *driver, sw_word handle);

void sw_register_stream(sw_word handle, uint16_t context, enum sw_order order);
void sw_unregister_stream(sw_word handle);

/* Returns true if the stream `handle` is being captured into a graph, or if the driver cannot report its status. */
bool sw_stream_is_captured(const struct sw_driver *driver, sw_word handle);

/* Appends `work` to `stream`, or counts it as a repeat of the preceding operation. Returns its entry in the record. */
struct sw_op *sw_append_stream_operation(struct sw_stream *stream, struct sw_packed_operation work,
                                         struct sw_enqueue_info call);

/* Returns the sequence number of the last operation in `stream`. */
uint64_t sw_get_last_sequence_number(const struct sw_stream *stream);

/* These functions record that a wait for a stream, or for a whole context, has returned. */
void sw_record_stream_completion(struct sw_stream *stream, uint64_t sequence_number, uint64_t begin_timestamp);
void sw_record_context_completion(uint16_t context, uint64_t begin_timestamp);

/* Returns true if the process has ever had a stream with this order. */
bool sw_order_is_used(enum sw_order order);

/* Returns true if the legacy stream of `context_handle` is in the record and has no pending operation. */
bool sw_legacy_stream_is_idle(sw_word context_handle);

struct sw_stream_position sw_get_event_position(sw_word handle);
void sw_set_event_position(sw_word handle, struct sw_stream_position position);
void sw_remove_event(sw_word handle);

#endif
