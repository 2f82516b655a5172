#ifndef SW_TERMINATION_POLICY_H
#define SW_TERMINATION_POLICY_H

#include "record/layout.h"
#include "util/base.h"

/* The time of an event that has never occurred. */
#define SW_LONG_AGO (-SW_NEVER)

/* When each kind of host progress was last observed. */
struct sw_progress_times {
  int64_t bulk_write_at;
  int64_t saved_at;    /* a bulk write, or the growth of a file that is not a log */
  int64_t wrote_at;    /* any write other than log lines */
  int64_t computed_at; /* computation or a bulk read */
  int64_t sampled_at;  /* the start of the last sample */
};

/* When the job used the GPU after a fatal error. */
struct sw_call_times {
  int64_t called_at;     /* the last call, other than cleanup */
  int64_t calling_since; /* the first call after a gap of sw_get_call_window */
  int64_t retried_at;    /* the last of a sustained series of failed attempts to use the GPU */
};

#define SW_CALL_TIMES_INITIALIZER \
  { .called_at = SW_LONG_AGO, .retried_at = SW_LONG_AGO }

/* All times are the watchdog's run time, which excludes suspensions. */
struct sw_policy_input {
  int64_t now;

  /* When each condition began; SW_NEVER while it does not hold. */
  int64_t stall_at, deadlock_at, host_hang_at, fatal_at, abort_at;
  int64_t exit_at;             /* the job is exiting */
  int64_t exit_requested_at;   /* Stallwatch has requested its exit */
  int64_t unhandled_signal_at; /* a JVM that is blocked by the driver cannot handle stop_signal */
  int64_t exit_timed_out_at;   /* an `exit` incident is open */

  struct sw_call_times calls;
  struct sw_progress_times host;

  int fatal_code, stop_signal, abort_signal;
  int termination_code; /* the exit code of a termination that can no longer be cancelled, or 0 */
  enum sw_reason termination_reason;
  enum sw_reason blocked_shutdown_reason; /* the reason why the termination is blocked, or SW_REASON_HEALTHY */
  bool interactive, suspended, host_busy, has_gpu_progress;
};

enum sw_deferral { SW_DEFERRAL_NONE, SW_DEFERRAL_WRITING, SW_DEFERRAL_COMPUTING };

struct sw_policy_decision {
  enum sw_state state;
  enum sw_action action;
  enum sw_reason reason;
  enum sw_deferral deferral; /* the activity that has deferred the action for at least SW_DEFERRAL_LOG_DELAY */
  int exit_code;
  int64_t due_at;          /* when the action would be executed without host progress; SW_NEVER for no action */
  int64_t execute_at;      /* when the action is executed; now + 1 if it only waits for a new host sample */
  int64_t exit_timeout_at; /* when the exit in progress becomes an incident, or SW_NEVER */
};

struct sw_policy_decision sw_decide_termination(const struct sw_settings *settings,
                                                const struct sw_policy_input *input);

/* Returns true if a fatal error terminates the job, and replaces its exit code 0. */
bool sw_terminates_on_fatal_error(const struct sw_settings *settings, bool interactive);

/* Returns how long after its last GPU call, or its last computation, a job still counts as calling or computing. */
int64_t sw_get_call_window(const struct sw_settings *settings);

/* Returns how long after its last write a job still counts as writing. */
int64_t sw_get_write_window(const struct sw_settings *settings);

#endif
