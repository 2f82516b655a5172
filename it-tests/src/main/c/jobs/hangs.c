/*
 * hangs CASE [healthy]: hangs on the host after some GPU work. With "healthy", runs the control case, which completes.
 * Tests locate source lines by the "at NAME" comments.
 */
#include <arpa/inet.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "job.h"

#define CASE static __attribute__((noinline)) void

int cuMemAlloc_v2(void **, size_t);
int cuStreamQuery(void *);

enum { MAX_RUN_SECONDS = 120, PEER_DELAY_US = 200000 };

static int is_healthy;
static pthread_mutex_t first_mutex = PTHREAD_MUTEX_INITIALIZER, second_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t start_barrier;
static volatile double sink;

static void print_ready(void) { puts("ready"), fflush(stdout); }

static pthread_t start_named_thread(const char *name, void *(*thread_function)(void *)) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, thread_function, NULL)) exit(2);
  pthread_setname_np(thread, name);
  return thread;
}

CASE relock_held_mutex(void) {
  pthread_mutex_lock(&first_mutex);
  if (is_healthy) pthread_mutex_unlock(&first_mutex);
  sink = pthread_mutex_lock(&first_mutex); /* at self-deadlock */
}

static void *lock_in_reverse_order(void *unused) {
  pthread_mutex_lock(&second_mutex);
  pthread_barrier_wait(&start_barrier);
  if (is_healthy) pthread_mutex_unlock(&second_mutex);
  pthread_mutex_lock(&first_mutex); /* at reverse-order */
  pthread_mutex_unlock(&first_mutex);
  return unused;
}

CASE deadlock_on_two_mutexes(void) {
  pthread_mutex_lock(&first_mutex);
  pthread_t other_thread = start_named_thread("reverse-order", lock_in_reverse_order);
  pthread_barrier_wait(&start_barrier);
  pthread_mutex_lock(&second_mutex); /* at forward-order */
  pthread_mutex_unlock(&first_mutex);
  pthread_join(other_thread, NULL);
}

/* Forms the same lock cycle as deadlock_on_two_mutexes, but one of the two waits has a timeout. */
CASE lock_with_timeout(void) {
  pthread_mutex_lock(&first_mutex);
  pthread_t other_thread = start_named_thread("reverse-order", lock_in_reverse_order);
  pthread_barrier_wait(&start_barrier);
  pthread_mutex_timedlock(&second_mutex, &(struct timespec){.tv_sec = time(NULL) + MAX_RUN_SECONDS});
  pthread_mutex_unlock(&first_mutex);
  pthread_join(other_thread, NULL);
}

static void *lock_first_mutex(void *unused) {
  pthread_mutex_lock(&first_mutex);
  return unused;
}

CASE join_holding_mutex(void) {
  pthread_mutex_lock(&first_mutex);
  pthread_t writer_thread = start_named_thread("writer", lock_first_mutex);
  if (is_healthy) pthread_mutex_unlock(&first_mutex);
  sink = pthread_join(writer_thread, NULL); /* at join */
}

static pthread_cond_t result_condition = PTHREAD_COND_INITIALIZER;
static int result_count;

static void *serve_queue(void *unused) {
  job_set_context();
  job_run_spin_kernel(0);
  pthread_mutex_lock(&first_mutex);
  result_count++;
  if (is_healthy) pthread_cond_broadcast(&result_condition);
  for (;;) pthread_cond_wait(&result_condition, &first_mutex);
  return unused;
}

/* The worker waits like an idle worker, but has not signaled its result to the main thread. */
CASE wait_for_lost_wakeup(void) {
  pthread_mutex_lock(&first_mutex);
  start_named_thread("worker", serve_queue);
  while (!result_count) pthread_cond_wait(&result_condition, &first_mutex); /* at lost-wake-up */
}

CASE idle_with_worker(void) {
  start_named_thread("worker", serve_queue);
  pause();
}

static volatile int has_peer_arrived;

static void *run_peer(void *unused) {
  usleep(PEER_DELAY_US);
  has_peer_arrived = is_healthy;
  return unused;
}

CASE yield_at_barrier(void) {
  start_named_thread("peer", run_peer);
  while (!has_peer_arrived) sched_yield(); /* at skipped-barrier */
}

CASE spin_on_flag(void) {
  start_named_thread("peer", run_peer);
  while (!has_peer_arrived) continue; /* at spin-on-flag */
}

