/* Times each wait for the GPU, from its start or from its work's last progress. Watchdog thread; signal-safe. */
#include "watchdog/wait_timers.h"

#include "probe/resource_tracking.h"
#include "watchdog/thresholds.h"

/* The arguments and the result of one update. */
struct update {
  struct sw_wait_timers *timers;
  const struct sw_wait_sample *sample;
  struct sw_wait_summary summary;
};

/* Restarts `timer` from the monotonic time `start` if it was timing a wait other than `id`. Returns its age. */
static int64_t track_wait(const struct update *update, struct sw_timer *timer, uint64_t id, int64_t start) {
  const struct sw_poll_time now = update->timers->now;
  int64_t duration = now.monotonic - sw_max(start + update->sample->clock_lag, update->timers->resumed_at);
  if (timer->id != id) *timer = (struct sw_timer){.id = id, .started_at = now.run_time - duration};
  return now.run_time - timer->started_at;
}

static bool has_pending_marker(const struct update *update, uint16_t stream, int64_t queued_before) {
  return sw_has_pending_marker(update->sample->streams, update->sample->record, stream, queued_before);
}

static int64_t get_timeout(const struct update *update, const struct sw_call_record *call_record) {
  const struct sw_call *calls = update->sample->settings->calls, *call = &calls[LOAD_RELAXED(call_record->call)];
  uint16_t enclosing_call = LOAD_RELAXED(call_record->enclosing_call);
  if (call->has_explicit_timeout) return call->timeout_ns;
  if (enclosing_call != SW_NONE && calls[enclosing_call].has_explicit_timeout) return calls[enclosing_call].timeout_ns;
  /* A module load has a long timeout because it may compile. Queued after a kernel, it is an ordinary wait. */
  bool is_after_kernel =
      sw_loads_code(call->effect) && has_pending_marker(update, SW_NONE, LOAD_RELAXED(call_record->started_at));
  return is_after_kernel ? sw_min(call->timeout_ns, update->timers->head_timeout) : call->timeout_ns;
}

static struct sw_wait measure_wait(const struct update *update, struct sw_timer *timer, uint64_t id, int thread,
                                   const struct sw_call_record *call_record, bool polling) {
  track_wait(update, timer, id, LOAD_RELAXED(call_record->started_at));
  int64_t progress_at =
      sw_get_completion_time(update->sample->streams, update->sample->record, call_record, &timer->scope);
  if (progress_at > timer->started_at) *timer = (struct sw_timer){.id = id, .started_at = progress_at};
  return (struct sw_wait){.id = id,
                          .thread = thread,
                          .stream = LOAD_RELAXED(call_record->stream),
                          .call_record = call_record,
                          .polling = polling,
                          .age_ns = update->timers->now.run_time - timer->started_at,
                          .timeout_ns = get_timeout(update, call_record)};
}

/* `confirmed_age` is the part of wait.age_ns for which there is evidence that the wait continued. */
static void add_wait(struct update *update, struct sw_wait wait, int64_t confirmed_age, bool *past_half) {
  struct sw_wait_summary *summary = &update->summary;
  wait.overdue = confirmed_age >= wait.timeout_ns;
  summary->has_overdue_wait |= wait.overdue;
  if (!wait.overdue)
    summary->time_to_next_timeout = sw_min(summary->time_to_next_timeout, wait.timeout_ns - wait.age_ns);
  if (wait.age_ns >= wait.timeout_ns / 2 && !*past_half) summary->reached_half = *past_half = true;
  if (wait.call_record && (wait.overdue || wait.age_ns >= SW_BLOCKED_THREAD_AGE)) {
    const struct sw_call *call = &update->sample->settings->calls[LOAD_RELAXED(wait.call_record->call)];
    summary->blocked_count += !update->timers->threads[wait.thread].blocked;
    update->timers->threads[wait.thread].blocked = true;
    summary->has_blocked_copy |= call->group == SW_GROUP_COPY;
    wait.waits_for_gpu =
        call->effect & SW_FLAG_WAIT ||
        (wait.stream != SW_NONE && has_pending_marker(update, wait.stream, LOAD_RELAXED(wait.call_record->started_at)));
  }
  update->timers->waits[update->timers->wait_count++] = wait;
}

/*
 * A polling loop may have stopped since its last query. A loop with a long `period` counts as running until its next
 * query is due.
 */
static int64_t get_unconfirmed_time(const struct update *update, uint16_t stream, int64_t since_query, int64_t period) {
  bool continues = period > SW_POLLING_GAP_TIMEOUT && stream != SW_NONE &&
                   has_pending_marker(update, stream, update->timers->now.monotonic);
  return sw_max(0, since_query - (continues ? period : 0));
}

