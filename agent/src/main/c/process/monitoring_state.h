#ifndef SW_MONITORING_STATE_H
#define SW_MONITORING_STATE_H

#include <pthread.h>
#include <unistd.h>

#include "util/base.h"

/* Whether the core monitors this process. startup.c advances the state, and fork_handler.c turns it off in a child. */
extern struct sw_monitoring {
  enum { SW_MONITORING_UNSET, SW_MONITORING_READY, SW_MONITORING_ACTIVE, SW_MONITORING_OFF } state;
  pthread_mutex_t lock; /* serializes configuration and start-up */
  pid_t pid;            /* the monitored process; duplicates the record's pid, which a child cannot read */
} sw_monitoring;

/* Returns true if the calling process is monitored. A child of vfork() or _Fork() is not. Signal-safe. */
static inline bool sw_is_monitoring(void) {
  return LOAD_ACQUIRE(sw_monitoring.state) == SW_MONITORING_ACTIVE && sw_monitoring.pid == getpid();
}

#endif
