/*
 * Terminates a Python job by raising an exception in its main thread, so that `finally`, `with` and atexit run.
 * python.py and python_shutdown.py are the parts that run in the interpreter. The interpreter is not called before
 * sw_terminate_python, which runs on the exit thread. Only the two functions marked so are signal-safe.
 *
 * An exception cannot reach a thread that is blocked in the driver. A signal therefore makes each such thread leave
 * its call by siglongjmp; that call and all later calls fail, as they do after a GPU fault.
 */
#include "python/python.h"

#include <setjmp.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/probe.h"
#include "process/crash_handler.h"
#include "process/signals.h"
#include "python/python_api.h"
#include "util/internal_threads.h"
#include "util/stderr_logger.h"
#include "watchdog/host_sampler.h"
#include "watchdog/termination.h"

/* Ignored by default, so it is harmless after Python has removed its handlers. A handler of the job is replaced. */
#define INTERRUPT_SIGNAL SIGURG

/*
 * The timeout for acquiring the GIL, flushing files, and the main thread's response. It is extended while the job
 * saves data.
 */
#define RESPONSE_TIMEOUT (2 * NS_PER_SECOND)

/* For exit handlers that run without the main thread; covers the grace periods in python_shutdown.py. */
#define EXIT_HANDLERS_TIMEOUT (6 * NS_PER_SECOND)

enum { LAUNCH_TIMEOUT = 702 };

#define EMBED_SOURCE(symbol, file)                                                                            \
  __asm__(".pushsection .rodata\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol ": .incbin \"" SW_SOURCES \
          "/python/" file "\"\n.byte 0\n.popsection");                                                        \
  extern const char symbol[] __attribute__((visibility("hidden")))
EMBED_SOURCE(sw_python_source, "python.py");
EMBED_SOURCE(sw_python_shutdown_source, "python_shutdown.py");

static bool has_python;

void sw_detect_python(void) { has_python = sw_py_resolve_api(); }

/* The main thread's progress in the termination. python.py duplicates these values. */
static enum stage { UNREACHED, HANDLING_ERROR, RAISED, SUPPRESSED, FINISHING } stage;

static int exit_code;
static bool may_interrupt, is_handler_unavailable, calls_fail, has_failed_call, has_cleaned_up;
static void (*python_signal_handler)(
    int); /* CPython's C handler, which schedules the Python handler on the main thread */

static int (*probes[SW_MAX_CALLS])(const struct sw_binding *, sw_word *, void *);
static __thread sigjmp_buf *escape_buffer __attribute__((tls_model("initial-exec")));

/*
 * Returns the simulated result for `binding`. Queries return "not ready", because a framework's watchdog thread aborts
 * on an error.
 */
static int get_simulated_result(const struct sw_binding *binding) {
  if (binding->effect & SW_FLAG_POLL) return SW_NOT_READY;
  if (!ATOMIC_EXCHANGE(has_failed_call, true))
    sw_log_line_async(
        "stallwatch: CUDA error 702 (\"the launch timed out\") now comes from Stallwatch, which is terminating the "
        "job");
  return LAUNCH_TIMEOUT;
}

static int run_interruptible_probe(const struct sw_binding *binding, sw_word *arguments, void *caller) {
  sigjmp_buf jump_buffer;
  if (UNLIKELY(escape_buffer)) return probes[binding->call](binding, arguments, caller);
  if (UNLIKELY(LOAD_RELAXED(calls_fail))) return get_simulated_result(binding);
  if (sigsetjmp(jump_buffer, false)) {
    escape_buffer = NULL;
    return get_simulated_result(binding);
  }
  escape_buffer = &jump_buffer;
  int result = probes[binding->call](binding, arguments, caller);
  escape_buffer = NULL;
  return result;
}

void sw_make_call_interruptible(struct sw_binding *binding) {
  if (!has_python || binding->effect & SW_FLAG_UNTIMED) return;
  probes[binding->call] = binding->probe;
  binding->probe = run_interruptible_probe;
}

/*
 * A thread in a short call may hold a heap lock, so only a thread that has been blocked for a heartbeat interval is
 * interrupted. Signal-safe.
 */
void sw_handle_python_interrupt(int signal, siginfo_t *info, void *context) {
  (void)info, (void)context;
  if (syscall(SYS_gettid) == getpid() && LOAD_RELAXED(python_signal_handler) && LOAD_RELAXED(stage) < RAISED)
    python_signal_handler(signal);
  if (!escape_buffer || !LOAD_RELAXED(calls_fail) || !sw_thread_context ||
      LOAD_RELAXED(sw_thread_context->slot->wait_age_ns) < SW_HEARTBEAT_INTERVAL_NS)
    return;
  sw_record_interference(true);
  siglongjmp(*escape_buffer, 1);
}

