/*
 * The entry point for `stallwatch run`, which preloads the core into programs with or without a JVM. Runs in every
 * process of the command, so it has no visible side effects. Not signal-safe.
 */
#include "preload/preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hook/driver.h"
#include "preload/record_cleanup.h"
#include "process/crash_handler.h"
#include "process/exit_hooks.h"
#include "process/subprocess.h"
#include "util/stderr_logger.h"

extern void *__dso_handle;
extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *) __attribute__((weak)); /* requires glibc 2.18 */

static void handle_main_return(void *unused) {
  (void)unused;
  sw_handle_exit_start();
}

bool sw_is_preloaded(void) {
  Dl_info library_info;
  const char *path = secure_getenv("_STALLWATCH_CORE");
  return path && dladdr(handle_main_return, &library_info) && !strcmp(library_info.dli_fname, path);
}

/*
 * The file that CoreSettings.java writes: the settings, and then three string lists, each terminated by an empty
 * string.
 */
static struct {
  struct sw_settings *settings;
  char **variables, **reload_command, **report_command;
} run_configuration;

static char **parse_string_list(char **cursor, const char *end) {
  size_t count = 0;
  for (const char *string = *cursor; string < end && *string; string += strlen(string) + 1) count++;
  char **list = calloc(count + 1, sizeof *list);
  for (size_t i = 0; list && i < count; i++, *cursor += strlen(*cursor) + 1) list[i] = *cursor;
  ++*cursor;
  return list;
}

static bool read_run_configuration(const char *path) {
  struct stat status;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  size_t size = fstat(file, &status) ? 0 : (size_t)status.st_size;
  bool is_complete = size > sizeof *run_configuration.settings && (run_configuration.settings = calloc(1, size + 1)) &&
                     read(file, run_configuration.settings, size) == (ssize_t)size;
  close(file);
  if (!is_complete) return false;
  char *cursor = (char *)(run_configuration.settings + 1), *end = (char *)run_configuration.settings + size;
  return (run_configuration.variables = parse_string_list(&cursor, end)) &&
         (run_configuration.reload_command = parse_string_list(&cursor, end)) &&
         (run_configuration.report_command = parse_string_list(&cursor, end)) && cursor == end;
}

/*
 * The run's settings file is private to one user and one node. An installation has a fallback file in the core's
 * directory.
 */
static bool read_fallback_configuration(void) {
  static char program[PATH_MAX], *reload_command[] = {program, "reread", NULL};
  const char *core = getenv("_STALLWATCH_CORE"), *slash = strrchr(core, '/');
  int directory_length = slash ? (int)(slash - core) : 0;
  char file[PATH_MAX];
  snprintf(file, sizeof file, "%.*s/stand-in.settings", directory_length, core);
  snprintf(program, sizeof program, "%.*s/../bin/stallwatch", directory_length, core);
  return read_run_configuration(file) &&
         (free(run_configuration.reload_command), run_configuration.reload_command = reload_command);
}

static bool is_configured;

static void configure_from_run(void) {
  char *path = getenv("_STALLWATCH_SETTINGS");
  if (!path || !*path) return;
  if (!read_run_configuration(path) && !read_fallback_configuration()) {
    sw_record_original_stderr();
    sw_log_line_with_fallback(
        "stallwatch: not monitoring programs without a JVM: %q cannot be read here; "
        "invoke stallwatch run inside srun, mpirun or the container",
        path);
    *path = 0; /* prevents children from repeating the message; bash's own unsetenv is not usable yet */
    return;
  }
  sw_set_abort_interposed();
  sw_register_job_report_hook(run_configuration.settings, run_configuration.report_command);
  sw_configure_from_run(run_configuration.settings, run_configuration.variables, run_configuration.reload_command);
  sw_remove_record_from_before_exec();
  is_configured = true;
}

/* has_begun also prevents recursion through the core's dlopen of the driver. */
static void configure_once(bool is_early) {
  static bool has_begun;
  if (ATOMIC_EXCHANGE(has_begun, true) || !sw_is_preloaded()) return;
  if (is_early) sw_defer_import_rebinding();
  configure_from_run();
}

void sw_preload_configure_early(void) {
  int saved_errno = errno;
  configure_once(true);
  errno = saved_errno;
}

__attribute__((constructor)) static void initialize_preload(void) {
  int saved_errno = errno; /* C guarantees that errno is 0 when main starts */
  sw_resolve_interposed_functions();
  configure_once(false);
  if (is_configured) {
    sw_finish_driver_startup();
    sw_publish_subreaper_attribute(); /* exec preserves the attribute, but not its mapping */
    /*
     * Returning from main calls exit() inside the C library, which bypasses the interposer but runs this thread's
     * destructors first.
     */
    if (__cxa_thread_atexit_impl) __cxa_thread_atexit_impl(handle_main_return, NULL, &__dso_handle);
  }
  errno = saved_errno;
}
