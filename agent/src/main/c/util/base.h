/* Atomic operations and clock functions. Any thread; signal-safe. */
#ifndef SW_BASE_H
#define SW_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define LOAD_RELAXED(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define STORE_RELAXED(variable, value) __atomic_store_n(&(variable), (value), __ATOMIC_RELAXED)
#define LOAD_ACQUIRE(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE_RELEASE(variable, value) __atomic_store_n(&(variable), (value), __ATOMIC_RELEASE)
#define ATOMIC_ADD(variable, value) __atomic_add_fetch(&(variable), (value), __ATOMIC_ACQ_REL)
#define ATOMIC_EXCHANGE(variable, value) __atomic_exchange_n(&(variable), (value), __ATOMIC_ACQ_REL)
#define COMPARE_EXCHANGE(variable, expected, value) \
  __atomic_compare_exchange_n(&(variable), (expected), (value), false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define INLINE static inline __attribute__((always_inline))
#define COLD __attribute__((cold, noinline))
#define EXPORT __attribute__((visibility("default")))

#define NS_PER_MS 1000000LL
#define NS_PER_SECOND (1000 * NS_PER_MS)
#define SW_HEARTBEAT_INTERVAL_NS (100 * NS_PER_MS) /* maximum interval between two watchdog polls */

static inline int64_t sw_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t sw_max(int64_t a, int64_t b) { return a > b ? a : b; }

/*
 * The state that every driver call reads, in one cache line. The driver evicts the probe from the CPU caches between
 * calls, so the probe's cost depends mostly on the number of cache lines and pages that it accesses.
 */
extern struct sw_hot_state {
  _Alignas(64) int (*read_clock)(clockid_t, struct timespec *);
  uint64_t logical_clock;      /* orders stream operations; see streams.c */
  uint64_t last_end_timestamp; /* the greatest logical timestamp at which an operation ended */
  uint32_t heartbeat_count;    /* a change during a call detects a long call without a second clock read */
  uint32_t cache_epoch;        /* incremented to invalidate each thread's cached stream and kernel */
  int pending_callback_count;  /* host callbacks that are queued or running */
  int active_capture_count;    /* streams that are being captured into graphs */
} sw_hot_state;

static inline int64_t sw_read_clock_ns(clockid_t clock) {
  struct timespec time_value;
  return sw_hot_state.read_clock(clock, &time_value) ? 0 : time_value.tv_sec * NS_PER_SECOND + time_value.tv_nsec;
}

static inline int64_t sw_get_time_ns(void) { return sw_read_clock_ns(CLOCK_MONOTONIC); }

/* Returns the monotonic time. It lags sw_get_time_ns by up to one scheduler tick, and is several times cheaper to read.
 */
static inline int64_t sw_get_coarse_time_ns(void) {
  struct timespec time_value;
  sw_hot_state.read_clock(CLOCK_MONOTONIC_COARSE, &time_value); /* cannot fail for this clock */
  return time_value.tv_sec * NS_PER_SECOND + time_value.tv_nsec;
}

#endif
