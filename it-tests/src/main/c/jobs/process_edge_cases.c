/*
 * process_edge_cases SCENARIO [ARGUMENT]: healthy jobs whose use of signals, threads, child processes or stderr a
 * watchdog could break. Each scenario prints "done" and exits with code 0.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <jni.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

enum { STALL_MS = 1500 }; /* exceeds the stall timeout of the tests */

static const char *scenario_argument;
static sigjmp_buf abort_jump_buffer;

static void exit_unless(int condition) {
  if (!condition) exit(1);
}

/* Polls until the test creates the file `path`. */
static void await_file(const char *path) {
  while (access(path, F_OK)) usleep(20000);
}

static void exit_on_signal(int signal_number) { _exit(100 + signal_number); }

static void expect_no_children(void) {
  if (!strcmp(scenario_argument, "subreaper")) prctl(PR_SET_CHILD_SUBREAPER, 1);
  signal(SIGCHLD, exit_on_signal);
  job_start();
  job_run_spin_kernel(STALL_MS);
  while (access("go", F_OK)) exit_unless(waitpid(-1, NULL, WNOHANG) < 0), usleep(1000);
}

static void jump_from_handler(int signal_number) { siglongjmp(abort_jump_buffer, signal_number); }
static void ignore_signal(int signal_number) { (void)signal_number; }

static void catch_abort(void) {
  signal(SIGABRT, strcmp(scenario_argument, "returns") ? jump_from_handler : ignore_signal);
  job_start();
  if (!sigsetjmp(abort_jump_buffer, 1)) strcmp(scenario_argument, "returns") ? abort() : (void)raise(SIGABRT);
  while (access("go", F_OK)) strcmp(scenario_argument, "works") ? usleep(20000) : job_run_spin_kernel(20);
}

static void fork_workers(void) {
  int is_signalled = !strcmp(scenario_argument, "SIGTERM");
  for (int i = 0; i < 5; i++) {
    int ready_pipe[2];
    exit_unless(!pipe(ready_pipe));
    pid_t worker_pid = fork();
    if (!worker_pid) {
      job_start();
      job_run_spin_kernel(1);
      close(ready_pipe[1]);
      while (is_signalled) pause();
      if (!strcmp(scenario_argument, "exec")) execlp("true", "true", NULL);
      _exit(0);
    }
    close(ready_pipe[1]);
    exit_unless(!read(ready_pipe[0], &(char){0}, 1));
    if (is_signalled) kill(worker_pid, SIGTERM);
    exit_unless(wait(NULL) == worker_pid);
  }
}

static void close_stderr(void) {
  close(STDERR_FILENO);
  exit_unless(open("result", O_WRONLY | O_CREAT, 0600) == STDERR_FILENO);
  job_start();
  job_run_spin_kernel(STALL_MS);
  exit_unless(write(STDERR_FILENO, "42", 2) == 2);
}

static void redirect_stderr(void) {
  job_start();
  exit_unless(freopen("job.log", "w", stderr) != NULL);
  job_run_spin_kernel(STALL_MS);
}

static void *join_main_thread(void *main_thread) {
  pthread_join(*(pthread_t *)main_thread, NULL);
  puts("done");
  return NULL;
}

static void exit_main_thread(void) {
  static pthread_t main_thread, last_thread;
  main_thread = pthread_self();
  cuInit(0); /* further calls would start the driver's threads, which prevent process exit */
  pthread_create(&last_thread, NULL, join_main_thread, &main_thread);
  pthread_exit(NULL);
}

static void *call_while_cancelled(void *unused) {
  pthread_cancel(pthread_self());
  cuInit(0);
  pthread_testcancel();
  return unused;
}

static void cancel_first_caller(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, call_while_cancelled, NULL);
  pthread_join(thread, NULL);
  job_start();
}

static void synchronize_at_exit(void) { job_synchronize(); }

/* Forks with a raw clone system call, which like _Fork runs no pthread_atfork handlers. */
static void fork_without_handlers(void) {
  int status;
  atexit(synchronize_at_exit);
  job_start();
  if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) exit(7);
  exit_unless(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

/*
 * Creates and destroys a JVM. `scenario_argument` is the path of libjvm.so, and JVM_OPTION holds the only JVM option.
 */
static void destroy_jvm(void) {
  JavaVM *vm;
  void *env;
  JavaVMInitArgs options = {JNI_VERSION_1_8, 1, &(JavaVMOption){getenv("JVM_OPTION"), NULL}, JNI_FALSE};
  __typeof__(JNI_CreateJavaVM) *create_jvm = dlsym(dlopen(scenario_argument, RTLD_NOW), "JNI_CreateJavaVM");
  exit_unless(create_jvm && !create_jvm(&vm, &env, &options));
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  exit_unless(!((int (*)(int))dlsym(driver, "cuInit"))(0) && !(*vm)->DestroyJavaVM(vm));
  puts("destroyed"), fflush(stdout);
  await_file("go");
}

static void stall_and_exit(void) {
  pthread_setname_np(pthread_self(), "solver");
  job_start();
  job_run_spin_kernel(STALL_MS);
}

static void stall_after_file_exists(void) {
  job_start();
  puts("ready"), fflush(stdout);
  await_file(scenario_argument);
  job_run_spin_kernel(STALL_MS);
}

static void run_step_loop(void) {
  for (job_start(); access("go", F_OK);) job_run_spin_kernel(20), puts("step"), fflush(stdout);
}

int main(int argc, char **argv) {
#define SCENARIO(name) \
  { #name, name }
  static const struct {
    const char *name;
    void (*run)(void);
  } scenarios[] = {SCENARIO(expect_no_children),
                   SCENARIO(catch_abort),
                   SCENARIO(fork_workers),
                   SCENARIO(close_stderr),
                   SCENARIO(redirect_stderr),
                   SCENARIO(exit_main_thread),
                   SCENARIO(cancel_first_caller),
                   SCENARIO(fork_without_handlers),
                   SCENARIO(destroy_jvm),
                   SCENARIO(stall_and_exit),
                   SCENARIO(stall_after_file_exists),
                   SCENARIO(run_step_loop)};
  scenario_argument = argc > 2 ? argv[2] : "";
  for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++)
    if (!strcmp(argv[1], scenarios[i].name)) return scenarios[i].run(), puts("done") < 0;
  return 2;
}
