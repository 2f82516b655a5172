/* Determines which contexts a driver call may destroy, and destroys their markers first. Job threads; not signal-safe.
 */
#include "probe/context_lifetime.h"

#include "probe/context_registry.h"
#include "probe/markers.h"

/* The filters for sw_destroy_markers. */

static bool matches_any(const struct sw_event_owner *owner, sw_word unused) { return (void)owner, (void)unused, true; }

static bool matches_device(const struct sw_event_owner *owner, sw_word device) {
  return owner->device == (int)device || owner->device == SW_NO_DEVICE;
}

static bool matches_primary_context(const struct sw_event_owner *owner, sw_word device) {
  return matches_device(owner, device) && (owner->green_context || sw_find_created_context(owner->context) < 0);
}

static bool matches_green_context(const struct sw_event_owner *owner, sw_word green_context) {
  return owner->green_context == green_context || owner->green_context == SW_UNKNOWN_GREEN_CONTEXT;
}

static void release_primary_context(struct sw_driver *driver, int device) {
  if (sw_drop_primary_reference(driver, device)) sw_destroy_markers(matches_primary_context, (sw_word)device);
}

/* A green context holds a reference to its primary context. */
static void destroy_green_context(struct sw_driver *driver, sw_word green_context) {
  int device = sw_get_green_context_device(green_context);
  if (device == SW_NO_DEVICE) {
    for (int i = 0; i < SW_MAX_DEVICES; i++) sw_drop_primary_reference(driver, i);
    return sw_destroy_markers(matches_any, 0);
  }
  sw_destroy_markers(matches_green_context, green_context);
  release_primary_context(driver, device);
}

/* A release can be as frequent as a copy, so it does not suspend markers unless it may be the last. */
static bool is_tracked_release(const struct sw_binding *binding, const sw_word *arguments) {
  return binding->effect == SW_EFFECT_RELEASE_PRIMARY && sw_is_tracked_device((int)arguments[0]);
}

void sw_begin_context_call(const struct sw_binding *binding, const sw_word *arguments) {
  if (!sw_may_destroy_context(binding->effect)) return;
  struct sw_driver *driver = binding->driver;
  sw_word handle = arguments[0];
  int device = (int)arguments[0];
  if (is_tracked_release(binding, arguments))
    __atomic_add_fetch(&driver->primaries[device].pending_release_count, 1, __ATOMIC_SEQ_CST);
  else
    sw_suspend_markers();
  switch (binding->effect) {
    case SW_EFFECT_RELEASE_PRIMARY: return release_primary_context(driver, device);
    case SW_EFFECT_RESET_DEVICE:
      if (sw_is_tracked_device(device)) STORE_RELAXED(driver->primaries[device].reference_count, 0);
      return sw_destroy_markers(matches_device, (sw_word)device);
    case SW_EFFECT_DESTROY_GREEN: destroy_green_context(driver, handle); break;
    case SW_EFFECT_DESTROY_CONTEXT: sw_destroy_markers(handle ? sw_can_record_from : matches_any, handle); break;
    default: sw_destroy_markers(matches_any, 0);
  }
  sw_remove_created_context(handle);
}

static void record_retain(struct sw_driver *driver, sw_word context, int device) {
  sw_remove_created_context(context);
  if (sw_is_tracked_device(device)) STORE_RELAXED(driver->primaries[device].handle, context);
  sw_add_primary_reference(driver, device);
}

void sw_end_context_call(const struct sw_binding *binding, const sw_word *arguments, int result) {
  struct sw_driver *driver = binding->driver;
  if (is_tracked_release(binding, arguments))
    __atomic_sub_fetch(&driver->primaries[(int)arguments[0]].pending_release_count, 1, __ATOMIC_SEQ_CST);
  else if (sw_may_destroy_context(binding->effect))
    sw_resume_markers();
  if (result) return;
  const sw_word *created_handle = (const sw_word *)arguments[0];
  switch (binding->effect) {
    case SW_EFFECT_RETAIN_PRIMARY: return record_retain(driver, *created_handle, (int)arguments[1]);
    case SW_EFFECT_CREATE_CONTEXT: return sw_add_created_context(*created_handle, SW_NO_DEVICE);
    case SW_EFFECT_CREATE_GREEN:
      sw_add_created_context(*created_handle, (int)arguments[2]);
      return sw_add_primary_reference(driver, (int)arguments[2]);
    default: return;
  }
}
