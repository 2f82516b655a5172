#ifndef SW_CONTEXT_REGISTRY_H
#define SW_CONTEXT_REGISTRY_H

#include "hook/driver.h"

enum { SW_NO_DEVICE = -1 };

/* The green context of a stream for which cuStreamGetGreenCtx has failed. */
#define SW_UNKNOWN_GREEN_CONTEXT UINT64_MAX

/* The contexts whose destruction also destroys the events of a stream's markers. */
struct sw_event_owner {
  sw_word context;         /* the stream's context; 0 if there are no events */
  sw_word green_context;   /* the stream's green context, or 0 */
  sw_word primary_context; /* the primary context that green_context belongs to, or 0 */
  int device;
};

/* Fills in `owner` for `stream`, given the current context's `device`. Returns false if the driver gives no context. */
bool sw_get_event_owner(const struct sw_driver *driver, sw_word stream, int device, struct sw_event_owner *owner);

/* Returns true if an event created in the non-zero `current_context` can be recorded on the stream of `owner`. */
static inline bool sw_can_record_from(const struct sw_event_owner *owner, sw_word current_context) {
  return current_context == owner->context || current_context == owner->primary_context;
}

/* Returns true while a cuDevicePrimaryCtxRelease that may be the last is in progress on `device`. */
bool sw_is_last_release_pending(const struct sw_driver *driver, int device);

/* Returns true if the job holds at least one reference to the primary context of `device`. */
bool sw_is_primary_retained(const struct sw_driver *driver, int device);

static inline bool sw_is_tracked_device(int device) { return device >= 0 && device < SW_MAX_DEVICES; }

/* Registers a handle from cuGreenCtxCreate with its `device`, or one from cuCtxCreate with SW_NO_DEVICE. */
void sw_add_created_context(sw_word handle, int device);
void sw_remove_created_context(sw_word handle);

/* Returns the index of a registered `handle`, or a negative number. */
int sw_find_created_context(sw_word handle);

/* Returns SW_NO_DEVICE unless `green_context` is a registered green context. */
int sw_get_green_context_device(sw_word green_context);

/*
 * These functions count references to the primary context of `device`. The release function returns true if it may
 * have dropped the last reference.
 */
void sw_add_primary_reference(struct sw_driver *driver, int device);
bool sw_drop_primary_reference(struct sw_driver *driver, int device);

#endif
