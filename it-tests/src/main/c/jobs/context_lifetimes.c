/* context_lifetimes CASE MILLIS: retains, releases and destroys contexts while kernels of MILLIS each are queued. */
#include <dlfcn.h>

#include "streams.h"

int cuDevicePrimaryCtxRelease_v2(int);

enum { KERNEL_COUNT = 20, ROUND_COUNT = 3, RESOURCE_TYPE_SM = 1, GREEN_CONTEXT_DEFAULT_STREAM = 1 };

/* Calls a function that drivers before CUDA 12.5 do not export. */
#define CALL_OPTIONAL(name, parameter_types, ...) \
  check_result(((int(*) parameter_types)dlsym(RTLD_DEFAULT, #name))(__VA_ARGS__), #name)

static void *create_green_context(void) {
  uint64_t resource[32] = {0}; /* CUdevResource has 144 bytes */
  void *descriptor, *green_context;
  CHECK(!dlsym(RTLD_DEFAULT, "cuGreenCtxStreamCreate"));
  CALL_OPTIONAL(cuDeviceGetDevResource, (int, void *, int), 0, resource, RESOURCE_TYPE_SM);
  CALL_OPTIONAL(cuDevResourceGenerateDesc, (void **, void *, unsigned), &descriptor, resource, 1);
  CALL_OPTIONAL(cuGreenCtxCreate, (void **, void *, int, unsigned), &green_context, descriptor, 0,
                GREEN_CONTEXT_DEFAULT_STREAM);
  return green_context;
}

static void *create_green_stream(void *green_context) {
  void *stream;
  CALL_OPTIONAL(cuGreenCtxStreamCreate, (void **, void *, unsigned, int), &stream, green_context, NON_BLOCKING, 0);
  return stream;
}

static void destroy_green_context(void *green_context) { CALL_OPTIONAL(cuGreenCtxDestroy, (void *), green_context); }

static void set_green_context_current(void *green_context) {
  void *context;
  CALL_OPTIONAL(cuCtxFromGreenCtx, (void **, void *), &context, green_context);
  CHECK(cuCtxSetCurrent(context));
}

static void queue_kernels(void *stream, long kernel_ms) {
  for (int i = 0; i < KERNEL_COUNT; i++) CHECK(job_launch_on_stream(stream, "spin", kernel_ms));
}

static void retain_and_release(void) {
  void *context;
  CHECK(cuDevicePrimaryCtxRetain(&context, 0) || cuDevicePrimaryCtxRelease_v2(0));
}

static void release_extra_reference(long kernel_ms) {
  queue_kernels(NULL, kernel_ms);
  retain_and_release();
  CHECK(cuStreamSynchronize(NULL));
}

/* Releases the last reference to the primary context while the kernels are queued in a context from cuCtxCreate. */
static void release_unused_primary_context(long kernel_ms) {
  static char ptx[1 << 16];
  void *context;
  FILE *file = fopen(getenv("KERNELS_PTX"), "r");
  CHECK(!fread(ptx, 1, sizeof ptx - 1, file) || fclose(file));
  CHECK(cuCtxCreate_v2(&context, 0, 0) || cuModuleLoadData(&job_module, ptx));
  load_kernels();
  queue_kernels(NULL, kernel_ms);
  CHECK(cuDevicePrimaryCtxRelease_v2(0) || cuStreamSynchronize(NULL));
}

static void use_green_stream(long kernel_ms) {
  void *stream = create_green_stream(create_green_context());
  queue_kernels(stream, kernel_ms);
  retain_and_release();
  CHECK(cuStreamSynchronize(stream));
}

static void destroy_unused_green_context(long kernel_ms) {
  void *green_context = create_green_context(), *stream = create_stream(NON_BLOCKING);
  queue_kernels(stream, kernel_ms);
  destroy_green_context(green_context);
  CHECK(cuStreamSynchronize(stream));
}

static void release_last_reference(long kernel_ms) {
  for (int i = 0; i < ROUND_COUNT; i++) {
    retain_and_release();
    queue_kernels(NULL, kernel_ms);
    CHECK(cuDevicePrimaryCtxRelease_v2(0));
    job_start();
  }
  CHECK(job_run_spin_kernel(kernel_ms));
}

/*
 * Records markers in one stream under both the green and the primary context. The next stream reuses the destroyed
 * stream's entry in the flight record.
 */
static void destroy_used_green_context(long kernel_ms) {
  for (int i = 0; i < ROUND_COUNT; i++) {
    void *green_context = create_green_context(), *stream = create_green_stream(green_context);
    set_green_context_current(green_context);
    queue_kernels(stream, kernel_ms);
    CHECK(job_set_context());
    queue_kernels(stream, kernel_ms);
    CHECK(cuStreamSynchronize(stream) || cuStreamDestroy_v2(stream));
    destroy_green_context(green_context);
  }
  queue_kernels(create_stream(NON_BLOCKING), kernel_ms);
  CHECK(job_synchronize());
}

/* The green context holds the last reference to the primary context. */
static void destroy_last_green_context(long kernel_ms) {
  void *green_context = create_green_context();
  queue_kernels(NULL, kernel_ms);
  CHECK(cuDevicePrimaryCtxRelease_v2(0));
  destroy_green_context(green_context);
  job_start();
  CHECK(job_run_spin_kernel(kernel_ms));
}

int main(int argument_count, char **arguments) {
  static const struct named_case cases[] = {CASE(release_extra_reference),   CASE(release_unused_primary_context),
                                            CASE(use_green_stream),          CASE(destroy_unused_green_context),
                                            CASE(release_last_reference),    CASE(destroy_used_green_context),
                                            CASE(destroy_last_green_context)};
  return argument_count == 3 ? run_case(cases, sizeof cases / sizeof *cases, arguments) : 2;
}
