/*
 * side_effects chain|launcher|subreaper|subreaper-exec: healthy jobs with a long kernel, which exit with 0 only if it
 * has had no side effect.
 */
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

enum { LONG_KERNEL_MS = 1500 };

static struct sigaction previous_action;
static volatile sig_atomic_t handler_call_count;

static void count_signal(int number, siginfo_t *info, void *context) {
  (void)number, (void)info, (void)context;
  handler_call_count++;
}

static void chain_signal(int number, siginfo_t *info, void *context) {
  previous_action.sa_sigaction(number, info, context);
}

static void install_chaining_handler(void *unused) {
  (void)unused;
  sigaction(SIGTERM, &(struct sigaction){.sa_sigaction = chain_signal, .sa_flags = SA_SIGINFO}, &previous_action);
}

static void raise_sigterm(void *unused) { (void)unused, raise(SIGTERM); }

/* Runs `callback` at the end of a long kernel, while this thread still waits for it. */
static void run_during_stall(void (*callback)(void *)) {
  int cuLaunchHostFunc(void *, void (*)(void *), void *);
  job_launch("spin", LONG_KERNEL_MS);
  cuLaunchHostFunc(NULL, callback, NULL);
  job_synchronize();
}

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  if (!strcmp(argv[1], "chain")) {
    sigaction(SIGTERM, &(struct sigaction){.sa_sigaction = count_signal, .sa_flags = SA_SIGINFO}, NULL);
    job_start();
    run_during_stall(install_chaining_handler);
    usleep(500000);
    run_during_stall(raise_sigterm);
    return handler_call_count != 1;
  }
  if (!strcmp(argv[1], "worker")) return job_start(), job_run_spin_kernel(LONG_KERNEL_MS);
  if (strstr(argv[1], "subreaper") && prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)) return 2;
  if (!strcmp(argv[1], "subreaper-exec")) return execl(argv[0], argv[0], "launcher", NULL);
  pid_t worker = fork();
  /* The exec discards all memory that the worker has inherited from the launcher. */
  if (!worker) return execl(argv[0], argv[0], "worker", NULL);
  return wait(NULL) != worker || wait(NULL) > 0;
}
