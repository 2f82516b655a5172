/*
 * false_exits exec|sigwait|blocked: a GPU process continues after a failed exec, or after a SIGTERM that it receives
 * with sigwait or blocks. The process then prints "alive", and exits when the file "go" exists.
 */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

static int wait_for_test(void) {
  puts("alive"), fflush(stdout);
  while (access("go", F_OK)) usleep(20000);
  return 0;
}

static int run_worker(int ready_descriptor, int uses_sigwait) {
  sigset_t signals;
  sigemptyset(&signals), sigaddset(&signals, SIGTERM), sigprocmask(SIG_BLOCK, &signals, NULL);
  job_start();
  close(ready_descriptor);
  if (uses_sigwait) sigwait(&signals, &(int){0});
  while (access("signaled", F_OK)) usleep(20000);
  return wait_for_test();
}

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  if (!strcmp(argv[1], "exec")) {
    job_start();
    execvp("no-such-program", argv);
    execv("/", argv);
    return wait_for_test();
  }
  int ready_pipe[2], status;
  if (pipe(ready_pipe)) return 2;
  pid_t worker_pid = fork();
  if (!worker_pid) return run_worker(ready_pipe[1], !strcmp(argv[1], "sigwait"));
  close(ready_pipe[1]);
  if (read(ready_pipe[0], &(char){0}, 1)) return 2;
  usleep(100000); /* lets the worker enter sigwait */
  kill(worker_pid, SIGTERM);
  fclose(fopen("signaled", "w"));
  return wait(&status) != worker_pid || status;
}
