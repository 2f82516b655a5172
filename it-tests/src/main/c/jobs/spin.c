/* spin KERNEL_MS: waits for a kernel that runs for KERNEL_MS, and prints the driver's result code. */
#include "job.h"

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  job_start();
  printf("result %d\n", job_run_spin_kernel(atoll(argv[1])));
  return 0;
}
