/*
 * The part of the record's layout that the probes write: threads, their calls, and streams. See layout.h. A
 * "timestamp" is a value of the process-wide logical clock in streams.c. A "marker" is an event that Stallwatch
 * records after an operation, and a stream's "head" is the operations before its first pending marker.
 */
#ifndef SW_LAYOUT_STREAMS_H
#define SW_LAYOUT_STREAMS_H

#include "record/layout_calls.h"

SW_CONSTANTS() {
  SW_VALUE(SW_MAX_THREADS, 1024)
  SW_VALUE(SW_CALL_HISTORY_LENGTH, 8)
  SW_VALUE(SW_KERNEL_HISTORY_LENGTH, 4)
  SW_VALUE(SW_MAX_STREAMS, 256)
  SW_VALUE(SW_OP_RING_SIZE, 64)
  SW_VALUE(SW_OVERFLOW_BUFFER_COUNT, 16)
  SW_VALUE(SW_OVERFLOW_BUFFER_SIZE, 2048)
  SW_VALUE(SW_COLLECTIVE_HISTORY_LENGTH, 16)
  SW_VALUE(SW_MAX_CONTEXTS, 64)
  SW_VALUE(SW_MAX_CALLBACKS, 256)
  SW_VALUE(SW_REPEAT_BITS, 24)
  SW_VALUE(SW_NONE, 0xffff) /* no call, stream, context or thread */
};

SW_ENUM(sw_order) {
  SW_ITEM(SW_ORDER_UNKNOWN)
  SW_ITEM(SW_ORDER_LEGACY)
  SW_ITEM(SW_ORDER_BLOCKING)
  SW_ITEM(SW_ORDER_INDEPENDENT)
};

SW_STRUCT(sw_failure) {
  SW_FIELD(int64_t, time_ns);
  SW_FIELD(int32_t, code);
  SW_FIELD(int32_t, tid);
  SW_FIELD(uint16_t, call);
  SW_FIELD(char, operand, [110]);
};

SW_STRUCT(sw_context) {
  SW_FIELD(uint64_t, completed_up_to); /* work that ended before this timestamp has completed */
  SW_FIELD(uint64_t,
           blocking_completed_up_to); /* like completed_up_to, for the legacy stream and the blocking streams */
  SW_FIELD(int32_t, gpu);
  SW_FIELD(char, unused, [44]);
};

/* One driver or JCuda call. */
SW_STRUCT(sw_call_record) {
  SW_FIELD(int64_t, started_at);
  SW_FIELD(uint64_t, caller);          /* return address */
  SW_FIELD(uint64_t, kernel);          /* the kernel's name */
  SW_FIELD(uint64_t, begin_timestamp); /* a wait covers the work that ended by this timestamp */
  SW_FIELD(uint64_t, sequence_number); /* a wait covers its stream up to this number */
  SW_FIELD(int32_t, result);
  SW_FIELD(uint16_t, call);
  SW_FIELD(uint16_t, enclosing_call); /* the JCuda call that made this call */
  SW_FIELD(uint16_t, stream);
  SW_FIELD(uint16_t, context);
  SW_FIELD(uint8_t, first_launch); /* the kernel's first launch, for which the driver may have to load it */
  SW_FIELD(char, unused, [3]);
  SW_FIELD(uint64_t,
           arguments_address); /* the wrapper's argument array on the stack, below the return address; 0 if unknown */
};

/* Written by the thread that it describes, except for the cache line before `call_counts`. */
SW_STRUCT(sw_thread) {
  SW_ALIGNED_FIELD(uint64_t,
                   sequence); /* odd during a call, which is call_records[sequence / 2 % SW_CALL_HISTORY_LENGTH] */
  SW_FIELD(uint64_t, poll);   /* counts polling loops; odd during one */
  SW_FIELD(int64_t, last_poll_at);
  SW_FIELD(uint16_t, unused);
  SW_FIELD(uint16_t, callback); /* the host callback that this thread is running */
  SW_FIELD(int32_t, tid);       /* 0 if the slot is free */
  SW_FIELD(uint64_t, jni_env);
  SW_FIELD(int64_t, java_id);
  SW_FIELD(int64_t, launched_at);
  SW_FIELD(int64_t, claimed_at);
  SW_FIELD(uint64_t, kernels, [SW_KERNEL_HISTORY_LENGTH]); /* kernel names, newest first */
  SW_FIELD(uint64_t, first_sequence);                      /* earlier call records belong to a thread that has exited */
  SW_FIELD(char, name, [88]);
  SW_FIELD(struct sw_call_record, call_records,
           [SW_CALL_HISTORY_LENGTH + 1]); /* the extra entry is the query of the polling loop */
  SW_FIELD(struct sw_failure, failure);
  SW_FIELD(int64_t, wait_age_ns); /* set by the watchdog: the age of the current wait, excluding suspensions */
  SW_FIELD(int64_t, timeout_ns);  /* the timeout that applies to the current wait */
  SW_FIELD(int32_t, polling);
  SW_ALIGNED_FIELD(uint64_t, call_counts, [SW_MAX_CALLS]);
};

