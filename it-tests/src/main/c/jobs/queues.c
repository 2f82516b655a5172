/*
 * queues CASE KERNEL_MS: fills streams with work that includes a kernel of KERNEL_MS. A short KERNEL_MS gives the
 * healthy control case.
 */
#include <pthread.h>
#include <time.h>

#include "streams.h"

#define RELAX_KERNEL "_ZN6solver5relaxEx"

static void sleep_millis(long duration_ms) {
  nanosleep(&(struct timespec){duration_ms / 1000, duration_ms % 1000 * 1000000}, NULL);
}

/* Builds a backlog of launches behind a 900 ms kernel, as in most real jobs. */
static void build_backlog(void) {
  CHECK(job_launch(RELAX_KERNEL, 900));
  launch_empty_kernels(NULL, 100);
  sleep_millis(500);
  launch_empty_kernels(NULL, 200);
}

static void fill_deep_queue(long kernel_ms) {
  build_backlog();
  CHECK(job_launch("spin", kernel_ms));
  launch_empty_kernels(NULL, 600);
  CHECK(job_synchronize());
}

/*
 * Enqueues more operations than the flight record holds, which is possible because events use no capacity in the
 * driver's queue.
 */
static void overflow_record_queue(long kernel_ms) {
  void *event = record_new_event(NULL);
  CHECK(job_launch("spin", kernel_ms));
  for (int i = 0; i < 900; i++) {
    launch_empty_kernels(NULL, 1);
    CHECK(cuStreamWaitEvent(NULL, event, 0));
    CHECK(cuEventRecord(event, NULL));
  }
  CHECK(job_synchronize());
}

/* Launches 1,500 kernels that complete without a backlog, and then a kernel of `kernel_ms`. */
static void launch_host_bound(long kernel_ms) {
  launch_empty_kernels(NULL, 1500);
  CHECK(job_launch("spin", kernel_ms));
  launch_empty_kernels(NULL, 100);
  CHECK(job_synchronize());
}

/* Causes a fault in the middle of a backlog, unless `kernel_ms` is 0. */
static void fault_in_queue(long kernel_ms) {
  build_backlog();
  CHECK(job_launch(kernel_ms ? "write_astray" : "finish", 8) && !getenv("CUDA_LAUNCH_BLOCKING"));
  for (int i = 0; i < 100; i++) job_launch("finish", 0);
  job_synchronize();
}

/* Enqueues four seconds of kernels of `kernel_ms` each, and synchronizes once. */
static void drain_long_queue(long kernel_ms) {
  for (long i = 0; i < 4000 / kernel_ms; i++) CHECK(job_launch("spin", kernel_ms));
  CHECK(job_synchronize());
}

/* Like drain_long_queue, but synchronizes a second stream that waits for the kernels through an event. */
static void drain_other_stream(long kernel_ms) {
  void *busy_stream = create_stream(NON_BLOCKING), *waiting_stream = create_stream(NON_BLOCKING);
  for (long i = 0; i < 4000 / kernel_ms; i++) CHECK(job_launch_on_stream(busy_stream, "spin", kernel_ms));
  CHECK(cuStreamWaitEvent(waiting_stream, record_new_event(busy_stream), 0));
  launch_empty_kernels(waiting_stream, 2);
  CHECK(cuStreamSynchronize(waiting_stream));
}

static void *run_kernel_loop(void *unused) {
  CHECK(job_set_context());
  for (void *stream = create_stream(NON_BLOCKING);
       !job_launch_on_stream(stream, RELAX_KERNEL, 20) && !cuStreamSynchronize(stream);)
    continue;
  return unused;
}

static void start_kernel_loop_thread(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run_kernel_loop, NULL));
}

static void wait_during_other_progress(long kernel_ms) {
  CHECK(job_launch_on_stream(create_stream(NON_BLOCKING), "spin", kernel_ms));
  start_kernel_loop_thread();
  CHECK(job_synchronize());
}

