/*
 * simultaneous THREAD_COUNT TRIGGER ACTION...: terminates the process from THREAD_COUNT threads at the same time.
 * TRIGGER is "fault" (each thread first observes a fatal GPU error) or "none". Thread i performs the ACTION at index i
 * modulo the number of actions; thread 0 is the main thread.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "job.h"

static pthread_barrier_t barrier;
static char **actions;
static int action_count, has_fault;
static pthread_t last_thread;

/* Re-raises the signal with the default disposition after 1 ms, as the crash handlers of Fortran, MPI and Python do. */
static void print_trace_and_raise(int signal_number) {
  signal(signal_number, SIG_DFL);
  usleep(1000);
  raise(signal_number);
}

static void ignore_signal(int signal_number) { (void)signal_number; }
static void join_last_thread(void) { pthread_join(last_thread, NULL); }

static void *run_action(void *thread_index) {
  const char *action = actions[(long)thread_index % action_count];
  job_set_context();
  pthread_barrier_wait(&barrier);
  if (has_fault) job_synchronize();
  if (!strcmp(action, "exit0") || !strcmp(action, "exit-joining")) exit(0);
  if (!strcmp(action, "exit1")) exit(1);
  if (!strcmp(action, "late-exit1")) usleep(200000), exit(1);
  if (!strcmp(action, "_exit0")) _exit(0);
  if (!strcmp(action, "libc-exit0")) ((void (*)(int))dlsym(dlopen("libc.so.6", RTLD_LAZY), "exit"))(0);
  if (!strncmp(action, "abort", 5)) abort();
  if (!strncmp(action, "crash", 5)) *(volatile char *)(long)has_fault = 0;
  return NULL; /* the action "return" */
}

int main(int argc, char **argv) {
  if (argc < 4) return 2;
  int thread_count = atoi(argv[1]);
  has_fault = !strcmp(argv[2], "fault"), actions = argv + 3, action_count = argc - 3;
  if (!strcmp(*actions, "crash-handled")) signal(SIGSEGV, print_trace_and_raise);
  if (!strcmp(*actions, "abort-handled")) signal(SIGABRT, ignore_signal);
  job_start();
  if (!strcmp(*actions, "exit-joining")) atexit(join_last_thread);
  if (has_fault) job_launch("write_astray", 8);
  pthread_barrier_init(&barrier, NULL, (unsigned)thread_count);
  for (long i = 1; i < thread_count; i++) pthread_create(&last_thread, NULL, run_action, (void *)i);
  run_action(0);
  return 0;
}
