/* The part of CPython's C API that termination uses, resolved by name at run time. */
#ifndef SW_PYTHON_API_H
#define SW_PYTHON_API_H

#include "util/base.h"

typedef struct sw_py_object *sw_py_object;

enum { SW_PY_METH_VARARGS = 1 };

/* The layout of PyMethodDef. */
struct sw_py_method {
  const char *name;
  sw_py_object (*function)(sw_py_object self, sw_py_object arguments);
  int flags;
  const char *doc;
};

extern struct sw_py_api {
  int (*Py_IsInitialized)(void);
  int (*Py_AddPendingCall)(int (*)(void *), void *);
  int (*Py_AtExit)(void (*)(void));
  int (*PyGILState_Ensure)(void);
  int (*PyGILState_Check)(void);
  void (*PyGILState_Release)(int);
  sw_py_object (*Py_CompileString)(const char *, const char *, int);
  sw_py_object (*PyEval_EvalCode)(sw_py_object, sw_py_object, sw_py_object);
  sw_py_object (*PyModule_New)(const char *);
  sw_py_object (*PyModule_GetDict)(sw_py_object);
  int (*PyDict_SetItemString)(sw_py_object, const char *, sw_py_object);
  sw_py_object (*PyImport_AddModule)(const char *);
  sw_py_object (*PyObject_CallMethod)(sw_py_object, const char *, const char *, ...);
  sw_py_object (*PyCFunction_NewEx)(struct sw_py_method *, sw_py_object, sw_py_object);
  sw_py_object (*Py_BuildValue)(const char *, ...);
  int (*PyArg_ParseTuple)(sw_py_object, const char *, ...);
  void (*PyErr_SetInterrupt)(void);
  void (*PyErr_Clear)(void);
} sw_py;

/* Fills in sw_py without calling the interpreter. Returns false if the program is not linked to CPython. */
bool sw_py_resolve_api(void);

/*
 * The following functions require the GIL. They work in any frame, even one without builtins, and
 * return NULL or false with a Python exception set.
 */

/* Returns *module, after running `source` in a new module if it is NULL. The module is not put in sys.modules. */
sw_py_object sw_py_load_module(sw_py_object *module, const char *source);

sw_py_object sw_py_create_function(struct sw_py_method *method);

/* Calls signal.signal(signal_number, handler), from any thread. */
bool sw_py_set_signal_handler(int signal_number, struct sw_py_method *handler);

#endif
