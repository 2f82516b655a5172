/*
 * Writes all messages to stderr, so that a full pipe or a hung file system blocks no other thread. Any thread or
 * signal handler may enqueue a message; the logger thread writes the messages in order.
 */
#include "util/stderr_logger.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/files.h"
#include "util/wakeup.h"

static struct {
  size_t length; /* nonzero once the message is complete */
  char bytes[8192];
} queue[32];

static uint64_t enqueued_count, written_count;
static struct sw_wakeup wakeup;
static struct stat original_stderr; /* descriptor 2 at startup; all zero if it was not writable */
static pid_t logger_pid;

static bool stat_writable_descriptor(int descriptor, struct stat *file) {
  int flags = fcntl(descriptor, F_GETFL);
  return flags >= 0 && (flags & O_ACCMODE) != O_RDONLY && !fstat(descriptor, file);
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
  return a->st_mode && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

void sw_record_original_stderr(void) {
  if (!stat_writable_descriptor(STDERR_FILENO, &original_stderr)) original_stderr = (struct stat){0};
}

bool sw_stderr_is_original(void) {
  struct stat file;
  return stat_writable_descriptor(STDERR_FILENO, &file) && is_same_file(&original_stderr, &file);
}

/*
 * Returns true if descriptor 2 is the original stderr or a redirection of it. If the job has closed stderr, the
 * descriptor may refer to one of the job's data files, which must not be written to.
 */
static bool is_stderr_usable(void) {
  struct stat file, stdout_file;
  char path[PATH_MAX] = "";
  if (!stat_writable_descriptor(STDERR_FILENO, &file)) return false;
  if (is_same_file(&original_stderr, &file)) return true;
  if (fcntl(STDERR_FILENO, F_GETFD) & FD_CLOEXEC) return false;
  if (S_ISFIFO(file.st_mode) || isatty(STDERR_FILENO)) return true;
  if (stat_writable_descriptor(STDOUT_FILENO, &stdout_file) && is_same_file(&stdout_file, &file)) return true;
  return readlink("/proc/self/fd/2", path, sizeof path - 1) > 0 && sw_is_log_name(path);
}

static void write_all(const char *bytes, size_t length) {
  while (length > 0 && is_stderr_usable()) {
    ssize_t written = write(STDERR_FILENO, bytes, length);
    if (written > 0) {
      bytes += written;
      length -= (size_t)written;
    } else if (errno == EAGAIN) {
      poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
    } else if (errno != EINTR) {
      return;
    }
  }
}

void *sw_run_logger_thread(void *unused) {
  STORE_RELAXED(logger_pid, getpid());
  for (;;) {
    size_t index = written_count % ARRAY_LENGTH(queue), length = LOAD_ACQUIRE(queue[index].length);
    if (!length) {
      sw_wait_without_timeout(&wakeup);
      continue;
    }
    write_all(queue[index].bytes, length);
    STORE_RELAXED(queue[index].length, 0);
    STORE_RELEASE(written_count, written_count + 1);
  }
  return unused;
}

void sw_log_bytes(const char *lines, size_t length) {
  uint64_t index = LOAD_ACQUIRE(enqueued_count);
  do {
    if (!length || (int64_t)(index - LOAD_ACQUIRE(written_count)) >= (int64_t)ARRAY_LENGTH(queue)) return;
  } while (!COMPARE_EXCHANGE(enqueued_count, &index, index + 1));
  index %= ARRAY_LENGTH(queue);
  if (length > sizeof queue->bytes) length = sizeof queue->bytes;
  memcpy(queue[index].bytes, lines, length);
  queue[index].bytes[length - 1] = '\n';
  STORE_RELEASE(queue[index].length, length);
  sw_signal_wakeup(&wakeup);
}

static struct sw_string_buffer format_line(const char *format, va_list arguments) {
  struct sw_string_buffer text = {0};
  sw_append_vformat(&text, format, arguments);
  text.bytes[text.length++] = '\n';
  return text;
}

void sw_log_line_async(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  struct sw_string_buffer text = format_line(format, arguments);
  va_end(arguments);
  sw_log_bytes(text.bytes, text.length);
}

/* Writes on a thread of the job, which must neither block on a full pipe nor receive a signal that the write raises. */
static void write_from_job_thread(const char *bytes, size_t length) {
  enum { WRITABLE_TIMEOUT_MS = 250 };
  static const int write_signals[] = {SIGPIPE, SIGTTOU, SIGXFSZ};
  sigset_t blocked, previous_mask, pending;
  sigemptyset(&blocked), sigpending(&pending);
  for (size_t i = 0; i < ARRAY_LENGTH(write_signals); i++)
    if (!sigismember(&pending, write_signals[i])) sigaddset(&blocked, write_signals[i]);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous_mask);
  if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, WRITABLE_TIMEOUT_MS) > 0)
    write_all(bytes, length);
  sigtimedwait(&blocked, NULL, &(struct timespec){0});
  pthread_sigmask(SIG_SETMASK, &previous_mask, NULL);
}

void sw_log_line_with_fallback(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  struct sw_string_buffer text = format_line(format, arguments);
  va_end(arguments);
  (LOAD_RELAXED(logger_pid) == getpid() ? sw_log_bytes : write_from_job_thread)(text.bytes, text.length);
}

static bool is_queue_empty(void) { return LOAD_ACQUIRE(written_count) == LOAD_ACQUIRE(enqueued_count); }

void sw_flush_log(void) { sw_wait_until(is_queue_empty, 250 * NS_PER_MS); }
