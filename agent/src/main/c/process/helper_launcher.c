/*
 * Runs the helper, which reports from outside the process, and the user's on-incident program. Runs on a dedicated
 * thread; only sw_helper_clean_up is signal-safe.
 */
#include "process/helper_launcher.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process/helper_permit.h"
#include "process/ptrace_access.h"
#include "process/subprocess.h"
#include "record/incidents.h"
#include "util/internal_threads.h"
#include "util/stderr_logger.h"
#include "watchdog/host_sampler.h"
#include "watchdog/reporter_client.h"

#define ON_INCIDENT_TIMEOUT_NS (10 * NS_PER_SECOND)
#define PERMIT_TIMEOUT_NS (60 * NS_PER_SECOND)

enum { MAX_MESSAGE_BYTES = 8000 };

static struct sw_subprocess subprocess;
static struct sw_string_buffer record_descriptor_path, record_copy_path;
static bool is_clean_exit;

void sw_helper_set_job_ptracer(unsigned long pid) { sw_record_job_ptracer(pid); }

static void register_subprocess(pid_t ancestor, bool is_child_of_job) {
  if (is_child_of_job) sw_set_internal_child(ancestor);
}

static void register_helper(pid_t ancestor, bool is_child_of_job) {
  register_subprocess(ancestor, is_child_of_job);
  sw_grant_ptrace_access(ancestor);
}

static void forward_output(const char *bytes, size_t size) {
  while (size) {
    const char *line_end = size > MAX_MESSAGE_BYTES ? memrchr(bytes, '\n', MAX_MESSAGE_BYTES) : NULL;
    size_t length = line_end ? (size_t)(line_end + 1 - bytes) : (size_t)sw_min((int64_t)size, MAX_MESSAGE_BYTES);
    sw_log_bytes(bytes, length);
    bytes += length, size -= length;
  }
}

/* Runs `program`, and returns true if it succeeds. If `description` is NULL, its output and failures are not logged. */
static bool run_program(const char *description, struct sw_subprocess program) {
  static char output[64 * 1024];
  subprocess = program;
  subprocess.output = output;
  subprocess.size = sizeof output - 1;
  int code = sw_run_subprocess(&subprocess);
  sw_set_internal_child(0);
  if (!description) return !code;
  if (subprocess.received_bytes && output[subprocess.received_bytes - 1] != '\n')
    output[subprocess.received_bytes++] = '\n';
  forward_output(output, subprocess.received_bytes);
  if (code == SW_SUBPROCESS_NOT_STARTED) sw_log_line_async("stallwatch: %s could not be started", description);
  if (code == SW_SUBPROCESS_TIMED_OUT)
    sw_log_line_async("stallwatch: %s timed out and was terminated after %l", description, program.timeout_ns);
  if (code > 0) sw_log_line_async("stallwatch: %s failed with exit code %d", description, code);
  return !code;
}

static bool waits_for_gpu(void) {
  for (int i = 0; i < LOAD_RELAXED(sw_record->header.thread_slot_count); i++)
    if (LOAD_RELAXED(sw_record->threads[i].wait_age_ns)) return true;
  return false;
}

/* Ranks that wait for the GPU give equivalent reports, so they leave permit 0 to a rank that does not. */
static bool try_acquire_permit(int directory) {
  return sw_try_acquire_helper_permit(directory, waits_for_gpu() ? 1 : 0);
}

/* Copies the record to the report directory, as the minimal evidence for a rank whose helper may not run in time. */
static void copy_record(void) {
  if (!sw_record->header.is_rank || LOAD_RELAXED(is_clean_exit)) return;
  struct sw_string_buffer path = {0};
  sw_append_format(&path, "%s/stallwatch-%s-%d.rec", sw_settings.report_dir, sw_record->header.host,
                   sw_record->header.pid);
  if (!record_copy_path.length) record_copy_path = path;
  sw_copy_record(sw_settings.report_dir, path.bytes);
}

static void remove_copy(void) {
  if (record_copy_path.length) unlink(record_copy_path.bytes);
}

