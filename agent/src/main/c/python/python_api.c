/* Access to CPython 3.8 to 3.14 without linking to it. Not signal-safe. */
#include "python/python_api.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

enum { PY_FILE_INPUT = 257 };

struct sw_py_api sw_py;

/*
 * The thread that CPython stores as its main thread: the initial thread, or in a forked child the thread that forked.
 */
static unsigned long main_thread_id;

/* The symbol _PyRuntime, as an array of words; empty if it is not exported. */
static unsigned long *runtime_words;
static size_t runtime_word_count;

static void record_main_thread(void) { main_thread_id = (unsigned long)pthread_self(); }

static void resolve_runtime(void) {
  Dl_info info;
  const ElfW(Sym) *symbol = NULL;
  runtime_words = dlsym(RTLD_DEFAULT, "_PyRuntime");
  if (runtime_words && dladdr1(runtime_words, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
    runtime_word_count = symbol->st_size / sizeof *runtime_words;
}

bool sw_py_resolve_api(void) {
  bool is_resolved = true;
#define RESOLVE(name) is_resolved = is_resolved && (*(void **)&sw_py.name = dlsym(RTLD_DEFAULT, #name))
  RESOLVE(Py_IsInitialized), RESOLVE(Py_AddPendingCall), RESOLVE(Py_AtExit), RESOLVE(PyGILState_Ensure);
  RESOLVE(PyGILState_Check), RESOLVE(PyGILState_Release), RESOLVE(Py_CompileString), RESOLVE(PyEval_EvalCode);
  RESOLVE(PyModule_New), RESOLVE(PyModule_GetDict), RESOLVE(PyDict_SetItemString), RESOLVE(PyImport_AddModule);
  RESOLVE(PyObject_CallMethod), RESOLVE(PyCFunction_NewEx), RESOLVE(Py_BuildValue), RESOLVE(PyArg_ParseTuple);
  RESOLVE(PyErr_SetInterrupt), RESOLVE(PyErr_Clear);
  if (is_resolved) {
    resolve_runtime();
    record_main_thread();
    pthread_atfork(NULL, NULL, record_main_thread);
  }
  dlerror();
  return is_resolved;
}

sw_py_object sw_py_load_module(sw_py_object *module, const char *source) {
  if (LOAD_ACQUIRE(*module)) return *module;
  /* PyImport_AddModule only reads sys.modules. The import functions use the builtins of the current frame. */
  sw_py_object builtins = sw_py.PyImport_AddModule("builtins");
  sw_py_object code = builtins ? sw_py.Py_CompileString(source, "<stallwatch>", PY_FILE_INPUT) : NULL;
  sw_py_object loaded = code ? sw_py.PyModule_New("_stallwatch") : NULL;
  if (!loaded) return NULL;
  sw_py_object globals = sw_py.PyModule_GetDict(loaded);
  if (sw_py.PyDict_SetItemString(globals, "__builtins__", builtins) || !sw_py.PyEval_EvalCode(code, globals, globals))
    return NULL;
  COMPARE_EXCHANGE(*module, &(sw_py_object){NULL}, loaded); /* another thread may have loaded it meanwhile */
  return LOAD_ACQUIRE(*module);
}

sw_py_object sw_py_create_function(struct sw_py_method *method) { return sw_py.PyCFunction_NewEx(method, NULL, NULL); }

/* The offset of _PyRuntime.main_thread varies by version, but it is the first field that holds a thread id. */
static unsigned long *find_main_thread_field(void) {
  for (size_t i = 0; i < runtime_word_count; i++)
    if (LOAD_RELAXED(runtime_words[i]) == main_thread_id) return &runtime_words[i];
  return NULL;
}

/*
 * signal.signal raises ValueError unless the caller is _PyRuntime.main_thread. A main thread in time.sleep, select or
 * read runs nothing except Python signal handlers, so it cannot install a handler on request. The calling thread
 * therefore sets _PyRuntime.main_thread to its thread id for the duration of the signal.signal call.
 */
bool sw_py_set_signal_handler(int signal_number, struct sw_py_method *handler) {
  static sw_py_object module;
  if (!sw_py_load_module(&module, "from _signal import signal")) return false;
  sw_py_object function = sw_py_create_function(handler);
  if (!function) return false;
  unsigned long *main_thread_field = find_main_thread_field();
  if (main_thread_field) STORE_RELAXED(*main_thread_field, (unsigned long)pthread_self());
  bool is_set = sw_py.PyObject_CallMethod(module, "signal", "iN", signal_number, function);
  if (main_thread_field) STORE_RELAXED(*main_thread_field, main_thread_id);
  return is_set;
}
