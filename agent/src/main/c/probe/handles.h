/*
 * Lock-free hash table lookup of driver handles. Any thread; signal-safe. Each handle maps to one bucket of eight
 * entries, so a full table evicts old handles and never grows.
 */
#ifndef SW_HANDLES_H
#define SW_HANDLES_H

#include "util/base.h"

enum { SW_HASH_BUCKET_SIZE = 8 };

/*
 * Handles are aligned addresses with identical low bits. Multiplication by 2^64 divided by the golden ratio mixes the
 * bits.
 */
static inline size_t sw_hash_handle(uint64_t handle) { return (size_t)(handle * 0x9e3779b97f4a7c15ULL >> 40); }

/* Returns the first index of the bucket for `handle`. `size` is a power of two. */
static inline size_t sw_get_bucket_start(size_t size, uint64_t handle) {
  return sw_hash_handle(handle) & (size - SW_HASH_BUCKET_SIZE);
}

/* Returns the index of `handle` in `keys`, or -1. */
static inline int sw_find_handle(const uint64_t *keys, size_t size, uint64_t handle) {
  size_t bucket_start = sw_get_bucket_start(size, handle);
  for (size_t i = bucket_start; i < bucket_start + SW_HASH_BUCKET_SIZE; i++)
    if (LOAD_ACQUIRE(keys[i]) == handle) return handle ? (int)i : -1;
  return -1;
}

/*
 * Reserves an index for a `handle` that is not in `keys`: a free index, or else the one with the minimum
 * get_eviction_rank(index). The caller initializes the entry, and then publishes it with STORE_RELEASE(keys[index],
 * handle).
 */
static inline int sw_reserve_handle(uint64_t *keys, size_t size, uint64_t handle,
                                    int64_t (*get_eviction_rank)(size_t)) {
  const uint64_t reserved = UINT64_MAX;
  size_t bucket_start = sw_get_bucket_start(size, handle);
  for (;;) {
    size_t best_index = bucket_start;
    int64_t min_rank = INT64_MAX;
    for (size_t i = bucket_start; i < bucket_start + SW_HASH_BUCKET_SIZE; i++) {
      uint64_t key = LOAD_RELAXED(keys[i]);
      /* Free entries rank before all used entries. */
      int64_t rank = key == reserved ? INT64_MAX : get_eviction_rank(i) + (key ? INT64_MAX / 2 : 0);
      if (rank < min_rank) min_rank = rank, best_index = i;
    }
    uint64_t key = LOAD_RELAXED(keys[best_index]);
    if (key != reserved && COMPARE_EXCHANGE(keys[best_index], &key, reserved)) return (int)best_index;
  }
}

static inline void sw_remove_handle(uint64_t *keys, size_t size, uint64_t handle) {
  int index = sw_find_handle(keys, size, handle);
  if (index >= 0) COMPARE_EXCHANGE(keys[index], &handle, 0);
}

#endif
