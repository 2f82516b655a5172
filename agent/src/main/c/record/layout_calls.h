/*
 * The part of the record's layout that describes each monitored call's effect and each result's severity. See
 * layout.h.
 */
#ifndef SW_LAYOUT_CALLS_H
#define SW_LAYOUT_CALLS_H

#include <stdint.h>

#include "record/layout_macros.h"

SW_CONSTANTS() {
  SW_VALUE(SW_MAX_CALLS, 288)
  SW_VALUE(SW_MAX_RESULTS, 128)
};

SW_ENUM(sw_group) {
  SW_NAMED_ITEM(SW_GROUP_LAUNCH, "launch")
  SW_NAMED_ITEM(SW_GROUP_SYNC, "sync")
  SW_NAMED_ITEM(SW_GROUP_COPY, "copy")
  SW_NAMED_ITEM(SW_GROUP_MEMORY, "memory")
  SW_NAMED_ITEM(SW_GROUP_SETUP, "setup")
  SW_ITEM(SW_GROUPS)
};

/* Bit flags in the upper byte of a call's effect. */
SW_CONSTANTS() {
  SW_VALUE(SW_FLAG_ENQUEUE, 1 << 8) /* enqueues an operation in a stream */
  SW_VALUE(SW_FLAG_LAUNCH, 1 << 9)  /* the operation runs code: a kernel, a graph or a host callback */
  SW_VALUE(SW_FLAG_KERNEL, 1 << 10) /* the operation is a single named kernel */
  SW_VALUE(SW_FLAG_HOST_CALLBACK, 1 << 11)
  SW_VALUE(SW_FLAG_WAIT, 1 << 12)    /* waits for previously queued work */
  SW_VALUE(SW_FLAG_POLL, 1 << 13)    /* only queries whether that work has completed */
  SW_VALUE(SW_FLAG_EVENT, 1 << 14)   /* an event identifies the awaited work */
  SW_VALUE(SW_FLAG_UNTIMED, 1 << 15) /* not a GPU call; wrapped only to keep the probe's state current */
};

/* The table in CallTable.java assigns an effect to each call. The low byte distinguishes effects with equal flags. */
SW_ENUM(sw_effect) {
  SW_VALUE(SW_EFFECT_NONE, 0)
  SW_VALUE(SW_EFFECT_KERNEL, SW_FLAG_ENQUEUE | SW_FLAG_LAUNCH | SW_FLAG_KERNEL)
  SW_VALUE(SW_EFFECT_KERNEL_EX, SW_EFFECT_KERNEL | 1)
  SW_VALUE(SW_EFFECT_KERNEL_LEGACY, SW_EFFECT_KERNEL | 2)
  SW_VALUE(SW_EFFECT_GRAPH, SW_FLAG_ENQUEUE | SW_FLAG_LAUNCH)
  SW_VALUE(SW_EFFECT_HOST_FUNCTION, SW_FLAG_ENQUEUE | SW_FLAG_LAUNCH | SW_FLAG_HOST_CALLBACK)
  SW_VALUE(SW_EFFECT_STREAM_CALLBACK, SW_EFFECT_HOST_FUNCTION | 1)
  SW_VALUE(SW_EFFECT_ENQUEUE, SW_FLAG_ENQUEUE)
  SW_VALUE(SW_EFFECT_RECORD_EVENT, SW_FLAG_ENQUEUE | 1)
  SW_VALUE(SW_EFFECT_AFTER_EVENT, SW_FLAG_ENQUEUE | 2)
  SW_VALUE(SW_EFFECT_AFTER_VALUE,
           SW_FLAG_ENQUEUE | 3) /* blocks the stream until a memory word or a semaphore changes */
  SW_VALUE(SW_EFFECT_WAIT_STREAM, SW_FLAG_WAIT)
  SW_VALUE(SW_EFFECT_WAIT_CONTEXT, SW_FLAG_WAIT | 1)
  SW_VALUE(SW_EFFECT_COPY_IN, SW_FLAG_WAIT | 2)
  SW_VALUE(SW_EFFECT_COPY_OUT, SW_FLAG_WAIT | 3)
  SW_VALUE(SW_EFFECT_WAIT_EVENT, SW_FLAG_WAIT | SW_FLAG_EVENT)
  SW_VALUE(SW_EFFECT_POLL_STREAM, SW_FLAG_WAIT | SW_FLAG_POLL)
  SW_VALUE(SW_EFFECT_POLL_EVENT, SW_FLAG_WAIT | SW_FLAG_POLL | SW_FLAG_EVENT)
  SW_VALUE(SW_EFFECT_INIT, 1)
  SW_VALUE(SW_EFFECT_CREATE_STREAM, 2)
  SW_VALUE(SW_EFFECT_DESTROY_STREAM, 3)
  SW_VALUE(SW_EFFECT_DESTROY_EVENT, 4)
  SW_VALUE(SW_EFFECT_INVALIDATE_EVENT, 5) /* records the event on a target other than a stream */
  SW_VALUE(SW_EFFECT_DESTROY_CONTEXT, 6)
  SW_VALUE(SW_EFFECT_BEGIN_CAPTURE, 7)
  SW_VALUE(SW_EFFECT_END_CAPTURE, 8)
  SW_VALUE(SW_EFFECT_NAME_KERNEL, 9)
  SW_VALUE(SW_EFFECT_ALIAS_KERNEL, 10)
  SW_VALUE(SW_EFFECT_UNLOAD, 11)
  SW_VALUE(SW_EFFECT_LOAD, 12)                /* may load code, which waits for running kernels */
  SW_VALUE(SW_EFFECT_RESET_DEVICE, 13)        /* destroys a device's primary context */
  SW_VALUE(SW_EFFECT_DESTROY_ANY_CONTEXT, 14) /* may destroy a context that its arguments do not name */
  SW_VALUE(SW_EFFECT_NAME_GRAPH, 15)
  SW_VALUE(SW_EFFECT_DESTROY_GRAPH, 16) /* destroys an executable graph */
  SW_VALUE(SW_EFFECT_UPDATE_GRAPH, 17)  /* changes a graph's kernels, but not its topology */
  SW_VALUE(SW_EFFECT_CREATE_CONTEXT, 18)
  SW_VALUE(SW_EFFECT_RETAIN_PRIMARY, 19)
  SW_VALUE(SW_EFFECT_RELEASE_PRIMARY, 20) /* destroys the primary context if it drops the last reference */
  SW_VALUE(SW_EFFECT_CREATE_GREEN, 21)
  SW_VALUE(SW_EFFECT_DESTROY_GREEN, 22)
  SW_VALUE(SW_EFFECT_SWITCH_CONTEXT, SW_FLAG_UNTIMED)
  SW_VALUE(SW_EFFECT_SYMBOL_LOOKUP, SW_FLAG_UNTIMED | 1)
};

