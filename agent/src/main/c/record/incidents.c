/* Records incidents and logs their first lines. Any thread; signal-safe. */
#include "record/incidents.h"

#include "util/rate_limiter.h"
#include "util/stderr_logger.h"

struct sw_wakeup sw_watchdog_wakeup;

static uint32_t logged_count;
static const char *const kind_names[SW_KINDS] = {"stall", "deadlock", "idle", "fatal", "abort", "exit"};

/* Rate-limits stall and host hang incidents, which can recur, to a burst of ten and then one per minute. */
static bool try_acquire_log_permit(enum sw_kind kind) {
  static struct sw_rate_limiter limiter;
  const int64_t interval_ns = 60 * NS_PER_SECOND, now_ns = sw_get_time_ns();
  if (kind != SW_KIND_STALL && kind != SW_KIND_HOST_HANG) return true;
  if (sw_get_time_until_refilled(&limiter, now_ns) > 9 * interval_ns) return false;
  sw_acquire_permit(&limiter, now_ns, interval_ns);
  return true;
}

struct sw_incident *sw_get_latest_incident(enum sw_kind kind) {
  return &sw_record->incidents[SW_LATEST_OF_KIND + kind];
}

#define FOR_EACH_COPY(entry, incident)                                                                                \
  for (struct sw_incident *entry = sw_record->incidents; entry < sw_record->incidents + SW_INCIDENT_ENTRIES; entry++) \
    if (LOAD_ACQUIRE(entry->number) == LOAD_RELAXED((incident)->number))

static void log_incident(struct sw_incident *incident, const char *details) {
  sw_log_line_async("stallwatch: %s: %s%s", kind_names[incident->kind], incident->message, details);
  STORE_RELEASE(incident->is_logged, 1);
  FOR_EACH_COPY(entry, incident) STORE_RELEASE(entry->is_logged, 1);
  ATOMIC_ADD(logged_count, 1);
  sw_signal_wakeup(&sw_watchdog_wakeup);
}

uint32_t sw_get_logged_incident_count(void) { return LOAD_ACQUIRE(logged_count); }

void sw_log_pending_incident(struct sw_incident *incident, bool ignore_rate_limit) {
  if (!LOAD_RELAXED(incident->is_logged) && (ignore_rate_limit || try_acquire_log_permit(incident->kind)))
    log_incident(incident, "");
}

static void store_incident(struct sw_incident *entry, const struct sw_incident *incident, uint32_t number) {
  ATOMIC_EXCHANGE(entry->number, 0);
  __builtin_memcpy(&entry->kind, &incident->kind, sizeof *entry - offsetof(struct sw_incident, kind));
  STORE_RELEASE(entry->number, number);
}

struct sw_incident sw_raise_incident(struct sw_incident incident, const char *message, const char *details) {
  struct sw_header *header = &sw_record->header;
  uint32_t number = incident.number = (uint32_t)ATOMIC_ADD(header->incident_count, 1);
  incident.time_ns = sw_get_time_ns();
  if (!incident.tid && incident.thread != SW_NONE) incident.tid = LOAD_RELAXED(sw_record->threads[incident.thread].tid);
  sw_copy_string(incident.message, sizeof incident.message, message);
  store_incident(sw_get_latest_incident(incident.kind), &incident, number);
  store_incident(&sw_record->incidents[(number - 1) % SW_INCIDENT_RING_SIZE], &incident, number);
  if (number == 1) store_incident(&sw_record->incidents[SW_FIRST_INCIDENT], &incident, number);
  ATOMIC_ADD(header->incidents_by_kind[incident.kind], 1);
  if (try_acquire_log_permit(incident.kind)) log_incident(&incident, details);
  return incident;
}

void sw_retain_incident(const struct sw_incident *incident) {
  struct sw_incident *entry = sw_get_latest_incident(incident->kind);
  if (LOAD_RELAXED(entry->number) != incident->number) store_incident(entry, incident, incident->number);
}

bool sw_incident_is_open(enum sw_kind kind) {
  return LOAD_ACQUIRE(sw_get_latest_incident(kind)->number) && !LOAD_ACQUIRE(sw_get_latest_incident(kind)->closed_at);
}

void sw_close_latest_incident(enum sw_kind kind, const char *message) {
  sw_close_incident(sw_get_latest_incident(kind), message);
}

void sw_close_incident(const struct sw_incident *incident, const char *message) {
  if (LOAD_RELAXED(incident->is_logged)) sw_log_line_async("stallwatch: recovered: %s", message);
  FOR_EACH_COPY(entry, incident) STORE_RELEASE(entry->closed_at, sw_get_time_ns());
}

void sw_append_call_location(struct sw_string_buffer *text, int thread, const struct sw_call_record *call_record) {
  uint16_t stream = LOAD_RELAXED(call_record->stream), enclosing_call = LOAD_RELAXED(call_record->enclosing_call);
  uint16_t context =
      stream == SW_NONE ? LOAD_RELAXED(call_record->context) : LOAD_RELAXED(sw_record->streams[stream].context);
  int gpu = context == SW_NONE ? -1 : LOAD_RELAXED(sw_record->contexts[context].gpu);
  sw_append_format(text, " on thread \"%q\"", sw_record->threads[thread].name);
  if (gpu >= 0) sw_append_format(text, ", GPU %d", gpu);
  if (enclosing_call != SW_NONE && enclosing_call != LOAD_RELAXED(call_record->call))
    sw_append_format(text, ", inside %s", sw_settings.calls[enclosing_call].name);
}

void sw_append_recent_kernels(struct sw_string_buffer *text, int thread) {
  const struct sw_thread *threads = sw_record->threads, *launching_thread = &threads[thread == SW_NONE ? 0 : thread];
  if (thread == SW_NONE || LOAD_RELAXED(launching_thread->launched_at) < LOAD_RELAXED(launching_thread->claimed_at))
    for (int i = 0; i < LOAD_RELAXED(sw_record->header.thread_slot_count); i++)
      if (LOAD_RELAXED(threads[i].launched_at) > LOAD_RELAXED(launching_thread->launched_at))
        launching_thread = &threads[i];
  if (!LOAD_RELAXED(launching_thread->launched_at)) return;
  sw_append_format(text, "\n  last kernel launched: %k", sw_get_name(LOAD_ACQUIRE(launching_thread->kernels[0])));
  for (int i = 1; i < SW_KERNEL_HISTORY_LENGTH && LOAD_RELAXED(launching_thread->kernels[i]); i++)
    sw_append_format(text, "%s %k", i == 1 ? "; before it:" : ",",
                     sw_get_name(LOAD_ACQUIRE(launching_thread->kernels[i])));
}