static void set_completed_flag(void *is_completed) { __atomic_store_n((int *)is_completed, 1, __ATOMIC_RELEASE); }

/* Waits on the host for a flag that a callback in another stream sets, as JAX does. */
static void wait_on_host_flag(long kernel_ms) {
  static int is_completed;
  void *stream = create_stream(NON_BLOCKING), *callback_stream = create_stream(NON_BLOCKING);
  CHECK(job_launch_on_stream(stream, "spin", kernel_ms));
  CHECK(cuStreamWaitEvent(callback_stream, record_new_event(stream), 0));
  CHECK(cuLaunchHostFunc(callback_stream, set_completed_flag, &is_completed));
  while (!__atomic_load_n(&is_completed, __ATOMIC_ACQUIRE)) sleep_millis(10);
}

/* Continues to enqueue launches after the long kernel, and never synchronizes. */
static void launch_without_waiting(long kernel_ms) {
  CHECK(job_launch("spin", kernel_ms));
  for (int i = 0; i < 150; i++, sleep_millis(kernel_ms / 150)) launch_empty_kernels(NULL, 1);
}

/* Runs a kernel that no thread waits for. Only an event is queued after the kernel. */
static void run_persistent_kernel(long kernel_ms) {
  void *stream = create_stream(NON_BLOCKING);
  CHECK(job_launch_on_stream(stream, "spin", kernel_ms));
  record_new_event(stream);
  puts("launched");
  sleep_millis(kernel_ms);
}

static void run_persistent_with_other_work(long kernel_ms) {
  void *stream = create_stream(NON_BLOCKING), *other_stream = create_stream(NON_BLOCKING);
  CHECK(job_launch_on_stream(stream, "spin", kernel_ms));
  launch_empty_kernels(stream, 2);
  for (long i = 0; i < kernel_ms / 20; i++)
    CHECK(job_launch_on_stream(other_stream, RELAX_KERNEL, 20) || cuStreamSynchronize(other_stream));
}

/* Launches a graph that contains a kernel of `kernel_ms`, or a faulting kernel if `kernel_ms` is negative. */
static void launch_graph(long kernel_ms) {
  void *stream = create_stream(NON_BLOCKING), *captured_graph, *executable_graph;
  CHECK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
  launch_empty_kernels(stream, 6);
  CHECK(kernel_ms < 0 ? job_launch_on_stream(stream, "write_astray", 8)
                      : job_launch_on_stream(stream, "spin", kernel_ms));
  launch_empty_kernels(stream, 6);
  CHECK(cuStreamEndCapture(stream, &captured_graph) ||
        cuGraphInstantiateWithFlags(&executable_graph, captured_graph, 0));
  /* The fault case omits this launch, because a fault just after a launch can be attributed to either operation. */
  if (kernel_ms >= 0) CHECK(job_launch_on_stream(stream, RELAX_KERNEL, 0));
  CHECK(cuGraphLaunch(executable_graph, stream));
  cuStreamSynchronize(stream);
}

/* Runs three collectives, two replays of a graph with two collectives, and a final collective of `kernel_ms`. */
static void run_collectives(long kernel_ms) {
  void *stream = create_stream(NON_BLOCKING), *captured_graph, *executable_graph;
  for (int i = 0; i < 3; i++) CHECK(job_launch_on_stream(stream, "ncclDevKernel_AllReduce", 0));
  CHECK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
  CHECK(job_launch_on_stream(stream, "ncclDevKernel_AllReduce", 0) ||
        job_launch_on_stream(stream, "ncclDevKernel_Broadcast", 0));
  CHECK(cuStreamEndCapture(stream, &captured_graph) ||
        cuGraphInstantiateWithFlags(&executable_graph, captured_graph, 0));
  CHECK(cuGraphLaunch(executable_graph, stream) || cuGraphLaunch(executable_graph, stream));
  launch_empty_kernels(stream, 500);
  CHECK(job_launch_on_stream(stream, "ncclDevKernel_AllReduce", kernel_ms));
  launch_empty_kernels(stream, 20);
  CHECK(cuStreamSynchronize(stream));
}

