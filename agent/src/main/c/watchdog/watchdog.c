/*
 * The watchdog's poll loop: updates the detectors, passes their results to the termination policy,
 * stores its decision in the record, and executes what is due. It has its own thread, which is never
 * attached to the JVM and uses no lock, no heap, and nothing of CUDA or the dynamic loader. Only
 * sw_wait_for_watchdog_poll is signal-safe.
 */
#include "watchdog/watchdog.h"

#include "record/incidents.h"
#include "util/stderr_logger.h"
#include "watchdog/checkpoint.h"
#include "watchdog/host_sampler.h"
#include "watchdog/incident_publisher.h"
#include "watchdog/reporter_client.h"
#include "watchdog/retry_detector.h"
#include "watchdog/snapshot_timer.h"
#include "watchdog/stream_dependencies.h"
#include "watchdog/termination.h"
#include "watchdog/thresholds.h"

/* The state of all detectors. Only poll_count is accessed by other threads. */
static struct {
  struct sw_poll_time now;
  int64_t clock_lag;
  int64_t stall_possible_until; /* time by which each wait that is past half of its timeout has timed out */
  uint32_t poll_count;
  bool suspended, deferral_logged;
  struct sw_stall_summary stalls;
  struct sw_stream_progress stream_progress;
  struct sw_wait_timers wait_timers;
  struct sw_stream_dependencies stream_dependencies;
  struct sw_stall_detector stall_detector;
  struct sw_deadlock_tracker deadlock_tracker;
  struct sw_host_progress host_progress;
  struct sw_host_hang_detector host_hang_detector;
  struct sw_snapshot_timer snapshot_timer;
  struct sw_retry_detector retry_detector;
} watchdog;

void sw_wait_for_watchdog_poll(void) {
  uint32_t initial_count = LOAD_ACQUIRE(watchdog.poll_count);
  for (int i = 0; i < SW_POLL_WAIT_SLEEP_COUNT && LOAD_ACQUIRE(watchdog.poll_count) - initial_count < 2; i++)
    sw_signal_wakeup(&sw_watchdog_wakeup), sw_sleep_ns(NS_PER_MS);
}

/* A launcher process only queries the driver, and then waits for its workers. */
static bool has_used_gpu(void) {
  for (int i = 0; i < SW_MAX_GPUS; i++)
    if (LOAD_RELAXED(sw_record->gpus[i].init_state)) return true;
  return false;
}

static bool has_stall_or_deadlock(void) {
  return watchdog.stalls.open_count || watchdog.deadlock_tracker.detected_at != SW_NEVER;
}

static void request_classification(int64_t now) {
  if (sw_host_progress_begin_classification(&watchdog.host_progress, now))
    sw_send_reporter_request(SW_REQUEST_CLASSIFICATION);
}

static struct sw_wait_summary update_waits(int64_t now) {
  struct sw_wait_sample sample = {&sw_settings,       sw_record,
                                  sw_thread_contexts, &watchdog.stream_progress,
                                  watchdog.clock_lag, watchdog.stalls.head_stream};
  struct sw_wait_summary waits = sw_wait_timers_update(&watchdog.wait_timers, &sample, watchdog.now);
  if (waits.reached_half)
    watchdog.stall_possible_until =
        now + (waits.time_to_next_timeout == SW_NEVER ? 0 : waits.time_to_next_timeout) + SW_HEARTBEAT_INTERVAL_NS;
  watchdog.suspended = sw_checkpoint_is_locked(now < watchdog.stall_possible_until || waits.has_overdue_wait);
  return waits;
}

static void update_deadlock(const struct sw_wait_summary *waits, bool has_gpu_progress, int64_t now) {
  struct sw_deadlock_sample sample = {LOAD_ACQUIRE(sw_record->reporter_output.deadlock_confirmed), has_gpu_progress,
                                      waits->has_slow_callback};
  struct sw_deadlock_result result = sw_deadlock_tracker_update(&watchdog.deadlock_tracker, &sample, now);
  sw_publish_deadlock(&result);
  if (result.needs_check) sw_send_reporter_request(SW_REQUEST_DEADLOCK_CHECK);
}

static void update_stalls(int64_t now) {
  struct sw_wait_timers *timers = &watchdog.wait_timers;
  struct sw_stall_detector *detector = &watchdog.stall_detector;
  bool deadlock_has_gpu_wait =
      watchdog.deadlock_tracker.detected_at != SW_NEVER && sw_get_latest_incident(SW_KIND_DEADLOCK)->thread != SW_NONE;
  struct sw_stall_sample sample = {timers->waits, timers->wait_count,
                                   sw_is_termination_committed() || deadlock_has_gpu_wait || watchdog.suspended};
  sw_stream_dependencies_resolve(&watchdog.stream_dependencies, sw_record, timers->waits, timers->wait_count);
  watchdog.stalls = sw_stall_detector_update(detector, &sample, now);
  sw_publish_stalls(detector, now);
  /* The stalls are independent, so the recovery of one stall is not progress of another. */
  for (int i = 0; i < detector->stall_count && watchdog.stalls.open_count > 1; i++)
    if (sw_stall_is_open(&detector->stalls[i])) sw_wait_timers_restrict_scope(timers, &detector->stalls[i].wait);
}

