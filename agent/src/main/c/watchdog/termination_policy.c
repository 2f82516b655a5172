/*
 * Decides when a job is terminated, how, and with which exit code. A pure function of the settings
 * and the observations, so it has no state and its tests need no process. Any thread; signal-safe.
 */
#include "watchdog/termination_policy.h"

#include "watchdog/thresholds.h"

/* The arguments of one decision. */
struct context {
  const struct sw_settings *settings;
  const struct sw_policy_input *input;
  int64_t max_deferral; /* upper bound on a deferral by host progress, where a bound applies */
  int64_t write_window, call_window;
};

/* Returns start + duration, saturated at SW_NEVER. */
static int64_t add_duration(int64_t start, int64_t duration) {
  return start == SW_NEVER || duration >= SW_NEVER ? SW_NEVER : sw_min(SW_NEVER, start + duration);
}

static bool is_set(int64_t time) { return time != SW_NEVER; }

int64_t sw_get_call_window(const struct sw_settings *settings) {
  return sw_max(SW_MIN_ACTIVITY_WINDOW, sw_min(SW_MAX_CALL_WINDOW, settings->grace_ns));
}

int64_t sw_get_write_window(const struct sw_settings *settings) {
  return sw_max(SW_MIN_ACTIVITY_WINDOW, sw_min(SW_MAX_WRITE_WINDOW, settings->exit_timeout_ns));
}

bool sw_terminates_on_fatal_error(const struct sw_settings *settings, bool interactive) {
  return settings->on_fatal == SW_ON_FATAL_EXIT ||
         (settings->on_fatal == SW_ON_FATAL_EXIT_UNLESS_INTERACTIVE && !interactive);
}

static struct sw_policy_decision decide_no_action(enum sw_reason reason) {
  return (struct sw_policy_decision){.reason = reason, .due_at = SW_NEVER, .execute_at = SW_NEVER};
}

/* Schedules `action` for the later of `due_at` and `active_until`; host progress defers it to `deadline` at most. */
static struct sw_policy_decision schedule_action(struct context context, enum sw_action action, enum sw_reason reason,
                                                 int exit_code, int64_t due_at, int64_t active_until,
                                                 int64_t deadline) {
  if (due_at == SW_NEVER) return decide_no_action(reason);
  int64_t now = context.input->now, execute_at = sw_max(due_at, sw_min(active_until, deadline));
  /* A stale host sample causes no termination, unless the sampler thread itself hangs. */
  if (now >= execute_at && context.input->host.sampled_at < execute_at)
    execute_at = sw_max(execute_at, sw_min(now + 1, sw_min(deadline, add_duration(execute_at, context.max_deferral))));
  return (struct sw_policy_decision){
      .action = action, .reason = reason, .exit_code = exit_code, .due_at = due_at, .execute_at = execute_at};
}

/* Returns the time until which a write at `wrote_at` and a computation at `computed_at` count as progress. */
static int64_t get_progress_expiry(struct context context, int64_t wrote_at, int64_t computed_at) {
  return sw_max(wrote_at + sw_max(context.write_window, context.call_window), computed_at + context.call_window);
}

static int64_t get_exit_start(const struct sw_policy_input *input) {
  return sw_min(sw_min(input->exit_at, input->exit_requested_at), input->unhandled_signal_at);
}

/* Forces an exit that has lasted for exit-timeout plus `extra_time`. */
static struct sw_policy_decision schedule_forced_exit(struct context context, int exit_code, int64_t extra_time) {
  const struct sw_policy_input *input = context.input;
  int64_t started_at = get_exit_start(input);
  int64_t due_at = add_duration(add_duration(started_at, context.settings->exit_timeout_ns), extra_time);
  int64_t active_until = input->host.saved_at + context.write_window;
  /* The CPU usage of an unresponsive JVM is its garbage collector spinning. */
  if (!is_set(input->unhandled_signal_at))
    active_until = sw_max(active_until, input->host.computed_at + SW_MIN_ACTIVITY_WINDOW);
  if (is_set(input->exit_timed_out_at)) due_at = sw_max(due_at, add_duration(input->exit_timed_out_at, extra_time));
  return schedule_action(context, SW_ACTION_FORCE, SW_REASON_SLOW_EXIT, exit_code, due_at, active_until,
                         add_duration(add_duration(started_at, context.max_deferral), extra_time));
}

