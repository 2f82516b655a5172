/* The JNI methods of NativeCalls.java, which exit, abort, block or fork the process on the calling Java thread. */
#include <errno.h>
#include <fcntl.h>
#include <jni.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define METHOD(type, name, ...)                                      \
  JNIEXPORT type JNICALL Java_io_stallwatch_jobs_NativeCalls_##name( \
      __attribute__((unused)) JNIEnv *env, __attribute__((unused)) jclass java_class, ##__VA_ARGS__)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_mutex(void) { pthread_mutex_lock(&mutex); }

static void block_forever(void) {
  for (;;) pause();
}

static void block_with_signals_masked(int signal_number) {
  sigset_t all_signals;
  sigfillset(&all_signals);
  sigprocmask(SIG_BLOCK, &all_signals, NULL);
  (void)signal_number, block_forever();
}

static void print_handled(int signal_number, siginfo_t *info, void *context) {
  (void)context;
  if (info->si_signo == signal_number && write(STDOUT_FILENO, "handled\n", 8) < 0) _exit(9);
}

METHOD(jlong, getBufferAddress, jobject buffer) { return (jlong)(*env)->GetDirectBufferAddress(env, buffer); }
METHOD(void, abortProcess) { abort(); }
METHOD(void, exitProcess, jint exit_code) { exit(exit_code); }
METHOD(void, exitImmediately, jint exit_code) { _exit(exit_code); }
METHOD(void, blockForever) { block_forever(); }
METHOD(void, hangAtExit) { atexit(block_forever); }
METHOD(void, hangOnAbort) { signal(SIGABRT, block_with_signals_masked); }
METHOD(void, handleAbort) {
  sigaction(SIGABRT, &(struct sigaction){.sa_sigaction = print_handled, .sa_flags = SA_SIGINFO}, NULL);
}
METHOD(void, ignoreAbort) { signal(SIGABRT, SIG_IGN); }
METHOD(void, printBufferedOutput) { printf("buffered C output\n"); }

METHOD(void, exitHoldingMutex, jint exit_code) {
  atexit(lock_mutex);
  lock_mutex();
  exit(exit_code);
}

/* Forks a child that calls exit() or abort() instead of _exit(). Returns the child's wait status. */
METHOD(jint, forkChild, jboolean should_abort) {
  int status = -1;
  pid_t child = fork();
  if (!child) should_abort ? abort() : exit(7);
  waitpid(child, &status, 0);
  return status & ~0x80; /* clears the core-dump flag, which depends on the system's configuration */
}

/* Acquires a write lease on `path`. Another process that opens the file blocks until the lease-break time expires. */
METHOD(jboolean, acquireLease, jstring path) {
  signal(SIGIO, SIG_IGN);
  return !fcntl(open((*env)->GetStringUTFChars(env, path, NULL), O_RDWR), F_SETLEASE, F_WRLCK);
}

/* Makes clone fail with EAGAIN, as at RLIMIT_NPROC. Uses seccomp, because that limit does not apply to root. */
METHOD(jboolean, disableThreadCreation) {
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAGAIN),
  };
  struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
         !syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program);
}
