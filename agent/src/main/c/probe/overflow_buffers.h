#ifndef SW_OVERFLOW_BUFFERS_H
#define SW_OVERFLOW_BUFFERS_H

#include "probe/operations.h"

/*
 * Copies `op`, which is about to be evicted from the ring of `stream`, to an overflow buffer unless it has completed.
 */
void sw_spill_operation(struct sw_stream *stream, const struct sw_op *op);

#endif
