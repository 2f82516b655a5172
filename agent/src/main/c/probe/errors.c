/*
 * Handles failed calls: counters, one-line warnings, and the first fatal error. ResultTable.java classifies the result
 * codes. Job threads; only the sw_append functions are signal-safe.
 */
#include "probe/errors.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/incidents.h"
#include "util/stderr_logger.h"

enum { CUDA_DEINITIALIZED = 4, CUDA_INVALID_CONTEXT = 201, CUDA_UNKNOWN = 999 };

#define FATAL_INCIDENT_TIMEOUT_NS (2 * NS_PER_SECOND)

static bool has_fatal, is_fatal_recorded;
static int fatal_exit_code;

int sw_get_fatal_exit_code(void) { return LOAD_ACQUIRE(fatal_exit_code); }
void sw_suppress_fatal_incidents(void) { STORE_RELAXED(is_fatal_recorded, true), STORE_RELEASE(has_fatal, true); }

static bool has_no_unrecorded_fatal_error(void) { return !LOAD_ACQUIRE(has_fatal) || LOAD_ACQUIRE(is_fatal_recorded); }

void sw_wait_for_fatal_incident(void) {
  sw_wait_until(has_no_unrecorded_fatal_error, FATAL_INCIDENT_TIMEOUT_NS);
  if (!has_no_unrecorded_fatal_error()) STORE_RELAXED(is_fatal_recorded, true); /* so that only one wait times out */
}

static void store_driver_log_line(void *unused, int level, char *message, size_t length) {
  (void)unused, (void)level;
  /* A message such as "Returning 1 (...) from cuLaunchKernel" only repeats the result that the probe records. */
  if (!sw_record || (length > 10 && !strncmp(message, "Returning ", 10))) return;
  struct sw_log_line *line =
      &sw_record->log[(uint32_t)(ATOMIC_ADD(sw_record->header.log_count, 1) - 1) % SW_MAX_LOG_LINES];
  sw_copy_string(line->text, (size_t)sw_min((int64_t)length + 1, sizeof line->text), message);
  STORE_RELAXED(line->tid, (int32_t)syscall(SYS_gettid));
  STORE_RELEASE(line->time_ns, sw_get_coarse_time_ns());
}

void sw_initialize_driver_logging(struct sw_driver *driver) {
  int version = 0;
  void *handle;
  if (LOAD_RELAXED(driver->is_initialized) || ATOMIC_EXCHANGE(driver->is_initialized, true)) return;
  if (driver->cuDriverGetVersion && !driver->cuDriverGetVersion(&version))
    STORE_RELAXED(sw_record->header.driver_version, version);
  if (driver->cuLogsRegisterCallback) driver->cuLogsRegisterCallback(store_driver_log_line, NULL, &handle);
}

static int find_result_row(int code) {
  for (int i = 0; i < sw_settings.result_count; i++)
    if (sw_settings.results[i].code == code) return i;
  return SW_MAX_RESULTS;
}

static enum sw_severity get_severity(int code) {
  int row = find_result_row(code);
  return row < SW_MAX_RESULTS ? LOAD_RELAXED(sw_record->settings.results[row].severity) : SW_SEVERITY_HARMLESS;
}

bool sw_is_sticky_error(int code) {
  return code == CUDA_DEINITIALIZED || code == CUDA_UNKNOWN || get_severity(code) >= SW_SEVERITY_PROGRAM;
}

bool sw_is_first_fatal_error(int code) { return !LOAD_RELAXED(has_fatal) && get_severity(code) >= SW_SEVERITY_PROGRAM; }

/*
 * A single CUDA_ERROR_UNKNOWN (999) can have any cause. If a context has worked before and cuMemGetInfo now also
 * returns 999, the GPU is lost.
 */
void sw_classify_unknown_error(const struct sw_driver *driver, int code) {
  size_t available, total;
  if (code != CUDA_UNKNOWN || find_result_row(code) == SW_MAX_RESULTS || !driver->cuMemGetInfo_v2) return;
  bool has_initialized_gpu = false;
  for (int i = 0; i < SW_MAX_GPUS; i++) has_initialized_gpu |= LOAD_ACQUIRE(sw_record->gpus[i].init_state) == 1;
  if (has_initialized_gpu && driver->cuMemGetInfo_v2(&available, &total) == CUDA_UNKNOWN)
    STORE_RELAXED(sw_record->settings.results[find_result_row(code)].severity, SW_SEVERITY_HARDWARE);
}

