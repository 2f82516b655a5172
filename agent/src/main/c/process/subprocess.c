/*
 * Runs a subprocess that is invisible to the job as a child. An intermediate process is its parent; that process has
 * no exit signal, so wait() does not report it. Both share the job's memory, so they use raw system calls, which no
 * library can interpose. Any thread; uses no heap.
 *
 * A scheduler would count the shared memory twice. For a background subprocess, the intermediate process therefore
 * exits immediately, and a shell waits for the program. It remains only if orphans are reparented to the job, as for
 * PID 1 or a subreaper, or if there is no shell.
 */
#include "process/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/memfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/files.h"
#include "util/internal_threads.h"

enum { STACK_BYTES = 64 * 1024, MAX_ARGUMENT_COUNT = 128, MIN_TEMPORARY_DESCRIPTOR = 10 };

extern __typeof__(clone) __clone; /* the sanitizers treat clone() as a fork */
extern __typeof__(sigaction) __sigaction;

/* The shell appends a NUL and the three-digit exit code to the output. */
#define SHELL "/bin/sh"
#define SCRIPT "\"$@\"; printf '\\0%03d' $?"
enum { TRAILER_BYTES = 4 };

struct spawn_context {
  struct sw_subprocess *subprocess;
  char **argv;
  char *stacks;
  bool is_detached;
  int pipe[2];
  int exit_code;
  int start_allowed; /* a futex; 0 until on_background_start has returned */
};

static void isolate_from_job(int output) {
  struct rlimit limit = {0};
  syscall(SYS_setpgid, 0, 0);
  syscall(SYS_dup3, output, STDERR_FILENO, 0);
  if (syscall(SW_CLOSE_RANGE, 3, ~0U, 0) && !syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit))
    for (int descriptor = 3; descriptor < sw_min((int64_t)limit.rlim_cur, 1 << 20); descriptor++)
      syscall(SYS_close, descriptor);
  syscall(SYS_close, STDIN_FILENO);
  syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDONLY);
}

static int exec_program(void *context) {
  const struct spawn_context *spawn_context = context;
  int output = (int)syscall(SYS_fcntl, spawn_context->pipe[1], F_DUPFD_CLOEXEC, MIN_TEMPORARY_DESCRIPTOR);
  syscall(SYS_dup3, output, STDOUT_FILENO, 0);
  if (spawn_context->subprocess->on_background_start) isolate_from_job(output);
  if (spawn_context->subprocess->working_directory) syscall(SYS_chdir, spawn_context->subprocess->working_directory);
  for (int signal = 1; signal < NSIG; signal++) __sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){0}, NULL, sizeof(uint64_t));
  syscall(SYS_execve, spawn_context->argv[0], spawn_context->argv, spawn_context->subprocess->environment);
  return 127;
}

/*
 * Reads the subprocess's output. Returns false on timeout. Descendants of the program may keep the pipe open after it
 * exits.
 */
static bool read_output(struct spawn_context *spawn_context) {
  struct sw_subprocess *subprocess = spawn_context->subprocess;
  struct timespec remaining_time = {subprocess->timeout_ns / NS_PER_SECOND,
                                    subprocess->timeout_ns % NS_PER_SECOND}; /* ppoll decrements this timeout */
  while (syscall(SYS_ppoll, &(struct pollfd){spawn_context->pipe[0], POLLIN, 0}, 1, &remaining_time, NULL, 0) > 0) {
    char chunk[4096 + 1];
    long size = syscall(SYS_read, spawn_context->pipe[0], chunk, sizeof chunk - 1);
    if (size <= 0) return true;
    chunk[size] = 0;
    const char *exit_code_text = chunk + size - TRAILER_BYTES + 1;
    bool is_last = spawn_context->is_detached && size >= TRAILER_BYTES && !exit_code_text[-1] &&
                   strspn(exit_code_text, "0123456789") == TRAILER_BYTES - 1;
    if (is_last) spawn_context->exit_code = (int)sw_parse_unsigned(&exit_code_text, 10), size -= TRAILER_BYTES;
    for (long i = 0; i < size && subprocess->received_bytes < subprocess->size; i++)
      ((char *)subprocess->output)[subprocess->received_bytes++] = chunk[i];
    if (is_last) return true;
  }
  return false;
}

static bool wait_for_completion(struct spawn_context *spawn_context, pid_t child) {
  syscall(SYS_close, spawn_context->pipe[1]);
  bool has_finished = read_output(spawn_context);
  if (!has_finished)
    syscall(SYS_kill, spawn_context->subprocess->on_background_start ? -child : child, SIGKILL),
        spawn_context->exit_code = SW_SUBPROCESS_TIMED_OUT;
  STORE_RELAXED(spawn_context->subprocess->process_group, 0);
  syscall(SYS_close, spawn_context->pipe[0]);
  return has_finished;
}

static void wait_for_start(struct spawn_context *spawn_context) {
  while (!LOAD_ACQUIRE(spawn_context->start_allowed))
    syscall(SYS_futex, &spawn_context->start_allowed, FUTEX_WAIT_PRIVATE, 0, NULL);
}

