/*
 * The core's life cycle: it is configured at load, started by the first GPU call, and disabled in a forked child. Any
 * job thread; not signal-safe.
 */
#include "startup/startup.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "hook/driver.h"
#include "probe/probe.h"
#include "probe/threads.h"
#include "process/command_line.h"
#include "process/crash_handler.h"
#include "process/exit_hooks.h"
#include "process/fork_handler.h"
#include "process/helper_launcher.h"
#include "process/monitoring_state.h"
#include "process/sampler_thread.h"
#include "process/signals.h"
#include "python/python.h"
#include "startup/exit_thread.h"
#include "startup/startup_message.h"
#include "util/internal_threads.h"
#include "util/stderr_logger.h"
#include "watchdog/checkpoint.h"
#include "watchdog/dump.h"
#include "watchdog/reporter_client.h"
#include "watchdog/termination.h"
#include "watchdog/watchdog.h"

static int start_threads(void) {
  static const struct {
    const char *name;
    void *(*thread_function)(void *);
  } threads[] = {{"stallwatch-out", sw_run_logger_thread},      {"stallwatch-jobs", sw_run_helper_thread},
                 {"stallwatch-proc", sw_run_sampler_thread},    {"stallwatch-tell", sw_run_exit_thread},
                 {"stallwatch-lock", sw_run_checkpoint_thread}, {"stallwatch-dog", sw_run_watchdog_thread}};
  int error = 0;
  for (size_t i = 0; i < ARRAY_LENGTH(threads) && !error; i++)
    error = sw_start_thread(threads[i].name, threads[i].thread_function);
  return error;
}

static bool start_monitoring(void) {
  struct sw_string_buffer record_description = {0};
  sw_check_driver_initialization();
  sw_get_program_name(sw_settings.program, sizeof sw_settings.program);
  if (!sw_create_record(&record_description))
    return sw_log_line_with_fallback("stallwatch: not monitoring this job: out of memory"), false;
  sw_monitoring.pid = getpid();
  int error = start_threads();
  if (error) {
    sw_close_record(0);
    sw_log_line_with_fallback(
        "stallwatch: not monitoring this job: cannot create a thread (%s); raise the process limit (ulimit -u)",
        strerror(error));
    sw_flush_log();
    return false;
  }
  if (sw_program_is_interactive()) sw_set_interactive();
  sw_set_crash_handlers(true);
  sw_register_first_exit_handler();
  struct sw_string_buffer line = {0};
  sw_append_format(&line, "stallwatch: monitoring process %d (%s); %s\n", sw_monitoring.pid, sw_settings.summary,
                   record_description.bytes);
  sw_startup_message_print(&line, !*sw_get_record_path());
  return true;
}

static bool start_once(void) {
  if (LOAD_ACQUIRE(sw_monitoring.state) == SW_MONITORING_READY) {
    int previous_cancel_state; /* otherwise open() could cancel the thread with the lock held */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_cancel_state);
    pthread_mutex_lock(&sw_monitoring.lock);
    if (sw_monitoring.state == SW_MONITORING_READY)
      STORE_RELEASE(sw_monitoring.state, start_monitoring() ? SW_MONITORING_ACTIVE : SW_MONITORING_OFF);
    pthread_mutex_unlock(&sw_monitoring.lock);
    pthread_setcancelstate(previous_cancel_state, NULL);
  }
  return LOAD_ACQUIRE(sw_monitoring.state) == SW_MONITORING_ACTIVE;
}

/* Calls the vDSO's clock_gettime directly, which saves each probe a call into the C library. */
static void resolve_vdso_clock(void) {
  void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void *function = vdso ? dlsym(vdso, "__vdso_clock_gettime") : NULL;
  if (function) sw_hot_state.read_clock = function;
  dlerror();
}

static void select_probe(struct sw_binding *binding) {
  sw_select_probe(binding);
  sw_make_call_interruptible(binding);
}

void sw_configure_core(const struct sw_settings *settings) {
  pthread_mutex_lock(&sw_monitoring.lock);
  if (sw_monitoring.state == SW_MONITORING_UNSET) {
    sw_probe_callbacks =
        (struct sw_probe_callbacks){start_once, sw_identify_java_thread, sw_register_first_exit_handler};
    sw_watchdog_callbacks = (struct sw_watchdog_callbacks){sw_set_stop_signal_handlers};
    sw_record_original_stderr();
    sw_startup_message_configure();
    resolve_vdso_clock();
    sw_reset_thread_table();
    sw_detect_python();
    pthread_atfork(NULL, NULL, sw_reset_in_forked_child);
    sw_register_last_exit_handler();
    sw_monitoring.state = SW_MONITORING_READY;
  }
  bool ready = sw_monitoring.state == SW_MONITORING_READY;
  if (ready) sw_settings = *settings;
  pthread_mutex_unlock(&sw_monitoring.lock);
  if (ready && settings->gpu_dump) sw_enable_gpu_dump();
  if (ready && settings->driver_probe) sw_install_driver_hooks(select_probe);
}
