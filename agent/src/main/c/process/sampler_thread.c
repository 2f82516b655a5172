/*
 * The sampler thread: runs the checks that can block, and so must not run on the watchdog thread. It reads /proc and
 * the job's files, and scans for new drivers. It has a private descriptor table. Not signal-safe.
 */
#include "process/sampler_thread.h"

#include <unistd.h>

#include "hook/driver.h"
#include "probe/errors.h"
#include "process/command_line.h"
#include "process/crash_handler.h"
#include "util/files.h"
#include "util/internal_threads.h"
#include "watchdog/host_sampler.h"
#include "watchdog/reporter_client.h"
#include "watchdog/termination.h"

/*
 * After pthread_exit in main, the last thread to finish calls exit(0). Internal threads never finish, so this function
 * requests that exit. Returns true if the main thread has exited.
 */
static bool check_main_thread_exit(void) {
  static struct sw_string_buffer stat;
  if (!sw_read_file(&stat, "/proc/self/task/%d/stat", getpid()) || *sw_get_stat_field(stat.bytes, SW_STAT_STATE) != 'Z')
    return false;
  if (sw_parse_stat_field(stat.bytes, SW_STAT_THREAD_COUNT) == 1 + sw_get_internal_thread_count()) {
    sw_reporter_disable_jvm();
    sw_send_reporter_request(SW_REQUEST_EXIT);
  }
  return true;
}

void *sw_run_sampler_thread(void *unused) {
  sw_unshare_descriptor_table();
  for (int64_t sleep_interval_ns = NS_PER_SECOND;; sw_wait_for_wakeup(&sw_sampler_wakeup, sleep_interval_ns)) {
    if (sw_get_fatal_exit_code() && sw_is_line_editor_active()) sw_set_interactive();
    sw_detect_abort_recovery();
    sleep_interval_ns = sw_min(sw_sample_host_if_due(), check_main_thread_exit() ? 50 * NS_PER_MS : NS_PER_SECOND);
    if (!sw_has_shutdown_begun() && sleep_interval_ns >= NS_PER_SECOND)
      sw_rescan_drivers(); /* the hang may involve the loader's lock */
  }
  return unused;
}
