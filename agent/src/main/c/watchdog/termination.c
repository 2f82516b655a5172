/*
 * Tracks exits, aborts and stop signals for the termination policy, and executes its decision. Other
 * threads and signal handlers only set `flags`, through the functions that termination.h marks as
 * signal-safe. Everything else runs on the watchdog thread.
 */
#include "watchdog/termination.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/errors.h"
#include "record/incidents.h"
#include "util/stderr_logger.h"
#include "watchdog/dump.h"
#include "watchdog/reporter_client.h"
#include "watchdog/thresholds.h"

struct sw_watchdog_callbacks sw_watchdog_callbacks;

/* Accessed atomically, by any thread. */
static struct {
  bool exiting, in_abort_handler, survived_abort, interactive;
  bool interfered, left_driver; /* see sw_record_interference */
  int abort_signal, stop_signal, termination_code;
} flags;

/* Used only by the watchdog. Each time is the run time at which that condition began, or SW_NEVER. */
static struct {
  int64_t fatal_at, abort_at, abort_survived_at, exit_at, signal_at, exit_requested_at, exit_timed_out_at,
      hooks_done_at;
  int64_t report_awaited_at; /* when a due action began to wait for a report */
  int64_t previous_poll_at, hooks_queried_at;
  bool was_in_abort_handler, was_paused_for_report;
  enum sw_reason termination_reason;
} tracker = {.fatal_at = SW_NEVER,
             .abort_at = SW_NEVER,
             .abort_survived_at = SW_NEVER,
             .exit_at = SW_NEVER,
             .signal_at = SW_NEVER,
             .exit_requested_at = SW_NEVER,
             .exit_timed_out_at = SW_NEVER,
             .hooks_done_at = SW_NEVER,
             .report_awaited_at = SW_NEVER};

void sw_set_exiting(bool is_exiting) { STORE_RELAXED(flags.exiting, is_exiting); }
void sw_record_abort_handler_entry(void) { STORE_RELAXED(flags.in_abort_handler, true); }

void sw_set_abort_signal(int signal) {
  STORE_RELAXED(flags.survived_abort, !signal);
  STORE_RELAXED(flags.in_abort_handler, false);
  STORE_RELAXED(flags.abort_signal, signal);
  sw_signal_wakeup(&sw_watchdog_wakeup);
}

void sw_record_stop_signal(int signal) {
  COMPARE_EXCHANGE(flags.stop_signal, &(int){0}, signal), sw_signal_wakeup(&sw_watchdog_wakeup);
}
void sw_set_interactive(void) { STORE_RELAXED(flags.interactive, true); }

void sw_record_interference(bool left_driver) {
  STORE_RELAXED(flags.interfered, true);
  if (left_driver) STORE_RELAXED(flags.left_driver, true);
}

bool sw_is_termination_committed(void) { return LOAD_RELAXED(flags.termination_code); }

bool sw_has_shutdown_begun(void) {
  return sw_get_fatal_exit_code() || LOAD_RELAXED(flags.abort_signal) || LOAD_RELAXED(flags.termination_code) ||
         LOAD_RELAXED(flags.exiting);
}

int sw_resolve_exit_code(int job_exit_code) {
  if (LOAD_RELAXED(flags.interfered)) return LOAD_RELAXED(flags.termination_code);
  bool hides_fatal_error = (job_exit_code & 0xff) == 0 && sw_get_fatal_exit_code() &&
                           sw_terminates_on_fatal_error(&sw_settings, LOAD_RELAXED(flags.interactive));
  return hides_fatal_error ? sw_get_fatal_exit_code() : job_exit_code;
}

void sw_exit_immediately(int exit_code) {
  sw_flush_log();
  sw_close_record(exit_code);
  for (;;) syscall(SYS_exit_group, exit_code);
}

/* Sets `*since` to the time at which `condition` became true, and to SW_NEVER while `condition` is false. */
static void track_condition(int64_t *since, bool condition, int64_t now) {
  *since = condition ? sw_min(*since, now) : SW_NEVER;
}

