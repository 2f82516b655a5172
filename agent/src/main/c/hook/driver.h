#ifndef SW_DRIVER_H
#define SW_DRIVER_H

#include "record/layout_calls.h"
#include "util/base.h"

typedef uint64_t sw_word; /* an integer or pointer argument */

enum { SW_MAX_DEVICES = 64 };

/* The state of one device's primary context, as observed through wrapped calls. See context_lifetime.c. */
struct sw_primary_context {
  sw_word handle;
  int reference_count, pending_release_count;
};

/* The unwrapped driver functions that Stallwatch calls. Any pointer may be NULL. */
struct sw_driver {
  int (*cuCtxGetCurrent)(sw_word *);
  int (*cuCtxGetDevice)(int *);
  int (*cuDriverGetVersion)(int *);
  int (*cuDeviceGetName)(char *, int, int);
  int (*cuDeviceGetUuid)(uint8_t *, int);
  int (*cuDeviceGetUuid_v2)(uint8_t *, int);
  int (*cuDeviceGetAttribute)(int *, int, int);
  int (*cuFuncGetName)(const char **, sw_word);
  int (*cuKernelGetName)(const char **, sw_word);
  int (*cuStreamIsCapturing)(sw_word, int *);
  int (*cuLogsRegisterCallback)(void (*)(void *, int, char *, size_t), void *, void **);
  int (*cuCheckpointProcessGetState)(int pid, int *state);
  int (*cuMemGetInfo_v2)(size_t *, size_t *);

  int (*cuStreamGetCtx)(sw_word, sw_word *);
  int (*cuStreamGetGreenCtx)(sw_word, sw_word *);
  int (*cuEventCreate)(sw_word *, unsigned);
  int (*cuEventRecord)(sw_word, sw_word);
  int (*cuEventQuery)(sw_word);
  int (*cuEventDestroy_v2)(sw_word);
  int (*cuThreadExchangeStreamCaptureMode)(int *);

  int (*cuGraphGetNodes)(sw_word, sw_word *, size_t *);
  int (*cuGraphNodeGetType)(sw_word, int *);
  int (*cuGraphKernelNodeGetParams_v2)(sw_word, void *);
  int (*cuGraphChildGraphNodeGetGraph)(sw_word, sw_word *);

  bool is_initialized;         /* its version is recorded and its log callback is registered */
  bool is_fully_wrapped;       /* every call that can destroy one of its contexts is intercepted */
  bool has_unknown_destructor; /* it exports a context-destroying call in a version that the call table lacks */
  struct sw_primary_context primaries[SW_MAX_DEVICES];
};

/* One wrapped symbol of one copy of the driver. */
struct sw_binding {
  _Alignas(32) int (*probe)(const struct sw_binding *, sw_word *arguments, void *caller);
  uintptr_t real_address;
  struct sw_driver *driver;
  uint16_t call, effect;
  uint8_t group, version;
  int8_t stream_arg;
  bool wide : 1, per_thread : 1; /* per_thread: the symbol has the suffix _ptsz or _ptds */
};

/*
 * Wraps the loaded driver, or else the driver that the job would load by default. `probe_selector` sets each binding's
 * `probe`.
 */
void sw_install_driver_hooks(void (*probe_selector)(struct sw_binding *));

/*
 * Configures the preloaded core, unless it is already configured. The loader runs a preloaded library's constructor
 * after those of the program's libraries, so the dlopen hook calls this function when such a constructor opens the
 * driver. Defined in preload.c.
 */
void sw_preload_configure_early(void) __attribute__((weak));

/*
 * Until sw_finish_driver_startup, leaves the imports of loaded objects unchanged. Rewriting them opens each object,
 * which would run its constructor before those of its dependencies have returned.
 */
void sw_defer_import_rebinding(void);

/* Performs the deferred rebinding, and logs a warning if the job initialized a driver before it was wrapped. */
void sw_finish_driver_startup(void);

/*
 * Logs the same warning if the job has since called cuInit through a pointer that it obtained before the driver was
 * wrapped. Call before the first monitored call and at exit; only the first invocation queries the driver.
 */
void sw_check_driver_initialization(void);

/* Wraps each copy of the driver that was loaded since the previous scan. Cheap if no object was loaded. */
void sw_rescan_drivers(void);

/* Like sw_rescan_drivers, for a copy that the dlopen hook has just opened, so that no import is bound to it yet. */
void sw_wrap_opened_driver(void);

bool sw_driver_is_installed(void);

static inline bool sw_may_destroy_context(enum sw_effect effect) {
  return effect == SW_EFFECT_DESTROY_CONTEXT || effect == SW_EFFECT_RESET_DEVICE ||
         effect == SW_EFFECT_DESTROY_ANY_CONTEXT || effect == SW_EFFECT_RELEASE_PRIMARY ||
         effect == SW_EFFECT_DESTROY_GREEN;
}

/* Returns true if a driver is loaded and every copy of it is wrapped. */
bool sw_driver_is_wrapped(void);

/* Returns the loaded driver, for a caller that has no binding. Never NULL. */
struct sw_driver *sw_get_loaded_driver(void);

/*
 * Returns the wrapper of the function at `real_address`, which the job has obtained, or `real_address` if that
 * function has none. Logs a warning for an unknown version of a monitored call.
 */
uintptr_t sw_find_wrapper(uintptr_t real_address);

#endif