/* An operation in a stream. Its sequence number is (index << SW_REPEAT_BITS) + repeat count. */
SW_STRUCT(sw_op) {
  SW_FIELD(uint64_t, sequence_number); /* written last */
  SW_FIELD(uint64_t, begin_timestamp);
  SW_FIELD(uint64_t, end_timestamp);
  SW_FIELD(
      uint64_t,
      operand); /* a kernel's or graph's name (see graphs.c), or the timestamp at which an awaited event was recorded */
  SW_FIELD(uint32_t, grid, [3]);
  SW_FIELD(uint16_t, block, [3]);
  SW_FIELD(uint16_t, call);
  SW_FIELD(uint16_t, thread);
  SW_FIELD(uint16_t, event_stream); /* the stream of the awaited event */
  SW_FIELD(uint16_t, site);         /* index into `sites`; 0 if unknown */
  SW_FIELD(uint8_t, is_site_exact);
  SW_FIELD(uint8_t, overlapped); /* other threads queued operations during the call, so this one may precede them */
  SW_FIELD(uint32_t, launches_before); /* earlier launches in this stream, modulo 2^32 */
};

SW_STRUCT(sw_stream) {
  /* The members that every call on this stream accesses. */
  SW_ALIGNED_FIELD(uint64_t, tail);
  SW_FIELD(uint64_t, latest_sequence_number); /* includes the repeat count; may lag behind `tail` */
  SW_FIELD(uint64_t, completed_up_to);        /* the operations up to this sequence number have completed */
  SW_FIELD(int64_t, used_at);
  SW_FIELD(uint64_t, last_work); /* sequence number of the last operation other than an event record or event wait */
  SW_FIELD(uint64_t, last_wait); /* sequence number of the last operation that waits for an external event or value */
  SW_FIELD(uint32_t, launches);
  SW_FIELD(uint16_t, context);
  SW_FIELD(uint16_t, order);
  SW_FIELD(uint8_t, ops_since_marker); /* operations queued since the last marker */
  SW_FIELD(uint8_t, is_backlogged);    /* the GPU lags behind the host in this stream */
  SW_FIELD(uint8_t, marker_credits);   /* markers allowed after a backlog has cleared, because it is likely to recur */
  SW_FIELD(uint16_t, overflow_buffer_id); /* 1 + the index of the stream's overflow buffer, or 0 */

  /* The results of the marker reader thread. */
  SW_ALIGNED_FIELD(uint64_t, head_end); /* the sequence number of the first pending marker, or 0 */
  SW_FIELD(int64_t, head_queued_at);    /* when the first pending marker was queued */
  SW_FIELD(int64_t, head_seen_at);      /* when the first pending marker was last polled as pending */
  SW_FIELD(int64_t, moved_at);          /* when a marker was last observed to have completed */

  SW_FIELD(uint64_t, generation); /* timestamp; older references to this entry refer to another stream */
  SW_FIELD(uint64_t, first_sequence_number);
  SW_FIELD(uint64_t, overflow_start_index); /* the index of the first operation in the overflow buffer */
  SW_FIELD(uint32_t, number);               /* 1-based, in order of first use */
  SW_ALIGNED_FIELD(struct sw_op, ops, [SW_OP_RING_SIZE]);
};

/* Assigned to a stream with a deep queue, for the incomplete operations that are evicted from its ring. */
SW_STRUCT(sw_overflow_buffer) { SW_ALIGNED_FIELD(struct sw_op, ops, [SW_OVERFLOW_BUFFER_SIZE]); };

SW_STRUCT(sw_collective) {
  SW_FIELD(uint64_t, name);
  SW_FIELD(int32_t, is_graph); /* if set, `name` lists the graph's collectives */
};

SW_STRUCT(sw_launches) {
  SW_FIELD(int32_t, blocking); /* CUDA_LAUNCH_BLOCKING=1: a launch returns when its kernel has completed */
  SW_FIELD(int64_t,
           head_age_ns); /* set by the watchdog: nanoseconds since the oldest head made progress; 0 if there is none */
  SW_FIELD(uint64_t, collective_count); /* NCCL kernels launched, including those in graphs */
  SW_FIELD(uint64_t, entry_count);      /* entries written to the ring buffer recent_collectives */
  SW_FIELD(struct sw_collective, recent_collectives, [SW_COLLECTIVE_HISTORY_LENGTH]);
};

SW_STRUCT(sw_callback) {
  SW_FIELD(uint64_t, end_timestamp); /* 0 until the call that enqueued the callback has returned */
  SW_FIELD(uint32_t, reference_count);
  SW_FIELD(uint16_t, stream);
  SW_FIELD(uint16_t, unused);
};

#endif
