/*
 * A library whose constructor initializes CUDA and caches the driver's function pointers, as the CUDA runtime does.
 * The constructor opens the driver with dlopen, or uses the program's linked driver if NO_DLOPEN is set.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "cuda-api.h"

int cuModuleLoad(void **, const char *);

#define RESOLVE_SYMBOL(name) ((__typeof__(name) *)dlsym(driver, #name))

static __typeof__(cuLaunchKernel) *launch_kernel;
static __typeof__(cuCtxSynchronize) *synchronize_context;
static void *kernel;

__attribute__((constructor)) static void initialize_cuda(void) {
  void *driver = getenv("NO_DLOPEN") ? RTLD_DEFAULT : dlopen("libcuda.so.1", RTLD_NOW), *context, *module;
  if (RESOLVE_SYMBOL(cuInit)(0) || RESOLVE_SYMBOL(cuDevicePrimaryCtxRetain)(&context, 0) ||
      RESOLVE_SYMBOL(cuCtxSetCurrent)(context) || RESOLVE_SYMBOL(cuModuleLoad)(&module, getenv("KERNELS_PTX")) ||
      RESOLVE_SYMBOL(cuModuleGetFunction)(&kernel, module, "spin"))
    exit(2);
  launch_kernel = RESOLVE_SYMBOL(cuLaunchKernel);
  synchronize_context = RESOLVE_SYMBOL(cuCtxSynchronize);
}

int run_kernel(long long kernel_ms) {
  return launch_kernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&kernel_ms}, NULL) || synchronize_context();
}
