/* Defines the shared hot-path state that the header declares. Any thread; signal-safe. */
#include "util/base.h"

struct sw_hot_state sw_hot_state = {.read_clock = clock_gettime, .logical_clock = 1};
