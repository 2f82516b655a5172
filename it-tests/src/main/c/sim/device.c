/* SIMULATED DRIVER, for tests only: initialization, contexts and memory. Runs on the application's threads. */
#include <unistd.h>

#include "api.h"

__thread struct context *current_context;

static const char *hang_function, *crash_function, *fail_function, *lock_file;
static void (*log_callback)(void *, int, char *, size_t);
static struct context primary_context = {.legacy.context = &primary_context};
static _Atomic int primary_reference_count;
static _Atomic bool is_initialized;

int get_env_int(const char *name, int default_value) { return getenv(name) ? atoi(getenv(name)) : default_value; }

static bool has_prefix(const char *function_name, const char *prefix) {
  return prefix && !strncmp(function_name, prefix, strlen(prefix));
}

static bool is_locked(void) { return lock_file && !access(lock_file, F_OK); }

bool inject_fault(const char *function_name) {
  while (is_locked()) usleep(1000);
  if (has_prefix(function_name, crash_function)) *(volatile int *)(uintptr_t)get_env_int("SIM_ADDRESS", 8) = 1;
  while (has_prefix(function_name, hang_function)) pause();
  return has_prefix(function_name, fail_function);
}

int log_error(int code, char *message) {
  if (log_callback) log_callback(NULL, 0, message, strlen(message));
  return code;
}

API cuInit(void) {
  is_initialized = true;
  hang_function = getenv("SIM_HANG");
  crash_function = getenv("SIM_CRASH");
  fail_function = getenv("SIM_FAIL");
  lock_file = getenv("SIM_LOCK");
  return inject_fault(__func__) ? 801 : 0;
}

// clang-format off
API cuDriverGetVersion(int *version) { return *version = get_env_int("SIM_VERSION", 13000), 0; }
API cuLogsRegisterCallback(void (*callback)(void *, int, char *, size_t)) { return log_callback = callback, 0; }
API cuGetErrorString(int code, const char **text) { return *text = code ? "simulated error" : "no error", 0; }
API cuDeviceGetCount(int *count) { return *count = 1, 0; }
API cuDeviceGet(int *device, int ordinal) { return *device = ordinal, ordinal ? 101 : 0; }
API cuDeviceGetName(char *name, int size) { return snprintf(name, (size_t)size, "Simulated GPU"), 0; }
API cuDeviceGetUuid(char *uuid) { return memset(uuid, get_env_int("SIM_UUID", 0x51), 16), 0; }
API cuDeviceGetAttribute(int *value, int attribute) {
  return *value = attribute == 75 ? 9 : attribute == 76 || attribute == 20 ? 0 : attribute == 88 ? get_env_int("SIM_PAGEABLE", 1) : attribute == 10 ? 32
                : attribute == 133 ? get_env_int("SIM_MPS", 0) : attribute == 1 || attribute == 39 ? 1024 : attribute == 12 || attribute == 82 ? 65536 : 1, 0;
}
API cuCtxSetCurrent(struct context *context) { return current_context = context, 0; }
API cuCtxGetCurrent(struct context **context) { return *context = current_context, is_initialized ? 0 : 3; }
API cuCtxPopCurrent_v2(struct context **context) { return *context = current_context, current_context = NULL, 0; }
API cuCtxGetDevice(int *device) { return *device = 0, current_context ? 0 : 201; }
API cuCheckpointProcessGetState(int pid, int *state) { return *state = is_locked(), pid == getpid() ? 0 : 1; }
API cuCtxSetLimit(void) { return 0; }
API cuMemGetAddressRange_v2(void **base, size_t *size, void *memory) { return *base = memory, *size = (size_t)1 << 39, 0; }
EXPORT_ALIAS(cuCtxSetCurrent, cuCtxPushCurrent_v2);

/* GCC's libgomp resolves these symbols at load time. */
#define UNSUPPORTED(name) API name(void) { return 801; }
UNSUPPORTED(cuEventElapsedTime) UNSUPPORTED(cuMemAllocHost_v2) UNSUPPORTED(cuMemFreeHost) UNSUPPORTED(cuMemcpy)
UNSUPPORTED(cuMemcpyHtoDAsync_v2) UNSUPPORTED(cuMemHostGetDevicePointer_v2) UNSUPPORTED(cuDeviceTotalMem_v2)
UNSUPPORTED(cuLinkAddData) UNSUPPORTED(cuLinkCreate);
// clang-format on

API cuCtxCreate_v2(struct context **context) {
  inject_fault(__func__);
  *context = current_context = calloc(1, sizeof *current_context);
  current_context->legacy.context = current_context;
  return engine_get_error();
}

API cuDevicePrimaryCtxRetain(struct context **context) {
  inject_fault(__func__);
  primary_reference_count++;
  *context = &primary_context;
  return engine_get_error();
}

static int reset_context(struct context *context) {
  engine_wait_context(context);
  context->reset_count++;
  return 0;
}

API cuCtxDestroy_v2(struct context *context) {
  if (current_context == context) current_context = NULL;
  return reset_context(context);
}

API cuDevicePrimaryCtxReset_v2(void) { return reset_context(&primary_context); }
API cuDevicePrimaryCtxRelease_v2(void) { return --primary_reference_count ? 0 : reset_context(&primary_context); }

/* A green context has all SMs, and its CUgreenCtx and CUcontext handles differ by 1. */
API cuDeviceGetDevResource(void) { return 0; }
API cuDevResourceGenerateDesc(void) { return 0; }

API cuGreenCtxCreate(char **green_context) {
  struct context *context = calloc(1, sizeof *context);
  context->legacy.context = context;
  *green_context = (char *)context + 1;
  return cuDevicePrimaryCtxRetain(&context->primary);
}

API cuCtxFromGreenCtx(struct context **context, char *green_context) {
  *context = (struct context *)(green_context - 1);
  return 0;
}

API cuGreenCtxDestroy(char *green_context) {
  reset_context((struct context *)(green_context - 1));
  return cuDevicePrimaryCtxRelease_v2();
}

API cuCtxSynchronize(void) {
  BEGIN_CONTEXT_CALL;
  return engine_wait_context(current_context);
}

API cuCtxSynchronize_v2(struct context *context) { return context ? engine_wait_context(context) : cuCtxSynchronize(); }

API cuMemAlloc_v2(void **memory, size_t size) {
  BEGIN_CONTEXT_CALL;
  if (size >> 40) return 2;
  *memory = calloc(1, size);
  return 0;
}

API cuMemFree_v2(void *memory) {
  BEGIN_CONTEXT_CALL;
  int result = engine_wait_context(current_context);
  if (!result) free(memory);
  return result;
}

API cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
  BEGIN_CONTEXT_CALL;
  *free_bytes = *total_bytes = (size_t)1 << 34;
  return 0;
}

/* Synchronizes the stream, as a copy to pageable memory does. */
API cuMemcpyDtoHAsync_v2(void *destination, const void *source, size_t size, void *stream) {
  BEGIN_CONTEXT_CALL;
  int result = engine_wait_stream(resolve_stream(stream), true);
  if (!result) memcpy(destination, source, size);
  return result;
}

API cuMemcpyDtoH_v2(void *destination, const void *source, size_t size) {
  BEGIN_CONTEXT_CALL;
  int result = size ? engine_wait_stream(&current_context->legacy, true) : 0;
  if (!result) memcpy(destination, source, size);
  return result;
}

API cuMemcpyHtoD_v2(void *destination, const void *source, size_t size) {
  return cuMemcpyDtoH_v2(destination, source, size);
}