static struct sw_policy_decision decide_during_termination(struct context context) {
  const struct sw_policy_input *input = context.input;
  if (!is_set(input->exit_requested_at))
    return (struct sw_policy_decision){.action = SW_ACTION_EXIT,
                                       .reason = input->termination_reason,
                                       .exit_code = input->termination_code,
                                       .due_at = input->now,
                                       .execute_at = input->now};
  if (!input->blocked_shutdown_reason) return schedule_forced_exit(context, input->termination_code, 0);
  return schedule_action(context, SW_ACTION_FORCE, input->blocked_shutdown_reason, input->termination_code,
                         input->exit_requested_at, input->host.saved_at + context.write_window,
                         add_duration(input->exit_requested_at, context.max_deferral));
}

static struct sw_policy_decision decide_during_job_exit(struct context context) {
  const struct sw_policy_input *input = context.input;
  if (is_set(input->fatal_at)) return schedule_forced_exit(context, input->fatal_code, 0);
  if (is_set(input->unhandled_signal_at)) return schedule_forced_exit(context, 128 + input->stop_signal, 0);
  return schedule_forced_exit(context, SW_EXIT_STALL, context.settings->kill_after_ns);
}

static struct sw_policy_decision decide_after_fatal_error(struct context context) {
  const struct sw_policy_input *input = context.input;
  int64_t due_at = add_duration(input->fatal_at, context.settings->grace_ns);
  /* A job that still calls the failed GPU logs those failures, so only writes that save data count as progress. */
  bool is_calling =
      input->calls.called_at > input->fatal_at && input->now - input->calls.called_at < context.call_window;
  /* A job that still retries after `grace` has not fallen back to the CPU, so its CPU time is not progress. */
  bool is_retrying = input->calls.retried_at >= due_at && input->now - input->calls.retried_at < SW_RETRY_GAP_TIMEOUT;
  int64_t active_until =
      get_progress_expiry(context, is_calling || is_retrying ? input->host.saved_at : input->host.wrote_at,
                          is_retrying ? SW_LONG_AGO : input->host.computed_at);
  /* A job whose last call preceded `due_at` may have fallen back to the CPU, so its deferral has no bound. */
  bool is_bounded = is_calling && input->calls.called_at >= due_at;
  return schedule_action(
      context, SW_ACTION_EXIT, SW_REASON_ON_FATAL, input->fatal_code, due_at, active_until,
      is_bounded ? add_duration(sw_max(input->fatal_at, input->calls.calling_since), context.max_deferral) : SW_NEVER);
}

/* Schedules a termination at `due_at` that only bulk writing can defer. */
static struct sw_policy_decision schedule_kill(struct context context, enum sw_reason reason, int exit_code,
                                               int64_t due_at) {
  return schedule_action(context, SW_ACTION_EXIT, reason, exit_code, due_at,
                         context.input->host.bulk_write_at + context.write_window,
                         add_duration(due_at, context.max_deferral));
}

static struct sw_policy_decision decide_during_stall_or_deadlock(struct context context) {
  const struct sw_policy_input *input = context.input;
  return schedule_kill(context, SW_REASON_KILL_AFTER, is_set(input->deadlock_at) ? SW_EXIT_DEADLOCK : SW_EXIT_STALL,
                       add_duration(sw_min(input->stall_at, input->deadlock_at), context.settings->kill_after_ns));
}

/*
 * With idle-timeout=auto, host progress closes the host hang. With an explicit idle-timeout, the host hang stays open.
 */
