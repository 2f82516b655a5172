/*
 * Lets a script under `stallwatch run` change the options for a program without a JVM. Only Java parses options, so
 * this file only detects a change. A JVM subprocess reloads them at the first GPU call, so a program that uses no GPU
 * has no overhead. Runs on that call's thread; not signal-safe.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hook/driver.h"
#include "preload/preload.h"
#include "probe/thread_context.h"
#include "process/subprocess.h"
#include "startup/startup.h"
#include "util/stderr_logger.h"
#include "watchdog/reporter_client.h"

enum { EXIT_INVALID_OPTION = 2 };

static struct sw_subprocess subprocess = {.timeout_ns = 60 * NS_PER_SECOND};
static bool (*start_monitoring)(void);
static bool should_monitor = true, has_invalid_option, has_agent_load_failed;

static bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

/* Returns true if each variable in `subset` that starts with `prefix` is also in `superset`. */
static bool is_subset(char **subset, char **superset, const char *prefix) {
  for (; *subset; subset++) {
    if (!starts_with(*subset, prefix)) continue;
    char **candidate = superset;
    while (*candidate && strcmp(*subset, *candidate)) candidate++;
    if (!*candidate) return false;
  }
  return true;
}

static bool have_variables_changed(char **variables, const char *prefix) {
  return !is_subset(environ, variables, prefix) || !is_subset(variables, environ, prefix);
}

static bool is_job_only_variable(const char *variable) {
  static const char *const names[] = {
      "LD_PRELOAD=", "JAVA_TOOL_OPTIONS=", "JDK_JAVA_OPTIONS=", "_JAVA_OPTIONS=", "LC_ALL="};
  for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
    if (starts_with(variable, names[i])) return true;
  return false;
}

/* Returns a copy, because the program may clear or overwrite its environment. */
static char **create_java_environment(void) {
  size_t count = 0, copied_count = 0;
  while (environ[count]) count++;
  char **copy = calloc(count + 2, sizeof *copy);
  if (!copy) return NULL;
  copy[copied_count++] = "LC_ALL=C.UTF-8";
  for (size_t i = 0; i < count; i++)
    if (!is_job_only_variable(environ[i]) && !(copy[copied_count++] = strdup(environ[i]))) return NULL;
  return copy;
}

static void log_if_no_probe_remains(const struct sw_settings *settings) {
  if (has_agent_load_failed && settings->call_count /* 0 if unconfigured */ && !settings->driver_probe)
    sw_log_line_with_fallback(
        "stallwatch: not monitoring this job: probes=jcuda requires the agent, which this JVM cannot load; "
        "remove that option to monitor its driver calls");
}

void sw_handle_agent_load_failure(void) {
  has_agent_load_failed = true;
  log_if_no_probe_remains(&sw_settings);
}

static void reload_settings(void) {
  sw_check_driver_initialization();  /* start_monitoring may never run */
  if (sw_reporter_has_jvm()) return; /* the agent has already read the options */
  const struct sw_settings *settings = subprocess.output;
  int code = subprocess.environment ? sw_run_subprocess(&subprocess) : -1;
  bool is_complete = !code && subprocess.received_bytes == subprocess.size;
  should_monitor = is_complete && settings->driver_probe;
  has_invalid_option = code == EXIT_INVALID_OPTION;
  if (should_monitor) sw_configure_core(settings);
  if (is_complete) log_if_no_probe_remains(settings);
  /* The run's options are not a safe fallback, because the script may have disabled termination. */
  if (!is_complete && !has_invalid_option)
    sw_log_line_with_fallback(
        "stallwatch: not monitoring this job: %q failed to read its options; start it directly with stallwatch run",
        subprocess.argv[0]);
}

static bool start_with_reloaded_settings(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, reload_settings);
  if (ATOMIC_EXCHANGE(has_invalid_option, false)) exit(EXIT_INVALID_OPTION); /* the JVM has printed the error */
  return should_monitor && start_monitoring();
}

void sw_configure_from_run(struct sw_settings *settings, char **variables, char **command) {
  if (!have_variables_changed(variables, "STALLWATCH_")) return sw_configure_core(settings);
  settings->gpu_dump = false;
  if (have_variables_changed(variables, "STALLWATCH_PROBES="))
    settings->driver_probe = true; /* required to intercept the first call */
  sw_configure_core(settings);
  subprocess.argv = command;
  subprocess.environment = create_java_environment();
  subprocess.working_directory = getcwd(NULL, 0);
  subprocess.output = settings;
  subprocess.size = sizeof *settings;
  start_monitoring = sw_probe_callbacks.start_monitoring;
  sw_probe_callbacks.start_monitoring = start_with_reloaded_settings;
}
