/*
 * Lets the helper read the job's memory under Yama's ptrace_scope=1. The helper thread; not signal-safe.
 *
 * A process has one PR_SET_PTRACER value and cannot read it. MPI and UCX set it to any process, so
 * that ranks can read each other's memory, and may do so where the core does not interpose prctl.
 * The value is therefore set only after a probe has shown that access is denied. It is never reset:
 * Yama drops it when the named process exits, and a reset could erase a value that the job set meanwhile.
 */
#include "process/ptrace_access.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/base.h"

enum { PROBE_STACK_BYTES = 64 * 1024 };

extern __typeof__(clone) __clone; /* the sanitizers treat clone() as a fork */

static unsigned long job_ptracer;

struct access_probe {
  int descriptor;
  bool denied;
};

void sw_record_job_ptracer(unsigned long ptracer) { __atomic_store_n(&job_ptracer, ptracer, __ATOMIC_SEQ_CST); }

static unsigned long get_job_ptracer(void) { return __atomic_load_n(&job_ptracer, __ATOMIC_SEQ_CST); }

/* Runs in a child that shares the job's memory. Each read of /proc/PID/personality checks PTRACE_MODE_ATTACH. */
static int run_access_probe(void *argument) {
  struct access_probe *probe = argument;
  probe->denied = syscall(SYS_read, probe->descriptor, &(char){0}, 1) < 0 && errno == EPERM;
  return 0;
}

/* Returns true if a child of this process may not trace it. The child has no exit signal, so wait() does not see it. */
static bool is_ptrace_denied(void) {
  static char stack[PROBE_STACK_BYTES] __attribute__((aligned(16)));
  struct access_probe probe = {open("/proc/self/personality", O_RDONLY | O_CLOEXEC), false};
  if (probe.descriptor < 0) return false;
  pid_t child = __clone(run_access_probe, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_FILES, &probe);
  if (child > 0) syscall(SYS_wait4, child, NULL, __WCLONE, NULL);
  close(probe.descriptor);
  return probe.denied;
}

void sw_grant_ptrace_access(pid_t helper_ancestor) {
  /* No ptracer value gives access to a process that is not dumpable, so the probe shows nothing there. */
  if (get_job_ptracer() || syscall(SYS_prctl, PR_GET_DUMPABLE, 0, 0, 0, 0) != 1 || !is_ptrace_denied()) return;
  syscall(SYS_prctl, PR_SET_PTRACER, (unsigned long)helper_ancestor, 0, 0, 0);
  /* If the job has set a value since the check above, that value must be the last one written. */
  for (unsigned long written = 0, latest; (latest = get_job_ptracer()) != written; written = latest)
    syscall(SYS_prctl, PR_SET_PTRACER, latest, 0, 0, 0);
}
