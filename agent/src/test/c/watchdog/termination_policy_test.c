/* The termination policy: a table of cases, and properties of seeded random histories. */
#include "watchdog/termination_policy.h"

#include <signal.h>

#include "test.h"

#define NS_PER_S NS_PER_SECOND
#define OFF SW_NEVER

static const struct sw_settings defaults = {.kill_after_ns = OFF,
                                            .kill_idle_after_ns = OFF,
                                            .grace_ns = 10 * NS_PER_S,
                                            .exit_timeout_ns = 60 * NS_PER_S,
                                            .on_fatal = SW_ON_FATAL_EXIT_UNLESS_INTERACTIVE};

/* Returns the input of a healthy job at time `now`, with a current host sample. */
static struct sw_policy_input create_input(int64_t now) {
  struct sw_policy_input input = {.now = now,
                                  .calls = SW_CALL_TIMES_INITIALIZER,

                                  .fatal_code = SW_EXIT_PROGRAM,
                                  .abort_signal = SIGABRT};
  input.stall_at = input.deadlock_at = input.host_hang_at = input.fatal_at = input.abort_at = input.exit_at =
      input.exit_requested_at = input.unhandled_signal_at = input.exit_timed_out_at = OFF;
  input.host = (struct sw_progress_times){SW_LONG_AGO, SW_LONG_AGO, SW_LONG_AGO, SW_LONG_AGO, now};
  return input;
}

static void record_bulk_write(struct sw_policy_input *input) {
  input->host.bulk_write_at = input->host.saved_at = input->host.wrote_at = input->now;
}
static void record_slow_save(struct sw_policy_input *input) {
  input->host.saved_at = input->host.wrote_at = input->now;
}
static void record_computation(struct sw_policy_input *input) { input->host.computed_at = input->now; }
static void record_call(struct sw_policy_input *input) { input->calls.called_at = input->now; }

/* Checks one decision at 1,000 s. `statements` modify `settings` and `input` first. */
#define EXPECT_DECISION(description, statements, expected_action, expected_reason, code, seconds)                     \
  {                                                                                                                   \
    struct sw_settings settings = defaults;                                                                           \
    struct sw_policy_input input = create_input(1000 * NS_PER_S);                                                     \
    statements;                                                                                                       \
    struct sw_policy_decision decision = sw_decide_termination(&settings, &input);                                    \
    record_result(decision.action == SW_ACTION_##expected_action && decision.reason == SW_REASON_##expected_reason && \
                      decision.exit_code == code &&                                                                   \
                      (decision.action ? decision.execute_at / NS_PER_S == seconds : decision.execute_at == OFF),     \
                  description);                                                                                       \
  }

// clang-format off
TEST(decides_on_stalls_and_host_hangs) {
  EXPECT_DECISION("healthy", settings.kill_after_ns = 0, NONE, HEALTHY, 0, 0)
  EXPECT_DECISION("stall without kill-after", input.stall_at = 0, NONE, KILL_AFTER, 0, 0)
  EXPECT_DECISION("kill-after", (settings.kill_after_ns = 30 * NS_PER_S, input.stall_at = 990 * NS_PER_S), EXIT, KILL_AFTER, 81, 1020)
  EXPECT_DECISION("deadlock after a stall", (settings.kill_after_ns = 0, input.stall_at = 998 * NS_PER_S, input.deadlock_at = 999 * NS_PER_S), EXIT, KILL_AFTER, 82, 998)
  EXPECT_DECISION("bulk writing defers kill-after", (settings.kill_after_ns = 0, input.stall_at = 900 * NS_PER_S, record_bulk_write(&input)), EXIT, KILL_AFTER, 81, 1005)
  EXPECT_DECISION("bulk write deferral is bounded", (settings.kill_after_ns = 0, input.stall_at = 300 * NS_PER_S, record_bulk_write(&input)), EXIT, KILL_AFTER, 81, 900)
  EXPECT_DECISION("slow writes do not defer kill-after", (settings.kill_after_ns = 0, input.stall_at = 900 * NS_PER_S, record_slow_save(&input), record_computation(&input)), EXIT, KILL_AFTER, 81, 900)
  EXPECT_DECISION("kill-after ignores a host hang", (settings.kill_after_ns = 0, input.host_hang_at = 0), NONE, KILL_IDLE_AFTER, 0, 0)
  EXPECT_DECISION("kill-idle-after", (settings.kill_idle_after_ns = 5 * NS_PER_S, input.host_hang_at = 999 * NS_PER_S), EXIT, KILL_IDLE_AFTER, 81, 1004)
  EXPECT_DECISION("computation defers kill-idle-after", (settings.kill_idle_after_ns = 0, input.host_hang_at = 0, record_computation(&input)), EXIT, KILL_IDLE_AFTER, 81, 1010)
  EXPECT_DECISION("explicit idle-timeout ignores computation", (settings.kill_idle_after_ns = 0, settings.idle_timeout_ns = NS_PER_S, input.host_hang_at = 0, record_computation(&input)), EXIT, KILL_IDLE_AFTER, 81, 0)
}

