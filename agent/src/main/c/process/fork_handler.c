/* Turns monitoring off in a forked child. Runs on the thread that forked; not signal-safe. */
#include "process/fork_handler.h"

#include <sys/mman.h>

#include "probe/threads.h"
#include "process/crash_handler.h"
#include "process/monitoring_state.h"
#include "process/signals.h"
#include "watchdog/reporter_client.h"

/* Disables the core, because neither CUDA nor a JVM works in the forked child of a process that has used it. */
void sw_reset_in_forked_child(void) {
  if (sw_monitoring.state == SW_MONITORING_READY && !sw_reporter_has_jvm() &&
      !pthread_mutex_trylock(&sw_monitoring.lock)) {
    pthread_mutex_unlock(&sw_monitoring.lock);
    return;
  }
  sw_monitoring.state = SW_MONITORING_OFF;
  sw_reset_thread_table();
  sw_detach_record();
  sw_set_crash_handlers(false);
  sw_set_stop_signal_handlers(false);
}

/* A child of vfork() shares all memory, including the record's mapping, so it must modify nothing. */
void sw_detect_fork(void) {
  if (LOAD_ACQUIRE(sw_monitoring.state) == SW_MONITORING_ACTIVE && sw_monitoring.pid != getpid() &&
      msync(sw_record, 1, MS_ASYNC))
    sw_reset_in_forked_child();
}
