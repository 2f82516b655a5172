/*
 * empty_operations legacy|blocking: enqueues each kind of empty operation on that kind of stream while a kernel runs
 * on another stream, and prints whether later work overlaps the kernel. Each case runs in a separate process.
 * empty_operations copies COUNT: enqueues COUNT non-empty copies of each kind on a blocking stream, and synchronizes.
 */
#include <stdbool.h>
#include <sys/wait.h>

#include "streams.h"

int cuMemcpyDtoDAsync_v2(void *, void *, size_t, void *);
int cuMemcpyPeerAsync(void *, void *, void *, void *, size_t, void *);
int cuMemcpy2DAsync_v2(const void *, void *);
int cuMemcpy3DAsync_v2(const void *, void *);
int cuMemcpy3DPeerAsync(const void *, void *);
int cuMemcpyBatchAsync_v2(void **, void **, size_t *, size_t, void *, size_t *, size_t, void *);
int cuMemsetD32Async(void *, unsigned, size_t, void *);
int cuMemsetD2D8Async(void *, size_t, unsigned char, size_t, size_t, void *);
int cuGraphCreate(void **, unsigned);

enum { KERNEL_MILLIS = 8000, OVERLAP_TIMEOUT_MILLIS = 1000, PITCH = 512, MEMORY_TYPE_DEVICE = 2 };

/* The source or destination half of CUDA_MEMCPY2D. */
struct operand_2d {
  size_t x, y;
  int memory_type;
  void *host, *device, *array;
  size_t pitch;
};

/* The source or destination half of CUDA_MEMCPY3D_PEER, and of CUDA_MEMCPY3D, where `context` must be NULL. */
struct operand_3d {
  size_t x, y, z, level;
  int memory_type;
  void *host, *device, *array, *context;
  size_t pitch, height;
};

static void *source, *destination, *empty_graph, *unrecorded_event, *completed_event, *collective;
static size_t extent; /* the one variable dimension of each copy or memset */

static int copy_linear(void *stream) { return cuMemcpyDtoDAsync_v2(destination, source, extent, stream); }
static int copy_peer(void *stream) {
  return cuMemcpyPeerAsync(destination, job_context, source, job_context, extent, stream);
}

static int copy_2d(void *stream) {
  struct {
    struct operand_2d from, to;
    size_t width, height;
  } descriptor = {{.memory_type = MEMORY_TYPE_DEVICE, .device = source, .pitch = PITCH},
                  {.memory_type = MEMORY_TYPE_DEVICE, .device = destination, .pitch = PITCH},
                  4,
                  extent};
  return cuMemcpy2DAsync_v2(&descriptor, stream);
}

static int copy_volume(int (*copy)(const void *, void *), void *context, void *stream) {
  struct {
    struct operand_3d from, to;
    size_t width, height, depth;
  } descriptor = {.from = {.memory_type = MEMORY_TYPE_DEVICE, .context = context, .pitch = PITCH, .height = 1}};
  descriptor.to = descriptor.from;
  descriptor.from.device = source;
  descriptor.to.device = destination;
  descriptor.width = 4, descriptor.height = 1, descriptor.depth = extent;
  return copy(&descriptor, stream);
}

static int copy_3d(void *stream) { return copy_volume(cuMemcpy3DAsync_v2, NULL, stream); }
static int copy_3d_peer(void *stream) { return copy_volume(cuMemcpy3DPeerAsync, job_context, stream); }

static int copy_batch(void *stream) {
  int attributes[6] = {1}; /* CUmemcpyAttributes with CU_MEMCPY_SRC_ACCESS_ORDER_STREAM */
  return cuMemcpyBatchAsync_v2(&destination, &source, &extent, 1, attributes, &(size_t){0}, 1, stream);
}

static int set_linear(void *stream) { return cuMemsetD32Async(destination, 0, extent, stream); }
static int set_2d(void *stream) { return cuMemsetD2D8Async(destination, PITCH, 0, 4, extent, stream); }
static int launch_empty_graph(void *stream) { return cuGraphLaunch(empty_graph, stream); }
static int wait_unrecorded_event(void *stream) { return cuStreamWaitEvent(stream, unrecorded_event, 0); }
static int wait_completed_event(void *stream) { return cuStreamWaitEvent(stream, completed_event, 0); }
static int record_event(void *stream) { return cuEventRecord(unrecorded_event, stream); }