/* Returns true if the thread is waiting. */
static bool update_thread(struct update *update, int index) {
  struct sw_thread *slot = &update->sample->record->threads[index];
  struct sw_thread_timers *timers = &update->timers->threads[index];
  uint64_t sequence = LOAD_ACQUIRE(slot->sequence), poll_sequence = LOAD_ACQUIRE(slot->poll);
  int64_t since_query = update->timers->now.monotonic - LOAD_RELAXED(slot->last_poll_at) - update->sample->clock_lag;
  int64_t period = LOAD_RELAXED(update->sample->thread_contexts[index].poll_interval_ns);
  bool in_call = sequence & 1, polling = poll_sequence & 1 && since_query < sw_max(SW_POLLING_GAP_TIMEOUT, 2 * period);
  timers->blocked = false;
  if (!polling && !in_call) {
    if (LOAD_RELAXED(slot->wait_age_ns)) STORE_RELAXED(slot->wait_age_ns, 0);
    return false;
  }
  struct sw_wait call = {.age_ns = -1}, poll = call;
  if (in_call) call = measure_wait(update, &timers->call, sequence, index, sw_get_call_record(slot, sequence), false);
  if (polling)
    poll = measure_wait(update, &timers->poll, poll_sequence * 2, index, &slot->call_records[SW_CALL_HISTORY_LENGTH],
                        true);
  STORE_RELAXED(slot->wait_age_ns, sw_max(0, sw_max(call.age_ns, poll.age_ns)));
  STORE_RELAXED(slot->polling, poll.age_ns > call.age_ns);
  STORE_RELAXED(slot->timeout_ns, poll.age_ns > call.age_ns ? poll.timeout_ns : call.timeout_ns);
  if (in_call) add_wait(update, call, call.age_ns, &timers->call.past_half);
  if (polling)
    add_wait(update, poll, poll.age_ns - get_unconfirmed_time(update, poll.stream, since_query, period),
             &timers->poll.past_half);
  return polling || call.age_ns >= SW_HEARTBEAT_INTERVAL_NS;
}

/* While a thread is waiting, that thread's timeout applies, and a stall is attributed to that thread. */
static void update_head(struct update *update, bool has_waiting_thread) {
  struct sw_wait_timers *timers = update->timers;
  const struct sw_wait_sample *sample = update->sample;
  struct sw_pending_head head = sw_find_pending_head(sample->streams, sample->record, sample->stalled_stream);
  timers->head_past_half &= head.age_ns >= timers->head_timeout / 2;
  if (head.stream == SW_NONE || (has_waiting_thread && sample->stalled_stream == SW_NONE)) return;
  struct sw_wait wait = {.id = head.sequence_number,
                         .thread = SW_NONE,
                         .stream = head.stream,
                         .age_ns = head.age_ns,
                         .timeout_ns = timers->head_timeout,
                         .waits_for_gpu = true};
  add_wait(update, wait, head.confirmed_age, &timers->head_past_half);
}

static int64_t get_head_timeout(const struct sw_settings *settings) {
  int64_t timeout = 0;
  for (const struct sw_call *call = settings->calls; call < settings->calls + settings->call_count; call++)
    if (call->effect & SW_FLAG_WAIT) timeout = sw_max(timeout, call->timeout_ns);
  return timeout ? timeout : SW_NEVER;
}

struct sw_wait_summary sw_wait_timers_update(struct sw_wait_timers *timers, const struct sw_wait_sample *sample,
                                             struct sw_poll_time now) {
  const struct sw_record *record = sample->record;
  if (!timers->head_timeout) timers->head_timeout = get_head_timeout(sample->settings);
  if (now.monotonic - timers->now.monotonic > now.elapsed + SW_MIN_SUSPENSION)
    timers->resumed_at = now.monotonic - now.elapsed;
  timers->now = now;
  timers->wait_count = 0;

  struct update update = {timers, sample, {.time_to_next_timeout = SW_NEVER}};
  bool has_waiting_thread = false;
  int64_t max_wait_age = 0, max_callback_age = 0;
  for (int i = 0; i < LOAD_ACQUIRE(record->header.thread_slot_count); i++) {
    has_waiting_thread |= update_thread(&update, i);
    max_wait_age = sw_max(max_wait_age, LOAD_RELAXED(record->threads[i].wait_age_ns));
    uint16_t callback = LOAD_ACQUIRE(record->threads[i].callback);
    uint64_t callback_id = callback < SW_MAX_CALLBACKS ? LOAD_RELAXED(record->callbacks[callback].end_timestamp) : 0;
    if (callback_id)
      max_callback_age =
          sw_max(max_callback_age, track_wait(&update, &timers->threads[i].callback, callback_id, now.monotonic));
  }
  update.summary.has_slow_callback = sw_min(max_wait_age, max_callback_age) >= SW_SLOW_CALLBACK_AGE;
  update_head(&update, has_waiting_thread);
  return update.summary;
}

void sw_wait_timers_restrict_scope(struct sw_wait_timers *timers, const struct sw_wait *wait) {
  if (wait->thread == SW_NONE) return;
  struct sw_thread_timers *thread = &timers->threads[wait->thread];
  (wait->polling ? &thread->poll : &thread->call)->scope = wait->streams;
}
