/*
 * sets_ptracer MODE: waits 25 s for a kernel, after one of these steps.
 *   none       nothing
 *   any        allows any ptracer by a raw system call, which no prctl interposer sees
 *   parent     names its parent as the ptracer with prctl()
 *   subreaper  becomes a subreaper, so that the helper stays among its descendants
 */
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "job.h"

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  if (!strcmp(argv[1], "any")) syscall(SYS_prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
  if (!strcmp(argv[1], "parent")) prctl(PR_SET_PTRACER, getppid(), 0, 0, 0);
  if (!strcmp(argv[1], "subreaper")) prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
  job_start();
  return job_run_spin_kernel(25000);
}
