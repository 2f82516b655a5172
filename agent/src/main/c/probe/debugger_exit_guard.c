/*
 * cuda-gdb lets a process run while it attaches, and NVIDIA's debugger library crashes a process that deinitializes
 * the driver during that time. An exit therefore waits for the cuda-gdb of `stallwatch inspect`, but for no other
 * debugger. The exiting thread; not signal-safe.
 */
#include "probe/debugger_exit_guard.h"

#include <stdlib.h>
#include <string.h>

#include "util/files.h"
#include "util/wakeup.h"

/* CudaGdbOutputParser.java adds "@stallwatch" to the arguments of cuda-gdb. */
static bool is_not_inspected(void) {
  struct sw_string_buffer command_line;
  int tracer_pid = sw_get_tracer_pid();
  return !tracer_pid || !sw_read_file(&command_line, "/proc/%d/cmdline", tracer_pid) ||
         !memmem(command_line.bytes, command_line.length, "@stallwatch", strlen("@stallwatch"));
}

static void await_inspection(void) { sw_wait_until(is_not_inspected, 30 * NS_PER_SECOND); }

void sw_install_debugger_exit_guard(void) {
  static bool is_registered;
  if (!LOAD_RELAXED(is_registered) && !ATOMIC_EXCHANGE(is_registered, true)) atexit(await_inspection);
}
