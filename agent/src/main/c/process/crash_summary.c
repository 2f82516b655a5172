/*
 * Formats the summary of an abort or a crash. Runs on the crashing thread, which may have little stack left;
 * signal-safe.
 */
#include "process/crash_summary.h"

#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/errors.h"
#include "record/incidents.h"
#include "util/files.h"

static struct sw_string_buffer line, details;

static const struct {
  int number;
  const char *name;
} signal_names[] = {
    {SIGSEGV, "SIGSEGV"}, {SIGBUS, "SIGBUS"}, {SIGILL, "SIGILL"}, {SIGFPE, "SIGFPE"}, {SIGABRT, "SIGABRT"}};

/*
 * Parses the hs_err file at `pattern`, which starts with a line such as "#  SIGSEGV (0xb) at pc=0x00007f5a2c1, pid=7,
 * tid=8".
 */
static struct sw_crash_info read_hs_err(const char *pattern) {
  struct sw_crash_info crash_info = {0};
  line.length = 0;
  for (const char *c = pattern; *c; c++)
    if (c[0] == '%' && c[1] == 'p')
      sw_append_format(&line, "%d", getpid()), c++;
    else
      sw_append_format(&line, "%s", (char[]){*c, 0});
  sw_read_file(&details, "%s", line.bytes);
  if (sw_parse_labeled_number(details.bytes, ", tid=", 10) != syscall(SYS_gettid)) return crash_info;
  for (size_t i = 0; i < ARRAY_LENGTH(signal_names); i++)
    if (strstr(details.bytes, signal_names[i].name)) crash_info.signal = signal_names[i].number;
  crash_info.instruction_address = (uintptr_t)sw_parse_labeled_number(details.bytes, " at pc=", 16);
  return crash_info;
}

struct sw_crash_info sw_read_jvm_crash_info(void) {
  static const char flag[] = "-XX:ErrorFile=";
  static struct sw_string_buffer command_line;
  struct sw_crash_info crash_info = {0};
  sw_read_file(&command_line, "/proc/self/cmdline");
  for (const char *argument = command_line.bytes; argument < command_line.bytes + command_line.length;
       argument += strlen(argument) + 1)
    if (!strncmp(argument, flag, sizeof flag - 1)) crash_info = read_hs_err(argument + sizeof flag - 1);
  if (!crash_info.signal) crash_info = read_hs_err("hs_err_pid%p.log");
  return crash_info.signal ? crash_info : read_hs_err("/tmp/hs_err_pid%p.log");
}

static bool append_matching_mapping(const char *mapping, void *address) {
  const char *cursor = mapping, *file = strrchr(mapping, '/');
  uintptr_t start = sw_parse_unsigned(&cursor, 16), end = (cursor++, sw_parse_unsigned(&cursor, 16));
  if ((uintptr_t)address < start || (uintptr_t)address >= end) return false;
  if (file) sw_append_format(&line, " in %q", file + 1);
  return true;
}

static void append_cause(struct sw_crash_info crash_info) {
  if (crash_info.signal == SIGABRT && !crash_info.is_external) return sw_append_format(&line, "abort() was called");
  for (size_t i = 0; i < ARRAY_LENGTH(signal_names); i++)
    if (signal_names[i].number == crash_info.signal) sw_append_format(&line, "%s", signal_names[i].name);
  if (crash_info.is_external) sw_append_format(&line, " was received");
  if (crash_info.is_reraised) sw_append_format(&line, " was raised by the job's own handler");
  if (crash_info.instruction_address &&
      !sw_find_line("/proc/self/maps", append_matching_mapping, (void *)crash_info.instruction_address))
    sw_append_format(&line, " at 0x%x, an unmapped address,", (uint64_t)crash_info.instruction_address);
}

/* Returns the index of the thread that has been in a driver call for the longest time, or SW_NONE. */
static int find_oldest_calling_thread(void) {
  int oldest_thread = SW_NONE;
  int64_t min_start_time = INT64_MAX;
  for (int i = 0; i < LOAD_RELAXED(sw_record->header.thread_slot_count); i++) {
    uint64_t sequence = LOAD_ACQUIRE(sw_record->threads[i].sequence);
    int64_t start = LOAD_RELAXED(sw_get_call_record(&sw_record->threads[i], sequence)->started_at);
    if (sequence & 1 && start < min_start_time) min_start_time = start, oldest_thread = i;
  }
  return oldest_thread;
}

/*
 * Appends the last failed call, except for a crash, which a handled error does not cause. An old failure seldom causes
 * an abort, so its age is shown.
 */
static void append_errors(bool is_crash) {
  const struct sw_failure *failure = &sw_record->header.last_failure;
  int64_t age = sw_get_time_ns() - LOAD_RELAXED(failure->time_ns);
  if (LOAD_ACQUIRE(failure->code) && !is_crash) {
    sw_append_format(&details,
                     age < 5 * NS_PER_SECOND ? "\n  last failed call: " : "\n  last failed call, %t earlier: ", age);
    sw_append_failure(&details, failure);
    sw_append_driver_message(&details, LOAD_RELAXED(failure->tid), LOAD_RELAXED(failure->time_ns));
  }
  if (sw_incident_is_open(SW_KIND_FATAL))
    sw_append_format(&details, "\n  first fatal error: %s", sw_get_latest_incident(SW_KIND_FATAL)->message);
}

void sw_raise_crash_incident(struct sw_crash_info crash_info) {
  bool is_crash = crash_info.signal != SIGABRT, in_call = sw_thread_context && sw_thread_context->slot->sequence & 1;
  int current_thread = sw_thread_context ? sw_thread_context->index : SW_NONE,
      caller = in_call    ? current_thread
               : is_crash ? SW_NONE
                          : find_oldest_calling_thread();
  struct sw_incident incident = {
      .kind = SW_KIND_ABORT, .thread = (uint16_t)(caller == SW_NONE ? current_thread : caller), .call = SW_NONE};
  if (is_crash) incident.signal = crash_info.signal;
  if (caller == SW_NONE || in_call) incident.tid = (int32_t)syscall(SYS_gettid);
  line.length = details.length = 0;
  *details.bytes = 0;
  append_cause(crash_info);
  if (caller == SW_NONE) {
    sw_append_format(&line, " outside any GPU call");
  } else {
    struct sw_thread *slot = &sw_record->threads[caller];
    const struct sw_call_record *call_record = sw_get_call_record(slot, LOAD_RELAXED(slot->sequence));
    sw_append_format(&line, " during %s", sw_settings.calls[incident.call = LOAD_RELAXED(call_record->call)].name);
    if (LOAD_RELAXED(call_record->kernel))
      sw_append_format(&line, " of kernel %k", sw_get_name(LOAD_RELAXED(call_record->kernel)));
    sw_append_call_location(&line, caller, call_record);
  }
  append_errors(is_crash);
  sw_append_recent_kernels(&details, incident.thread);
  sw_raise_incident(incident, line.bytes, details.bytes);
}
