#ifndef SW_REPORTER_CLIENT_H
#define SW_REPORTER_CLIENT_H

#include "record/record.h"
#include "util/wakeup.h"

/* The functions through which the core uses a JVM in this process. jvm.c implements them. */
struct sw_jvm_callbacks {
  int (*serve_requests)(int requests); /* attaches the thread and runs the Java reporter; negative on failure */
  void (*detach_thread)(void);
  uint64_t (*get_jni_env)(void); /* returns the calling thread's JNIEnv, or 0 */
  bool (*is_main_thread)(void);
};

void sw_reporter_set_jvm(const struct sw_jvm_callbacks *java);
bool sw_reporter_has_jvm(void);

/* Routes all later requests to the helper, because the JVM has crashed or been destroyed. Signal-safe. */
void sw_reporter_disable_jvm(void);

/* Stores the calling thread's JNIEnv, and the name of the main thread, in its new `slot`. */
void sw_identify_java_thread(struct sw_thread *slot);

/* Sends `requests`, a bit set of SW_REQUEST_*, to the JVM if there is one, and otherwise to the helper. Signal-safe. */
void sw_send_reporter_request(int requests);

/* Returns the JVM's last response, a bit set of SW_RESPONSE_*. */
int sw_get_reporter_response(void);

/* Returns and clears the response to SW_REQUEST_CLASSIFICATION; returns -1 if there is none. */
int sw_take_classification(void);
bool sw_was_classified_in_process(void);

/* Requests deletion of the snapshot that SW_REQUEST_SNAPSHOT wrote, because the rank has made progress. */
void sw_discard_snapshot(void);

/* Watchdog thread: requests reports for the first `logged_count` incidents, and detects an unresponsive JVM. */
void sw_poll_reporter(int64_t now, uint32_t logged_count);

bool sw_reporter_is_busy(void);

/* Returns true if the JVM has an outstanding request and has used no CPU time on it for SW_JVM_RESPONSE_TIMEOUT. */
bool sw_is_jvm_unresponsive(void);

/* Returns true once every report has been written or has failed, and on-incident has run. Signal-safe. */
bool sw_reporter_is_done(void);

/* Returns the maximum time in nanoseconds that a termination waits for sw_reporter_is_done. */
int64_t sw_get_report_timeout_ns(void);

/* Waits for sw_reporter_is_done, up to the report timeout, and then flushes the log. Signal-safe. */
void sw_wait_for_reports(void);

/* Returns true while a thread of the job is blocked in sw_wait_for_reports. */
bool sw_is_job_waiting_for_report(void);

/* Call before the JVM exits: waits up to SW_JVM_DETACH_TIMEOUT for the reporter thread to detach. */
void sw_detach_reporter(void);

/*
 * Serves requests on the thread that may attach to the JVM. Returns when an exit is requested and there is no JVM to
 * perform it.
 */
void sw_serve_reporter_requests(void);

/* The following declarations are for the thread that runs the helper and on-incident. */
extern struct sw_wakeup sw_helper_wakeup;
int sw_dequeue_helper_requests(void);
bool sw_take_discard_request(void);
void sw_complete_helper_requests(int requests, bool succeeded);
int sw_get_active_helper_requests(void); /* any thread */

/* Returns the path of the next report for which on-incident has not run, or NULL. */
char *sw_get_next_report_to_notify(void);
void sw_complete_notification(void);

#endif