/* Returns the signal that is terminating the process, or 0. */
static int track_abort(bool has_gpu_progress, int64_t now) {
  /* The handler has left by longjmp. Two polls are required, so that progress from before the signal does not count. */
  if (has_gpu_progress && tracker.was_in_abort_handler && LOAD_RELAXED(flags.in_abort_handler)) sw_set_abort_signal(0);
  tracker.was_in_abort_handler = LOAD_RELAXED(flags.in_abort_handler);
  int signal = LOAD_RELAXED(flags.abort_signal);
  track_condition(&tracker.abort_at, signal, now);
  track_condition(&tracker.abort_survived_at, LOAD_RELAXED(flags.survived_abort), now);
  if (tracker.abort_survived_at != SW_NEVER &&
      (now - tracker.abort_survived_at >= SW_ABORT_RECOVERY_DELAY || LOAD_RELAXED(flags.exiting)) &&
      ATOMIC_EXCHANGE(flags.survived_abort, false) && sw_incident_is_open(SW_KIND_ABORT))
    sw_close_latest_incident(SW_KIND_ABORT, "the job handled the signal and is still running");
  return signal;
}

/*
 * Returns true if a copy is blocked, which can pin the heap, or if any call is blocked and the process is otherwise
 * idle.
 */
static bool is_blocked_by_driver(const struct sw_policy_input *input, const struct sw_wait_summary *waits) {
  return (waits->blocked_count || LOAD_RELAXED(flags.left_driver)) && (!input->host_busy || waits->has_blocked_copy);
}

static enum sw_reason get_blocked_shutdown_reason(const struct sw_policy_input *input,
                                                  const struct sw_wait_summary *waits) {
  bool has_jvm = sw_reporter_has_jvm(), is_blocked = is_blocked_by_driver(input, waits);
  if (has_jvm && sw_get_reporter_response() & SW_RESPONSE_HOOKS_BLOCKED) return SW_REASON_HOOKS_BLOCKED;
  if (is_blocked && input->now - tracker.hooks_done_at >= SW_BLOCKED_EXIT_TIMEOUT) return SW_REASON_DRIVER_BLOCKED;
  /* During an exit, an unresponsive JVM may only have shut down while native exit handlers run. */
  bool is_idle = is_blocked || (!input->host_busy && tracker.exit_at == SW_NEVER);
  return has_jvm && is_idle && sw_is_jvm_unresponsive() ? SW_REASON_JVM_UNRESPONSIVE : SW_REASON_HEALTHY;
}

/* Time in which Stallwatch pauses an exit or an abort to finish a report does not count toward exit-timeout. */
static void exclude_report_time(int64_t now) {
  bool is_paused = sw_is_job_waiting_for_report();
  int64_t paused_time = is_paused || tracker.was_paused_for_report ? now - tracker.previous_poll_at : 0;
  if (tracker.exit_at != SW_NEVER) tracker.exit_at += paused_time;
  if (tracker.abort_at != SW_NEVER) tracker.abort_at += paused_time;
  tracker.was_paused_for_report = is_paused;
  tracker.previous_poll_at = now;
}

void sw_collect_termination_input(struct sw_policy_input *input, const struct sw_wait_summary *waits) {
  int64_t now = input->now;
  bool has_stall_or_deadlock = input->stall_at != SW_NEVER || input->deadlock_at != SW_NEVER;
  sw_watchdog_callbacks.set_stop_signal_handlers(has_stall_or_deadlock);
  exclude_report_time(now);
  bool is_signal_handled =
      now - tracker.signal_at > SW_STOP_SIGNAL_TIMEOUT && tracker.exit_at == SW_NEVER && !sw_reporter_is_busy();
  if (!has_stall_or_deadlock || is_signal_handled) STORE_RELAXED(flags.stop_signal, 0);
  track_condition(&tracker.signal_at, LOAD_RELAXED(flags.stop_signal), now);
  track_condition(&tracker.fatal_at, sw_get_fatal_exit_code(), now);
  track_condition(&tracker.exit_at, LOAD_RELAXED(flags.exiting), now);
  input->abort_signal = track_abort(input->has_gpu_progress, now);
  /* Without a JVM there are no shutdown hooks, so the whole exit is native code. */
  track_condition(
      &tracker.hooks_done_at,
      sw_reporter_has_jvm() ? sw_get_reporter_response() & SW_RESPONSE_HOOKS_DONE : tracker.exit_at != SW_NEVER, now);
  bool is_stopping = tracker.exit_requested_at != SW_NEVER || tracker.signal_at != SW_NEVER;
  if (is_stopping && now - tracker.hooks_queried_at >= SW_HOOKS_QUERY_INTERVAL) {
    if (tracker.hooks_queried_at)
      sw_send_reporter_request(SW_REQUEST_HOOK_STATUS); /* a fast exit finishes before the first query */
    tracker.hooks_queried_at = now;
  }
  bool cannot_handle_signal =
      is_blocked_by_driver(input, waits) && (sw_is_jvm_unresponsive() || tracker.hooks_done_at != SW_NEVER);
  if (tracker.exit_timed_out_at != SW_NEVER && tracker.exit_at == SW_NEVER && !is_stopping) {
    sw_close_latest_incident(SW_KIND_EXIT, "the process is still running");
    tracker.exit_timed_out_at = SW_NEVER;
  }

  input->fatal_at = tracker.fatal_at;
  input->abort_at = tracker.abort_at;
  input->exit_at = tracker.exit_at;
  input->exit_requested_at = tracker.exit_requested_at;
  input->unhandled_signal_at = cannot_handle_signal ? tracker.signal_at : SW_NEVER;
  input->exit_timed_out_at = tracker.exit_timed_out_at;
  input->fatal_code = sw_get_fatal_exit_code();
  input->stop_signal = LOAD_RELAXED(flags.stop_signal);
  input->termination_code = flags.termination_code;
  input->termination_reason = tracker.termination_reason;
  input->blocked_shutdown_reason =
      tracker.exit_requested_at == SW_NEVER ? SW_REASON_HEALTHY : get_blocked_shutdown_reason(input, waits);
  input->interactive = LOAD_RELAXED(flags.interactive);
}