/* Returns the interval at which the detector needs host samples. */
static int64_t update_host_hang(const struct sw_wait_summary *waits, bool has_gpu_progress, int64_t now) {
  struct sw_host_hang_sample sample = {&sw_settings,         &watchdog.host_progress,
                                       has_used_gpu(),       has_gpu_progress,
                                       waits->blocked_count, has_stall_or_deadlock() || sw_has_shutdown_begun()};
  struct sw_host_hang_result result = sw_host_hang_detector_update(&watchdog.host_hang_detector, &sample, now);
  sw_publish_host_hang(&result, watchdog.host_hang_detector.detected_at, now);
  if (result.needs_classification) request_classification(now);
  return result.sampling_interval;
}

static void update_snapshot(const struct sw_wait_summary *waits, bool has_gpu_progress, int64_t now) {
  bool has_incident = has_stall_or_deadlock() || watchdog.host_hang_detector.detected_at != SW_NEVER ||
                      sw_incident_is_open(SW_KIND_FATAL);
  struct sw_snapshot_sample sample = {sw_settings.timeout_ns, has_gpu_progress,
                                      waits->blocked_count || has_incident || !has_used_gpu()};
  struct sw_snapshot_result result = sw_snapshot_timer_update(&watchdog.snapshot_timer, &sample, now);
  if (result.discard) sw_discard_snapshot();
  if (result.write) sw_send_reporter_request(SW_REQUEST_SNAPSHOT);
}

static struct sw_policy_input collect_policy_input(const struct sw_wait_summary *waits, bool has_gpu_progress,
                                                   int64_t now) {
  struct sw_policy_input input = {.now = now,
                                  .stall_at = watchdog.stalls.oldest_detected_at,
                                  .deadlock_at = watchdog.deadlock_tracker.detected_at,
                                  .host_hang_at = watchdog.host_hang_detector.detected_at,
                                  .calls = SW_CALL_TIMES_INITIALIZER,
                                  .host = watchdog.host_progress.times,
                                  .host_busy = watchdog.host_progress.busy,
                                  .has_gpu_progress = has_gpu_progress,
                                  .suspended = watchdog.suspended};
  if (sw_incident_is_open(SW_KIND_FATAL))
    input.calls = sw_retry_detector_update(&watchdog.retry_detector, sw_record, now);
  sw_collect_termination_input(&input, waits);
  return input;
}

static void store_decision(const struct sw_policy_input *input, const struct sw_policy_decision *decision) {
  struct sw_header *header = &sw_record->header;
  struct sw_decision_entry *entry = &sw_record->policy_decision;
  int64_t monotonic = sw_get_time_ns();
  if (decision->state != SW_STATE_RUNNING && decision->state != SW_STATE_EXITING) {
    enum sw_kind kind = decision->state == SW_STATE_HOST_HANG ? SW_KIND_HOST_HANG : SW_KIND_STALL;
    bool is_new = LOAD_RELAXED(header->state) == SW_STATE_RUNNING && sw_incident_is_open(kind);
    STORE_RELAXED(header->lost_time_ns, LOAD_RELAXED(header->lost_time_ns) +
                                            (is_new ? sw_get_latest_incident(kind)->age_ns : watchdog.now.elapsed));
  }
  STORE_RELAXED(header->state, decision->state);
  ATOMIC_ADD(entry->sequence, 1);
  STORE_RELAXED(entry->action, decision->action);
  STORE_RELAXED(entry->reason, decision->reason);
  STORE_RELAXED(entry->exit_code, decision->exit_code);
  STORE_RELAXED(entry->deferred, decision->execute_at > sw_max(decision->due_at, input->now + 1));
  STORE_RELAXED(entry->delay_ns, decision->action ? sw_max(0, decision->execute_at - input->now) : 0);
  ATOMIC_ADD(entry->sequence, 1);
  STORE_RELAXED(sw_record->launches.head_age_ns, watchdog.stream_progress.max_head_age);
  STORE_RELAXED(header->wall_offset, sw_read_clock_ns(CLOCK_REALTIME) - monotonic);
  if (input->has_gpu_progress) STORE_RELAXED(header->progress_at, monotonic);
  STORE_RELEASE(header->heartbeat_at, monotonic);
}

static void log_deferral_once(const struct sw_policy_decision *decision, int64_t now) {
  if (now < decision->due_at) watchdog.deferral_logged = false;
  if (!decision->deferral || watchdog.deferral_logged) return;
  watchdog.deferral_logged = true;
  sw_log_line_async("stallwatch: deferred: termination with exit code %d is deferred because the job is %s",
                    decision->exit_code,
                    decision->deferral == SW_DEFERRAL_WRITING ? "writing data" : "computing on the CPU");
}

/*
 * `interval` is the sampling interval that the host hang detector requires. A possible termination requires more
 * frequent samples.
 */
