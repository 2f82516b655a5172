/*
 * Interposes dlopen and dlmopen when the core is preloaded, to detect native code that opens a driver. Job threads;
 * not signal-safe.
 *
 * The loader searches the RPATH of its caller, which it identifies by the return address. These functions therefore
 * run their hook first and then tail-call the real function. Compilers emit that tail call only on some architectures,
 * and not under a sanitizer.
 */
#include <dlfcn.h>
#include <string.h>

#include "hook/driver.h"
#include "util/files.h"
#include "util/stderr_logger.h"

#if (defined __x86_64__ || defined __aarch64__) && defined __OPTIMIZE__ && !defined __SANITIZE_ADDRESS__ && \
    !defined __SANITIZE_THREAD__

typedef void *(*dlopen_function)(const char *, int);
typedef void *(*dlmopen_function)(Lmid_t, const char *, int);

static bool is_driver_path(const char *path) {
  return !strncmp(sw_get_base_name(path), "libcuda.so", strlen("libcuda.so"));
}

static __attribute__((noinline)) dlopen_function run_dlopen_hook(const char *path, int flags) {
  static dlopen_function real_dlopen;
  if (!LOAD_RELAXED(real_dlopen)) STORE_RELAXED(real_dlopen, (dlopen_function)dlsym(RTLD_NEXT, "dlopen"));
  if (path && is_driver_path(path) && sw_preload_configure_early) sw_preload_configure_early();
  if (!path || flags & RTLD_NOLOAD || !sw_driver_is_installed()) return LOAD_RELAXED(real_dlopen);
  sw_rescan_drivers(); /* a previously opened library may have loaded a driver as a dependency */
  /* Only a path with a slash and no $ token resolves to the same file for every caller. */
  void *driver =
      is_driver_path(path) && strchr(path, '/') && !strchr(path, '$') ? LOAD_RELAXED(real_dlopen)(path, flags) : NULL;
  if (driver) {
    sw_wrap_opened_driver();
    dlclose(driver);
  }
  return LOAD_RELAXED(real_dlopen);
}

EXPORT void *dlopen(const char *path, int flags) { return run_dlopen_hook(path, flags)(path, flags); }

/* A driver in another link-map namespace uses another C library, so the internal threads must not call it. */
static __attribute__((noinline)) dlmopen_function run_dlmopen_hook(Lmid_t namespace, const char *path, int flags) {
  static bool is_logged;
  if (namespace == LM_ID_BASE)
    run_dlopen_hook(path, flags);
  else if (path && is_driver_path(path) && sw_driver_is_installed() && !ATOMIC_EXCHANGE(is_logged, true))
    sw_log_line_with_fallback("stallwatch: not monitoring the driver calls of %q: the job opens it with dlmopen", path);
  return (dlmopen_function)dlsym(RTLD_NEXT, "dlmopen");
}

EXPORT void *dlmopen(Lmid_t namespace, const char *path, int flags) {
  return run_dlmopen_hook(namespace, path, flags)(namespace, path, flags);
}

#endif
