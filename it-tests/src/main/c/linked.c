/* A job that links directly to the driver. The build produces both a JNI library and a program from this file. */
#include <jni.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda-api.h"

/*
 * Launches `kernel_name` and synchronizes. With `use_proc_address`, resolves the per-thread-stream functions through
 * cuGetProcAddress, as the CUDA runtime does.
 */
static int run_kernel(const char *ptx, const char *kernel_name, long long argument, int use_proc_address) {
  void *context, *module, *function, *parameters[] = {&argument};
  int result;
  if ((result = cuInit(0)) || (result = cuDevicePrimaryCtxRetain(&context, 0)) || (result = cuCtxSetCurrent(context)) ||
      (result = cuModuleLoadData(&module, ptx)) || (result = cuModuleGetFunction(&function, module, kernel_name)))
    return result;
  if (!use_proc_address) {
    struct {
      unsigned dimensions[7];
      void *stream, *attributes;
      unsigned attribute_count;
    } config = {{3, 1, 1, 32, 1, 1, 0}, NULL, NULL, 0};
    return (result = cuLaunchKernelEx(&config, function, parameters, NULL)) ? result : cuCtxSynchronize();
  }
  __typeof__(cuGetProcAddress_v2) *get_proc_address;
  __typeof__(cuLaunchKernel) *launch_kernel;
  __typeof__(cuStreamSynchronize) *synchronize_stream;
  if ((result = cuGetProcAddress_v2("cuGetProcAddress", (void **)&get_proc_address, 12000, 0, NULL)) ||
      (result = get_proc_address("cuLaunchKernel", (void **)&launch_kernel, 12000, 2, NULL)) ||
      (result = get_proc_address("cuStreamSynchronize", (void **)&synchronize_stream, 12000, 2, NULL)) ||
      (result = launch_kernel(function, 3, 1, 1, 32, 1, 1, 0, NULL, parameters, NULL)))
    return result;
  return synchronize_stream(NULL);
}

JNIEXPORT jint JNICALL Java_io_stallwatch_jobs_Bindings_runLinkedKernel(JNIEnv *env, jclass type, jstring ptx,
                                                                        jlong kernel_ms, jboolean use_proc_address) {
  (void)type;
  return run_kernel((*env)->GetStringUTFChars(env, ptx, NULL), "spin", kernel_ms, use_proc_address);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_mutex(void) { pthread_mutex_lock(&mutex); }

/* linked PTX_FILE KERNEL ARGUMENT [exit-locked | return-locked | abort]: ignores CUDA errors, as many programs do. */
int main(int argc, char **argv) {
  static char ptx[1 << 16];
  FILE *file = argc > 3 ? fopen(argv[1], "r") : NULL;
  if (!file || !fread(ptx, 1, sizeof ptx - 1, file)) return 2;
  printf("result %d\n", run_kernel(ptx, argv[2], atoll(argv[3]), 0));
  if (argc == 4) return 0;
  if (!strcmp(argv[4], "abort")) abort();
  atexit(lock_mutex);
  lock_mutex();
  if (!strcmp(argv[4], "exit-locked")) exit(0);
  return 0;
}