static int run_intermediate_process(void *context) {
  struct spawn_context *spawn_context = context;
  int status = -1;
  syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL); /* otherwise it would retain the job's memory, and so its GPU */
  __sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL},
              NULL); /* with SIG_IGN, no exit status is available */
  if (!spawn_context->is_detached && syscall(SYS_pipe2, spawn_context->pipe, O_CLOEXEC)) return 0;
  if (!spawn_context->is_detached) wait_for_start(spawn_context);
  pid_t child =
      __clone(exec_program, spawn_context->stacks + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, spawn_context);
  STORE_RELAXED(spawn_context->subprocess->process_group, child < 0 ? 0 : child);
  if (child < 0 || spawn_context->is_detached) return 0;
  bool has_finished = wait_for_completion(spawn_context, child);
  syscall(SYS_wait4, child, &status, 0, NULL); /* otherwise the child would be reparented to the job */
  if (has_finished) spawn_context->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return 0;
}

static bool contains_text(const char *line, void *text) { return strstr(line, text); }

static bool has_mapping(pid_t pid, char *name) {
  struct sw_string_buffer path = {0};
  sw_append_format(&path, "/proc/%d/maps", pid);
  return sw_find_line(path.bytes, contains_text, name);
}

static bool is_subreaper(void) {
  int reaps_orphans = 0;
  syscall(SYS_prctl, PR_GET_CHILD_SUBREAPER, &reaps_orphans);
  return reaps_orphans;
}

/* Linux does not expose the attribute to other processes, so an inaccessible mapping with this name represents it. */
#define SUBREAPER_MAPPING "stallwatch-subreaper"

void sw_publish_subreaper_attribute(void) {
  static bool is_published;
  int saved_errno = errno;
  if (is_subreaper() && !ATOMIC_EXCHANGE(is_published, true)) {
    int file = (int)syscall(SYS_memfd_create, SUBREAPER_MAPPING, MFD_CLOEXEC);
    if (file >= 0) syscall(SYS_mmap, NULL, 1L, PROT_NONE, MAP_PRIVATE, file, 0L), syscall(SYS_close, file);
  }
  errno = saved_errno;
}

static bool has_subreaper_ancestor(void) {
  struct sw_string_buffer stat;
  for (pid_t pid = getppid(); pid > 1; pid = (pid_t)sw_parse_stat_field(stat.bytes, SW_STAT_PARENT_PID)) {
    if (has_mapping(pid, "/memfd:" SUBREAPER_MAPPING)) return true;
    if (!sw_read_file(&stat, "/proc/%d/stat", pid)) break;
  }
  return false;
}

static bool can_detach(void) {
  return getpid() != 1 && !is_subreaper() && !access(SHELL, X_OK) && !has_subreaper_ancestor() &&
         !has_mapping(1, "/libstallwatch"); /* otherwise PID 1 is the job's launcher */
}

int sw_run_subprocess(struct sw_subprocess *subprocess) {
  struct spawn_context spawn_context = {
      .subprocess = subprocess, .argv = subprocess->argv, .exit_code = SW_SUBPROCESS_NOT_STARTED};
  char *shell_argv[MAX_ARGUMENT_COUNT] = {SHELL, "-c", SCRIPT, "stallwatch"};
  spawn_context.stacks =
      mmap(NULL, 2 * STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (spawn_context.stacks == MAP_FAILED) return spawn_context.exit_code;
  if ((spawn_context.is_detached =
           subprocess->on_background_start && can_detach() && !syscall(SYS_pipe2, spawn_context.pipe, O_CLOEXEC))) {
    for (int i = 0; subprocess->argv[i] && i + 5 < MAX_ARGUMENT_COUNT; i++) shell_argv[i + 4] = subprocess->argv[i];
    spawn_context.argv = shell_argv;
  }
  sigset_t all_signals, previous_mask;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask); /* the job's handlers must not run in either child */
  /* The callback must run in the job's process, so this thread is not suspended if the intermediate process remains. */
  bool is_intermediate_process_retained = subprocess->on_background_start && !spawn_context.is_detached;
  spawn_context.start_allowed = !is_intermediate_process_retained;
  pid_t parent = __clone(run_intermediate_process, spawn_context.stacks + 2 * STACK_BYTES,
                         CLONE_VM | (is_intermediate_process_retained ? 0 : CLONE_VFORK), &spawn_context);
  if (parent > 0 && is_intermediate_process_retained) {
    subprocess->on_background_start(parent, true);
    STORE_RELEASE(spawn_context.start_allowed, 1);
    syscall(SYS_futex, &spawn_context.start_allowed, FUTEX_WAKE_PRIVATE, 1);
  }
  if (parent > 0) syscall(SYS_wait4, parent, NULL, __WCLONE, NULL);
  pthread_sigmask(SIG_SETMASK, &previous_mask, NULL);
  munmap(spawn_context.stacks, 2 * STACK_BYTES);
  if (spawn_context.is_detached && subprocess->process_group)
    subprocess->on_background_start(subprocess->process_group, false);
  if (spawn_context.is_detached) wait_for_completion(&spawn_context, subprocess->process_group);
  return spawn_context.exit_code;
}
