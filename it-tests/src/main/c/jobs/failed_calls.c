/* failed_calls CASE KERNEL_MS: makes a driver call fail, and then waits for a kernel of KERNEL_MS. */
#include "streams.h"

static void look_up_missing_kernel(void) {
  void *function;
  CHECK(!cuModuleGetFunction(&function, job_module, "missing_kernel"));
}

/* NCCL looks up kernels that may not exist for this GPU, and ignores the error. */
static void probe_before_launch(long kernel_ms) {
  look_up_missing_kernel();
  CHECK(job_run_spin_kernel(kernel_ms));
}

static void retry_allocation(long kernel_ms) {
  void *memory;
  CHECK(job_launch("spin", kernel_ms));
  CHECK(!cuMemAlloc_v2(&memory, (size_t)1 << 50) || cuMemAlloc_v2(&memory, 4) || job_synchronize());
}

static void fail_after_launch(long kernel_ms) {
  CHECK(job_launch("spin", kernel_ms));
  look_up_missing_kernel();
  CHECK(job_synchronize());
}

static void lose_launch(long kernel_ms) {
  void *function;
  CHECK(cuModuleGetFunction(&function, job_module, "prepare"));
  CHECK(!cuLaunchKernel(function, 1, 1, 1, 2048, 1, 1, 0, NULL, (void *[]){&kernel_ms}, NULL));
  CHECK(job_run_spin_kernel(kernel_ms));
}

/* The kernel's handle is looked up first, so that only the launch follows the failure. */
static void probe_before_abort(long kernel_ms) {
  void *function;
  CHECK(cuModuleGetFunction(&function, job_module, "prepare"));
  look_up_missing_kernel();
  CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&kernel_ms}, NULL));
  abort();
}

int main(int argument_count, char **arguments) {
  static const struct named_case cases[] = {CASE(probe_before_launch), CASE(retry_allocation), CASE(fail_after_launch),
                                            CASE(lose_launch), CASE(probe_before_abort)};
  return argument_count == 3 ? run_case(cases, sizeof cases / sizeof *cases, arguments) : 2;
}
