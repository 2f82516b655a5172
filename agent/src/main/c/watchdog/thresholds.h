/*
 * The watchdog's fixed timeouts and thresholds, each with what happens when it is reached. Durations
 * are in nanoseconds. The configurable timeouts are in struct sw_settings.
 */
#ifndef SW_THRESHOLDS_H
#define SW_THRESHOLDS_H

#include "util/base.h"

/* The poll loop: watchdog.c. It polls at least every SW_HEARTBEAT_INTERVAL_NS. */

/* Sleep that overruns by more than this is time in which the process could not run, and is not counted. */
#define SW_MAX_OVERSLEEP (20 * NS_PER_MS)
/* While a termination is due or in progress, the next poll follows after this interval. */
#define SW_TERMINATION_POLL_INTERVAL (10 * NS_PER_MS)
/* A thread that waits for a complete poll continues without one after this many sleeps of 1 ms. */
#define SW_POLL_WAIT_SLEEP_COUNT 1000
/*
 * While a wait is near its timeout, the driver is queried at this interval for whether cuda-checkpoint holds its lock.
 */
#define SW_CHECKPOINT_POLL_INTERVAL (250 * NS_PER_MS)

/* GPU waits: stream_progress.c, wait_timers.c, stall_detector.c. */

/* A call's start time is from the coarse clock. Work queued up to this long after it still counts as queued before. */
#define SW_COARSE_CLOCK_SLACK (20 * NS_PER_MS)
/* A marker that has not been read for this long no longer shows that its stream is busy: the reader thread hangs. */
#define SW_MARKER_STALE_TIMEOUT (500 * NS_PER_MS)
/* If the clock has advanced this much more than the run time, the process was suspended, and new waits start later. */
#define SW_MIN_SUSPENSION (SW_HEARTBEAT_INTERVAL_NS / 10)
/* A polling loop with no query for this long, or for twice its own period if that is longer, has ended. */
#define SW_POLLING_GAP_TIMEOUT NS_PER_SECOND
/* A thread that has waited this long counts as blocked in the driver. */
#define SW_BLOCKED_THREAD_AGE NS_PER_SECOND
/* After a stall has recovered, waits that were queued after it have this long to return before they count as stalls. */
#define SW_STALL_RECOVERY_DELAY (250 * NS_PER_MS)

/* Deadlocks: deadlock_tracker.c. */

/* Once a host callback and a wait have both lasted this long, a deadlock check is requested at this interval. */
#define SW_SLOW_CALLBACK_AGE (500 * NS_PER_MS)
/* After this long without GPU progress, deadlock checks begin. */
#define SW_DEADLOCK_CHECK_DELAY NS_PER_SECOND
/* Deadlock checks are repeated at this interval, also while a deadlock is open. */
#define SW_DEADLOCK_CHECK_INTERVAL (1500 * NS_PER_MS)

/* Host hangs: host_hang_detector.c, snapshot_timer.c. */

/*
 * With idle-timeout=auto, a pause is a host hang once it exceeds both `timeout` and the longest earlier pause by this
 * factor.
 */
#define SW_HOST_HANG_TIMEOUT_FACTOR 5
/* A pause is over if threads that have since stopped used this percentage of the host hang timeout as CPU time. */
#define SW_COMPUTATION_PERCENT 5
/*
 * The interval between the helper's classifications of a healthy job doubles up to this multiple of the host hang
 * timeout.
 */
#define SW_MAX_CLASSIFICATION_FACTOR 4
/* A rank without GPU progress for this many quarters of `timeout` writes a precautionary snapshot. */
#define SW_SNAPSHOT_DELAY_QUARTERS 3
/* The interval between such snapshots stops doubling at this many times `timeout`. */
#define SW_MAX_SNAPSHOT_INTERVAL_FACTOR 4

/* Host progress: host_sampler.c, host_activity.c, host_progress.c, resource_usage.c. */

