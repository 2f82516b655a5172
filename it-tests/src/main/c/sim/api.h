/*
 * SIMULATED DRIVER, for tests only: the subset of libcuda.so.1 that the test jobs call. The driver runs no device
 * code, and recognizes the kernels of kernels.cu by name. Using a destroyed stream or event, which is undefined
 * behavior in the real driver, aborts. Environment variables inject faults:
 *
 * SIM_HANG=function: the function never returns
 * SIM_CRASH=function: the function raises SIGSEGV
 * SIM_FAIL=function: the function returns CUDA_ERROR_NOT_SUPPORTED (801)
 * SIM_LOAD=code: module loads fail with this error code
 * SIM_JIT=ms: the CPU time of a module load
 * SIM_LAZY=1: module loads and first launches wait for running kernels
 * SIM_FAULT=code: the error code of a trap
 * SIM_SHOWS=ms: the delay before a fault is reported
 * SIM_PAGEABLE=0: the GPU cannot access pageable host memory
 * SIM_MPS=1: the GPU is shared through MPS
 * SIM_BUSY_WAIT=1: waits spin, as the real driver's do by default
 * SIM_VERSION=n: the driver version
 * SIM_UUID=n: the value of each byte of the GPU's UUID
 * SIM_REGION=ms: the duration of an OpenMP region; -1 traps
 * SIM_LOCK=file: calls block while the file exists, as under cuda-checkpoint
 * SIM_COPY_MS=ms: the duration of an asynchronous device copy
 *
 * The driver also honors CUDA_LAUNCH_BLOCKING=1.
 */
#ifndef SIM_API_H
#define SIM_API_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine.h"

#define API __attribute__((visibility("default"))) int
#define EXPORT_ALIAS(name, alias_name) \
  __attribute__((visibility("default"), alias(#name))) extern __typeof__(name) alias_name

/*
 * Function prologues that inject faults and return the sticky error. BEGIN_CONTEXT_CALL also requires a current
 * context.
 */
#define BEGIN_CALL                        \
  if (inject_fault(__func__)) return 801; \
  if (engine_get_error()) return engine_get_error()
#define BEGIN_CONTEXT_CALL                \
  if (inject_fault(__func__)) return 801; \
  if (!current_context) return 201;       \
  if (engine_get_error()) return engine_get_error()

struct function {
  char *name;
  enum {
    KERNEL_EMPTY,
    KERNEL_SPIN,
    KERNEL_ADD,
    KERNEL_TRAP,
    KERNEL_ILLEGAL_ADDRESS,
    KERNEL_ASSERT,
    KERNEL_OPENMP_REGION
  } kind;
  bool is_loaded;
  const char *module;
  struct function *next;
};

/*
 * A graph is a linked list of operations. The struct also represents the executable graph, and each operation a node.
 */
struct graph {
  struct op *ops;
  bool is_invalidated, has_capture_ended;
};

extern __thread struct context *current_context;

int get_env_int(const char *name, int default_value);

/* Hangs or crashes if SIM_HANG or SIM_CRASH names `function_name`. Returns true if SIM_FAIL names the function. */
bool inject_fault(const char *function_name);

/* Passes `message` to the registered log callback, and returns `code`. */
int log_error(int code, char *message);

struct stream *resolve_stream(void *handle);

/* Appends `op` to the stream `handle`, or to the graph if the stream is capturing. */
uint64_t submit_op(void *handle, struct op op);

/*
 * Invalidates all active global-mode captures, unless the calling thread is in relaxed mode. Returns true if a capture
 * was invalidated.
 */
bool invalidate_global_captures(void);

#endif
