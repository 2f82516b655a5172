/*
 * The signal handlers for abort() and crashes. They log a summary, wait for the report, and then apply the signal's
 * previous disposition. Any thread; every function that they call is async-signal-safe.
 */
#include "process/crash_handler.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "probe/errors.h"
#include "process/crash_summary.h"
#include "process/monitoring_state.h"
#include "process/shutdown_state.h"
#include "process/signals.h"
#include "record/incidents.h"
#include "util/files.h"
#include "watchdog/reporter_client.h"
#include "watchdog/termination.h"

enum { MAX_SUMMARY_COUNT = 3, CANARY_WORD_COUNT = 64, MAX_HANDLER_STACK_BYTES = 1 << 20 };
#define STACK_CANARY 0x5354414c4c574154ULL

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
static sw_signal_handler initial_segv_handler; /* the JVM's handler, which the JVM replaces when it crashes */
static bool is_terminating, is_abort_interposed;
static bool was_reset[NSIG]; /* indexed by signal: the job has restored the default action */

/* The thread that runs the job's SIGABRT handler, and the address of the canary words on its stack. */
static int32_t handling_thread;
static uintptr_t canary_address;

bool sw_is_crash_signal(int signal) {
  for (size_t i = 0; i < ARRAY_LENGTH(crash_signals); i++)
    if (crash_signals[i] == signal) return true;
  return false;
}

/* Returns the previous shutdown state. Blocks while another thread reports; that thread then terminates the process. */
static struct sw_shutdown_state report_crash(struct sw_crash_info crash_info, int last_signal) {
  static int summary_count, summarized_signal;
  sw_wait_for_fatal_incident();
  struct sw_shutdown_state previous = sw_shutdown_enter_phase(SW_PHASE_REPORTING);
  if (!ATOMIC_EXCHANGE(is_terminating, true)) {
    bool is_repeat = ATOMIC_EXCHANGE(summarized_signal, crash_info.signal) == crash_info.signal &&
                     sw_incident_is_open(SW_KIND_ABORT);
    sw_set_abort_signal(last_signal);
    if (!is_repeat && ATOMIC_ADD(summary_count, 1) <= MAX_SUMMARY_COUNT) sw_raise_crash_incident(crash_info);
    STORE_RELAXED(sw_record->header.state, SW_STATE_FAILED);
  }
  sw_wait_for_reports();
  return previous;
}

static void commit_signal(int signal) {
  sw_close_record(128 + signal);
  sw_shutdown_enter_phase(SW_PHASE_COMMITTED);
}

static void record_abort_recovery(void) {
  STORE_RELAXED(handling_thread, 0);
  STORE_RELAXED(is_terminating, false);
  sw_set_abort_signal(0);
}

static bool jvm_may_have_crashed(void) { return sw_get_signal_action(SIGSEGV).sa_sigaction != initial_segv_handler; }

/*
 * Restores the default action of `signal`, which takes effect when the handler returns. Resends the signal unless
 * `will_recur`.
 */
static void apply_default_action(int signal, bool will_recur) {
  if (sw_is_monitoring()) commit_signal(signal);
  sw_unwrap_signal(signal);
  if (!will_recur) syscall(SYS_tgkill, getpid(), syscall(SYS_gettid), signal);
}

static void run_application_handler(int signal, siginfo_t *info, void *context) {
  volatile uint64_t canary[CANARY_WORD_COUNT];
  for (int i = 0; i < CANARY_WORD_COUNT; i++) canary[i] = STACK_CANARY;
  STORE_RELAXED(canary_address, (uintptr_t)canary);
  STORE_RELEASE(handling_thread, (int32_t)syscall(SYS_gettid));
  sw_record_abort_handler_entry();
  sw_call_previous_handler(signal, info, context);
  STORE_RELAXED(canary_address, 0);
}

void sw_handle_abort(int signal, siginfo_t *info, void *context) {
  const struct sigaction *previous_action = sw_get_previous_signal_action(SIGABRT, NULL);
  int saved_errno = errno;
  bool is_default = previous_action->sa_handler == SIG_DFL, is_init = getpid() == 1;
  struct sw_crash_info crash_info = {.signal = SIGABRT, .is_external = info && info->si_pid != getpid()};
  /* An external SIGABRT that the job ignores or handles is not an abort. */
  if (sw_is_monitoring() && (!crash_info.is_external || (is_default && !is_init))) {
    if (jvm_may_have_crashed()) {
      sw_reporter_disable_jvm();
      struct sw_crash_info crash = sw_read_jvm_crash_info();
      if (crash.signal) crash_info = crash;
    }
    struct sw_shutdown_state previous = report_crash(crash_info, SIGABRT);
    if (!is_default) sw_shutdown_restore_state(previous); /* the job may recover, or wait for its other threads */
    if (sw_signal_is_handled(previous_action)) run_application_handler(signal, info, context);
    /* PID 1 cannot be terminated by its own signal; glibc would then force a segmentation fault. */
    if (is_init) sw_exit_immediately(128 + SIGABRT);
    if (!is_default) record_abort_recovery(); /* after raise(), the job continues; abort() resends the signal */
  } else {
    sw_call_previous_handler(signal, info, context);
  }
  if (is_default && !is_init) apply_default_action(SIGABRT, false);
  errno = saved_errno;
}

