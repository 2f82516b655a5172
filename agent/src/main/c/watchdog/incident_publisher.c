/* Raises and closes incidents for the detectors' results, and formats their messages. Watchdog thread; signal-safe. */
#include "watchdog/incident_publisher.h"

#include "record/incidents.h"
#include "watchdog/termination.h"

static void raise_stall(struct sw_stall *stall) {
  const struct sw_wait *wait = &stall->wait;
  struct sw_string_buffer line = {0};
  uint16_t call = wait->thread == SW_NONE ? SW_NONE : LOAD_RELAXED(wait->call_record->call);
  if (wait->thread == SW_NONE) {
    const struct sw_stream *stream = &sw_record->streams[wait->stream];
    uint16_t context = LOAD_RELAXED(stream->context);
    sw_append_format(&line, LOAD_RELAXED(stream->order) == SW_ORDER_LEGACY ? "the default stream" : "stream %d",
                     (int)LOAD_RELAXED(stream->number));
    sw_append_format(&line, " has made no progress for %t (timeout %l) and has pending work", wait->age_ns,
                     wait->timeout_ns);
    if (context != SW_NONE) sw_append_format(&line, ", GPU %d", LOAD_RELAXED(sw_record->contexts[context].gpu));
  } else {
    sw_append_format(&line, "%s has %s for %t (timeout %l)", sw_settings.calls[call].name,
                     wait->polling ? "been polled without success" : "not returned", wait->age_ns, wait->timeout_ns);
    sw_append_call_location(&line, wait->thread, wait->call_record);
  }
  sw_watchdog_callbacks.set_stop_signal_handlers(true);
  struct sw_incident incident = {.kind = SW_KIND_STALL,
                                 .thread = (uint16_t)wait->thread,
                                 .call = call,
                                 .age_ns = wait->age_ns,
                                 .timeout_ns = wait->timeout_ns};
  stall->incident = sw_raise_incident(incident, line.bytes, "");
}

static void close_stall(const struct sw_stall *stall, int64_t now) {
  const struct sw_wait *wait = &stall->wait;
  int64_t duration = wait->age_ns + now - stall->detected_at;
  struct sw_string_buffer line = {0};
  if (wait->thread == SW_NONE) {
    sw_append_format(&line, "GPU progress resumed after %t", duration);
  } else {
    const char *call = sw_settings.calls[stall->incident.call].name;
    if (stall->status == SW_STALL_WORK_MOVED)
      sw_append_format(&line, "the work that %s waits for made progress", call);
    else
      sw_append_format(&line, "%s %s", call, wait->polling ? "is no longer polled" : "returned");
    sw_append_format(&line, " after %t on thread \"%q\"", duration, stall->thread_name);
  }
  sw_close_incident(&stall->incident, line.bytes);
}

void sw_publish_stalls(struct sw_stall_detector *detector, int64_t now) {
  const struct sw_stall *oldest = NULL;
  bool terminating =
      sw_is_termination_committed(); /* the record then keeps the stalls that caused the termination open */
  for (struct sw_stall *stall = detector->stalls; stall < detector->stalls + detector->stall_count; stall++) {
    if (!sw_stall_is_open(stall)) {
      if (!terminating) close_stall(stall, now);
      continue;
    }
    if (!oldest) oldest = stall;
    if (stall->status == SW_STALL_NEW)
      raise_stall(stall);
    else
      sw_log_pending_incident(&stall->incident,
                              stall == oldest && now >= stall->detected_at + sw_settings.kill_after_ns);
    if (stall->wait.thread != SW_NONE)
      sw_copy_string(stall->thread_name, sizeof stall->thread_name, sw_record->threads[stall->wait.thread].name);
  }
  if (oldest && !terminating) sw_retain_incident(&oldest->incident);
}

void sw_publish_deadlock(const struct sw_deadlock_result *result) {
  if (result->recovered) sw_close_latest_incident(SW_KIND_DEADLOCK, "the deadlock is resolved");
  if (!result->detected) return;
  const struct sw_reporter_output *reporter_output = &sw_record->reporter_output;
  uint16_t thread = (uint32_t)reporter_output->deadlock_thread < SW_MAX_THREADS
                        ? (uint16_t)reporter_output->deadlock_thread
                        : SW_NONE;
  struct sw_thread *slot = thread == SW_NONE ? NULL : &sw_record->threads[thread];
  uint16_t call = slot ? LOAD_RELAXED(sw_get_call_record(slot, LOAD_RELAXED(slot->sequence))->call) : SW_NONE;
  sw_raise_incident((struct sw_incident){.kind = SW_KIND_DEADLOCK, .thread = thread, .call = call},
                    reporter_output->deadlock_description, "");
}

void sw_publish_host_hang(const struct sw_host_hang_result *result, int64_t detected_at, int64_t now) {
  static const char *const recovery_texts[] = {[SW_HOST_HANG_HOST_RESUMED] = "host activity resumed",
                                               [SW_HOST_HANG_GPU_RESUMED] = "GPU work resumed",
                                               [SW_HOST_HANG_GPU_WAIT_BEGAN] = "a wait for the GPU began"};
  struct sw_incident *latest = sw_get_latest_incident(SW_KIND_HOST_HANG);
  if (result->event == SW_HOST_HANG_DETECTED) {
    struct sw_string_buffer line = {0};
    sw_append_format(&line, "no progress %s for %t (timeout %l)",
                     sw_settings.idle_timeout_ns ? "on the GPU" : "on the GPU or the host", result->duration,
                     result->timeout_ns / NS_PER_MS * NS_PER_MS);
    sw_raise_incident((struct sw_incident){.kind = SW_KIND_HOST_HANG,
                                           .thread = SW_NONE,
                                           .call = SW_NONE,
                                           .age_ns = result->duration,
                                           .timeout_ns = result->timeout_ns},
                      line.bytes, "");
  } else if (result->event != SW_HOST_HANG_UNCHANGED) {
    struct sw_string_buffer line = {0};
    sw_append_format(&line, "%s after %t", recovery_texts[result->event], latest->age_ns + result->duration);
    sw_close_latest_incident(SW_KIND_HOST_HANG, line.bytes);
  }
  if (detected_at != SW_NEVER) sw_log_pending_incident(latest, now >= detected_at + sw_settings.kill_idle_after_ns);
}
