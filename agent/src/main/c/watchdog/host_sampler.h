#ifndef SW_HOST_SAMPLER_H
#define SW_HOST_SAMPLER_H

#include "util/wakeup.h"
#include "watchdog/host_activity.h"

/* Watchdog thread: publishes its run time, with which samples are stamped, and returns the activity so far. */
const struct sw_host_activity *sw_host_sampler_synchronize(int64_t now);

/*
 * Watchdog thread: requests a sample every `interval` nanoseconds; SW_NEVER disables periodic sampling. If
 * `immediately` is true, also requests a sample now.
 */
void sw_host_sampler_request(int64_t interval, bool immediately);

/* Sampler thread: takes a sample if one is due, and returns the time until the next sample. Can block. */
int64_t sw_sample_host_if_due(void);
extern struct sw_wakeup sw_sampler_wakeup;

/* Any thread: returns true if the job has recently written in bulk or extended a data file. */
bool sw_is_job_saving(void);

/* Any thread; signal-safe: counts a send() or recv() of `bytes`, which /proc/PID/io does not include. */
void sw_count_socket_transfer(bool sent, int64_t bytes);

/*
 * Any thread: excludes the usage of Stallwatch's subprocess `pid` and its descendants. Pass 0 after the subprocess has
 * exited.
 */
void sw_set_internal_child(int pid);

#endif