void sw_detect_abort_recovery(void) {
  static struct sw_string_buffer syscall_state;
  uint64_t current_canary[CANARY_WORD_COUNT];
  int32_t thread = LOAD_ACQUIRE(handling_thread);
  uintptr_t address = LOAD_RELAXED(canary_address);
  if (!thread || !address) return;
  int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
  bool has_left_handler =
      memory < 0 || pread(memory, current_canary, sizeof current_canary, (off_t)address) != sizeof current_canary;
  if (memory >= 0) close(memory);
  for (int i = 0; i < CANARY_WORD_COUNT && !has_left_handler; i++) has_left_handler = current_canary[i] != STACK_CANARY;
  /* For a thread that is not running, the second-to-last number in this file is its stack pointer. */
  has_left_handler |= !sw_read_file(&syscall_state, "/proc/self/task/%d/syscall", thread);
  uint64_t stack_pointer = 0, next_value = 0;
  for (const char *cursor = syscall_state.bytes; *cursor; cursor += *cursor != 0)
    stack_pointer = next_value, next_value = sw_parse_unsigned(&cursor, 16);
  if (has_left_handler || (syscall_state.bytes[0] != 'r' && address - stack_pointer > MAX_HANDLER_STACK_BYTES))
    record_abort_recovery();
}

static uintptr_t get_instruction_address(const ucontext_t *context) {
#if defined __x86_64__
  return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
#elif defined __aarch64__
  return context->uc_mcontext.pc;
#elif defined __powerpc64__
  return context->uc_mcontext.gp_regs[32];
#else
  return 0;
#endif
}

/* A fault recurs when this handler returns, so that a core dump shows the faulting instruction. */
void sw_handle_crash(int signal, siginfo_t *info, void *context) {
  int saved_errno = errno;
  bool is_fault = info->si_code > 0;
  if (sw_is_monitoring() && (is_fault || getpid() != 1))
    report_crash((struct sw_crash_info){.signal = signal,
                                        .is_external = !is_fault && info->si_pid != getpid(),
                                        .instruction_address = is_fault ? get_instruction_address(context) : 0},
                 signal);
  if (is_fault || getpid() != 1) apply_default_action(signal, is_fault);
  errno = saved_errno;
}

void sw_handle_raised_signal(int signal) {
  if (!sw_is_crash_signal(signal) || !sw_is_monitoring()) return;
  struct sigaction action = sw_get_signal_action(signal);
  if (action.sa_handler == SIG_DFL) /* SA_RESETHAND; a crash on another thread must wait for this report */
    sw_wrap_signal(signal, sw_handle_crash);
  else if (action.sa_sigaction != sw_handle_crash || !LOAD_RELAXED(was_reset[signal]))
    return;
  report_crash((struct sw_crash_info){.signal = signal, .is_reraised = true}, signal);
  apply_default_action(signal, true);
}

bool sw_must_replace_crash_action(int signal, const struct sigaction *action) {
  return sw_is_crash_signal(signal) && action && action->sa_handler == SIG_DFL && sw_is_monitoring();
}

void sw_replace_crash_action(int signal, struct sigaction action) {
  STORE_RELAXED(was_reset[signal], true);
  sw_wrap_signal_action(signal, sw_handle_crash, action);
}

void sw_report_jvm_crash_at_exit(void) {
  struct sw_crash_info crash = jvm_may_have_crashed() ? sw_read_jvm_crash_info() : (struct sw_crash_info){0};
  if (!crash.signal) return;
  sw_reporter_disable_jvm();
  sw_shutdown_restore_state(report_crash(crash, SIGABRT));
}

static void (*before_exit_callback)(void);

void sw_handle_crash_during_termination(int signal, siginfo_t *info, void *context) {
  (void)signal, (void)info, (void)context;
  if (LOAD_RELAXED(before_exit_callback)) before_exit_callback();
  sw_exit_immediately(LOAD_RELAXED(sw_record->header.termination_code));
}

void sw_convert_crashes_to_exit(void (*callback)(void)) {
  static const int signals[] = {SIGSEGV, SIGBUS, SIGABRT};
  sigset_t unblocked;
  STORE_RELAXED(before_exit_callback, callback);
  sigemptyset(&unblocked);
  for (size_t i = 0; i < ARRAY_LENGTH(signals); i++)
    sw_wrap_signal(signals[i], sw_handle_crash_during_termination), sigaddset(&unblocked, signals[i]);
  pthread_sigmask(SIG_UNBLOCK, &unblocked, NULL);
}

void sw_set_abort_interposed(void) { is_abort_interposed = true; }

static bool is_abort_ignored(void) { return sw_get_signal_action(SIGABRT).sa_handler == SIG_IGN; }

void sw_prepare_abort(void) {
  if (sw_is_monitoring() && is_abort_ignored()) sw_wrap_signal(SIGABRT, sw_handle_abort);
}

void sw_set_crash_handlers(bool enabled) {
  if (!enabled) sw_unwrap_signal(SIGABRT);
  if (enabled && !(is_abort_interposed && is_abort_ignored())) sw_wrap_signal(SIGABRT, sw_handle_abort);
  for (size_t i = 0; i < ARRAY_LENGTH(crash_signals); i++) {
    if (!enabled) sw_unwrap_signal(crash_signals[i]);
    if (enabled && sw_get_signal_action(crash_signals[i]).sa_handler == SIG_DFL)
      sw_wrap_signal(crash_signals[i], sw_handle_crash);
  }
  initial_segv_handler = sw_get_signal_action(SIGSEGV).sa_sigaction;
}