static struct sw_policy_decision decide_during_host_hang(struct context context) {
  const struct sw_policy_input *input = context.input;
  int64_t due_at = add_duration(input->host_hang_at, context.settings->kill_idle_after_ns);
  if (context.settings->idle_timeout_ns)
    return schedule_kill(context, SW_REASON_KILL_IDLE_AFTER, SW_EXIT_STALL, due_at);
  return schedule_action(context, SW_ACTION_EXIT, SW_REASON_KILL_IDLE_AFTER, SW_EXIT_STALL, due_at,
                         get_progress_expiry(context, input->host.bulk_write_at, input->host.computed_at), SW_NEVER);
}

static struct sw_policy_decision decide_action(struct context context) {
  const struct sw_policy_input *input = context.input;
  const struct sw_settings *settings = context.settings;
  bool is_blocked = is_set(input->stall_at) || is_set(input->deadlock_at), is_exiting = is_set(get_exit_start(input));
  bool exits_on_fatal = sw_terminates_on_fatal_error(settings, input->interactive);
  if (is_set(input->abort_at)) /* the job's handler may be saving, or may have left by longjmp */
    return schedule_action(context, SW_ACTION_FORCE, SW_REASON_ABORT, 128 + input->abort_signal,
                           add_duration(input->abort_at, settings->exit_timeout_ns),
                           get_progress_expiry(context, input->host.saved_at, input->host.computed_at), SW_NEVER);
  if (input->termination_code) return decide_during_termination(context);
  /* A stall after a fatal error is a consequence of that error. */
  if (is_set(input->fatal_at) && exits_on_fatal && settings->grace_ns != SW_NEVER)
    return is_exiting ? decide_during_job_exit(context) : decide_after_fatal_error(context);
  struct sw_policy_decision kill = decide_during_stall_or_deadlock(context), exit = decide_during_job_exit(context);
  if (is_exiting) return is_blocked && kill.action && kill.execute_at <= exit.execute_at ? kill : exit;
  if (is_blocked) return kill;
  if (is_set(input->fatal_at))
    return decide_no_action(settings->on_fatal == SW_ON_FATAL_REPORT ? SW_REASON_ON_FATAL
                            : exits_on_fatal                         ? SW_REASON_GRACE_OFF
                                                                     : SW_REASON_INTERACTIVE);
  return is_set(input->host_hang_at) ? decide_during_host_hang(context) : decide_no_action(SW_REASON_HEALTHY);
}

static enum sw_state get_state(const struct sw_policy_input *input) {
  if (is_set(input->fatal_at) || is_set(input->abort_at)) return SW_STATE_FAILED;
  if (input->suspended) return SW_STATE_SUSPENDED;
  if (is_set(input->deadlock_at)) return SW_STATE_DEADLOCKED;
  if (is_set(input->stall_at)) return SW_STATE_STALLED;
  if (is_set(input->exit_at) || input->termination_code) return SW_STATE_EXITING;
  return is_set(input->host_hang_at) ? SW_STATE_HOST_HANG : SW_STATE_RUNNING;
}

static enum sw_deferral get_deferral(struct context context, const struct sw_policy_decision *decision) {
  const struct sw_progress_times *host = &context.input->host;
  int64_t now = context.input->now;
  if (now - decision->due_at < SW_DEFERRAL_LOG_DELAY || decision->execute_at <= now + 1) return SW_DEFERRAL_NONE;
  bool is_writing = now - host->saved_at < context.write_window || host->wrote_at > host->computed_at;
  return is_writing ? SW_DEFERRAL_WRITING : SW_DEFERRAL_COMPUTING;
}

struct sw_policy_decision sw_decide_termination(const struct sw_settings *settings,
                                                const struct sw_policy_input *input) {
  struct context context = {settings, input, sw_min(SW_NEVER, SW_MAX_DEFERRAL_FACTOR * settings->exit_timeout_ns),
                            sw_get_write_window(settings), sw_get_call_window(settings)};
  struct sw_policy_decision decision = decide_action(context);
  decision.state = get_state(input);
  decision.deferral = get_deferral(context, &decision);
  bool has_incident = is_set(input->exit_timed_out_at) || is_set(input->abort_at);
  decision.exit_timeout_at = has_incident ? SW_NEVER : schedule_forced_exit(context, 0, 0).execute_at;
  return decision;
}