static bool start_helper(int requests) {
  struct sw_string_buffer requests_text = {0};
  char *argv[64];
  size_t count = 0;
  sw_append_format(&requests_text, "%d", requests);
  for (char *argument = sw_settings.helper_command; *argument && count + 3 < ARRAY_LENGTH(argv);
       argument += strlen(argument) + 1)
    argv[count++] = argument;
  argv[count++] = record_descriptor_path.length && access(sw_get_record_path(), F_OK) ? record_descriptor_path.bytes
                                                                                      : (char *)sw_get_record_path();
  argv[count++] = requests_text.bytes;
  argv[count] = NULL;
  STORE_RELAXED(sw_record->reporter_output.helper_response, 0);
  return run_program(requests & SW_REQUEST_REPORT ? "the reporting helper" : NULL,
                     (struct sw_subprocess){.argv = argv,
                                            .environment = (char *[]){"LC_ALL=C.UTF-8", "MALLOC_ARENA_MAX=1", NULL},
                                            .working_directory = "/", /* a JVM cannot start in a deleted directory */
                                            .timeout_ns = sw_get_report_timeout_ns() - ON_INCIDENT_TIMEOUT_NS,
                                            .on_background_start = register_helper});
}

static bool serve_requests(int requests) {
  if (!*sw_settings.helper_command || !*sw_get_record_path()) return false;
  bool writes_report = requests & (SW_REQUEST_REPORT | SW_REQUEST_SNAPSHOT), is_contended = false;
  int permit_directory = sw_open_permit_directory();
  int64_t waited_ns = 0;
  for (; waited_ns < PERMIT_TIMEOUT_NS && !try_acquire_permit(permit_directory); waited_ns += 20 * NS_PER_MS) {
    if (!is_contended && writes_report) copy_record();
    is_contended = true;
    sw_sleep_ns(20 * NS_PER_MS);
  }
  bool succeeded = waited_ns < PERMIT_TIMEOUT_NS && start_helper(requests | (is_contended ? SW_REQUEST_BRIEF : 0));
  if (permit_directory >= 0) close(permit_directory);
  if (writes_report) succeeded ? remove_copy() : copy_record();
  return succeeded;
}

static void remove_snapshot(void) {
  if (LOAD_RELAXED(*sw_record->reporter_output.snapshot_path)) unlink(sw_record->reporter_output.snapshot_path);
}

void sw_helper_clean_up(void) {
  STORE_RELAXED(is_clean_exit, !LOAD_RELAXED(sw_record->header.incident_count));
  pid_t group = LOAD_RELAXED(subprocess.process_group);
  int active_requests = sw_get_active_helper_requests();
  if (group && active_requests && !(active_requests & SW_REQUEST_REPORT)) syscall(SYS_kill, -group, SIGKILL);
  remove_snapshot();
  if (LOAD_RELAXED(is_clean_exit)) remove_copy();
}

void sw_helper_cancel_clean_up(void) { STORE_RELAXED(is_clean_exit, false); }

/* Keeps the record open, so that the helper can read it after it is deleted, as systemd does at logout. */
static void open_record_descriptor(void) {
  int file =
      *sw_get_record_path() && sw_unshare_descriptor_table() ? open(sw_get_record_path(), O_RDWR | O_CLOEXEC) : -1;
  if (file >= 0)
    sw_append_format(&record_descriptor_path, "/proc/%d/task/%d/fd/%d", getpid(), (int)syscall(SYS_gettid), file);
}

void *sw_run_helper_thread(void *unused) {
  for (open_record_descriptor();;) {
    if (sw_take_discard_request()) remove_snapshot(), remove_copy();
    int requests = sw_dequeue_helper_requests();
    if (requests) sw_complete_helper_requests(requests, serve_requests(requests));
    char *report =
        sw_get_next_report_to_notify(); /* one report per iteration, so that helper requests are not starved */
    if (report) {
      run_program("the on-incident program",
                  (struct sw_subprocess){.argv = (char *[]){sw_settings.on_incident, report, NULL},
                                         .environment = environ,
                                         .timeout_ns = ON_INCIDENT_TIMEOUT_NS,
                                         .on_background_start = register_subprocess});
      sw_complete_notification();
    }
    if (!requests && !report) sw_wait_without_timeout(&sw_helper_wakeup);
  }
  return unused;
}
