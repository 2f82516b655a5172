/*
 * The libc functions that the preloaded core interposes. Each records an event and forwards the call unchanged. Any
 * thread; as signal-safe as the interposed function.
 */
#undef NDEBUG /* declares __assert_fail */
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "hook/elf_symbols.h"
#include "preload/preload.h"
#include "preload/record_cleanup.h"
#include "process/crash_handler.h"
#include "process/exit_hooks.h"
#include "process/helper_launcher.h"
#include "process/signals.h"
#include "process/subprocess.h"
#include "watchdog/host_sampler.h"

// clang-format off
#define FOR_EACH_INTERPOSED(F) F(exit) F(_exit) F(quick_exit) F(execve) F(execvpe) F(fexecve) F(kill) F(raise) F(sigaction) F(signal) \
                F(prctl) F(send) F(sendto) F(sendmsg) F(recv) F(recvfrom) F(recvmsg) F(abort) F(__assert_fail)
// clang-format on
#define DECLARE_NEXT(name) static __typeof__(name) *next_##name;
#define RESOLVE_NEXT(name) (next_##name = dlsym(RTLD_NEXT, #name))
#define RESOLVE_NEXT_STATEMENT(name) RESOLVE_NEXT(name);
#define NEXT(name)                        \
  ({                                      \
    if (!next_##name) RESOLVE_NEXT(name); \
    next_##name;                          \
  }) /* another library's constructor may run before the core's */
FOR_EACH_INTERPOSED(DECLARE_NEXT)

void sw_resolve_interposed_functions(void){FOR_EACH_INTERPOSED(RESOLVE_NEXT_STATEMENT)}

/* Intercepts the exit before any handler or destructor can block it. */
EXPORT void exit(int status) {
  sw_handle_exit_start();
  NEXT(exit)(status);
  __builtin_unreachable();
}

EXPORT void _exit(int status) {
  NEXT(_exit)(sw_finalize_exit(status));
  __builtin_unreachable();
}

EXPORT void _Exit(int status) { _exit(status); }

EXPORT void quick_exit(int status) {
  NEXT(quick_exit)(sw_finalize_exit(status));
  __builtin_unreachable();
}

#define CALL_EXEC(function, ...)                           \
  ({                                                       \
    struct sw_shutdown_state previous = sw_prepare_exec(); \
    int result = NEXT(function)(__VA_ARGS__);              \
    sw_cancel_exec(previous);                              \
    result;                                                \
  })

EXPORT int execve(const char *path, char *const argv[], char *const envp[]) {
  return CALL_EXEC(execve, path, argv, envp);
}
EXPORT int execvpe(const char *name, char *const argv[], char *const envp[]) {
  return CALL_EXEC(execvpe, name, argv, envp);
}
EXPORT int fexecve(int file, char *const argv[], char *const envp[]) { return CALL_EXEC(fexecve, file, argv, envp); }

EXPORT int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }
EXPORT int execvp(const char *name, char *const argv[]) { return execvpe(name, argv, environ); }

static int exec_list(__typeof__(execve) *exec, const char *name, const char *first, va_list variadic_arguments,
                     bool has_environment) {
  size_t count = 1;
  va_list argument_copy;
  va_copy(argument_copy, variadic_arguments);
  for (const char *argument = first; argument; argument = va_arg(argument_copy, const char *)) count++;
  va_end(argument_copy);
  char *argv[count];
  argv[0] = (char *)first;
  for (size_t i = 1; i < count; i++) argv[i] = va_arg(variadic_arguments, char *);
  return exec(name, argv, has_environment ? va_arg(variadic_arguments, char **) : environ);
}

#define EXEC_LIST(function, exec, has_environment)                                  \
  EXPORT int function(const char *name, const char *first, ...) {                   \
    va_list variadic_arguments;                                                     \
    va_start(variadic_arguments, first);                                            \
    int result = exec_list(exec, name, first, variadic_arguments, has_environment); \
    va_end(variadic_arguments);                                                     \
    return result;                                                                  \
  }
EXEC_LIST(execl, execve, false)
EXEC_LIST(execlp, execvpe, false)
EXEC_LIST(execle, execve, true)

EXPORT int kill(pid_t pid, int signal_number) {
  int saved_errno = errno;
  bool is_worker = pid > 0 && (signal_number == SIGTERM || signal_number == SIGKILL) &&
                   sw_is_worker_without_handler(pid, signal_number);
  errno = saved_errno;
  if (NEXT(kill)(pid, signal_number)) return -1;
  if (is_worker) sw_remove_worker_record(pid);
  errno = saved_errno;
  return 0;
}

EXPORT int raise(int signal_number) {
  sw_handle_raised_signal(signal_number);
  return NEXT(raise)(signal_number);
}

/*
 * These two are declared without noreturn, so that the compiler emits tail calls and the job's stack trace has no
 * additional frame.
 */