TEST(decides_on_fatal_errors) {
  EXPECT_DECISION("grace", input.fatal_at = 995 * NS_PER_S, EXIT, ON_FATAL, 83, 1005)
  EXPECT_DECISION("stall after a fatal error", (settings.kill_after_ns = 0, input.fatal_at = input.stall_at = 995 * NS_PER_S), EXIT, ON_FATAL, 83, 1005)
  EXPECT_DECISION("saving defers without a deadline", (input.fatal_at = 0, record_slow_save(&input)), EXIT, ON_FATAL, 83, 1010)
  EXPECT_DECISION("computation defers without a deadline", (input.fatal_at = 0, record_computation(&input)), EXIT, ON_FATAL, 83, 1010)
  EXPECT_DECISION("one late call does not cancel the deferral", (input.fatal_at = 0, record_computation(&input), record_call(&input), input.calls.calling_since = input.now), EXIT, ON_FATAL, 83, 1010)
  EXPECT_DECISION("continuous calls bound the deferral", (input.fatal_at = 0, record_computation(&input), record_call(&input)), EXIT, ON_FATAL, 83, 600)
  EXPECT_DECISION("retries after grace", (input.fatal_at = 989 * NS_PER_S, record_computation(&input), record_call(&input), input.calls.calling_since = input.fatal_at, input.calls.retried_at = input.now), EXIT, ON_FATAL, 83, 999)
  EXPECT_DECISION("retries that stopped within grace", (input.fatal_at = 989 * NS_PER_S, record_computation(&input), input.calls.retried_at = 995 * NS_PER_S), EXIT, ON_FATAL, 83, 1010)
  EXPECT_DECISION("calls that stopped within grace", (input.fatal_at = 989 * NS_PER_S, settings.exit_timeout_ns = NS_PER_S / 10, record_computation(&input), input.calls.called_at = input.calls.calling_since = 995 * NS_PER_S), EXIT, ON_FATAL, 83, 1010)
  EXPECT_DECISION("retries during a save", (input.fatal_at = 989 * NS_PER_S, record_slow_save(&input), input.calls.retried_at = input.now), EXIT, ON_FATAL, 83, 1010)
  EXPECT_DECISION("logging does not count as saving", (input.fatal_at = 900 * NS_PER_S, record_call(&input), input.host.wrote_at = input.now), EXIT, ON_FATAL, 83, 910)
  EXPECT_DECISION("interactive job", (input.fatal_at = 0, input.interactive = true), NONE, INTERACTIVE, 0, 0)
  EXPECT_DECISION("interactive job with on-fatal=exit", (input.fatal_at = 0, input.interactive = true, settings.on_fatal = SW_ON_FATAL_EXIT), EXIT, ON_FATAL, 83, 10)
  EXPECT_DECISION("on-fatal=report", (input.fatal_at = 0, settings.on_fatal = SW_ON_FATAL_REPORT), NONE, ON_FATAL, 0, 0)
  EXPECT_DECISION("stall with on-fatal=report", (input.fatal_at = 0, settings.on_fatal = SW_ON_FATAL_REPORT, settings.kill_after_ns = 0, input.stall_at = 7 * NS_PER_S), EXIT, KILL_AFTER, 81, 7)
  EXPECT_DECISION("grace=off", (input.fatal_at = 0, settings.grace_ns = OFF), NONE, GRACE_OFF, 0, 0)
  EXPECT_DECISION("stale host sample", (input.fatal_at = 900 * NS_PER_S, input.host.sampled_at = 905 * NS_PER_S), EXIT, ON_FATAL, 83, 1000)
  EXPECT_DECISION("hung host sampler", (input.fatal_at = 0, input.host.sampled_at = 0), EXIT, ON_FATAL, 83, 610)
}