/* Bit N is set if a call whose effect has the code N may load code, which waits for running kernels. */
SW_CONSTANTS() {
  SW_VALUE(SW_CODE_LOADING_EFFECTS, 1 << SW_EFFECT_LOAD | 1 << SW_EFFECT_NAME_KERNEL | 1 << SW_EFFECT_ALIAS_KERNEL)
};

SW_ENUM(sw_severity) {
  SW_NAMED_ITEM(SW_SEVERITY_HARMLESS, "harmless")
  SW_NAMED_ITEM(SW_SEVERITY_REJECTED, "refused")
  SW_NAMED_ITEM(SW_SEVERITY_PROGRAM, "program")
  SW_NAMED_ITEM(SW_SEVERITY_HARDWARE, "hardware")
};

SW_STRUCT(sw_call) {
  SW_FIELD(char, name, [48]);
  SW_FIELD(int64_t, timeout_ns);
  SW_FIELD(uint16_t, effect);
  SW_FIELD(uint8_t, group);
  SW_FIELD(uint8_t, has_explicit_timeout); /* the user configured a timeout for this specific call */
  SW_FIELD(uint8_t, max_version);          /* the highest _vN suffix with known arguments; 0 for JCuda-only calls */
  SW_FIELD(uint8_t, wide);                 /* takes more than eight arguments */
  SW_FIELD(int8_t, stream_arg);
  SW_FIELD(int8_t, stream_arg2); /* argument index in version 2 and later (stream_arg: version 1), or -1 */
  SW_FIELD(int8_t, text_arg);    /* index of a symbol or file name to log on failure, or -1 */
  SW_FIELD(int8_t, size_arg);    /* argument index of the first size or its descriptor; -1 if unknown */
  SW_FIELD(uint8_t, size_count); /* number of consecutive sizes; the operation is empty if any is 0 */
  SW_FIELD(uint8_t, size_index); /* index of the first size in the descriptor, in 64-bit words; else 0 */
};

SW_STRUCT(sw_result) {
  SW_FIELD(int32_t, code);
  SW_FIELD(int32_t, severity);
  SW_FIELD(char, name, [56]);
};

#endif
