/*
 * Benchmark library that times raw and instrumented driver calls in alternating batches in one process. The library is
 * preloaded, so that it resolves the raw addresses before the agent replaces them.
 */
#include <dlfcn.h>
#include <jni.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
  ROUND_COUNT = 301,
  STREAM_COUNT = 64,
  MODULE_COUNT = 100,
  KERNELS_PER_MODULE = 100,
  LARGE_COPY_BYTES = 16 << 20,
  MAX_THREAD_COUNT = 16
};

/* The order matches CALL_NAMES in Timings.java. */
enum kind {
  STREAM_WAIT,
  CONTEXT_WAIT,
  EVENT_QUERY,
  LAUNCH,
  MANY_STREAMS,
  FEW_KERNELS,
  MANY_KERNELS,
  GRAPH,
  ASYNC_COPY,
  SMALL_COPY,
  LARGE_COPY,
  KIND_COUNT
};

static const char *const symbol_names[KIND_COUNT] = {"cuStreamSynchronize", "cuCtxSynchronize", "cuEventQuery",
                                                     "cuLaunchKernel",      "cuLaunchKernel",   "cuLaunchKernel",
                                                     "cuLaunchKernel",      "cuGraphLaunch",    "cuMemcpyDtoDAsync_v2",
                                                     "cuMemcpyDtoH_v2",     "cuMemcpyDtoH_v2"};

enum instrumentation { AGENT, MINIMAL_WRAPPER, CUPTI };

typedef int (*driver_function)();
typedef uintptr_t machine_word;

static void *driver;
static driver_function raw_functions[KIND_COUNT];
static machine_word context, streams[STREAM_COUNT], kernels[MODULE_COUNT * KERNELS_PER_MODULE], event, graph,
    device_memory;
static char *host_memory;

__attribute__((constructor)) static void resolve_raw_functions(void) {
  driver = dlopen("libcuda.so.1", RTLD_LAZY);
  for (int i = 0; driver && i < KIND_COUNT; i++) raw_functions[i] = (driver_function)dlsym(driver, symbol_names[i]);
}

static void check_result(int result) {
  if (result) fprintf(stderr, "CUDA error %d\n", result), exit(1);
}

#define CALL(name, ...) check_result(((driver_function)dlsym(driver, name))(__VA_ARGS__))

static int64_t get_monotonic_ns(void) {
  struct timespec timestamp;
  clock_gettime(CLOCK_MONOTONIC, &timestamp);
  return timestamp.tv_sec * 1000000000LL + timestamp.tv_nsec;
}

static void create_resources(void) {
  static char ptx[KERNELS_PER_MODULE * 64] = ".version 7.0\n.target sm_70\n.address_size 64\n";
  char name[32];
  machine_word module, captured_graph;
  CALL("cuInit", 0);
  CALL("cuDevicePrimaryCtxRetain", &context, 0);
  CALL("cuCtxSetCurrent", context);
  for (int kernel_index = 0; kernel_index < KERNELS_PER_MODULE; kernel_index++)
    sprintf(ptx + strlen(ptx), ".visible .entry empty_%d() { ret; }\n", kernel_index);
  for (int kernel_index = 0; kernel_index < MODULE_COUNT * KERNELS_PER_MODULE; kernel_index++) {
    if (kernel_index % KERNELS_PER_MODULE == 0) CALL("cuModuleLoadData", &module, ptx);
    sprintf(name, "empty_%d", kernel_index % KERNELS_PER_MODULE);
    CALL("cuModuleGetFunction", &kernels[kernel_index], module, name);
  }
  for (int stream_index = 0; stream_index < STREAM_COUNT; stream_index++)
    CALL("cuStreamCreate", &streams[stream_index], 1);
  CALL("cuEventCreate", &event, 2);
  CALL("cuEventRecord", event, streams[0]);
  CALL("cuMemAlloc_v2", &device_memory, (size_t)LARGE_COPY_BYTES);
  host_memory = calloc(1, LARGE_COPY_BYTES);
  CALL("cuStreamBeginCapture_v2", streams[0], 0);
  check_result(raw_functions[LAUNCH](kernels[0], 1, 1, 1, 1, 1, 1, 0, streams[0], NULL, NULL));
  CALL("cuStreamEndCapture", streams[0], &captured_graph);
  CALL("cuGraphInstantiateWithFlags", &graph, captured_graph, (machine_word)0);
}

/* Returns the nanoseconds per call of one batch. A batch is smaller than the driver's queue, so no launch blocks. */
static double measure_batch_ns(enum kind kind, driver_function function, int thread_index, int round) {
  int call_count = kind <= EVENT_QUERY ? 2000 : kind == LARGE_COPY ? 1 : 200, combined_result = 0;
  machine_word stream = streams[thread_index];
  int64_t start_ns = get_monotonic_ns();
  for (int i = 0; i < call_count; i++) {
    switch (kind) {
      case STREAM_WAIT: combined_result |= function(stream); break;
      case CONTEXT_WAIT: combined_result |= function(); break;
      case EVENT_QUERY: combined_result |= function(event); break;
      case GRAPH: combined_result |= function(graph, stream); break;
      case ASYNC_COPY: combined_result |= function(device_memory, device_memory + 256, (size_t)4, stream); break;
      case SMALL_COPY:
      case LARGE_COPY:
        combined_result |= function(host_memory, device_memory, (size_t)(kind == SMALL_COPY ? 4 : LARGE_COPY_BYTES));
        break;
      default:
        combined_result |=
            function(kernels[kind == MANY_KERNELS  ? (round * call_count + i) % (MODULE_COUNT * KERNELS_PER_MODULE)
                             : kind == FEW_KERNELS ? i % 8
                                                   : 0],
                     1, 1, 1, 1, 1, 1, 0, kind == MANY_STREAMS ? streams[i % STREAM_COUNT] : stream, NULL, NULL);
    }
  }
  double ns_per_call = (double)(get_monotonic_ns() - start_ns) / call_count;
  check_result(combined_result | (kind > EVENT_QUERY ? raw_functions[CONTEXT_WAIT]() : 0));
  return ns_per_call;
}

