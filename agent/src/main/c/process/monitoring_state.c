/* Defines sw_monitoring; see monitoring_state.h. Any thread; signal-safe. */
#include "process/monitoring_state.h"

struct sw_monitoring sw_monitoring = {.lock = PTHREAD_MUTEX_INITIALIZER};
