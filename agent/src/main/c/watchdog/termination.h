#ifndef SW_TERMINATION_H
#define SW_TERMINATION_H

#include "watchdog/termination_policy.h"
#include "watchdog/wait_timers.h"

/* The process-level functions that the watchdog calls. Set before the watchdog starts. */
extern struct sw_watchdog_callbacks { void (*set_stop_signal_handlers)(bool enabled); } sw_watchdog_callbacks;

/* These functions record events from other threads and signal handlers. All are signal-safe. */
void sw_set_exiting(bool is_exiting);
void sw_set_abort_signal(int signal);     /* the terminating signal; 0 after recovery */
void sw_record_abort_handler_entry(void); /* the job's handler runs, and may call longjmp */
void sw_record_stop_signal(int signal);
void sw_set_interactive(void);

/*
 * Records that Stallwatch has made the job's calls fail or raised an exception in it, so the job's exit code is
 * ignored.
 */
void sw_record_interference(bool left_driver);

/* Returns the process's exit code, given `job_exit_code`. Signal-safe. */
int sw_resolve_exit_code(int job_exit_code);

bool sw_is_termination_committed(void); /* Stallwatch has decided to terminate the job */
bool sw_has_shutdown_begun(void);       /* termination, a fatal error, abort() or the job's exit */

/* Watchdog thread: completes `input`, in which the detectors' results are already set. */
void sw_collect_termination_input(struct sw_policy_input *input, const struct sw_wait_summary *waits);

/*
 * Watchdog thread: executes the action that is due, and may not return. Returns true if the action has changed the
 * policy's input.
 */
bool sw_execute_decision(const struct sw_policy_input *input, const struct sw_policy_decision *decision);

/* Flushes the log, closes the record and exits with `exit_code`, without running exit handlers. Signal-safe. */
__attribute__((noreturn)) void sw_exit_immediately(int exit_code);

#endif
