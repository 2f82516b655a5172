#ifndef SW_WAKEUP_H
#define SW_WAKEUP_H

#include "util/base.h"

struct sw_wakeup {
  int pending;
};

void sw_signal_wakeup(struct sw_wakeup *wakeup);

/* Blocks until sw_signal_wakeup has been called on `wakeup` since the previous return, or until timeout_ns has elapsed.
 */
void sw_wait_for_wakeup(struct sw_wakeup *wakeup, int64_t timeout_ns);

static inline void sw_wait_without_timeout(struct sw_wakeup *wakeup) { sw_wait_for_wakeup(wakeup, INT64_MAX); }

void sw_sleep_ns(int64_t duration_ns);

/* Waits until condition() returns true, for at most timeout_ns. */
void sw_wait_until(bool (*condition)(void), int64_t timeout_ns);

#endif