void sw_append_failure(struct sw_string_buffer *text, const struct sw_failure *failure) {
  int code = LOAD_RELAXED(failure->code), row = find_result_row(code);
  sw_append_format(text, "%s returned %d", sw_settings.calls[LOAD_RELAXED(failure->call)].name, code);
  if (row < SW_MAX_RESULTS) sw_append_format(text, " (%s)", sw_settings.results[row].name);
  if (LOAD_RELAXED(*failure->operand)) sw_append_format(text, " for \"%q\"", failure->operand);
}

void sw_append_driver_message(struct sw_string_buffer *text, int32_t tid, int64_t min_time_ns) {
  const struct sw_header *header = &sw_record->header;
  for (uint32_t distance = 1; distance <= SW_MAX_LOG_LINES; distance++) {
    const struct sw_log_line *line =
        &sw_record->log[((uint32_t)LOAD_RELAXED(header->log_count) - distance) % SW_MAX_LOG_LINES];
    if (LOAD_ACQUIRE(line->time_ns) >= min_time_ns && LOAD_RELAXED(line->tid) == tid)
      return sw_append_format(text, "; driver message: %q", line->text);
  }
}

static void store_failure(struct sw_failure *failure, const struct sw_thread_context *thread_context,
                          const struct sw_call_record *call_record, int code, const char *operand) {
  STORE_RELAXED(failure->time_ns, call_record->started_at);
  STORE_RELAXED(failure->tid, thread_context->slot->tid);
  STORE_RELAXED(failure->call, call_record->call);
  sw_copy_string(failure->operand, sizeof failure->operand, operand ? operand : "");
  STORE_RELEASE(failure->code, code);
}

void sw_flush_context_warning(struct sw_thread_context *thread_context) {
  static bool is_logged;
  if (!thread_context->lacks_context || ATOMIC_EXCHANGE(is_logged, true)) return;
  struct sw_string_buffer text = {0};
  sw_append_failure(&text, &thread_context->slot->failure);
  sw_log_line_async(
      "stallwatch: no context: %s on thread \"%q\": a context is current only on the thread that created it; "
      "call cuCtxSetCurrent on this thread first",
      text.bytes, thread_context->slot->name);
}

void sw_log_failure_at_exit(const struct sw_thread_context *thread_context, int status) {
  const struct sw_header *header = &sw_record->header;
  const struct sw_failure *failure = &thread_context->slot->failure;
  const struct sw_call_record *last_call = sw_get_call_record(thread_context->slot, thread_context->slot->sequence - 1);
  if (!failure->code || last_call->result != failure->code || LOAD_RELAXED(header->incident_count)) return;
  struct sw_string_buffer text = {0};
  sw_append_failure(&text, failure);
  sw_append_driver_message(&text, failure->tid, failure->time_ns);
  int index = last_call->context == SW_NONE ? -1 : LOAD_RELAXED(sw_record->contexts[last_call->context].gpu),
      version = LOAD_RELAXED(header->driver_version);
  const struct sw_gpu *gpu = index >= 0 && index < SW_MAX_GPUS ? &sw_record->gpus[index] : NULL;
  if (gpu) sw_append_format(&text, "; GPU %d: %q, compute capability %d.%d", index, gpu->name, gpu->major, gpu->minor);
  sw_log_line_async("stallwatch: exit(%d) follows a failed call: %s; driver for CUDA %d.%d", status, text.bytes,
                    version / 1000, version % 1000 / 10);
}

/* Logs a failed launch once for each pair of kernel and `code`, for at most five pairs. */
static void log_launch_failure(const struct sw_thread_context *thread_context, const struct sw_call_record *call_record,
                               int code, const struct sw_op *launch) {
  static uint64_t logged_keys[5];
  uint64_t key = call_record->kernel << 12 ^ (uint32_t)code, existing_key = 0;
  size_t i = 0;
  while (i < ARRAY_LENGTH(logged_keys) && (existing_key = 0, !COMPARE_EXCHANGE(logged_keys[i], &existing_key, key)) &&
         existing_key != key)
    i++;
  if (i == ARRAY_LENGTH(logged_keys) || existing_key == key) return;
  struct sw_string_buffer text = {0};
  sw_append_format(&text, "stallwatch: refused: kernel %q", sw_get_name(call_record->kernel));
  if (launch->grid[0] || launch->block[0])
    sw_append_format(&text, "<<<(%D,%D,%D),(%d,%d,%d)>>>", (int64_t)launch->grid[0], (int64_t)launch->grid[1],
                     (int64_t)launch->grid[2], launch->block[0], launch->block[1], launch->block[2]);
  sw_append_format(&text, " was not launched: ");
  sw_append_failure(&text, &(struct sw_failure){.call = call_record->call, .code = code});
  sw_append_format(&text, " on thread \"%q\"", thread_context->slot->name);
  sw_append_driver_message(&text, thread_context->slot->tid, call_record->started_at);
  sw_log_line_async("%s; check the result of each launch", text.bytes);
}

