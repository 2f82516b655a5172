/*
 * many_threads THREAD_COUNT KERNEL_MS: the main thread waits for a kernel of KERNEL_MS, while THREAD_COUNT threads
 * sleep at 50 different stack depths.
 */
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#include "job.h"

static volatile int sink;

static __attribute__((noinline)) void sleep_at_depth(intptr_t depth) {
  if (depth)
    sleep_at_depth(depth - 1);
  else
    pause();
  sink++;
}

static void *run_sleeping_thread(void *thread_index) {
  sleep_at_depth((intptr_t)thread_index % 50);
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  pthread_t thread;
  for (intptr_t i = 0; i < atoi(argv[1]); i++)
    if (pthread_create(&thread, NULL, run_sleeping_thread, (void *)i)) return 2;
  job_start();
  return job_run_spin_kernel(atoll(argv[2]));
}
