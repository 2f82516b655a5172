#ifndef SW_INCIDENTS_H
#define SW_INCIDENTS_H

#include "record/record.h"
#include "util/wakeup.h"

/* Wakes the watchdog for an event that must be handled before its next scheduled poll. */
extern struct sw_wakeup sw_watchdog_wakeup;

/* Returns the number of logged incidents. Each logged incident requires a report. */
uint32_t sw_get_logged_incident_count(void);

/*
 * Records an incident. Unless the rate limit suppresses it, also logs "stallwatch: <kind>: <message>" and `details`.
 * Returns a copy of the stored incident. Several stalls can be open at once, and are identified by that copy; of every
 * other kind, at most one incident is open.
 */
struct sw_incident sw_raise_incident(struct sw_incident incident, const char *message, const char *details);

/* Makes `incident` the one that sw_get_latest_incident returns. That entry is outside the ring, so it is not evicted.
 */
void sw_retain_incident(const struct sw_incident *incident);

/* Returns the latest incident of `kind`. Its `number` is 0 if there has been none. */
struct sw_incident *sw_get_latest_incident(enum sw_kind kind);

bool sw_incident_is_open(enum sw_kind kind);

/* Logs `incident` if the rate limit has suppressed it so far and now allows it, or if `ignore_rate_limit`. */
void sw_log_pending_incident(struct sw_incident *incident, bool ignore_rate_limit);

/* Closes the latest incident of `kind`, and logs "stallwatch: recovered: <message>" if the incident was logged. */
void sw_close_latest_incident(enum sw_kind kind, const char *message);
void sw_close_incident(const struct sw_incident *incident, const char *message);

/* Appends the thread and GPU of `call_record` to `text`, for example ` on thread "main", GPU 0`. */
void sw_append_call_location(struct sw_string_buffer *text, int thread, const struct sw_call_record *call_record);

/*
 * Appends a line with the last kernels that `thread` launched or, if it launched none, those of the last thread that
 * did.
 */
void sw_append_recent_kernels(struct sw_string_buffer *text, int thread);

#endif
