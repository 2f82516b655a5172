/* Token-bucket rate limiter. Used only by the thread that owns the limiter; signal-safe. */
#ifndef SW_RATE_LIMITER_H
#define SW_RATE_LIMITER_H

#include "util/base.h"

/* Each acquired permit advances refilled_at_ns by its interval. The bucket is full again at that time. */
struct sw_rate_limiter {
  int64_t refilled_at_ns;
};

static inline int64_t sw_get_time_until_refilled(const struct sw_rate_limiter *limiter, int64_t now_ns) {
  return limiter->refilled_at_ns - now_ns;
}

static inline void sw_acquire_permit(struct sw_rate_limiter *limiter, int64_t now_ns, int64_t interval_ns) {
  limiter->refilled_at_ns = sw_max(limiter->refilled_at_ns, now_ns) + interval_ns;
}

#endif
