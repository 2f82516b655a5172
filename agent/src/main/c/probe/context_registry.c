/*
 * Tracks the contexts that the job has created, and its references to primary contexts. Job threads; not signal-safe.
 *
 * The driver does not report a primary context's reference count. The count here is a lower bound: it rises after a
 * retain has succeeded and falls before a release begins. A context of unknown origin is treated as a primary one.
 */
#include "probe/context_registry.h"

#include "probe/handles.h"

enum { CREATED_CONTEXT_CAPACITY = 1024 };

/* The live handles from cuGreenCtxCreate, each with its device, and from cuCtxCreate, each with SW_NO_DEVICE. */
static uint64_t created_handles[CREATED_CONTEXT_CAPACITY];
static int created_devices[CREATED_CONTEXT_CAPACITY];

static int64_t get_eviction_rank(size_t index) { return (int64_t)index; }

int sw_find_created_context(sw_word handle) {
  return sw_find_handle(created_handles, CREATED_CONTEXT_CAPACITY, handle);
}

void sw_remove_created_context(sw_word handle) { sw_remove_handle(created_handles, CREATED_CONTEXT_CAPACITY, handle); }

void sw_add_created_context(sw_word handle, int device) {
  sw_remove_created_context(handle);
  int index = sw_reserve_handle(created_handles, CREATED_CONTEXT_CAPACITY, handle, get_eviction_rank);
  STORE_RELAXED(created_devices[index], device);
  STORE_RELEASE(created_handles[index], handle);
}

int sw_get_green_context_device(sw_word green_context) {
  int index = sw_find_created_context(green_context);
  return index < 0 ? SW_NO_DEVICE : LOAD_RELAXED(created_devices[index]);
}

bool sw_is_primary_retained(const struct sw_driver *driver, int device) {
  return sw_is_tracked_device(device) && __atomic_load_n(&driver->primaries[device].reference_count, __ATOMIC_SEQ_CST);
}

bool sw_is_last_release_pending(const struct sw_driver *driver, int device) {
  return sw_is_tracked_device(device) && !sw_is_primary_retained(driver, device) &&
         __atomic_load_n(&driver->primaries[device].pending_release_count, __ATOMIC_SEQ_CST);
}

void sw_add_primary_reference(struct sw_driver *driver, int device) {
  if (sw_is_tracked_device(device)) __atomic_add_fetch(&driver->primaries[device].reference_count, 1, __ATOMIC_SEQ_CST);
}

bool sw_drop_primary_reference(struct sw_driver *driver, int device) {
  if (!sw_is_tracked_device(device)) return true;
  int *count = &driver->primaries[device].reference_count, old_count = LOAD_RELAXED(*count);
  while (old_count &&
         !__atomic_compare_exchange_n(count, &old_count, old_count - 1, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
    continue;
  return old_count <= 1;
}

bool sw_get_event_owner(const struct sw_driver *driver, sw_word stream, int device, struct sw_event_owner *owner) {
  *owner = (struct sw_event_owner){.device = device};
  if (driver->cuStreamGetCtx(stream, &owner->context)) return false;
  if (driver->cuStreamGetGreenCtx && driver->cuStreamGetGreenCtx(stream, &owner->green_context))
    owner->green_context = SW_UNKNOWN_GREEN_CONTEXT;
  else if (sw_is_tracked_device(device) && sw_get_green_context_device(owner->green_context) == device)
    owner->primary_context = LOAD_RELAXED(driver->primaries[device].handle);
  return true;
}
