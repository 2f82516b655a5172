/*
 * concurrent_stalls SCENARIO FIRST_MS SECOND_MS: thread "first" waits for a kernel that runs for FIRST_MS.
 * SECOND_DELAY_US later, thread "second" waits for a kernel that runs for SECOND_MS. SCENARIO selects the ordering
 * between the two kernels.
 */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "job.h"

int cuStreamCreate(void **, unsigned);
int cuStreamWaitEvent(void *, void *, unsigned);
int cuEventCreate(void **, unsigned);
int cuEventRecord(void *, void *);

enum { SECOND_DELAY_US = 400000, NON_BLOCKING = 1, WAITER_COUNT = 1000, BURST_COUNT = 20, STACK_BYTES = 256 * 1024 };

static const char *scenario;
static long long first_ms, second_ms;
static void *first_stream, *first_event;

static int is_scenario(const char *name) { return !strcmp(scenario, name); }

static void check_result(int result) {
  if (result) exit(2);
}

static void *create_stream(void) {
  void *stream;
  check_result(cuStreamCreate(&stream, is_scenario("blocking") || is_scenario("after-legacy") ? 0 : NON_BLOCKING));
  return stream;
}

static void *run_first_waiter(void *unused) {
  pthread_setname_np(pthread_self(), "first");
  check_result(job_set_context());
  check_result(is_scenario("context-first") ? cuCtxSynchronize() : cuStreamSynchronize(first_stream));
  return unused;
}

static void *run_second_waiter(void *unused) {
  pthread_setname_np(pthread_self(), "second");
  check_result(job_set_context());
  if (is_scenario("many-waiters")) return check_result(cuStreamSynchronize(first_stream)), unused;
  void *stream = is_scenario("same-stream") ? first_stream : create_stream();
  if (is_scenario("after-event")) check_result(cuStreamWaitEvent(stream, first_event, 0));
  check_result(job_launch_on_stream(stream, "spin", second_ms));
  check_result(is_scenario("context-second") ? cuCtxSynchronize() : cuStreamSynchronize(stream));
  return unused;
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  scenario = argv[1];
  first_ms = atoll(argv[2]);
  second_ms = atoll(argv[3]);
  job_start();
  check_result(job_run_spin_kernel(0));
  first_stream = is_scenario("after-legacy") ? NULL : create_stream();
  check_result(job_launch_on_stream(first_stream, "spin", first_ms));
  check_result(cuEventCreate(&first_event, 0) || cuEventRecord(first_event, first_stream));

  static pthread_t threads[1 + WAITER_COUNT];
  int thread_count = 1 + (is_scenario("many-waiters") ? WAITER_COUNT : is_scenario("burst") ? BURST_COUNT : 1);
  pthread_attr_t attributes;
  check_result(pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, STACK_BYTES));
  for (int i = 0; i < thread_count; i++) {
    check_result(pthread_create(&threads[i], &attributes, i ? run_second_waiter : run_first_waiter, NULL));
    if (!i) usleep(SECOND_DELAY_US);
  }
  for (int i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
  return 0;
}
