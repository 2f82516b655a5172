/*
 * mixed_system_calls: repeats blocking, partial and restartable system calls, with computation between
 * them, until SIGUSR2 arrives. Then prints "NAME CALL_COUNT UNEXPECTED_RESULT_COUNT" for each kind of call.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "job.h"

enum { TRANSFER_BYTES = 1 << 20, TIMEOUT_NS = 1000000, MAX_RUN_SECONDS = 120, THREAD_COUNT = 4 };

static int stream_sockets[2], pipe_descriptors[2], idle_sockets[2], zero_device, random_device, empty_epoll;
static sigset_t unsent_signals;
static _Alignas(16) char buffers[THREAD_COUNT][TRANSFER_BYTES];
static const struct timespec timeout = {.tv_nsec = TIMEOUT_NS};

/* Each function below returns nonzero if its system call gave the same result as in an untraced process. */
static int call_getrandom(char *data) { return syscall(SYS_getrandom, data, TRANSFER_BYTES, 0) == TRANSFER_BYTES; }
static int read_zero(char *data) { return read(zero_device, data, TRANSFER_BYTES) == TRANSFER_BYTES; }
static int read_urandom(char *data) { return read(random_device, data, TRANSFER_BYTES) == TRANSFER_BYTES; }
static int send_socket(char *data) { return send(stream_sockets[0], data, TRANSFER_BYTES, 0) == TRANSFER_BYTES; }
static int write_socket(char *data) { return write(stream_sockets[0], data, TRANSFER_BYTES) == TRANSFER_BYTES; }
static int write_pipe(char *data) { return write(pipe_descriptors[1], data, TRANSFER_BYTES) == TRANSFER_BYTES; }
static int receive_all(char *data) {
  return recv(stream_sockets[1], data, TRANSFER_BYTES, MSG_WAITALL) == TRANSFER_BYTES;
}
static int call_epoll_wait(char *data) { return !epoll_wait(empty_epoll, (struct epoll_event *)data, 1, 1); }
static int call_nanosleep(char *data) { return !nanosleep(&timeout, (struct timespec *)data); }
static int receive_with_timeout(char *data) { return recv(idle_sockets[0], data, 1, 0) < 0 && errno == EAGAIN; }
static int call_sigtimedwait(char *data) {
  return sigtimedwait(&unsent_signals, (siginfo_t *)data, &timeout) < 0 && errno == EAGAIN;
}

static struct call {
  const char *name;
  int (*run)(char *data);
  long thread_index;
  _Atomic long count, unexpected_count;
} calls[] = {{"getrandom", call_getrandom, 0, 0, 0},      {"read-zero", read_zero, 0, 0, 0},
             {"read-urandom", read_urandom, 0, 0, 0},     {"send", send_socket, 1, 0, 0},
             {"write-socket", write_socket, 1, 0, 0},     {"write-pipe", write_pipe, 1, 0, 0},
             {"recv-waitall", receive_all, 2, 0, 0},      {"epoll_wait", call_epoll_wait, 3, 0, 0},
             {"nanosleep", call_nanosleep, 3, 0, 0},      {"recv-timeout", receive_with_timeout, 3, 0, 0},
             {"sigtimedwait", call_sigtimedwait, 3, 0, 0}};
#define CALLS_END (calls + sizeof calls / sizeof *calls)

static void *repeat_calls(void *argument) {
  for (long thread_index = (long)argument;;)
    for (struct call *call = calls; call < CALLS_END; call++) {
      if (call->thread_index != thread_index) continue;
      call->unexpected_count += !call->run(buffers[thread_index]);
      call->count++;
      for (volatile int step = 0; step < 200000; step++) continue;
    }
  return NULL;
}

static void *drain_pipe(void *unused) {
  static char data[1 << 16];
  while (read(pipe_descriptors[0], data, sizeof data) > 0) continue;
  return unused;
}

static void wait_for_first_results(void) {
  for (struct call *call = calls; call < CALLS_END; call++)
    while (!call->count) nanosleep(&timeout, NULL);
}

int main(void) {
  sigset_t stop_signal;
  pthread_t thread;
  alarm(MAX_RUN_SECONDS);
  sigemptyset(&stop_signal), sigaddset(&stop_signal, SIGUSR2), sigprocmask(SIG_BLOCK, &stop_signal, NULL);
  sigemptyset(&unsent_signals), sigaddset(&unsent_signals, SIGUSR1), sigprocmask(SIG_BLOCK, &unsent_signals, NULL);
  zero_device = open("/dev/zero", O_RDONLY), random_device = open("/dev/urandom", O_RDONLY);
  empty_epoll = epoll_create1(0);
  if (pipe(pipe_descriptors) || socketpair(AF_UNIX, SOCK_STREAM, 0, stream_sockets) ||
      socketpair(AF_UNIX, SOCK_STREAM, 0, idle_sockets) ||
      setsockopt(idle_sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 1000}, sizeof(struct timeval)))
    return 2;
  job_start();
  pthread_create(&thread, NULL, drain_pipe, NULL);
  for (long index = 0; index < THREAD_COUNT; index++) pthread_create(&thread, NULL, repeat_calls, (void *)index);
  wait_for_first_results();
  puts("ready"), fflush(stdout);
  sigwait(&stop_signal, &(int){0});
  for (struct call *call = calls; call < CALLS_END; call++)
    printf("%s %ld %ld\n", call->name, (long)call->count, (long)call->unexpected_count);
  return 0;
}
