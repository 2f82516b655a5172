/*
 * The driver's GPU dump, for gpu-dump=true. It destroys the context, so only a termination triggers it.
 * Enabled before the job starts, and triggered by the watchdog thread. Only sw_dump_is_idle is signal-safe.
 */
#include "watchdog/dump.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/directory.h"
#include "record/record.h"
#include "util/stderr_logger.h"
#include "watchdog/thresholds.h"

/* The driver replaces %p with the process id, so a child that inherits these paths uses separate files. */
#define PIPE_FORMAT "%s/stallwatch-%s.pipe"
#define FILE_FORMAT "%s/stallwatch-%s-%s.nvcudmp"

static struct {
  struct sw_string_buffer
      pipe_directory; /* selected separately, because the driver reads it before the record exists */
  struct sw_string_buffer pipe_path, file_path;
  int64_t requested_at, changed_at, size;
  bool requested;
  bool in_progress; /* read by any thread */
} dump;

void sw_enable_gpu_dump(void) {
  struct sw_string_buffer pipe = {0}, file = {0};
  int descriptor;
  if (!sw_open_record_directory(&dump.pipe_directory, &descriptor)) close(descriptor);
  sw_append_format(&pipe, PIPE_FORMAT, dump.pipe_directory.bytes, "%p");
  sw_append_format(&file, FILE_FORMAT, sw_settings.report_dir, "%h", "%p");
  setenv("CUDA_ENABLE_USER_TRIGGERED_COREDUMP", "1", 1);
  setenv("CUDA_COREDUMP_PIPE", pipe.bytes, 1);
  setenv("CUDA_COREDUMP_FILE", file.bytes, 1);
  setenv("CUDA_COREDUMP_GENERATION_FLAGS",
         "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_memory,"
         "skip_abort",
         1);
}

/* Returns false if the driver is not listening on the pipe. */
static bool request_dump(void) {
  struct sw_string_buffer pid = {0};
  sw_append_format(&pid, "%d", getpid());
  sw_append_format(&dump.pipe_path, PIPE_FORMAT, dump.pipe_directory.bytes, pid.bytes);
  sw_append_format(&dump.file_path, FILE_FORMAT, sw_settings.report_dir, sw_record->header.host, pid.bytes);
  int pipe = open(dump.pipe_path.bytes, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
  bool sent = pipe >= 0 && write(pipe, "1", 1) == 1;
  if (pipe >= 0) close(pipe);
  unlink(dump.pipe_path.bytes);
  return sent;
}

/* The path is quoted for gdb's command line, inside quotes for the shell's. */
static void log_debugger_command(void) {
  struct sw_string_buffer path = {0};
  for (const char *c = dump.file_path.bytes; *c; c++)
    sw_append_format(&path, *c == '\'' ? "'\\''" : "%q", (char[]){*c, 0});
  sw_log_line_async("  GPU dump: cuda-gdb -batch -ex 'target cudacore %s' -ex 'info cuda kernels' -ex bt", path.bytes);
}

static bool poll_dump(int64_t now) {
  if (!dump.requested) {
    if (!request_dump())
      return sw_log_line_async("  no GPU dump: the driver is not listening on %q", dump.pipe_path.bytes), true;
    dump.requested = true, dump.requested_at = now;
  }
  struct stat file;
  chmod(dump.file_path.bytes, 0600); /* restrict access as soon as the driver has created the file */
  if (!stat(dump.file_path.bytes, &file) && file.st_size != dump.size) dump.size = file.st_size, dump.changed_at = now;
  if (dump.size && now - dump.changed_at >= SW_GPU_DUMP_QUIET_PERIOD) return log_debugger_command(), true;
  if (now - dump.requested_at < SW_GPU_DUMP_TIMEOUT) return false;
  return sw_log_line_async("  no GPU dump: the driver did not finish %q in %l", dump.file_path.bytes,
                           SW_GPU_DUMP_TIMEOUT),
         true;
}

bool sw_poll_gpu_dump(int64_t now) {
  STORE_RELEASE(dump.in_progress, true);
  bool done = poll_dump(now);
  STORE_RELEASE(dump.in_progress, !done);
  return done;
}

bool sw_dump_is_idle(void) { return !LOAD_ACQUIRE(dump.in_progress); }