/* The host is sampled at half of `timeout` within these bounds, and at the minimum while a termination is possible. */
#define SW_MIN_SAMPLING_INTERVAL (250 * NS_PER_MS)
#define SW_MAX_SAMPLING_INTERVAL (30 * NS_PER_SECOND)
/* The next sample is delayed by this many times the CPU time that the last one took. */
#define SW_SAMPLING_COST_FACTOR 20
/* No conclusion is drawn from a shorter span, in which a job that saves may not write at all. */
#define SW_MIN_SAMPLE_SPAN (200 * NS_PER_MS)
/* This many bytes of each write are not counted, so that log lines are not progress. */
#define SW_LOG_LINE_BYTES 512
/* Writes of this average size count as data even if they go to a log. */
#define SW_LARGE_BLOCK_BYTES (16 * 1024)
/* A thread that uses CPU time inside one write of this size is writing in bulk. */
#define SW_LARGE_WRITE_BYTES (64 * 1024)
/* Minimum rates of bulk writing and bulk reading. A monitor that reads /proc stays well below the read rate. */
#define SW_BULK_WRITE_BYTES_PER_SECOND (64 * 1024)
#define SW_BULK_READ_BYTES_PER_SECOND (1024 * 1024)
/* A job that uses this percentage of a core, and at least SW_MIN_BUSY_CPU_TIME in a span, is busy. */
#define SW_BUSY_CPU_PERCENT 5
#define SW_MIN_BUSY_CPU_TIME (20 * NS_PER_MS)
/* A job is also busy if it uses this percentage and was runnable in two consecutive spans: the node is contended. */
#define SW_CONTENDED_CPU_PERCENT 1
/* A thread that uses less CPU time than this for each GPU call only retries calls, and its CPU time is not counted. */
#define SW_MAX_CPU_TIME_PER_RETRY (10 * NS_PER_MS)
/* After this many consecutive classifications of busy threads as spinning, their CPU time is no longer progress. */
#define SW_SPIN_CONFIRMATION_COUNT 2
/* While only CPU usage defers a termination, a classification is requested at this interval. */
#define SW_SPIN_CHECK_INTERVAL (500 * NS_PER_MS)
/* After each result other than a spin, that interval doubles within these bounds. */
#define SW_MIN_SPIN_CHECK_BACKOFF (2 * NS_PER_SECOND)
#define SW_MAX_SPIN_CHECK_BACKOFF (60 * NS_PER_SECOND)

/* Termination: termination_policy.c, retry_detector.c, termination.c, reporter_client.c, dump.c. */

/* Computation and GPU calls count as current for `grace`, and writing for `exit-timeout`, within these bounds. */
#define SW_MIN_ACTIVITY_WINDOW NS_PER_SECOND
#define SW_MAX_CALL_WINDOW (10 * NS_PER_SECOND)
#define SW_MAX_WRITE_WINDOW (5 * NS_PER_SECOND)
/* Where a deferral is bounded, the job is terminated after this many times `exit-timeout`, despite its progress. */
#define SW_MAX_DEFERRAL_FACTOR 10
/* When host progress has deferred a termination for this long, the reason is logged. */
#define SW_DEFERRAL_LOG_DELAY NS_PER_SECOND
/* When no GPU call has been retried for this long after a fatal error, the series of retries is over. */
#define SW_RETRY_GAP_TIMEOUT (10 * NS_PER_SECOND)
/* Once this many polls have found new retries in one series, CPU usage no longer defers the termination. */
#define SW_MIN_RETRY_COUNT 3
/* A process that is still running this long after its SIGABRT handler returned has recovered. */
#define SW_ABORT_RECOVERY_DELAY NS_PER_SECOND
/* A stop signal after which a responsive JVM has not begun to exit for this long was handled by the job. */
#define SW_STOP_SIGNAL_TIMEOUT (3 * NS_PER_SECOND)
/* After an exit request or a stop signal, the state of the shutdown hooks is queried at this interval. */
#define SW_HOOKS_QUERY_INTERVAL (250 * NS_PER_MS)
/* An exit that is blocked in the driver this long after its shutdown hooks have finished is forced. */
#define SW_BLOCKED_EXIT_TIMEOUT NS_PER_SECOND
/*
 * A JVM whose reporter uses no CPU time on a request for this duration is unresponsive. The value exceeds the
 * reporter's longest sleep.
 */
#define SW_JVM_RESPONSE_TIMEOUT (1400 * NS_PER_MS)
/* The reporter thread detaches from the JVM after this long without a request. */
#define SW_JVM_DETACH_DELAY (2 * NS_PER_SECOND)
/* An exit continues if the reporter thread has not detached after this long. */
#define SW_JVM_DETACH_TIMEOUT (100 * NS_PER_MS)
/*
 * An exit or a termination continues without its report after this timeout; the second constant applies with
 * inspect=true.
 */
#define SW_REPORT_TIMEOUT (20 * NS_PER_SECOND)
#define SW_INSPECTION_REPORT_TIMEOUT (80 * NS_PER_SECOND)
/* A GPU dump whose file has not grown for this long is complete. */
#define SW_GPU_DUMP_QUIET_PERIOD (500 * NS_PER_MS)
/* If the GPU dump is not complete after this long, the job is terminated without it. */
#define SW_GPU_DUMP_TIMEOUT (10 * NS_PER_SECOND)

#endif
