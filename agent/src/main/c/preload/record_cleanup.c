/*
 * Removes the records of healthy processes that cannot remove their own: a worker that its pool terminates with a
 * signal, and a program that exec has replaced. A record is removed only after that is certain, so a live process
 * keeps its record. Any thread; signal-safe.
 */
#include "preload/record_cleanup.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/directory.h"
#include "record/record.h"
#include "util/files.h"
#include "util/wakeup.h"

enum { PF_SIGNALED = 0x400, MAX_TERMINATION_CHECK_COUNT = 20 };

struct record_search {
  const char *directory; /* the directory that is being listed */
  pid_t pid;
  struct sw_string_buffer name_prefix;
  bool (*is_finished)(pid_t pid, const struct sw_header *header);
};

static void remove_matching_record(const char *name, void *context) {
  const struct record_search *search = context;
  if (strncmp(name, search->name_prefix.bytes, search->name_prefix.length)) return;
  struct sw_string_buffer path = {0};
  struct stat pid_namespace;
  struct sw_header header;
  int32_t version;
  sw_append_format(&path, "%s/%s", search->directory, name);
  int file = open(path.bytes, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return;
  bool is_healthy = pread(file, &version, sizeof version, offsetof(struct sw_directory, version)) == sizeof version &&
                    version == SW_VERSION &&
                    pread(file, &header, sizeof header, offsetof(struct sw_record, header)) == sizeof header &&
                    !header.incident_count;
  close(file);
  if (is_healthy && !stat("/proc/self/ns/pid", &pid_namespace) && pid_namespace.st_ino == header.pid_namespace &&
      search->is_finished(search->pid, &header))
    unlink(path.bytes);
}

static void search_directory(const char *directory, void *context) {
  struct record_search *search = context;
  search->directory = directory;
  sw_visit_directory_entries(directory, remove_matching_record, search);
}

static void remove_records(pid_t pid, bool (*is_finished)(pid_t, const struct sw_header *)) {
  struct record_search search = {.pid = pid, .is_finished = is_finished};
  sw_append_format(&search.name_prefix, "stallwatch-%d-", pid);
  if (*sw_settings.record_directory && !sw_settings.retain_record)
    sw_visit_record_directories(sw_settings.record_directory, search_directory, &search);
}

static bool has_same_executable(pid_t pid) {
  struct sw_string_buffer path = {0};
  struct stat current_executable, other_executable;
  sw_append_format(&path, "/proc/%d/exe", pid);
  return !stat("/proc/self/exe", &current_executable) && !stat(path.bytes, &other_executable) &&
         current_executable.st_dev == other_executable.st_dev && current_executable.st_ino == other_executable.st_ino;
}

bool sw_is_worker_without_handler(pid_t pid, int signal) {
  struct sw_string_buffer status;
  sw_read_file(&status, "/proc/%d/status", pid);
  uint64_t handled_or_ignored = (uint64_t)(sw_parse_labeled_number(status.bytes, "SigCgt:", 16) |
                                           sw_parse_labeled_number(status.bytes, "SigIgn:", 16));
  return sw_parse_labeled_number(status.bytes, "PPid:", 10) == getpid() && !(handled_or_ignored >> (signal - 1) & 1) &&
         has_same_executable(pid);
}

/*
 * Before kill() returns, Linux turns a fatal signal into a pending SIGKILL for each thread. A thread that dequeues it
 * sets PF_SIGNALED, and the retries cover the moment between the two. A blocked or awaited signal does neither.
 */
static bool is_killed_worker(pid_t pid, const struct sw_header *header) {
  struct sw_string_buffer text;
  for (int i = 0; i < MAX_TERMINATION_CHECK_COUNT && !header->is_rank; i++, sw_sleep_ns(NS_PER_MS)) {
    sw_read_file(&text, "/proc/%d/status", pid);
    if (sw_parse_labeled_number(text.bytes, "SigPnd:", 16) >> (SIGKILL - 1) & 1 ||
        !sw_read_file(&text, "/proc/%d/stat", pid) || sw_parse_stat_field(text.bytes, SW_STAT_FLAGS) & PF_SIGNALED)
      return true;
  }
  return false;
}

void sw_remove_worker_record(pid_t pid) { remove_records(pid, is_killed_worker); }

static bool has_exited_successfully(pid_t pid, const struct sw_header *header) {
  (void)pid;
  return header->has_exited && !header->exit_code;
}

void sw_remove_record_from_before_exec(void) { remove_records(getpid(), has_exited_successfully); }