TEST(decides_on_exits) {
  EXPECT_DECISION("slow exit without kill-after", input.exit_at = 0, NONE, SLOW_EXIT, 0, 0)
  EXPECT_DECISION("slow exit with kill-after", (settings.kill_after_ns = 5 * NS_PER_S, input.exit_at = 990 * NS_PER_S), FORCE, SLOW_EXIT, 81, 1055)
  EXPECT_DECISION("kill-after counts from the exit incident", (settings.kill_after_ns = 30 * NS_PER_S, input.exit_at = 800 * NS_PER_S, input.exit_timed_out_at = 990 * NS_PER_S), FORCE, SLOW_EXIT, 81, 1020)
  EXPECT_DECISION("after a fatal error", (input.fatal_at = 0, input.exit_at = 990 * NS_PER_S), FORCE, SLOW_EXIT, 83, 1050)
  EXPECT_DECISION("saving shutdown hook defers the forced exit", (input.fatal_at = 0, input.exit_at = 900 * NS_PER_S, record_slow_save(&input)), FORCE, SLOW_EXIT, 83, 1005)
  EXPECT_DECISION("shutdown hook deferral is bounded", (input.fatal_at = input.exit_at = 0, record_slow_save(&input)), FORCE, SLOW_EXIT, 83, 600)
  EXPECT_DECISION("stop signal for an unresponsive JVM", (input.stall_at = 0, input.unhandled_signal_at = 900 * NS_PER_S, input.stop_signal = SIGTERM, record_computation(&input)), FORCE, SLOW_EXIT, 143, 960)
  EXPECT_DECISION("requested exit", (input.termination_code = 82, input.exit_requested_at = 990 * NS_PER_S), FORCE, SLOW_EXIT, 82, 1050)
  EXPECT_DECISION("blocked shutdown", (input.termination_code = 81, input.exit_requested_at = 990 * NS_PER_S, input.blocked_shutdown_reason = SW_REASON_JVM_UNRESPONSIVE), FORCE, JVM_UNRESPONSIVE, 81, 990)
  EXPECT_DECISION("abort() that hangs", input.abort_at = 990 * NS_PER_S, FORCE, ABORT, 134, 1050)
  EXPECT_DECISION("abort() whose handler saves", (input.abort_at = 0, record_slow_save(&input)), FORCE, ABORT, 134, 1010)
}
// clang-format on

TEST(reports_deferral_reason) {
  struct sw_policy_input input = create_input(1000 * NS_PER_S);
  input.fatal_at = 900 * NS_PER_S;
  EXPECT(sw_decide_termination(&defaults, &input).deferral == SW_DEFERRAL_NONE);
  record_computation(&input);
  EXPECT(sw_decide_termination(&defaults, &input).deferral == SW_DEFERRAL_COMPUTING);
  record_slow_save(&input);
  EXPECT(sw_decide_termination(&defaults, &input).deferral == SW_DEFERRAL_WRITING);
  input.fatal_at = 995 * NS_PER_S;
  EXPECT(sw_decide_termination(&defaults, &input).deferral == SW_DEFERRAL_NONE);
}

static uint64_t seed = 1;

static int64_t generate_random_below(int64_t bound) {
  seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
  return (int64_t)((seed >> 16) % (uint64_t)bound);
}

static int64_t generate_random_duration(void) {
  return generate_random_below(4)
             ? generate_random_below(1 + generate_random_below(200) * NS_PER_S) * !!generate_random_below(5)
             : OFF;
}

static struct sw_settings generate_random_settings(void) {
  return (struct sw_settings){.kill_after_ns = generate_random_duration(),
                              .kill_idle_after_ns = generate_random_duration(),
                              .grace_ns = generate_random_duration(),
                              .exit_timeout_ns = sw_max(NS_PER_MS, generate_random_duration()),
                              .idle_timeout_ns = generate_random_below(2) * NS_PER_S,
                              .on_fatal = (int32_t)generate_random_below(3)};
}

static bool is_terminated(const struct sw_settings *settings, const struct sw_policy_input *input) {
  return sw_decide_termination(settings, input).execute_at <= input->now;
}

static void advance_time(struct sw_policy_input *input) {
  input->host.sampled_at = input->now += 1 + generate_random_below(900 * NS_PER_MS);
}

