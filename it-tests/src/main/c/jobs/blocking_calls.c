/*
 * blocking_calls KERNEL_MS: the main thread waits for a kernel of KERNEL_MS, while other threads block in system calls
 * that a ptrace stop would fail, truncate or restart. Prints the outcome of each call.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "job.h"

enum { TIMEOUT_S = 100, BULK_BYTES = 1 << 20 };

static int event_pipe[2], sockets[2], bulk_pipe[2], epoll_fd;
static volatile int is_done;
static char bulk_data[BULK_BYTES];

static long count_context_switches(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

/*
 * Returns the outcome of a call. More than one voluntary context switch means that the call was restarted with its
 * full timeout.
 */
static void *classify_call(long result, long expected_result, long baseline_switch_count) {
  return result != expected_result                              ? "failed"
         : count_context_switches() - baseline_switch_count > 1 ? "restarted"
                                                                : "whole";
}

static void *block_in_epoll(void *unused) {
  long baseline = count_context_switches();
  (void)unused;
  return classify_call(epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, TIMEOUT_S * 1000), 1, baseline); /* at epoll */
}

static void *block_in_sigtimedwait(void *signals) {
  long baseline = count_context_switches();
  return classify_call(sigtimedwait(signals, NULL, &(struct timespec){.tv_sec = TIMEOUT_S}), SIGUSR1, baseline);
}

static void *block_in_recv(void *unused) {
  long baseline = count_context_switches();
  (void)unused;
  return classify_call(recv(sockets[0], &(char){0}, 1, 0), 1, baseline);
}

static void *block_in_write(void *unused) {
  (void)unused;
  return write(bulk_pipe[1], bulk_data, BULK_BYTES) == BULK_BYTES && !close(bulk_pipe[1])
             ? "whole"
             : (close(bulk_pipe[1]), "failed");
}

/* Alternates between computation and a 1 ms epoll_wait. */
static void *alternate_compute_and_epoll(void *unused) {
  (void)unused;
  for (int empty_epoll_fd = epoll_create1(0); !is_done;) {
    for (volatile int step = 0; step < 200000; step++) continue;
    if (epoll_wait(empty_epoll_fd, &(struct epoll_event){0}, 1, 1)) return "failed";
  }
  return "whole";
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void *(*run)(void *);
  } calls[] = {{"epoll", block_in_epoll},
               {"sigtimedwait", block_in_sigtimedwait},
               {"recv", block_in_recv},
               {"write", block_in_write},
               {"in-and-out", alternate_compute_and_epoll}};
  enum { CALL_COUNT = sizeof calls / sizeof *calls };
  pthread_t threads[CALL_COUNT];
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &signals, NULL);
  epoll_fd = epoll_create1(0);
  if (argc != 2 || pipe(event_pipe) || pipe(bulk_pipe) || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) ||
      epoll_ctl(epoll_fd, EPOLL_CTL_ADD, event_pipe[0], &(struct epoll_event){.events = EPOLLIN}) ||
      setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = TIMEOUT_S}, sizeof(struct timeval)))
    return 2;
  job_start();
  for (int i = 0; i < CALL_COUNT; i++)
    pthread_create(&threads[i], NULL, calls[i].run, &signals), pthread_setname_np(threads[i], calls[i].name);
  puts("ready"), fflush(stdout);
  job_run_spin_kernel(atoll(argv[1]));

  is_done = 1;
  if (write(event_pipe[1], "x", 1) != 1 || write(sockets[1], "x", 1) != 1 ||
      pthread_kill(threads[1], SIGUSR1) == EINVAL)
    return 2;
  for (char read_buffer[4096]; read(bulk_pipe[0], read_buffer, sizeof read_buffer) > 0;) continue;
  for (int i = 0; i < CALL_COUNT; i++) {
    void *outcome;
    pthread_join(threads[i], &outcome);
    printf("%s %s\n", calls[i].name, (char *)outcome);
  }
  return 0;
}
