/*
 * Common operations of the native test jobs. Each function except job_start returns the driver's result code, which
 * the caller may ignore. Not async-signal-safe.
 */
#ifndef JOB_H
#define JOB_H

#include <stdio.h>
#include <stdlib.h>

#include "cuda-api.h"

static void *job_context, *job_module;

/* Initializes GPU 0 and loads the PTX file that KERNELS_PTX names. Exits with code 2 on failure. */
static inline void job_start(void) {
  static char ptx[1 << 16];
  FILE *file = getenv("KERNELS_PTX") ? fopen(getenv("KERNELS_PTX"), "r") : NULL;
  int result = file && fread(ptx, 1, sizeof ptx - 1, file) && !fclose(file) ? 0 : -1;
  if (result || (result = cuInit(0)) || (result = cuDevicePrimaryCtxRetain(&job_context, 0)) ||
      (result = cuCtxSetCurrent(job_context)) || (result = cuModuleLoadData(&job_module, ptx))) {
    fprintf(stderr, "the job cannot start: %d (-1: KERNELS_PTX cannot be read)\n", result);
    exit(2);
  }
}

/* Makes job_context current on the calling thread. */
static inline int job_set_context(void) { return cuCtxSetCurrent(job_context); }

/* Enqueues the kernel `kernel_name` of kernels.cu. For "spin", `argument` is the duration in milliseconds. */
static inline int job_launch_on_stream(void *stream, const char *kernel_name, long long argument) {
  void *function, *parameters[] = {&argument};
  int result = cuModuleGetFunction(&function, job_module, kernel_name);
  return result ? result : cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, parameters, NULL);
}

static inline int job_launch(const char *kernel_name, long long argument) {
  return job_launch_on_stream(NULL, kernel_name, argument);
}

static inline int job_synchronize(void) { return cuCtxSynchronize(); }

/* Launches a kernel that runs for `kernel_ms`, and synchronizes the context. */
static inline int job_run_spin_kernel(long long kernel_ms) {
  int result = job_launch("spin", kernel_ms);
  return result ? result : job_synchronize();
}

/* Runs a kernel that writes to an invalid address. Returns CUDA_ERROR_ILLEGAL_ADDRESS (700). */
static inline int job_trigger_fault(void) {
  int result = job_launch("write_astray", 8);
  return result ? result : job_synchronize();
}

#endif
