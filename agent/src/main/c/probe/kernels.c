/*
 * Maps kernel handles to names. The names are recorded in advance, because the driver returns none after a fault. Job
 * threads; not signal-safe.
 */
#include "probe/kernels.h"

#include <string.h>

#include "probe/handles.h"
#include "record/record.h"

enum { KERNEL_TABLE_SIZE = 32768 };

_Alignas(128) struct sw_kernel sw_kernels[KERNEL_TABLE_SIZE];
static _Alignas(64) uint64_t kernel_handles[KERNEL_TABLE_SIZE];
static uint16_t generation;

static int64_t get_eviction_rank(size_t index) { return (int64_t)LOAD_RELAXED(sw_kernels[index].name); }

int sw_find_kernel(sw_word handle) {
  /* With thousands of kernels, both tables miss the cache; the prefetch makes the misses overlap. */
  const struct sw_kernel *bucket = &sw_kernels[sw_get_bucket_start(KERNEL_TABLE_SIZE, handle)];
  __builtin_prefetch(bucket), __builtin_prefetch(bucket + SW_HASH_BUCKET_SIZE / 2);
  int index = sw_find_handle(kernel_handles, KERNEL_TABLE_SIZE, handle);
  if (index < 0) return -1;
  uint64_t name = LOAD_RELAXED(sw_kernels[index].name);
  bool is_current =
      LOAD_RELAXED(sw_kernels[index].generation) == LOAD_RELAXED(generation) && (!name || sw_is_name_valid(name));
  return LIKELY(is_current) ? index : -1;
}

int sw_find_graph(sw_word handle) { return sw_find_handle(kernel_handles, KERNEL_TABLE_SIZE, handle); }
void sw_remove_graph(sw_word handle) { sw_remove_handle(kernel_handles, KERNEL_TABLE_SIZE, handle); }

void sw_clear_graph_kernels(sw_word handle) {
  int index = sw_find_graph(handle);
  if (index < 0) return;
  STORE_RELAXED(sw_kernels[index].collective_count, 0);
  STORE_RELEASE(sw_kernels[index].name, 0);
}

static bool is_collective(const char *name) { return name && strstr(name, "nccl") && strstr(name, "Kernel_"); }

void sw_record_collectives(const struct sw_kernel *kernel, bool is_graph) {
  struct sw_launches *launches = &sw_record->launches;
  struct sw_collective *entry =
      &launches->recent_collectives[(ATOMIC_ADD(launches->entry_count, 1) - 1) % SW_COLLECTIVE_HISTORY_LENGTH];
  STORE_RELAXED(entry->is_graph, is_graph);
  STORE_RELAXED(entry->name, LOAD_RELAXED(kernel->name));
  ATOMIC_ADD(launches->collective_count, LOAD_RELAXED(kernel->collective_count));
}

int sw_set_kernel_name(sw_word handle, const char *name) {
  int index = sw_find_handle(kernel_handles, KERNEL_TABLE_SIZE, handle);
  bool is_known = index >= 0;
  if (!is_known) index = sw_reserve_handle(kernel_handles, KERNEL_TABLE_SIZE, handle, get_eviction_rank);
  struct sw_kernel *kernel = &sw_kernels[index];
  uint64_t previous_name = is_known ? LOAD_RELAXED(kernel->name) : 0;
  /* If an older driver returns no name, the name from the lookup that created the handle is retained. */
  if (!sw_is_name_valid(previous_name) || (name && strncmp(sw_get_name(previous_name), name, SW_MAX_NAME_BYTES - 1))) {
    STORE_RELEASE(kernel->name, name ? sw_store_name(name) : 0);
    STORE_RELAXED(kernel->site, 0);
    STORE_RELAXED(kernel->collective_count, is_collective(name));
    STORE_RELAXED(kernel->launched, false);
    if (is_known) ATOMIC_ADD(sw_hot_state.cache_epoch, 1);
  }
  STORE_RELAXED(kernel->generation, LOAD_RELAXED(generation));
  if (!is_known) STORE_RELEASE(kernel_handles[index], handle);
  return index;
}

COLD int sw_query_kernel_name(const struct sw_driver *driver, sw_word handle) {
  const char *name = NULL;
  bool has_name = (driver->cuFuncGetName && !driver->cuFuncGetName(&name, handle)) ||
                  (driver->cuKernelGetName && !driver->cuKernelGetName(&name, handle));
  return sw_set_kernel_name(handle, has_name ? name : NULL);
}

void sw_invalidate_kernel_names(void) { ATOMIC_ADD(generation, 1), ATOMIC_ADD(sw_hot_state.cache_epoch, 1); }
