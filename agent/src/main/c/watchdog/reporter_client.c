/*
 * Sends the watchdog's requests to the reporter, in the job's JVM or in the helper, each on a thread
 * of its own, and detects an unresponsive JVM. The JVM's thread stays attached between requests that
 * follow closely, because each attachment takes a new allocation buffer, and a garbage collection
 * during a pinned copy blocks the JVM. It detaches before an exit, which would wait 300 ms for an
 * attached thread in native code. reporter_client.h names each function's thread and its signal safety.
 */
#include "watchdog/reporter_client.h"

#include <pthread.h>

#include "record/incidents.h"
#include "util/stderr_logger.h"
#include "watchdog/dump.h"
#include "watchdog/thresholds.h"

enum {
  HELPER_REQUESTS = SW_REQUEST_REPORT | SW_REQUEST_CLASSIFICATION | SW_REQUEST_SNAPSHOT,
  CLASSIFICATIONS = SW_RESPONSE_COMPUTING | SW_RESPONSE_WAITING_FOR_WORK | SW_RESPONSE_HOST_HANG,
};

/* Two bit sets of SW_REQUEST_*. A request that is being dequeued is briefly in both, and never in neither. */
struct request_queue {
  int queued, in_progress;
};

struct sw_wakeup sw_helper_wakeup;

static struct {
  /* Shared between threads, and accessed atomically. */
  const struct sw_jvm_callbacks *java;
  struct request_queue jvm_queue, helper_queue;
  struct sw_wakeup jvm_wakeup;
  int response, classification;
  int waiting_thread_count; /* threads in sw_wait_for_reports */
  int32_t notified_count;   /* reports for which on-incident has run */
  uint32_t requested_count; /* logged incidents whose report has been requested */
  clockid_t cpu_clock;      /* CPU clock of the JVM's reporter thread */
  bool has_cpu_clock, attached, attach_failed, unresponsive, exiting, abandoned;
  bool classified_in_process, report_delegated, discard_snapshot;

  /* Used only by the watchdog. */
  int64_t responsive_at, cpu_time;
  int32_t fallback_incident_count;
} client = {.classification = -1};

void sw_reporter_set_jvm(const struct sw_jvm_callbacks *vm) { STORE_RELEASE(client.java, vm); }
bool sw_reporter_has_jvm(void) { return LOAD_ACQUIRE(client.java) && !LOAD_RELAXED(client.abandoned); }
void sw_reporter_disable_jvm(void) { STORE_RELAXED(client.abandoned, true); }
int sw_get_reporter_response(void) { return LOAD_ACQUIRE(client.response); }
bool sw_is_jvm_unresponsive(void) { return LOAD_RELAXED(client.unresponsive); }
int sw_take_classification(void) { return ATOMIC_EXCHANGE(client.classification, -1); }
bool sw_was_classified_in_process(void) { return LOAD_RELAXED(client.classified_in_process); }
bool sw_is_job_waiting_for_report(void) { return LOAD_RELAXED(client.waiting_thread_count); }

void sw_identify_java_thread(struct sw_thread *slot) {
  STORE_RELAXED(slot->jni_env, sw_reporter_has_jvm() ? client.java->get_jni_env() : 0);
  if (sw_reporter_has_jvm() && client.java->is_main_thread()) sw_copy_string(slot->name, sizeof slot->name, "main");
}

static int get_outstanding_requests(struct request_queue *queue) {
  int waiting = LOAD_ACQUIRE(queue->queued);
  return waiting | LOAD_ACQUIRE(queue->in_progress);
}

static void enqueue_requests(struct request_queue *queue, int requests) {
  if (!requests) return;
  __atomic_or_fetch(&queue->queued, requests, __ATOMIC_ACQ_REL);
  sw_signal_wakeup(queue == &client.jvm_queue ? &client.jvm_wakeup : &sw_helper_wakeup);
}

static int dequeue_requests(struct request_queue *queue) {
  STORE_RELEASE(queue->in_progress, LOAD_ACQUIRE(queue->queued));
  int requests = __atomic_fetch_and(&queue->queued, ~queue->in_progress, __ATOMIC_ACQ_REL);
  return requests & queue->in_progress;
}

void sw_send_reporter_request(int requests) {
  enqueue_requests(&client.jvm_queue, sw_reporter_has_jvm() ? requests : requests & SW_REQUEST_EXIT);
  if (!sw_reporter_has_jvm()) enqueue_requests(&client.helper_queue, requests & HELPER_REQUESTS);
}

bool sw_reporter_is_busy(void) { return get_outstanding_requests(&client.jvm_queue); }