/* A collective gets a marker before its launch, which fails here because its block is too large. */
static int launch_invalid_collective(void *stream) {
  return cuLaunchKernel(collective, 1, 1, 1, 2048, 1, 1, 0, stream, (void *[]){&(long long){0}}, NULL);
}

#define OPERATION(function) \
  { #function, function }

static const struct operation {
  const char *name;
  int (*enqueue)(void *stream);
} operations[] = {OPERATION(copy_linear),
                  OPERATION(copy_peer),
                  OPERATION(copy_2d),
                  OPERATION(copy_3d),
                  OPERATION(copy_3d_peer),
                  OPERATION(copy_batch),
                  OPERATION(set_linear),
                  OPERATION(set_2d),
                  OPERATION(launch_empty_graph),
                  OPERATION(wait_unrecorded_event),
                  OPERATION(wait_completed_event),
                  OPERATION(launch_invalid_collective),
                  OPERATION(record_event)};

static void create_resources(void) {
  void *graph;
  job_start();
  load_kernels();
  CHECK(cuMemAlloc_v2(&source, PITCH) || cuMemAlloc_v2(&destination, PITCH));
  CHECK(cuGraphCreate(&graph, 0) || cuGraphInstantiateWithFlags(&empty_graph, graph, 0));
  CHECK(cuEventCreate(&unrecorded_event, 2));
  CHECK(cuModuleGetFunction(&collective, job_module, "ncclDevKernel_AllReduce"));
  CHECK(job_launch("ncclDevKernel_AllReduce", 0));
  completed_event = record_new_event(NULL);
  CHECK(job_synchronize());
}

static bool wait_until_idle(void *stream) {
  for (int i = 0; i < OVERLAP_TIMEOUT_MILLIS && cuStreamQuery(stream) == NOT_READY; i++) usleep(1000);
  return !cuStreamQuery(stream);
}

static void print_overlap(const struct operation *operation, bool on_legacy_stream) {
  create_resources();
  void *observed_stream = create_stream(BLOCKING);
  void *busy_stream = on_legacy_stream ? create_stream(BLOCKING) : NULL;
  void *operation_stream = on_legacy_stream ? NULL : observed_stream;
  /* A marker precedes a launch only after unmarked operations, so this exceeds the burst of markers. */
  if (operation->enqueue == launch_invalid_collective) launch_empty_kernels(operation_stream, 300);
  CHECK(job_synchronize() || job_launch_on_stream(busy_stream, "spin", KERNEL_MILLIS));
  int result = operation->enqueue(operation_stream);
  if (on_legacy_stream) launch_empty_kernels(observed_stream, 1);
  bool overlaps = wait_until_idle(observed_stream) && cuStreamQuery(busy_stream) == NOT_READY;
  printf("%s returned %d: %s\n", operation->name, result, overlaps ? "overlaps" : "serialized");
}

static void wait_for_copies(long count) {
  int (*const transfers[])(void *) = {copy_linear, copy_peer, copy_2d, copy_3d, copy_3d_peer, set_2d};
  create_resources();
  void *stream = create_stream(BLOCKING);
  extent = 1;
  CHECK(job_launch("spin", 100));
  for (size_t i = 0; i < sizeof transfers / sizeof *transfers; i++)
    for (long j = 0; j < count; j++) CHECK(transfers[i](stream));
  CHECK(cuStreamSynchronize(stream));
}

int main(int argument_count, char **arguments) {
  if (argument_count == 3) return wait_for_copies(atol(arguments[2])), 0;
  if (argument_count != 2) return 2;
  for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
    int status;
    pid_t child = fork();
    if (!child) return print_overlap(&operations[i], !strcmp(arguments[1], "legacy")), 0;
    CHECK(child < 0 || waitpid(child, &status, 0) != child || status);
  }
  return 0;
}