CASE read_from_unresponsive_peer(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t address_length = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (void *)&address, address_length) || listen(listener, 1) ||
      getsockname(listener, (void *)&address, &address_length) || connect(client, (void *)&address, address_length))
    exit(2);
  if (is_healthy && write(accept(listener, NULL, NULL), "x", 1) != 1) exit(2);
  if (!is_healthy && (accept(listener, NULL, NULL) < 0 || close(listener))) exit(2);
  sink = (double)read(client, &(char){0}, 1); /* at dead-peer */
}

CASE retry_allocation(void) {
  void *memory;
  for (int tries = 0; cuMemAlloc_v2(&memory, is_healthy && tries > 50 ? 64 : (size_t)1 << 50); tries++) /* at retry */
    usleep(1000);
}

CASE retry_without_delay(void) {
  for (void *memory; cuMemAlloc_v2(&memory, is_healthy ? 64 : (size_t)1 << 50);) continue;
}

CASE wait_for_hung_child(void) {
  pid_t child = fork();
  if (!child) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sleep(is_healthy ? 0 : MAX_RUN_SECONDS); /* at child */
    _exit(0);
  }
  sink = waitpid(child, NULL, 0); /* at parent */
}

CASE sleep_undumpable(void) {
  prctl(PR_SET_DUMPABLE, 0);
  sleep(is_healthy ? 0 : MAX_RUN_SECONDS);
}

/* Ignores an allocation error, and later passes an invalid stream handle to the driver. */
CASE crash_in_driver(void) {
  void *memory;
  cuMemAlloc_v2(&memory, (size_t)1 << 50);
  job_run_spin_kernel(0);
  sink = cuStreamQuery(is_healthy ? NULL : (void *)64); /* at crash-in-driver */
}

static __attribute__((noinline)) int recurse_to_depth(int depth) {
  volatile char frame[256] = {(char)depth};
  return depth ? recurse_to_depth(depth - 1) + frame[0] : 0; /* at overflow */
}

static void reraise_signal(int signal_number) { signal(signal_number, SIG_DFL), raise(signal_number); }

/* Overflows the stack with a SIGSEGV handler on an alternate stack, as Python's faulthandler installs. */
CASE overflow_stack(void) {
  static char signal_stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = reraise_signal, .sa_flags = SA_ONSTACK}, NULL);
  sink = recurse_to_depth(is_healthy ? 10 : 1 << 30);
}

CASE abort_after_kernels(void) {
  void *memory;
  cuMemAlloc_v2(&memory, (size_t)1 << 50);
  for (int step = 0; step < 10; step++) job_run_spin_kernel(100);
  if (!is_healthy) abort();
}

/* The remaining cases are healthy, and run until they are terminated. */

CASE compute_forever(void) {
  for (double x = 1;; x += 1e-3) sink = x * x;
}

CASE compute_and_yield(void) {
  for (unsigned long state = 1;; sched_yield())
    for (int step = 0; step < 100000; step++) sink = (double)(state = state * 6364136223846793005 + 1);
}

CASE compute_in_child(void) {
  if (!fork()) prctl(PR_SET_PDEATHSIG, SIGKILL), compute_forever();
  wait(NULL);
}

CASE wait_for_connection(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (void *)&address, sizeof address) || listen(listener, 1)) exit(2);
  accept(listener, NULL, NULL);
}

CASE wait_for_stdin(void) { sink = getchar(); }

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } cases[] = {{"self-deadlock", relock_held_mutex},
               {"two-mutexes", deadlock_on_two_mutexes},
               {"timed-mutex", lock_with_timeout},
               {"join", join_holding_mutex},
               {"skipped-barrier", yield_at_barrier},
               {"spin-on-flag", spin_on_flag},
               {"dead-peer", read_from_unresponsive_peer},
               {"retry", retry_allocation},
               {"lost-wake-up", wait_for_lost_wakeup},
               {"idle-worker", idle_with_worker},
               {"retry-at-once", retry_without_delay},
               {"child", wait_for_hung_child},
               {"undumpable", sleep_undumpable},
               {"crash-in-driver", crash_in_driver},
               {"overflow", overflow_stack},
               {"abort-later", abort_after_kernels},
               {"computes", compute_forever},
               {"computes-and-yields", compute_and_yield},
               {"child-computes", compute_in_child},
               {"serves", wait_for_connection},
               {"reads-stdin", wait_for_stdin}};
  is_healthy = argc > 2;
  alarm(MAX_RUN_SECONDS);
  pthread_barrier_init(&start_barrier, NULL, 2);
  for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++) {
    if (strcmp(argv[1], cases[i].name)) continue;
    job_start();
    job_run_spin_kernel(0);
    print_ready();
    cases[i].run();
    return 0;
  }
  return 2;
}