static bool is_detached(void) { return !get_outstanding_requests(&client.jvm_queue) && !LOAD_ACQUIRE(client.attached); }

void sw_detach_reporter(void) {
  STORE_RELAXED(client.exiting, true);
  sw_signal_wakeup(&client.jvm_wakeup);
  sw_wait_until(is_detached, SW_JVM_DETACH_TIMEOUT);
}

static void store_classification(int result, bool in_process) {
  STORE_RELAXED(client.classified_in_process, in_process);
  STORE_RELEASE(client.classification, result & CLASSIFICATIONS);
}

static void serve_in_java(int requests) {
  STORE_RELAXED(client.attached, true);
  int result = client.java->serve_requests(requests);
  STORE_RELAXED(client.attach_failed, result < 0);
  if (result < 0) { /* out of memory, or the JVM has exited: retry, and count the JVM as unresponsive */
    sw_sleep_ns(SW_HEARTBEAT_INTERVAL_NS);
    return sw_send_reporter_request(requests);
  }
  STORE_RELEASE(client.response, result);
  if (result & SW_RESPONSE_DELEGATE) {
    if (requests & SW_REQUEST_REPORT) STORE_RELAXED(client.report_delegated, true);
    enqueue_requests(&client.helper_queue, requests & HELPER_REQUESTS);
  } else if (requests & SW_REQUEST_CLASSIFICATION) {
    store_classification(result, true);
  }
}

void sw_serve_reporter_requests(void) {
  if (!pthread_getcpuclockid(pthread_self(), &client.cpu_clock)) STORE_RELEASE(client.has_cpu_clock, true);
  for (;;) {
    if (!client.attached || !LOAD_RELAXED(client.exiting))
      sw_wait_for_wakeup(&client.jvm_wakeup, client.attached ? SW_JVM_DETACH_DELAY : SW_NEVER);
    int requests = dequeue_requests(&client.jvm_queue);
    if (!sw_reporter_has_jvm()) {
      enqueue_requests(&client.helper_queue, requests & HELPER_REQUESTS);
      STORE_RELEASE(client.attached, false);
      STORE_RELEASE(client.jvm_queue.in_progress, 0);
      if (requests & SW_REQUEST_EXIT) return;
    } else if (requests) {
      serve_in_java(requests);
      STORE_RELEASE(client.jvm_queue.in_progress, 0);
      if (requests & HELPER_REQUESTS)
        sw_signal_wakeup(&sw_helper_wakeup); /* the helper thread runs on-incident, or deletes a snapshot */
      if (requests & ~SW_REQUEST_DEADLOCK_CHECK || LOAD_RELAXED(sw_record->reporter_output.deadlock_confirmed))
        sw_signal_wakeup(&sw_watchdog_wakeup);
    } else {
      if (client.attached) client.java->detach_thread();
      STORE_RELEASE(client.attached, false);
    }
  }
}

int sw_dequeue_helper_requests(void) { return dequeue_requests(&client.helper_queue); }
int sw_get_active_helper_requests(void) { return LOAD_ACQUIRE(client.helper_queue.in_progress); }

void sw_complete_helper_requests(int requests, bool succeeded) {
  if (requests & SW_REQUEST_CLASSIFICATION)
    store_classification(succeeded ? LOAD_ACQUIRE(sw_record->reporter_output.helper_response) : 0, false);
  /* On this second request, the JVM writes the report without the helper's evidence. */
  if (requests & SW_REQUEST_REPORT && ATOMIC_EXCHANGE(client.report_delegated, false) && !succeeded &&
      sw_reporter_has_jvm())
    enqueue_requests(&client.jvm_queue, SW_REQUEST_REPORT);
  STORE_RELEASE(client.helper_queue.in_progress, 0);
  sw_signal_wakeup(&sw_watchdog_wakeup);
}

void sw_discard_snapshot(void) { STORE_RELAXED(client.discard_snapshot, true), sw_signal_wakeup(&sw_helper_wakeup); }
bool sw_take_discard_request(void) {
  return !(get_outstanding_requests(&client.jvm_queue) & SW_REQUEST_SNAPSHOT) &&
         ATOMIC_EXCHANGE(client.discard_snapshot, false);
}

char *sw_get_next_report_to_notify(void) {
  int32_t written_count = LOAD_ACQUIRE(sw_record->reporter_output.reports);
  if (!*sw_settings.on_incident || LOAD_ACQUIRE(client.notified_count) == written_count) return NULL;
  STORE_RELEASE(client.notified_count, (int32_t)sw_max(client.notified_count, written_count - SW_INCIDENT_RING_SIZE));
  return sw_record->reports[(uint32_t)client.notified_count % SW_INCIDENT_RING_SIZE].path;
}