static sw_py_object set_stage(sw_py_object self, sw_py_object arguments) {
  (void)self;
  int number;
  if (!sw_py.PyArg_ParseTuple(arguments, "i", &number)) return NULL;
  if (LOAD_RELAXED(stage) != FINISHING) STORE_RELAXED(stage, (enum stage)number);
  return sw_py.Py_BuildValue("");
}

static sw_py_object get_is_saving(sw_py_object self, sw_py_object arguments) {
  (void)self, (void)arguments;
  return sw_py.Py_BuildValue("i", sw_is_job_saving());
}

static sw_py_object get_has_failed_call(sw_py_object self, sw_py_object arguments) {
  (void)self, (void)arguments;
  return sw_py.Py_BuildValue("i", LOAD_RELAXED(has_failed_call));
}

/* Calls a function of python.py. Requires the GIL; returns NULL if the function raises. */
static sw_py_object call_function(const char *name) {
  static struct sw_py_method stage_setter = {"note_stage", set_stage, SW_PY_METH_VARARGS, NULL};
  static sw_py_object module;
  if (!sw_py_load_module(&module, sw_python_source)) return NULL;
  return sw_py.PyObject_CallMethod(module, name, "iiN", exit_code, LOAD_RELAXED(has_failed_call),
                                   sw_py_create_function(&stage_setter));
}

/* Calls a function of python_shutdown.py. Requires the GIL; an exception must not prevent the termination. */
static void call_shutdown_function(const char *name) {
  static struct sw_py_method saving_getter = {"is_saving", get_is_saving, SW_PY_METH_VARARGS, NULL};
  static struct sw_py_method failure_getter = {"has_failed_call", get_has_failed_call, SW_PY_METH_VARARGS, NULL};
  static sw_py_object module;
  if (!sw_py_load_module(&module, sw_python_shutdown_source) ||
      !sw_py.PyObject_CallMethod(module, name, "iNN", exit_code, sw_py_create_function(&saving_getter),
                                 sw_py_create_function(&failure_getter)))
    sw_py.PyErr_Clear();
}

static void install_native_handler(void) {
  sigaction(INTERRUPT_SIGNAL,
            &(struct sigaction){.sa_sigaction = sw_handle_python_interrupt, .sa_flags = SA_SIGINFO | SA_NODEFER}, NULL);
}

static sw_py_object interrupt_main_thread(sw_py_object self, sw_py_object arguments);

/* Requires the GIL. Only the first caller does the work: the exit task, or the main thread if it held the GIL. */
static void prepare_interpreter(void) {
  static struct sw_py_method handler = {"stallwatch", interrupt_main_thread, SW_PY_METH_VARARGS, NULL};
  static bool is_prepared;
  if (ATOMIC_EXCHANGE(is_prepared, true)) return;
  if (sw_py_set_signal_handler(INTERRUPT_SIGNAL, &handler)) {
    /* If the exit thread has just replaced CPython's handler, only the pending call can reach the main thread. */
    struct sigaction action = sw_get_signal_action(INTERRUPT_SIGNAL);
    if (action.sa_sigaction != sw_handle_python_interrupt) STORE_RELAXED(python_signal_handler, action.sa_handler);
    install_native_handler();
  } else {
    sw_py.PyErr_Clear();
    STORE_RELAXED(is_handler_unavailable, true);
  }
  call_shutdown_function("prepare_shutdown");
}

/* The Python handler for INTERRUPT_SIGNAL. Returns NULL with JobEnded set, unless the job is already unwinding. */
static sw_py_object interrupt_main_thread(sw_py_object self, sw_py_object arguments) {
  (void)self, (void)arguments;
  static bool is_running; /* prevents re-entry: Python also runs signal handlers inside Stallwatch's functions */
  if (is_running || !LOAD_ACQUIRE(may_interrupt) || LOAD_RELAXED(stage) >= RAISED) return sw_py.Py_BuildValue("");
  is_running = true;
  prepare_interpreter();
  call_shutdown_function("attribute_handled_error");
  sw_py_object result = call_function("interrupt");
  is_running = false;
  return result;
}

/*
 * Interrupts a main thread that returns from the driver while holding the GIL, before any handler could be installed.
 */
static int run_pending_interrupt(void *unused) { return interrupt_main_thread(unused, NULL) ? 0 : -1; }

/* A function of python.py that runs on a dedicated thread, because the GIL may never be released. */
struct task {
  const char *function_name;
  int64_t timeout_ns; /* measured from the thread's start, if it acquires the GIL within RESPONSE_TIMEOUT */
  bool has_gil, is_done;
};

static struct task flush_task = {.function_name = "flush_files", .timeout_ns = RESPONSE_TIMEOUT};
static struct task finish_task = {.function_name = "finish_without_main", .timeout_ns = EXIT_HANDLERS_TIMEOUT};

