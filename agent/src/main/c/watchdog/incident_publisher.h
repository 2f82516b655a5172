#ifndef SW_INCIDENT_PUBLISHER_H
#define SW_INCIDENT_PUBLISHER_H

#include "watchdog/deadlock_tracker.h"
#include "watchdog/host_hang_detector.h"
#include "watchdog/stall_detector.h"

/* Raises an incident for each new stall in `detector`, and closes those of recovered stalls. */
void sw_publish_stalls(struct sw_stall_detector *detector, int64_t now);

void sw_publish_deadlock(const struct sw_deadlock_result *result);

/* `detected_at` is the detection time of the open host hang, or SW_NEVER. */
void sw_publish_host_hang(const struct sw_host_hang_result *result, int64_t detected_at, int64_t now);

#endif