EXPORT void interpose_abort(void) __asm__("abort");
EXPORT void interpose_assert_fail(const char *, const char *, unsigned, const char *) __asm__("__assert_fail");

void interpose_abort(void) {
  sw_prepare_abort();
  void (*volatile next_function)(void) = NEXT(abort);
  next_function();
}

void interpose_assert_fail(const char *assertion, const char *file, unsigned line, const char *function) {
  sw_prepare_abort();
  void (*volatile next_function)(const char *, const char *, unsigned, const char *) = NEXT(__assert_fail);
  next_function(assertion, file, line, function);
}

/*
 * Hides the core's crash handler. A runtime that is loaded later would otherwise chain to it, as if it recovered from
 * faults.
 */
EXPORT int sigaction(int signal_number, const struct sigaction *action, struct sigaction *old) {
  if (sw_must_replace_crash_action(signal_number, action)) {
    struct sigaction requested = *action; /* `old` may be the same object */
    if (old) sigaction(signal_number, NULL, old);
    sw_replace_crash_action(signal_number, requested);
    return 0;
  }
  int result = NEXT(sigaction)(signal_number, action, old);
  const struct sigaction *previous_action =
      !result && old && sw_is_crash_signal(signal_number) ? sw_get_previous_signal_action(signal_number, old) : NULL;
  if (previous_action) *old = *previous_action;
  return result;
}

EXPORT sighandler_t signal(int signal_number, sighandler_t handler) {
  struct sigaction action = {.sa_handler = handler}, old;
  if (sw_must_replace_crash_action(signal_number, &action))
    return sigaction(signal_number, &action, &old), old.sa_handler;
  old.sa_handler = NEXT(signal)(signal_number, handler);
  return sw_is_crash_signal(signal_number) && sw_get_previous_signal_action(signal_number, &old) ? SIG_DFL
                                                                                                 : old.sa_handler;
}

EXPORT int prctl(int option, ...) {
  unsigned long arguments[4];
  va_list variadic_arguments;
  va_start(variadic_arguments, option);
  for (size_t i = 0; i < ARRAY_LENGTH(arguments); i++) arguments[i] = va_arg(variadic_arguments, unsigned long);
  va_end(variadic_arguments);
  if (option == PR_SET_PTRACER) sw_helper_set_job_ptracer(arguments[0]);
  int result = NEXT(prctl)(option, arguments[0], arguments[1], arguments[2], arguments[3]);
  if (option == PR_SET_CHILD_SUBREAPER) sw_publish_subreaper_attribute();
  return result;
}

static ssize_t count_transfer(bool sent, ssize_t bytes) { return sw_count_socket_transfer(sent, bytes), bytes; }

EXPORT ssize_t send(int socket, const void *bytes, size_t size, int flags) {
  return count_transfer(true, NEXT(send)(socket, bytes, size, flags));
}

EXPORT ssize_t sendto(int socket, const void *bytes, size_t size, int flags, __CONST_SOCKADDR_ARG destination,
                      socklen_t length) {
  return count_transfer(true, NEXT(sendto)(socket, bytes, size, flags, destination, length));
}

EXPORT ssize_t sendmsg(int socket, const struct msghdr *message, int flags) {
  return count_transfer(true, NEXT(sendmsg)(socket, message, flags));
}

EXPORT ssize_t recv(int socket, void *bytes, size_t size, int flags) {
  return count_transfer(false, NEXT(recv)(socket, bytes, size, flags));
}

EXPORT ssize_t recvfrom(int socket, void *bytes, size_t size, int flags, __SOCKADDR_ARG source, socklen_t *length) {
  return count_transfer(false, NEXT(recvfrom)(socket, bytes, size, flags, source, length));
}

EXPORT ssize_t recvmsg(int socket, struct msghdr *message, int flags) {
  return count_transfer(false, NEXT(recvmsg)(socket, message, flags));
}

/*
 * The functions that must be intercepted after a fatal error. Without preloading, their names resolve to libc, so
 * aliases are used.
 */
#define FOR_EACH_REDIRECTED(F) F(exit) F(_exit) F(_Exit) F(send) F(sendto) F(sendmsg)
#define DECLARE_ALIAS(name) static __typeof__(name) own_##name __attribute__((alias(#name), copy(name)));
#define RETURN_ALIAS_IF_MATCHED(name) \
  if (!strcmp(symbol, #name)) return (uintptr_t)own_##name;
FOR_EACH_REDIRECTED(DECLARE_ALIAS)

static uintptr_t resolve_interposer(const char *symbol, uintptr_t address, void *unused) {
  (void)unused;
  FOR_EACH_REDIRECTED(RETURN_ALIAS_IF_MATCHED)
  return address;
}

static bool redirect_object_imports(const struct sw_elf_object *object, void *handle) {
  (void)handle;
  sw_redirect_imports(object, resolve_interposer, NULL);
  return false;
}

void sw_install_interposers(void) {
  if (send != own_send) sw_visit_loaded_objects(NULL, redirect_object_imports);
}
