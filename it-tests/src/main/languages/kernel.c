/* The GPU work of the C++ and Fortran jobs. Compiled without debug information, like a vendor's library. */
#include "jobs/job.h"

int wait_for_kernel(long long kernel_ms) {
  job_start();
  return job_run_spin_kernel(kernel_ms);
}
