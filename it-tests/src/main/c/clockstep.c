/*
 * Preloaded library that adds one day to the wall clock during odd seconds, so the clock steps forward or back every
 * second.
 */
#include <dlfcn.h>
#include <time.h>

int clock_gettime(clockid_t clock_id, struct timespec *timestamp) {
  static int (*next_clock_gettime)(clockid_t, struct timespec *);
  if (!next_clock_gettime) next_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
  int result = next_clock_gettime(clock_id, timestamp);
  if (!result && (clock_id == CLOCK_REALTIME || clock_id == CLOCK_REALTIME_COARSE))
    timestamp->tv_sec += timestamp->tv_sec % 2 * 86400;
  return result;
}
