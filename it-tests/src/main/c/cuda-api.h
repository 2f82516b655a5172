/* Declares the CUDA driver functions that the native test jobs call, so that the jobs build without a CUDA toolkit. */
#ifndef CUDA_API_H
#define CUDA_API_H

#include <stdint.h>

#define LAUNCH_DIMENSIONS unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned

int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(void **, int);
int cuCtxSetCurrent(void *);
int cuModuleLoadData(void **, const void *);
int cuModuleGetFunction(void **, void *, const char *);
int cuLaunchKernel(void *, LAUNCH_DIMENSIONS, void *, void **, void **);
int cuLaunchKernelEx(const void *, void *, void **, void **);
int cuCtxSynchronize(void);
int cuStreamSynchronize(void *);
int cuGetProcAddress_v2(const char *, void **, int, uint64_t, int *);

#endif
