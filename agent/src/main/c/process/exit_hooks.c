/*
 * Intercepts each way in which the process can exit. Runs on the exiting thread; the header marks the signal-safe
 * functions.
 */
#include "process/exit_hooks.h"

#include <stdlib.h>

#include "hook/driver.h"
#include "probe/errors.h"
#include "process/crash_handler.h"
#include "process/fork_handler.h"
#include "process/helper_launcher.h"
#include "process/monitoring_state.h"
#include "process/shutdown_state.h"
#include "record/incidents.h"
#include "util/stderr_logger.h"
#include "watchdog/reporter_client.h"
#include "watchdog/termination.h"
#include "watchdog/watchdog.h"

/*
 * Threads in glibc's exit() share one list of handlers, and the first to find it empty terminates the process. This
 * many copies of the last handler intercept the threads that have passed no other hook.
 */
enum { LAST_HANDLER_COUNT = 32 };

/* Waits for a watchdog poll first, so that a stall that has just recovered does not remain open in the record. */
static void await_reports(void) {
  sw_report_jvm_crash_at_exit();
  sw_wait_for_fatal_incident();
  if (!LOAD_RELAXED(sw_record->header.incident_count)) return;
  sw_wait_for_watchdog_poll();
  sw_wait_for_reports();
}

static bool begin_shutdown(void) {
  sw_detect_fork();
  if (!sw_is_monitoring()) return false;
  sw_set_exiting(true);
  await_reports();
  return true;
}

void sw_handle_exit_start(void) {
  sw_check_driver_initialization();
  if (begin_shutdown()) sw_shutdown_enter_phase(SW_PHASE_EXITING);
}

void sw_handle_jvm_shutdown(void) {
  if (begin_shutdown()) sw_detach_reporter();
}

void sw_handle_jvm_destruction(void) {
  sw_reporter_disable_jvm();
  if (!sw_is_monitoring() || sw_is_termination_committed()) return;
  sw_register_first_exit_handler();
  sw_set_exiting(false);
}

int sw_finalize_exit(int status) {
  if (!sw_is_monitoring()) return status;
  sw_shutdown_enter_phase(SW_PHASE_REPORTING);
  int code =
      sw_resolve_exit_code(status); /* read first, so that the fatal error that determines it is reported below */
  await_reports();
  if (code != status && !status)
    sw_log_line_async("stallwatch: replacing the job's exit code %d with %d", status, code);
  if (!(code & 0xff)) sw_helper_clean_up();
  sw_flush_log();
  sw_close_record(code & 0xff);
  sw_shutdown_enter_phase(SW_PHASE_COMMITTED);
  return code;
}

struct sw_shutdown_state sw_prepare_exec(void) {
  if (!sw_is_monitoring()) return (struct sw_shutdown_state){0};
  struct sw_shutdown_state previous = sw_shutdown_enter_phase(SW_PHASE_REPORTING);
  await_reports();
  sw_helper_clean_up();
  sw_flush_log();
  STORE_RELAXED(sw_record->header.exit_code, sw_resolve_exit_code(0));
  STORE_RELEASE(sw_record->header.has_exited, 1);
  sw_shutdown_enter_phase(SW_PHASE_COMMITTED);
  return previous;
}

void sw_cancel_exec(struct sw_shutdown_state previous) {
  if (!sw_is_monitoring()) return;
  STORE_RELAXED(sw_record->header.has_exited, 0);
  sw_helper_cancel_clean_up();
  sw_shutdown_restore_state(previous);
}

static void run_first_exit_handler(int status, void *unused) {
  (void)unused;
  if (status && sw_is_monitoring() && sw_thread_context) sw_log_failure_at_exit(sw_thread_context, status);
  sw_handle_exit_start();
}

static void run_last_exit_handler(int status, void *unused) {
  (void)unused;
  static __thread bool has_committed __attribute__((tls_model("initial-exec")));
  if (!sw_is_monitoring() || has_committed) return;
  on_exit(run_last_exit_handler, NULL); /* replaces the copy that this thread has consumed */
  if (sw_thread_context) sw_flush_context_warning(sw_thread_context);
  int code = sw_finalize_exit(status);
  has_committed = true;
  if (code != status) exit(code); /* glibc continues with the remaining handlers, and flushes stdio */
}

void sw_register_first_exit_handler(void) { on_exit(run_first_exit_handler, NULL); }

void sw_register_last_exit_handler(void) {
  for (int i = 0; i < LAST_HANDLER_COUNT; i++) on_exit(run_last_exit_handler, NULL);
}