static void *execute_task(struct task *task) {
  int gil_state = sw_py.PyGILState_Ensure();
  STORE_RELAXED(task->has_gil, true);
  prepare_interpreter();
  if (!call_function(task->function_name)) sw_py.PyErr_Clear();
  sw_py.PyGILState_Release(gil_state);
  STORE_RELEASE(task->is_done, true);
  return NULL;
}

static void *execute_flush_task(void *unused) { return (void)unused, execute_task(&flush_task); }
static void *execute_finish_task(void *unused) { return (void)unused, execute_task(&finish_task); }

static void run_task(const struct task *task, void *(*thread_body)(void *)) {
  if (!sw_py.Py_IsInitialized() || sw_start_thread("python-exit", thread_body)) return;
  for (int64_t waited_ns = 0; !LOAD_ACQUIRE(task->is_done); waited_ns += NS_PER_MS) {
    if (waited_ns >= (LOAD_RELAXED(task->has_gil) ? task->timeout_ns : RESPONSE_TIMEOUT) && !sw_is_job_saving()) return;
    sw_sleep_ns(NS_PER_MS);
  }
}

static void (*flush_c_streams)(void);

/*
 * Runs after the interpreter is finalized. Without this exit, a KeyboardInterrupt would terminate the process by
 * SIGINT.
 */
static void exit_after_finalization(void) {
  flush_c_streams();
  exit(exit_code);
}

static void send_interrupt(int32_t thread) { syscall(SYS_tgkill, getpid(), thread, INTERRUPT_SIGNAL); }

static void interrupt_blocked_threads(void) {
  for (int i = 0; i < LOAD_RELAXED(sw_record->header.thread_slot_count); i++) {
    const struct sw_thread *slot = &sw_record->threads[i];
    if (LOAD_RELAXED(slot->sequence) & 1) send_interrupt(LOAD_RELAXED(slot->tid));
  }
}

/*
 * Blocks a thread that is about to terminate the process until cleanup has finished, unless cleanup needs that thread.
 * Signal-safe.
 */
void sw_python_await_clean_up(void) {
  if (!LOAD_ACQUIRE(exit_code) || syscall(SYS_gettid) == getpid() || sw_py.PyGILState_Check()) return;
  while (!LOAD_RELAXED(has_cleaned_up)) sw_sleep_ns(SW_HEARTBEAT_INTERVAL_NS);
  sw_sleep_ns(NS_PER_SECOND / 2); /* allows files to be closed during module finalization */
}

void sw_terminate_python(int code, void (*flush_streams)(void)) {
  if (!has_python || !sw_py.Py_IsInitialized()) return;
  enum sw_state state = LOAD_RELAXED(sw_record->header.state);
  bool is_gpu_unusable =
      state != SW_STATE_HOST_HANG && state != SW_STATE_EXITING; /* otherwise cleanup code may use the GPU */
  flush_c_streams = flush_streams;
  STORE_RELEASE(exit_code, code);
  run_task(&flush_task, execute_flush_task); /* flush first, in case a library crashes on the simulated errors */
  sw_record_interference(false);
  if (!sw_py.Py_IsInitialized()) return;
  sw_py.Py_AtExit(exit_after_finalization);
  install_native_handler();
  STORE_RELEASE(may_interrupt, true);
  sw_py.Py_AddPendingCall(run_pending_interrupt, NULL);
  sw_convert_crashes_to_exit(sw_python_await_clean_up);
  STORE_RELAXED(calls_fail, is_gpu_unusable);
  for (int64_t unresponsive_ns = 0; unresponsive_ns < RESPONSE_TIMEOUT; sw_sleep_ns(SW_HEARTBEAT_INTERVAL_NS)) {
    if (!sw_py.Py_IsInitialized()) { /* atexit has run, and only native code remains */
      STORE_RELAXED(has_cleaned_up, true);
      sw_set_exiting(true);
    }
    if (is_gpu_unusable) interrupt_blocked_threads();
    /* Without Stallwatch's handler, only the SIGINT handler can wake a sleeping main thread. */
    if (LOAD_RELAXED(is_handler_unavailable) && LOAD_RELAXED(stage) == UNREACHED &&
        unresponsive_ns == RESPONSE_TIMEOUT / 2)
      sw_py.PyErr_SetInterrupt();
    if (LOAD_RELAXED(stage) < RAISED) send_interrupt(getpid());
    bool is_unwinding =
        LOAD_RELAXED(stage) == HANDLING_ERROR || LOAD_RELAXED(stage) == RAISED || LOAD_RELAXED(stage) == FINISHING;
    unresponsive_ns = is_unwinding || sw_is_job_saving() ? 0 : unresponsive_ns + SW_HEARTBEAT_INTERVAL_NS;
  }
  run_task(&finish_task, execute_finish_task);
  STORE_RELAXED(has_cleaned_up, true);
}
