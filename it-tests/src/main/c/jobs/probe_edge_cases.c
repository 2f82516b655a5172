/*
 * probe_edge_cases CASE NUMBER: runs a driver call sequence that markers or the probe could break, and prints the GPU
 * counter. NUMBER is the case's iteration count or duration in milliseconds.
 */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

#include "streams.h"

enum { THREAD_COUNT = 4 };

static void *device_counter;
static long round_count;

static void allocate_counter(void) {
  CHECK(cuMemAlloc_v2(&device_counter, 4) || cuMemsetD32_v2(device_counter, 0, 1) || job_synchronize());
}
static void launch_add_kernel(void *stream) {
  CHECK(job_launch_on_stream(stream, "add_one", (long long)device_counter));
}

static void print_count(void) {
  int counter_value;
  CHECK(job_synchronize() || cuMemcpyDtoH_v2(&counter_value, device_counter, sizeof counter_value));
  printf("counted %d\n", counter_value);
}

static void run_on_threads(void *(*thread_function)(void *)) {
  pthread_t threads[THREAD_COUNT];
  for (long i = 0; i < THREAD_COUNT; i++) CHECK(pthread_create(&threads[i], NULL, thread_function, (void *)i));
  for (int i = 0; i < THREAD_COUNT; i++) pthread_join(threads[i], NULL);
}

/*
 * Captures graphs that span two streams while a kernel runs, so that the watchdog queries markers during each capture.
 */
static void *run_capture_loop(void *thread_index) {
  CHECK(job_set_context());
  void *stream = create_stream(NON_BLOCKING), *second_stream = create_stream(NON_BLOCKING), *graph, *executable;
  for (long i = 0; i < round_count; i++) {
    CHECK(job_launch_on_stream(stream, "spin", 5));
    CHECK(cuStreamBeginCapture_v2(stream, thread_index ? CAPTURE_THREAD_LOCAL : CAPTURE_GLOBAL));
    CHECK(cuStreamWaitEvent(second_stream, record_new_event(stream), 0));
    launch_add_kernel(second_stream);
    usleep(3000);
    CHECK(cuStreamWaitEvent(stream, record_new_event(second_stream), 0));
    CHECK(cuStreamEndCapture(stream, &graph));
    int mode = CAPTURE_RELAXED; /* otherwise another thread's global capture forbids the next calls */
    CHECK(cuThreadExchangeStreamCaptureMode(&mode));
    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0) || cuGraphLaunch(executable, stream));
    CHECK(cuThreadExchangeStreamCaptureMode(&mode));
  }
  return NULL;
}

static void capture_concurrently(long iteration_count) {
  round_count = iteration_count;
  allocate_counter();
  run_on_threads(run_capture_loop);
  print_count();
}

static void *run_stream_loop(void *unused) {
  CHECK(job_set_context());
  for (long i = 0; i < round_count; i++) {
    void *stream = create_stream(i % 2);
    CHECK(job_launch_on_stream(stream, "spin", i % 50 == 0));
    launch_add_kernel(stream);
    CHECK(cuStreamDestroy_v2(stream));
  }
  return unused;
}

static void create_short_lived_streams(long iteration_count) {
  round_count = iteration_count;
  allocate_counter();
  run_on_threads(run_stream_loop);
  print_count();
}

static void count_and_enqueue_kernels(void) {
  allocate_counter();
  launch_add_kernel(NULL);
  print_count();
  CHECK(job_launch("spin", 5) || job_launch_on_stream(create_stream(NON_BLOCKING), "spin", 5));
}

static void reset_primary_context(long iteration_count) {
  for (long i = 0; i < iteration_count; i++) {
    count_and_enqueue_kernels();
    CHECK(cuDevicePrimaryCtxReset_v2(0));
    job_start();
  }
}

static void create_context(void **context) {
  static char ptx[1 << 16];
  FILE *file = fopen(getenv("KERNELS_PTX"), "r");
  CHECK(!fread(ptx, 1, sizeof ptx - 1, file) || fclose(file));
  CHECK(cuCtxCreate_v2(context, 0, 0) || cuModuleLoadData(&job_module, ptx));
}

static void create_short_lived_contexts(long iteration_count) {
  for (long i = 0; i < iteration_count; i++) {
    void *context;
    create_context(&context);
    count_and_enqueue_kernels();
    CHECK(cuCtxDestroy_v2(context));
  }
}

static void exit_with_pending_kernels(long launch_count) {
  allocate_counter();
  launch_add_kernel(NULL);
  print_count();
  for (long i = 0; i < launch_count; i++) CHECK(job_launch("spin", 1));
}

/*
 * Runs a long kernel in the primary context. Synchronizing the other contexts must not count as waiting for that
 * kernel.
 */
static void create_many_contexts(long context_count) {
  void *context;
  CHECK(job_launch_on_stream(create_stream(NON_BLOCKING), "spin", 25000));
  for (long i = 0; i < context_count; i++) {
    create_context(&context);
    CHECK(job_run_spin_kernel(0));
  }
  CHECK(job_set_context() || job_synchronize());
}

static void invalidate_capture(long kernel_ms) {
  void *stream = create_stream(NON_BLOCKING), *graph;
  CHECK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
  CHECK(!cuStreamSynchronize(stream) || !cuStreamEndCapture(stream, &graph));
  CHECK(job_run_spin_kernel(kernel_ms));
}

static sigjmp_buf jump_buffer;

static void jump_from_handler(int signal_number) { siglongjmp(jump_buffer, signal_number); }

/*
 * Leaves a blocked driver call with siglongjmp, and then sleeps for `sleep_ms`. Causes a GPU fault if `sleep_ms` is 0.
 */
static void longjmp_from_driver_call(long sleep_ms) {
  void *memory;
  signal(SIGALRM, jump_from_handler);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200000}, NULL);
  if (!sigsetjmp(jump_buffer, 1)) cuMemAlloc_v2(&memory, 4);
  usleep((useconds_t)sleep_ms * 1000);
  if (!sleep_ms) job_trigger_fault();
}

static void ignore_trap(long unused) {
  (void)unused;
  job_launch("trap_now", 0);
  job_synchronize();
}

int main(int argc, char **argv) {
  static const struct named_case cases[] = {
      CASE(capture_concurrently),        CASE(create_short_lived_streams), CASE(reset_primary_context),
      CASE(create_short_lived_contexts), CASE(exit_with_pending_kernels),  CASE(create_many_contexts),
      CASE(invalidate_capture),          CASE(longjmp_from_driver_call),   CASE(ignore_trap)};
  return argc == 3 ? run_case(cases, sizeof cases / sizeof *cases, argv) : 2;
}
