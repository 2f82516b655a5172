/*
 * Routes the start-up line to the stderr of `stallwatch run`, because the job may capture and parse
 * the stderr of its subprocesses. The process that creates the run's state file prints the line.
 * If it cannot reach that stderr, it stores the line in the state file, and the run's command
 * prints it at exit. Runs on a job thread; not signal-safe.
 */
#include "startup/startup_message.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/files.h"
#include "util/internal_threads.h"
#include "util/stderr_logger.h"
#include "util/wakeup.h"

#define WRITE_TIMEOUT (250 * NS_PER_MS)

/* From _STALLWATCH_STDERR, which RunStderr.java formats. `pid` is 0 outside a run. */
static struct {
  pid_t pid;
  unsigned long long device, inode;
  char state_file[PATH_MAX];
} run;

static struct sw_string_buffer pending_lines;
static bool is_writer_done, is_delivered;

static bool is_run_stderr(const struct stat *file) { return file->st_dev == run.device && file->st_ino == run.inode; }

static bool has_run_stderr(void) {
  struct stat file;
  return !fstat(STDERR_FILENO, &file) && is_run_stderr(&file);
}

static bool write_pending_lines(int descriptor) {
  return write(descriptor, pending_lines.bytes, pending_lines.length) == (ssize_t)pending_lines.length;
}

static bool append_pending_lines(const char *path) {
  int descriptor = open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  if (descriptor < 0) return false;
  bool is_written = write_pending_lines(descriptor);
  close(descriptor);
  return is_written;
}

/* A reopened regular file has its own offset, so without O_APPEND the job's next write would overwrite the line. */
static bool can_reopen_run_stderr(const char *path) {
  struct stat file;
  struct sw_string_buffer descriptor_info;
  if (stat(path, &file) || !is_run_stderr(&file)) return false;
  sw_read_file(&descriptor_info, "/proc/%d/fdinfo/2", run.pid);
  int64_t flags = sw_parse_labeled_number(descriptor_info.bytes, "flags:", 8);
  return (flags & O_ACCMODE) != O_RDONLY && (!S_ISREG(file.st_mode) || flags & O_APPEND);
}

static void *write_to_run_stderr(void *unused) {
  struct sw_string_buffer path = {0};
  sw_append_format(&path, "/proc/%d/fd/2", run.pid);
  if (can_reopen_run_stderr(path.bytes) && append_pending_lines(path.bytes))
    STORE_RELAXED(is_delivered, true);
  else
    append_pending_lines(run.state_file);
  STORE_RELEASE(is_writer_done, true);
  return unused;
}

static void *write_to_process_stderr(void *unused) {
  write_pending_lines(STDERR_FILENO);
  STORE_RELEASE(is_writer_done, true);
  return unused;
}

static bool has_writer_finished(void) { return LOAD_ACQUIRE(is_writer_done); }

/* On an internal thread, a write can neither block the job nor raise SIGPIPE, SIGTTOU or SIGXFSZ in it. */
static void run_writer(void *(*writer)(void *)) {
  STORE_RELAXED(is_writer_done, false);
  if (!sw_start_thread("stallwatch-line", writer)) sw_wait_until(has_writer_finished, WRITE_TIMEOUT);
}

static void print_stored_lines(void) {
  if (getpid() == run.pid && has_run_stderr() && sw_read_file(&pending_lines, "%s", run.state_file))
    run_writer(write_to_process_stderr);
}

void sw_startup_message_configure(void) {
  const char *value = secure_getenv("_STALLWATCH_STDERR");
  int path_offset = 0;
  if (value) sscanf(value, "%d:%llu:%llu:%n", &run.pid, &run.device, &run.inode, &path_offset);
  if (!path_offset) {
    run.pid = 0;
    return;
  }
  sw_copy_string(run.state_file, sizeof run.state_file, value + path_offset);
  if (run.pid == getpid()) atexit(print_stored_lines);
}

/*
 * Returns 0 if this process is the first of its run. Otherwise returns errno, which is EEXIST if another process was
 * first.
 */
static int create_state_file(void) {
  int descriptor = open(run.state_file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) return errno;
  close(descriptor);
  return 0;
}

void sw_startup_message_print(const struct sw_string_buffer *line, bool is_warning) {
  if (!run.pid) {
    if (sw_stderr_is_original()) sw_log_bytes(line->bytes, line->length);
    return;
  }
  /*
   * Any other error means that the state file is inaccessible: the process is in a container, is on another node, or
   * belongs to another user.
   */
  int error = create_state_file();
  if (error == EEXIST && !is_warning) return;
  if (has_run_stderr()) return sw_log_bytes(line->bytes, line->length);
  if (error && !is_warning) return;
  pending_lines = *line;
  run_writer(write_to_run_stderr);
  /* A stored line is lost if the command is killed, which is not acceptable for a warning. */
  if (is_warning && !LOAD_RELAXED(is_delivered) && sw_stderr_is_original()) sw_log_bytes(line->bytes, line->length);
}