void sw_complete_notification(void) { ATOMIC_ADD(client.notified_count, 1), sw_signal_wakeup(&sw_watchdog_wakeup); }

/* Passes an unresponsive JVM's requests to the helper; a report is requested once for each incident. */
static void fall_back_to_helper(void) {
  int32_t count = LOAD_ACQUIRE(sw_record->header.incident_count);
  int requests = __atomic_fetch_and(&client.jvm_queue.queued, ~(SW_REQUEST_CLASSIFICATION | SW_REQUEST_SNAPSHOT),
                                    __ATOMIC_ACQ_REL);
  if (!LOAD_RELAXED(client.unresponsive)) requests |= LOAD_ACQUIRE(client.jvm_queue.in_progress);
  enqueue_requests(&client.helper_queue, requests & (SW_REQUEST_CLASSIFICATION | SW_REQUEST_SNAPSHOT));
  if (!(get_outstanding_requests(&client.jvm_queue) & SW_REQUEST_REPORT) || client.fallback_incident_count == count)
    return;
  client.fallback_incident_count = count;
  const struct sw_incident *incident = &sw_record->incidents[(count - 1) % SW_INCIDENT_RING_SIZE];
  struct sw_string_buffer text = {0};
  sw_append_format(&text, "  the JVM is unresponsive, or has already shut down");
  if (incident->kind == SW_KIND_STALL) sw_append_recent_kernels(&text, incident->thread);
  if (incident->kind == SW_KIND_STALL || incident->kind == SW_KIND_EXIT) sw_log_line_async("%s", text.bytes);
  enqueue_requests(&client.helper_queue, SW_REQUEST_REPORT);
}

void sw_poll_reporter(int64_t now, uint32_t logged_count) {
  if (logged_count != client.requested_count) sw_send_reporter_request(SW_REQUEST_REPORT);
  STORE_RELEASE(client.requested_count, logged_count);
  /* A reporter that is only slow, on a contended machine, still uses CPU time. */
  bool waiting = LOAD_ACQUIRE(client.java) && get_outstanding_requests(&client.jvm_queue);
  int64_t cpu_time = waiting && LOAD_ACQUIRE(client.has_cpu_clock) && !LOAD_RELAXED(client.attach_failed)
                         ? sw_read_clock_ns(client.cpu_clock)
                         : client.cpu_time;
  if (!waiting || cpu_time != client.cpu_time) client.responsive_at = now;
  client.cpu_time = cpu_time;
  bool is_unresponsive = now - client.responsive_at >= SW_JVM_RESPONSE_TIMEOUT;
  STORE_RELAXED(sw_record->header.jvm_unresponsive, is_unresponsive);
  if (is_unresponsive) fall_back_to_helper();
  STORE_RELAXED(client.unresponsive, is_unresponsive);
}

/* A report passes from the JVM to the helper and back, so the JVM's queue is read before and after the helper's. */
bool sw_reporter_is_done(void) {
  if (LOAD_ACQUIRE(client.requested_count) != sw_get_logged_incident_count()) return false;
  int requests = LOAD_RELAXED(client.unresponsive) || LOAD_RELAXED(client.abandoned)
                     ? 0
                     : get_outstanding_requests(&client.jvm_queue);
  requests |= get_outstanding_requests(&client.helper_queue);
  requests |= LOAD_RELAXED(client.unresponsive) || LOAD_RELAXED(client.abandoned)
                  ? 0
                  : get_outstanding_requests(&client.jvm_queue);
  return !(requests & SW_REQUEST_REPORT) &&
         (!*sw_settings.on_incident ||
          LOAD_ACQUIRE(client.notified_count) == LOAD_ACQUIRE(sw_record->reporter_output.reports));
}

int64_t sw_get_report_timeout_ns(void) {
  return sw_settings.inspect ? SW_INSPECTION_REPORT_TIMEOUT : SW_REPORT_TIMEOUT;
}

void sw_wait_for_reports(void) {
  ATOMIC_ADD(client.waiting_thread_count, 1);
  sw_wait_until(sw_reporter_is_done, sw_get_report_timeout_ns());
  sw_wait_until(sw_dump_is_idle,
                sw_get_report_timeout_ns()); /* a dump fails the job's calls, and the job may exit on that */
  sw_flush_log();
  ATOMIC_ADD(client.waiting_thread_count, -1);
}
