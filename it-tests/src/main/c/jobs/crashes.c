/*
 * crashes SCENARIO: terminates with SIGSEGV or SIGILL. In the scenarios "recovers" and "recovers-later", a signal
 * handler makes the faulting page writable and the job exits with code 0.
 */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "job.h"

int cuMemAlloc_v2(void **, size_t);

static char *protected_page;

static void unprotect_page(int signal_number) {
  (void)signal_number, mprotect(protected_page, 1, PROT_READ | PROT_WRITE);
}

/* Re-raises the signal with the default disposition, as the crash handlers of Fortran and MPI do. */
static void restore_default_and_raise(int signal_number) {
  signal(signal_number, SIG_DFL);
  raise(signal_number);
}

int main(int argc, char **argv) {
  const char *scenario = argc > 1 ? argv[1] : "";
  protected_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!strcmp(scenario, "recovers")) signal(SIGSEGV, unprotect_page);
  if (!strcmp(scenario, "reraises")) signal(SIGSEGV, restore_default_and_raise);
  job_start();
  cuMemAlloc_v2(&(void *){NULL}, (size_t)1 << 50); /* a non-fatal error that the job ignores */
  job_run_spin_kernel(1);
  if (!strcmp(scenario, "recovers-later") && signal(SIGSEGV, unprotect_page) != SIG_DFL) return 1;
  if (!strcmp(scenario, "illegal")) __builtin_trap();
  *(volatile char *)protected_page = 1;
  return 0;
}
