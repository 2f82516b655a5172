/* A library whose constructor crashes unless the constructor of its dependency, runtime.c, has returned. */
#include <stdlib.h>

int run_kernel(long long kernel_ms);

__attribute__((constructor)) static void warm_up_kernel(void) {
  if (run_kernel(0)) exit(3);
}

int run_solver(long long kernel_ms) { return run_kernel(kernel_ms); }
