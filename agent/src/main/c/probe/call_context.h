#ifndef SW_CALL_CONTEXT_H
#define SW_CALL_CONTEXT_H

#include "probe/streams.h"

enum { SW_NO_RESULT = -1 }; /* the call was left by a Java exception or by longjmp */

/* The state of a call in progress. The driver probe or the JCuda probe sets the members from `binding` to `operand`. */
struct sw_call_context {
  const struct sw_binding *binding;
  enum sw_effect effect;
  sw_word *arguments; /* NULL if only the JCuda probe intercepts the call */
  sw_word stream;     /* the stream's handle */
  sw_word operand;    /* the handle of the kernel, event or context */

  struct sw_call_record *call_record;
  struct sw_stream *stream_entry;
  struct sw_packed_operation work;
  uint64_t begin_timestamp; /* logical timestamp */
  uint64_t initial_tail;    /* the stream's tail when the call began */
  uint32_t heartbeat_count; /* the watchdog's count when the call began */
  int callback;
  bool needs_enclosing_markers; /* markers precede and follow the operation, regardless of the rate limit */
  bool graph_has_work;
};

#endif
