/* Tracks each thread's current context and that context's GPU. Job threads; not signal-safe. */
#include "probe/contexts.h"

#include <pthread.h>

enum { ATTRIBUTE_MAJOR = 75, ATTRIBUTE_MINOR = 76, ATTRIBUTE_PAGEABLE_MEMORY_ACCESS = 88, ATTRIBUTE_MPS_ENABLED = 133 };

static uint64_t context_handles[SW_MAX_CONTEXTS];
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

static int get_device_attribute(const struct sw_driver *driver, int attribute, int device) {
  int value;
  return driver->cuDeviceGetAttribute && !driver->cuDeviceGetAttribute(&value, attribute, device) ? value : -1;
}

static void record_gpu_properties(const struct sw_driver *driver, int device) {
  if (device < 0 || device >= SW_MAX_GPUS) return;
  struct sw_gpu *gpu = &sw_record->gpus[device];
  int32_t expected_state = 0;
  if (!COMPARE_EXCHANGE(gpu->init_state, &expected_state, -1)) return;
  int (*get_uuid)(uint8_t *, int) = driver->cuDeviceGetUuid_v2 ? driver->cuDeviceGetUuid_v2 : driver->cuDeviceGetUuid;
  if (get_uuid) get_uuid(gpu->uuid, device);
  if (driver->cuDeviceGetName) driver->cuDeviceGetName(gpu->name, sizeof gpu->name - 1, device);
  gpu->major = get_device_attribute(driver, ATTRIBUTE_MAJOR, device);
  gpu->minor = get_device_attribute(driver, ATTRIBUTE_MINOR, device);
  gpu->pageable_memory_access = get_device_attribute(driver, ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device);
  gpu->mps_enabled = get_device_attribute(driver, ATTRIBUTE_MPS_ENABLED, device);
  STORE_RELEASE(gpu->init_state, 1);
}

uint16_t sw_find_context(sw_word handle) {
  for (uint16_t i = 0; handle && i < SW_MAX_CONTEXTS; i++)
    if (LOAD_ACQUIRE(context_handles[i]) == handle) return i;
  return SW_NONE;
}

/*
 * Returns the index for `handle`, or SW_NONE if the table is full. An entry is reused only after its context was
 * destroyed: if two live contexts shared one, a wait for one would appear to cover the other's work, and could confirm
 * a false deadlock.
 */
static uint16_t add_context(sw_word handle, int device) {
  pthread_mutex_lock(&table_lock);
  uint16_t index = sw_find_context(handle);
  for (uint16_t i = 0; index == SW_NONE && i < SW_MAX_CONTEXTS; i++) {
    if (LOAD_RELAXED(context_handles[i])) continue;
    STORE_RELAXED(sw_record->contexts[i].gpu, device);
    STORE_RELEASE(context_handles[index = i], handle);
  }
  pthread_mutex_unlock(&table_lock);
  return index;
}

COLD uint16_t sw_query_current_context(struct sw_thread_context *thread_context, const struct sw_driver *driver) {
  sw_word handle = thread_context->context_handle = 0;
  if (!driver->cuCtxGetCurrent || driver->cuCtxGetCurrent(&handle) || !handle) return SW_NONE;
  uint16_t index = sw_find_context(handle);
  if (index == SW_NONE) {
    int device = -1;
    if (driver->cuCtxGetDevice && driver->cuCtxGetDevice(&device))
      return SW_NONE; /* the context is not initialized yet */
    record_gpu_properties(driver, device);
    index = add_context(handle, device);
  }
  thread_context->context_handle = handle;
  return thread_context->context = index;
}

void sw_remove_context(uint16_t index) { STORE_RELEASE(context_handles[index], 0); }
