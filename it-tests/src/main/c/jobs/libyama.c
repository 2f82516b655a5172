/*
 * A preloaded model of Yama's ptrace_scope=1, for kernels without Yama. It prints "ptracer VALUE" to
 * stdout for each PR_SET_PTRACER, and denies a read of /proc/PID/personality unless VALUE is -1 (any process).
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static long (*next_syscall)(long, ...);
static _Atomic long ptracer;

static __attribute__((constructor)) void find_next_syscall(void) { next_syscall = dlsym(RTLD_NEXT, "syscall"); }

/*
 * Records `value` and prints it through /proc, because the calling thread may have a private descriptor table without
 * stdout.
 */
static void set_ptracer(long value) {
  ptracer = value;
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd/1", getpid());
  int output = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
  dprintf(output, "ptracer %ld\n", value);
  close(output);
}

static int is_personality_file(long descriptor) {
  char path[64], target[256] = "";
  snprintf(path, sizeof path, "/proc/thread-self/fd/%d", (int)descriptor);
  return readlink(path, target, sizeof target - 1) > 0 && strstr(target, "/personality");
}

long syscall(long syscall_number, ...) {
  long arguments[6];
  va_list argument_list;
  va_start(argument_list, syscall_number);
  for (int i = 0; i < 6; i++) arguments[i] = va_arg(argument_list, long);
  va_end(argument_list);
  if (!next_syscall) find_next_syscall();
  if (syscall_number == SYS_prctl && (int)arguments[0] == PR_SET_PTRACER) set_ptracer(arguments[1]);
  if (syscall_number == SYS_read && is_personality_file(arguments[0])) return ptracer == -1 ? 1 : (errno = EPERM, -1);
  return next_syscall(syscall_number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                      arguments[5]);
}
