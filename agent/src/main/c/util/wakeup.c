/*
 * Wakes a sleeping thread. Any thread; signal-safe. Uses a futex, because the timed wait of a semaphore uses the wall
 * clock, which can jump.
 */
#include "util/wakeup.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

void sw_signal_wakeup(struct sw_wakeup *wakeup) {
  if (!ATOMIC_EXCHANGE(wakeup->pending, 1)) syscall(SYS_futex, &wakeup->pending, FUTEX_WAKE_PRIVATE, 1);
}

void sw_wait_for_wakeup(struct sw_wakeup *wakeup, int64_t timeout_ns) {
  struct timespec relative_timeout = {timeout_ns / NS_PER_SECOND, timeout_ns % NS_PER_SECOND};
  if (!LOAD_ACQUIRE(wakeup->pending)) syscall(SYS_futex, &wakeup->pending, FUTEX_WAIT_PRIVATE, 0, &relative_timeout);
  ATOMIC_EXCHANGE(wakeup->pending, 0);
}

void sw_sleep_ns(int64_t duration_ns) { sw_wait_for_wakeup(&(struct sw_wakeup){0}, duration_ns); }

void sw_wait_until(bool (*condition)(void), int64_t timeout_ns) {
  /* Counts sleep intervals instead of reading the clock, so that a suspension does not consume timeout_ns. */
  for (; timeout_ns > 0 && !condition(); timeout_ns -= NS_PER_MS) sw_sleep_ns(NS_PER_MS);
}
