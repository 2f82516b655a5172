/*
 * children_and_signals waits|counts|sigwait|shell KERNEL_MS: runs one kernel of KERNEL_MS in a process that waits for
 * children, counts SIGCHLD, calls sigwait or runs a shell.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

static long long kernel_ms;
static int completion_pipe[2];
static volatile sig_atomic_t sigchld_count;

static void count_signal(int signal_number) { sigchld_count += signal_number == SIGCHLD; }

static void *run_kernel(void *unused) {
  job_start();
  printf("result %d\n", job_run_spin_kernel(kernel_ms));
  close(completion_pipe[1]);
  return unused;
}

/* Blocks the main thread in wait() while another thread runs the kernel. */
static void wait_for_children(void) {
  pthread_t thread;
  pid_t child = fork();
  if (!child) close(completion_pipe[1]), _exit(7 + (int)read(completion_pipe[0], &child, 1));
  pthread_create(&thread, NULL, run_kernel, NULL);
  int status;
  for (pid_t exited_pid; (exited_pid = wait(&status)) > 0;)
    printf("application child: %d, code %d\n", exited_pid == child, WEXITSTATUS(status));
  printf("%s\n", strerror(errno));
  pthread_join(thread, NULL);
}

/*
 * Blocks SIGUSR1 after the first GPU call and before the driver's threads start. A thread that the agent started
 * without blocking SIGUSR1 would receive the signal instead of sigwait.
 */
static void receive_with_sigwait(void) {
  sigset_t awaited_signals;
  int signal_number;
  cuInit(0);
  sigemptyset(&awaited_signals);
  sigaddset(&awaited_signals, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &awaited_signals, NULL);
  run_kernel(NULL);
  kill(getpid(), SIGUSR1);
  sigwait(&awaited_signals, &signal_number);
  printf("signal %d\n", signal_number);
}

int main(int argc, char **argv) {
  if (argc != 3 || pipe(completion_pipe)) return 2;
  kernel_ms = atoll(argv[2]);
  if (!strcmp(argv[1], "waits")) {
    wait_for_children();
  } else if (!strcmp(argv[1], "sigwait")) {
    receive_with_sigwait();
  } else if (!strcmp(argv[1], "counts")) {
    signal(SIGCHLD, count_signal);
    run_kernel(NULL);
    printf("%d signals, wait gives %d\n", sigchld_count, waitpid(-1, NULL, WNOHANG));
  } else {
    run_kernel(NULL);
    fflush(stdout);
    return WEXITSTATUS(system("ls /proc/$$/fd; grep '^Sig[IC]' /proc/$PPID/status; exit 5"));
  }
  return 0;
}