static int compare_doubles(const void *left, const void *right) {
  return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static double compute_median(double *values, size_t count) {
  return qsort(values, count, sizeof *values, compare_doubles), values[count / 2];
}

static struct {
  enum kind kind;
  driver_function instrumented_function;
  void (*set_enabled)(int is_enabled);
  pthread_barrier_t batch_barrier;
  double baseline_ns[MAX_THREAD_COUNT * ROUND_COUNT], overhead_ns[MAX_THREAD_COUNT * ROUND_COUNT];
} measurement;

static void *run_alternating_batches(void *argument) {
  int thread_index = (int)(intptr_t)argument;
  CALL("cuCtxSetCurrent", context);
  for (int round = 0; round < ROUND_COUNT; round++) {
    double ns_per_call[2];
    for (int batch_index = 0; batch_index < 2; batch_index++) {
      int is_instrumented = (round + batch_index) % 2;
      if (measurement.set_enabled) measurement.set_enabled(is_instrumented);
      pthread_barrier_wait(&measurement.batch_barrier);
      /* The two variants use different kernels, so that neither variant warms the cache for the other. */
      ns_per_call[is_instrumented] = measure_batch_ns(
          measurement.kind, is_instrumented ? measurement.instrumented_function : raw_functions[measurement.kind],
          thread_index, round + 25 * is_instrumented);
    }
    measurement.baseline_ns[thread_index * ROUND_COUNT + round] = ns_per_call[0];
    measurement.overhead_ns[thread_index * ROUND_COUNT + round] = ns_per_call[1] - ns_per_call[0];
  }
  return NULL;
}

static driver_function wrapped_function;
static volatile int64_t call_start_ns;

/* The minimal monitoring wrapper, which only records the start time of the call. */
static int call_with_timestamp(machine_word arg1, machine_word arg2, machine_word arg3, machine_word arg4,
                               machine_word arg5, machine_word arg6, machine_word arg7, machine_word arg8,
                               machine_word arg9, machine_word arg10, machine_word arg11) {
  struct timespec timestamp;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &timestamp);
  call_start_ns = timestamp.tv_nsec;
  int result = wrapped_function(arg1, arg2, arg3, arg4, arg5, arg6, arg7, arg8, arg9, arg10, arg11);
  call_start_ns = 0;
  return result;
}

static void read_clock(void) { get_monotonic_ns(); }

static void set_cupti_enabled(int is_enabled) {
  static void *cupti, *subscriber;
  if (!cupti && (cupti = dlopen("libcupti.so", RTLD_LAZY)))
    check_result(((driver_function)dlsym(cupti, "cuptiSubscribe"))(&subscriber, read_clock, NULL));
  check_result(!cupti || ((driver_function)dlsym(cupti, "cuptiEnableDomain"))(is_enabled, subscriber,
                                                                              1 /* CUPTI_CB_DOMAIN_DRIVER_API */));
}

/* Returns the median nanoseconds per raw call, and the median overhead of `instrumentation`. */
JNIEXPORT jdoubleArray JNICALL Java_io_stallwatch_jobs_Timings_measureDriverCall(JNIEnv *env, jclass type, jint kind,
                                                                                 jint thread_count,
                                                                                 jint instrumentation) {
  bool uses_cupti = instrumentation == CUPTI;
  (void)type;
  pthread_t workers[MAX_THREAD_COUNT];
  if (!context) create_resources();
  measurement.kind = (enum kind)kind;
  wrapped_function = raw_functions[kind];
  measurement.instrumented_function = uses_cupti ? raw_functions[kind]
                                      : instrumentation == MINIMAL_WRAPPER
                                          ? call_with_timestamp
                                          : (driver_function)dlsym(driver, symbol_names[kind]);
  measurement.set_enabled = uses_cupti ? set_cupti_enabled : NULL;
  check_result(!uses_cupti &&
               measurement.instrumented_function == raw_functions[kind]); /* fails if the agent is not loaded */
  pthread_barrier_init(&measurement.batch_barrier, NULL, (unsigned)thread_count);
  for (intptr_t i = 0; i < thread_count; i++) pthread_create(&workers[i], NULL, run_alternating_batches, (void *)i);
  for (int i = 0; i < thread_count; i++) pthread_join(workers[i], NULL);
  double medians[] = {compute_median(measurement.baseline_ns, (size_t)thread_count * ROUND_COUNT),
                      compute_median(measurement.overhead_ns, (size_t)thread_count * ROUND_COUNT)};
  jdoubleArray result = (*env)->NewDoubleArray(env, 2);
  (*env)->SetDoubleArrayRegion(env, result, 0, 2, medians);
  return result;
}