/* Randomly opens and closes an incident at *started_at, which never stays open for timeout_ns. */
static void toggle_incident(int64_t *started_at, int64_t timeout_ns, int64_t now) {
  if (*started_at == OFF && !generate_random_below(20)) *started_at = now;
  if (now - *started_at >= timeout_ns || !generate_random_below(200)) *started_at = OFF;
}

static bool never_terminates_healthy_job(void) {
  struct sw_settings settings = generate_random_settings();
  struct sw_policy_input input = create_input(0);
  input.interactive = !generate_random_below(4);
  for (int64_t steps = generate_random_below(1000); steps > 0; steps--, advance_time(&input)) {
    toggle_incident(&input.stall_at, settings.kill_after_ns, input.now);
    toggle_incident(&input.host_hang_at, settings.kill_idle_after_ns, input.now);
    if (generate_random_below(2))
      (void (*[])(struct sw_policy_input *)){record_bulk_write, record_slow_save, record_computation,
                                             record_call}[generate_random_below(4)](&input);
    if (is_terminated(&settings, &input)) return false;
  }
  input.stall_at = OFF;
  bool saves = generate_random_below(2);
  int64_t timeout_ns = settings.kill_after_ns == OFF ? OFF : sw_min(OFF, settings.exit_timeout_ns * (saves ? 10 : 1));
  for (input.exit_at = input.now; input.now - input.exit_at < sw_min(timeout_ns, 500 * NS_PER_S);
       advance_time(&input)) {
    if (saves) record_slow_save(&input);
    if (is_terminated(&settings, &input)) return false;
  }
  return true;
}

static bool never_terminates_job_that_saves_or_computes_after_fatal_error(void) {
  struct sw_settings settings = generate_random_settings();
  struct sw_policy_input input = create_input(0);
  for (input.fatal_at = 0; input.now < 500 * NS_PER_S; advance_time(&input)) {
    generate_random_below(2) ? record_slow_save(&input) : record_computation(&input);
    if (is_terminated(&settings, &input)) return false;
  }
  return true;
}

static bool terminates_other_failed_jobs_by_deadline(void) {
  struct sw_settings settings = generate_random_settings();
  struct sw_policy_input input = create_input(0);
  settings.on_fatal = SW_ON_FATAL_EXIT;
  settings.grace_ns = generate_random_below(100 * NS_PER_S);
  settings.exit_timeout_ns = 1 + generate_random_below(30 * NS_PER_S);
  bool continues_gpu_calls = generate_random_below(2), saves = continues_gpu_calls && generate_random_below(2);
  int64_t deadline = saves ? sw_max(settings.grace_ns, 10 * settings.exit_timeout_ns) : settings.grace_ns;
  for (input.fatal_at = 0; input.now <= deadline;) {
    advance_time(&input);
    if (continues_gpu_calls) record_call(&input);
    if (saves) record_slow_save(&input);
  }
  return is_terminated(&settings, &input) && sw_decide_termination(&settings, &input).exit_code == SW_EXIT_PROGRAM;
}

static bool progress_never_advances_termination(void) {
  struct sw_settings settings = generate_random_settings();
  struct sw_policy_input input = create_input(1000 * NS_PER_S);
  int64_t *times[] = {&input.stall_at, &input.deadlock_at, &input.host_hang_at,       &input.fatal_at,
                      &input.abort_at, &input.exit_at,     &input.unhandled_signal_at};
  for (size_t i = 0; i < ARRAY_LENGTH(times); i++)
    if (!generate_random_below(4)) *times[i] = generate_random_below(input.now);
  if (generate_random_below(2)) record_call(&input);
  int64_t initial_execute_at = sw_decide_termination(&settings, &input).execute_at;
  (void (*[])(struct sw_policy_input *)){record_bulk_write, record_slow_save,
                                         record_computation}[generate_random_below(3)](&input);
  return sw_decide_termination(&settings, &input).execute_at >= initial_execute_at;
}

static void check_property(bool (*property)(void), const char *name) {
  int trial_count = 0;
  while (trial_count < 2000 && property()) trial_count++;
  record_result(trial_count == 2000, name);
}

TEST(satisfies_properties_on_random_histories) {
#define PROPERTY(name) check_property(name, #name)
  PROPERTY(never_terminates_healthy_job);
  PROPERTY(never_terminates_job_that_saves_or_computes_after_fatal_error);
  PROPERTY(terminates_other_failed_jobs_by_deadline);
  PROPERTY(progress_never_advances_termination);
}
