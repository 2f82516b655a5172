/*
 * Decides where a marker cannot add a dependency between streams. Job threads; not signal-safe.
 *
 * An event on the legacy stream is a barrier between the blocking streams, and an event on a blocking stream waits for
 * the legacy stream. An operation that reaches the GPU has the same dependencies, but the driver skips an empty
 * operation. A marker is therefore recorded only if one of the two functions below returns true; an unrecognized
 * operation gets no marker.
 */
#ifndef SW_MARKER_ORDER_H
#define SW_MARKER_ORDER_H

#include "probe/streams.h"

/* Returns true if the arguments of a successful copy, set or other non-launch call show that it queued work. */
bool sw_call_has_work(const struct sw_binding *binding, const sw_word *arguments);

/* Returns true if an event on the thread's selected stream would have no implicit dependency on another stream. */
bool sw_stream_is_uncoupled(const struct sw_thread_context *thread_context);

#endif