static void request_host_samples(const struct sw_policy_input *input, const struct sw_policy_decision *decision,
                                 int64_t interval) {
  int64_t now = input->now;
  bool is_exit_timed = decision->exit_timeout_at != SW_NEVER;
  bool may_terminate = decision->action || is_exit_timed || input->stop_signal ||
                       (sw_settings.kill_after_ns != SW_NEVER && now < watchdog.stall_possible_until);
  sw_host_sampler_request(may_terminate ? SW_MIN_SAMPLING_INTERVAL : interval,
                          sw_min(decision->execute_at, decision->exit_timeout_at) == now + 1);
  bool is_deferred =
      (is_exit_timed && now - sw_min(input->exit_at, input->exit_requested_at) >= sw_settings.exit_timeout_ns) ||
      (now >= decision->due_at && now < decision->execute_at && decision->reason != SW_REASON_KILL_AFTER);
  if (sw_host_progress_schedule_spin_check(&watchdog.host_progress,
                                           is_deferred && input->host_busy && !sw_is_job_saving(), now))
    request_classification(now);
}

/* Returns the maximum time until the next poll. */
static int64_t poll_once(int64_t now) {
  bool has_gpu_progress = sw_stream_progress_update(
      &watchdog.stream_progress, &(struct sw_stream_sample){sw_record, sw_thread_contexts}, watchdog.now);
  struct sw_wait_summary waits = update_waits(now);
  int response = sw_take_classification();
  sw_host_progress_update(
      &watchdog.host_progress,
      &(struct sw_host_progress_sample){sw_host_sampler_synchronize(now), response, sw_was_classified_in_process()});
  update_deadlock(&waits, has_gpu_progress, now);
  update_stalls(now);
  int64_t sampling_interval = update_host_hang(&waits, has_gpu_progress, now);
  if (sw_record->header.is_rank) update_snapshot(&waits, has_gpu_progress, now);
  if (waits.reached_half && !has_stall_or_deadlock()) sw_send_reporter_request(SW_REQUEST_WARM_UP);

  /* A report prints the decision, so it is requested only after a decision that includes its incident is stored. */
  uint32_t logged_count = sw_get_logged_incident_count();
  struct sw_policy_input input = collect_policy_input(&waits, has_gpu_progress, now);
  struct sw_policy_decision decision = sw_decide_termination(&sw_settings, &input);
  store_decision(&input, &decision);
  log_deferral_once(&decision, now);
  sw_poll_reporter(now, logged_count);
  request_host_samples(&input, &decision, sampling_interval);
  if (!watchdog.suspended && sw_execute_decision(&input, &decision)) return 0;
  int64_t delay = sw_min(decision.execute_at, decision.exit_timeout_at) - now;
  return sw_min(waits.time_to_next_timeout,
                delay <= 1 || input.termination_code ? SW_TERMINATION_POLL_INTERVAL : delay);
}

static int64_t get_poll_interval(void) {
  int64_t interval = sw_settings.idle_timeout_ns ? sw_min(SW_HEARTBEAT_INTERVAL_NS, sw_settings.idle_timeout_ns / 2)
                                                 : SW_HEARTBEAT_INTERVAL_NS;
  for (int i = 0; i < sw_settings.call_count; i++) interval = sw_min(interval, sw_settings.calls[i].timeout_ns / 2);
  return interval;
}

/* Not a static initializer, which would move all of `watchdog` from .bss into the library file. */
static void initialize_watchdog(void) {
  struct timespec resolution = {0};
  clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
  watchdog.clock_lag = resolution.tv_nsec * 3 / 2; /* 1.5 scheduler ticks, which allows for a late tick */
  watchdog.stalls.head_stream = SW_NONE;
  watchdog.deadlock_tracker = (struct sw_deadlock_tracker)SW_DEADLOCK_TRACKER_INITIALIZER;
  watchdog.host_hang_detector = (struct sw_host_hang_detector)SW_HOST_HANG_DETECTOR_INITIALIZER;
}

void *sw_run_watchdog_thread(void *unused) {
  struct sw_poll_time *now = &watchdog.now;
  int64_t poll_interval = get_poll_interval(), sleep_time = 0, heartbeat_at = 0;
  initialize_watchdog();
  now->monotonic = sw_record->header.started_at;
  for (;;) {
    int64_t monotonic = sw_get_time_ns();
    int64_t elapsed = watchdog.suspended ? 0 : sw_min(monotonic - now->monotonic, sleep_time + SW_MAX_OVERSLEEP);
    *now = (struct sw_poll_time){now->run_time + elapsed, monotonic, elapsed};
    if (now->run_time - heartbeat_at >= SW_HEARTBEAT_INTERVAL_NS)
      heartbeat_at = now->run_time, STORE_RELAXED(sw_hot_state.heartbeat_count, sw_hot_state.heartbeat_count + 1);
    sleep_time = sw_max(NS_PER_MS, sw_min(poll_interval, poll_once(now->run_time)));
    if (watchdog.suspended) sleep_time = SW_HEARTBEAT_INTERVAL_NS;
    ATOMIC_ADD(watchdog.poll_count, 1);
    sw_wait_for_wakeup(&sw_watchdog_wakeup, sleep_time);
  }
  return unused;
}