static void poll_slowly(long kernel_ms) {
  CHECK(job_launch("spin", kernel_ms));
  while (cuStreamQuery(NULL) == NOT_READY) sleep_millis(1500);
}

static void poll_round_robin(long kernel_ms) {
  void *streams[200];
  for (int i = 0; i < 200; i++) streams[i] = create_stream(NON_BLOCKING);
  for (int i = 0; i < 200; i++)
    CHECK(job_launch_on_stream(streams[i], i == 131 ? "spin" : RELAX_KERNEL, i == 131 ? kernel_ms : 5));
  for (int is_any_busy = 1; is_any_busy; sleep_millis(100)) {
    is_any_busy = 0;
    for (int i = 0; i < 200; i++) is_any_busy |= cuStreamQuery(streams[i]);
  }
}

static void create_many_streams(long kernel_ms) {
  void *stream = create_stream(NON_BLOCKING);
  CHECK(job_launch_on_stream(stream, "spin", kernel_ms));
  for (int i = 0; i < 600; i++) create_stream(NON_BLOCKING);
  CHECK(cuStreamSynchronize(stream));
}

/*
 * Waits for a value that the legacy stream sets. With a blocking `stream_flags`, the legacy stream waits for the
 * waiting stream, and the value is never set.
 */
static void wait_for_value(long stream_flags) {
  void *memory;
  CHECK(cuMemAlloc_v2(&memory, 4) || cuMemsetD32_v2(memory, 0, 1) || job_synchronize());
  CHECK(cuStreamWaitValue32_v2(create_stream((unsigned)stream_flags), memory, 1, 0));
  CHECK(cuMemsetD32_v2(memory, 1, 1) || job_synchronize());
}

static void launch_unloaded_kernel(long kernel_ms) {
  CHECK(job_launch_on_stream(create_stream(NON_BLOCKING), "spin", kernel_ms));
  CHECK(job_launch_on_stream(create_stream(NON_BLOCKING), "ncclDevKernel_Broadcast", 0));
}

static void load_module_during_kernel(long kernel_ms) {
  void *module;
  CHECK(job_launch_on_stream(create_stream(NON_BLOCKING), "spin", kernel_ms));
  CHECK(cuModuleLoadData(&module, ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry late() { ret; }\n"));
}

/* Makes driver calls that enqueue no GPU work, for `duration_ms`. */
static void query_without_launching(long duration_ms) {
  size_t free_bytes, total_bytes;
  void *memory;
  puts("querying");
  for (long i = 0; i < duration_ms / 10; i++, sleep_millis(10))
    CHECK(cuStreamQuery(NULL) || job_synchronize() || cuMemGetInfo_v2(&free_bytes, &total_bytes) ||
          !cuMemAlloc_v2(&memory, 1L << 50));
}

int main(int argc, char **argv) {
  static const struct named_case cases[] = {CASE(fill_deep_queue),
                                            CASE(overflow_record_queue),
                                            CASE(launch_host_bound),
                                            CASE(fault_in_queue),
                                            CASE(drain_long_queue),
                                            CASE(drain_other_stream),
                                            CASE(wait_during_other_progress),
                                            CASE(wait_on_host_flag),
                                            CASE(launch_without_waiting),
                                            CASE(run_persistent_kernel),
                                            CASE(run_persistent_with_other_work),
                                            CASE(launch_graph),
                                            CASE(run_collectives),
                                            CASE(poll_slowly),
                                            CASE(poll_round_robin),
                                            CASE(create_many_streams),
                                            CASE(wait_for_value),
                                            CASE(launch_unloaded_kernel),
                                            CASE(load_module_during_kernel),
                                            CASE(query_without_launching)};
  return argc == 3 ? run_case(cases, sizeof cases / sizeof *cases, argv) : 2;
}