static void record_fatal_error(const struct sw_thread_context *thread_context, const struct sw_call_record *call_record,
                               int code, enum sw_severity severity) {
  if (ATOMIC_EXCHANGE(has_fatal, true)) {
    ATOMIC_ADD(sw_record->header.sticky_error_count, 1);
    return sw_wait_for_fatal_incident(); /* the job may exit as soon as this call returns */
  }
  struct sw_string_buffer line = {0}, details = {0};
  sw_append_failure(&line, &(struct sw_failure){.call = call_record->call, .code = code});
  sw_append_call_location(&line, thread_context->index, call_record);
  sw_append_recent_kernels(&details, thread_context->index);
  STORE_RELEASE(fatal_exit_code, severity == SW_SEVERITY_HARDWARE ? SW_EXIT_HARDWARE : SW_EXIT_PROGRAM);
  sw_raise_incident(
      (struct sw_incident){
          .kind = SW_KIND_FATAL, .code = code, .thread = thread_context->index, .call = call_record->call},
      line.bytes, details.bytes);
  STORE_RELAXED(sw_record->header.state, SW_STATE_FAILED);
  sw_probe_callbacks.handle_fatal_error();
  STORE_RELEASE(is_fatal_recorded, true);
  sw_signal_wakeup(&sw_watchdog_wakeup);
}

static bool is_work_group(int group) { return group == SW_GROUP_LAUNCH || group == SW_GROUP_COPY; }

/*
 * Returns false for a fatal error and for a failed launch or copy, which can explain any later incident and so stay in
 * the record.
 */
static bool is_recoverable(uint16_t call, int code) {
  return code == CUDA_INVALID_CONTEXT ||
         (get_severity(code) < SW_SEVERITY_PROGRAM && !is_work_group(sw_settings.calls[call].group));
}

void sw_record_call_success(struct sw_thread_context *thread_context, const struct sw_binding *binding) {
  struct sw_failure *thread_failure = &thread_context->slot->failure, *last_failure = &sw_record->header.last_failure;
  thread_context->lacks_context = false;
  if (binding->call != thread_failure->call && !is_work_group(binding->group)) return;
  thread_context->has_open_failure = false;
  int32_t code = thread_failure->code;
  STORE_RELAXED(thread_failure->code, 0);
  if (LOAD_RELAXED(last_failure->tid) == thread_context->slot->tid) COMPARE_EXCHANGE(last_failure->code, &code, 0);
}

COLD void sw_record_call_failure(struct sw_thread_context *thread_context, const struct sw_call_record *call_record,
                                 int code, const char *operand, const struct sw_op *launch) {
  struct sw_header *header = &sw_record->header;
  int row = find_result_row(code);
  enum sw_severity severity = get_severity(code);
  ATOMIC_ADD(header->error_counts[row], 1);
  thread_context->enclosing_call_state = SW_ENCLOSING_CALL_FAILED;
  if (code == CUDA_DEINITIALIZED) return;
  store_failure(&thread_context->slot->failure, thread_context, call_record, code, operand);
  store_failure(&header->last_failure, thread_context, call_record, code, operand);
  thread_context->has_open_failure = is_recoverable(call_record->call, code);

  /* The CUDA runtime handles one invalid-context error and retries. Two consecutive errors are a bug in the job. */
  if (code == CUDA_INVALID_CONTEXT) sw_flush_context_warning(thread_context);
  thread_context->lacks_context = code == CUDA_INVALID_CONTEXT;
  if (severity >= SW_SEVERITY_PROGRAM) {
    record_fatal_error(thread_context, call_record, code, severity);
  } else if (launch) {
    ATOMIC_ADD(header->failed_launches, 1);
    if (code != CUDA_INVALID_CONTEXT) log_launch_failure(thread_context, call_record, code, launch);
  }
}
