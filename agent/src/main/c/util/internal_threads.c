/* Starts Stallwatch's internal threads. Any thread; not signal-safe. */
#include "util/internal_threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/files.h"

static int running_count;

static void *run_thread(void *thread_function) {
  ((void *(*)(void *))thread_function)(NULL);
  ATOMIC_ADD(running_count, -1);
  return NULL;
}

int sw_start_thread(const char *name, void *(*thread_function)(void *)) {
  sigset_t all_signals, previous_mask;
  pthread_t thread;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask); /* the new thread must not receive the job's signals */
  int error = pthread_create(&thread, NULL, run_thread, thread_function);
  pthread_sigmask(SIG_SETMASK, &previous_mask, NULL);
  if (error) return error;
  ATOMIC_ADD(running_count, 1);
  pthread_setname_np(thread, name);
  pthread_detach(thread);
  return 0;
}

static void update_max_descriptor(const char *name, void *max_descriptor) {
  *(int64_t *)max_descriptor = sw_max(*(int64_t *)max_descriptor, (int64_t)sw_parse_unsigned(&name, 10));
}

bool sw_unshare_descriptor_table(void) {
  if (!syscall(SW_CLOSE_RANGE, 0, ~0U, SW_CLOSE_RANGE_UNSHARE)) return true;
  /* Before Linux 5.9, the descriptors in the unshared table must be closed individually. */
  struct sw_string_buffer fd_directory = {0};
  int64_t max_descriptor = -1;
  sw_append_format(&fd_directory, "/proc/self/task/%d/fd", (int)syscall(SYS_gettid));
  if (access(fd_directory.bytes, R_OK) || unshare(CLONE_FILES)) return false;
  syscall(SYS_close, 0); /* frees a descriptor number for opening fd_directory */
  sw_visit_directory_entries(fd_directory.bytes, update_max_descriptor, &max_descriptor);
  for (int descriptor = 0; descriptor <= max_descriptor; descriptor++) syscall(SYS_close, descriptor);
  return true;
}

int sw_get_internal_thread_count(void) { return LOAD_ACQUIRE(running_count); }