static void raise_exit_incident(const struct sw_policy_input *input) {
  struct sw_string_buffer line = {0};
  int64_t started_at = sw_min(sw_min(input->exit_at, input->exit_requested_at), input->unhandled_signal_at);
  struct sw_incident incident = {.kind = SW_KIND_EXIT,
                                 .thread = SW_NONE,
                                 .call = SW_NONE,
                                 .age_ns = input->now - started_at,
                                 .timeout_ns = sw_settings.exit_timeout_ns};
  if (started_at == input->unhandled_signal_at)
    sw_append_format(&line, "%s has not terminated the job", input->stop_signal == SIGINT ? "SIGINT" : "SIGTERM");
  else
    sw_append_format(&line, "the exit has not finished");
  sw_append_format(&line, " after %t (timeout %l)", incident.age_ns, incident.timeout_ns);
  sw_raise_incident(incident, line.bytes, "");
  tracker.exit_timed_out_at = input->now;
}

static const char *const reason_texts[] = {
    [SW_REASON_KILL_AFTER] = "kill-after",
    [SW_REASON_KILL_IDLE_AFTER] = "kill-idle-after",
    [SW_REASON_ON_FATAL] = "on-fatal=exit",
    [SW_REASON_ABORT] = "abort() has not finished within exit-timeout",
    [SW_REASON_SLOW_EXIT] = "exit-timeout has expired",
    [SW_REASON_HOOKS_BLOCKED] = "all remaining shutdown hooks are permanently blocked",
    [SW_REASON_DRIVER_BLOCKED] = "the rest of the shutdown is blocked in the driver",
    [SW_REASON_JVM_UNRESPONSIVE] = "the JVM is unresponsive",
};

/* Returns false while the GPU dump that precedes the request is incomplete. */
static bool request_exit(const struct sw_policy_decision *decision, int64_t now) {
  STORE_RELAXED(flags.termination_code, decision->exit_code);
  STORE_RELAXED(sw_record->header.termination_code, decision->exit_code);
  tracker.termination_reason = decision->reason;
  if (decision->reason != SW_REASON_ON_FATAL && sw_settings.gpu_dump) {
    sw_suppress_fatal_incidents();
    sw_record_interference(false);
    if (!sw_poll_gpu_dump(now)) return false;
  }
  sw_log_line_async("stallwatch: terminating the job with exit code %d (%s)", decision->exit_code,
                    reason_texts[decision->reason]);
  tracker.exit_requested_at = now;
  sw_send_reporter_request(SW_REQUEST_EXIT);
  return true;
}

bool sw_execute_decision(const struct sw_policy_input *input, const struct sw_policy_decision *decision) {
  int64_t now = input->now;
  if (now >= decision->exit_timeout_at) return raise_exit_incident(input), true;
  if (now < decision->due_at) tracker.report_awaited_at = SW_NEVER;
  if (now < decision->execute_at) return false;
  track_condition(&tracker.report_awaited_at, !sw_reporter_is_done(), now);
  if (tracker.report_awaited_at != SW_NEVER && now - tracker.report_awaited_at < sw_get_report_timeout_ns())
    return false;
  if (decision->action == SW_ACTION_EXIT) return request_exit(decision, now);
  sw_log_line_async("stallwatch: forcing the process to exit with code %d: %s", decision->exit_code,
                    reason_texts[decision->reason]);
  sw_exit_immediately(decision->exit_code);
}
