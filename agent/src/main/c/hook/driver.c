/*
 * Finds each loaded copy of the CUDA driver and redirects its monitored symbols to wrappers. Runs in premain and after
 * a library is loaded; not signal-safe. The wrappers run on the job's threads.
 */
#include "hook/driver.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "hook/elf_symbols.h"
#include "hook/unknown_versions.h"
#include "record/record.h"
#include "util/files.h"
#include "util/stderr_logger.h"

#define SONAME "libcuda.so.1"

enum { NARROW_WRAPPER_COUNT = 768, WIDE_WRAPPER_COUNT = 64 }; /* sufficient for two copies of the driver */

static struct sw_binding bindings[NARROW_WRAPPER_COUNT + WIDE_WRAPPER_COUNT];
static int used_wrapper_counts[2]; /* indexed by binding.wide */

/*
 * A wrapper forwards 8 or 14 machine words, regardless of the function's signature: the 64-bit ABIs ignore surplus
 * arguments. A function with a floating-point parameter therefore cannot be monitored.
 */
// clang-format off
#define WORDS8 sw_word a, sw_word b, sw_word c, sw_word d, sw_word e, sw_word f, sw_word g, sw_word h
#define WORDS14 WORDS8, sw_word i, sw_word j, sw_word k, sw_word l, sw_word m, sw_word n
#define CALL_PROBE(id, ...) { return bindings[id].probe(&bindings[id], (sw_word[]){__VA_ARGS__}, __builtin_return_address(0)); }
#define NARROW_WRAPPER(id) static int wrapper##id(WORDS8) CALL_PROBE(id, a, b, c, d, e, f, g, h)
#define WIDE_WRAPPER(id) static int wrapper##id(WORDS14) CALL_PROBE(id, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
#define WRAPPER_ADDRESS(id) (uintptr_t)wrapper##id,
/* These macros concatenate hexadecimal digits, to apply F to each number from 0x000 to 0x33f. */
#define X16(F, p) F(p##0) F(p##1) F(p##2) F(p##3) F(p##4) F(p##5) F(p##6) F(p##7) \
                  F(p##8) F(p##9) F(p##a) F(p##b) F(p##c) F(p##d) F(p##e) F(p##f)
#define X64(F, p, a, b, c, d) X16(F, p##a) X16(F, p##b) X16(F, p##c) X16(F, p##d)
#define X256(F, p) X64(F, p, 0, 1, 2, 3) X64(F, p, 4, 5, 6, 7) X64(F, p, 8, 9, a, b) X64(F, p, c, d, e, f)
#define FOR_EACH_WRAPPER(NARROW_F, WIDE_F) X256(NARROW_F, 0x0) X256(NARROW_F, 0x1) X256(NARROW_F, 0x2) X64(WIDE_F, 0x3, 0, 1, 2, 3)
FOR_EACH_WRAPPER(NARROW_WRAPPER, WIDE_WRAPPER)
static const uintptr_t wrappers[NARROW_WRAPPER_COUNT + WIDE_WRAPPER_COUNT] = {FOR_EACH_WRAPPER(WRAPPER_ADDRESS, WRAPPER_ADDRESS)};
// clang-format on

static struct driver_copy {
  struct sw_driver driver;
  struct sw_elf_object object; /* its path is valid only during wrap_driver */
  void *handle;
  bool failed;
  bool was_preloaded;    /* loaded before sw_install_driver_hooks, and not yet checked by sw_finish_driver_startup */
  bool awaits_rebinding; /* is_fully_wrapped becomes true once the imports have been rewritten */
  bool may_be_bypassed;  /* the job may hold unwrapped pointers, and sw_check_driver_initialization has not run */
} driver_copies[8];

static void (*choose_probe)(struct sw_binding *);
static int copy_count;
static bool has_unwrapped_copy; /* a copy of the driver could not be wrapped */
static bool is_installed, defers_rebinding, needs_rebinding;
static pid_t installer_pid;

/* How the driver copies that the current scan finds were loaded. */
static enum { LOADED_BEFORE_INSTALL, LOADED_AS_DEFAULT, LOADED_BY_DLOPEN_HOOK, LOADED_BY_JOB } load_origin;
static uint64_t scanned_object_count;
/*
 * The core's dlopen calls re-enter rescan_objects() with this mutex held. An error-checking mutex then fails instead
 * of deadlocking.
 */
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static void load_functions(struct sw_driver *driver, void *handle) {
#define LOAD(name) *(void **)&driver->name = dlsym(handle, #name)
  LOAD(cuCtxGetCurrent);
  LOAD(cuCtxGetDevice);
  LOAD(cuDriverGetVersion);
  LOAD(cuDeviceGetName);
  LOAD(cuDeviceGetUuid);
  LOAD(cuDeviceGetUuid_v2);
  LOAD(cuDeviceGetAttribute);
  LOAD(cuFuncGetName);
  LOAD(cuKernelGetName);
  LOAD(cuStreamIsCapturing);
  LOAD(cuLogsRegisterCallback);
  LOAD(cuCheckpointProcessGetState);
  LOAD(cuMemGetInfo_v2);
  LOAD(cuStreamGetCtx);
  LOAD(cuStreamGetGreenCtx);
  LOAD(cuEventCreate);
  LOAD(cuEventRecord);
  LOAD(cuEventQuery);
  LOAD(cuEventDestroy_v2);
  LOAD(cuThreadExchangeStreamCaptureMode);
  LOAD(cuGraphGetNodes);
  LOAD(cuGraphNodeGetType);
  LOAD(cuGraphKernelNodeGetParams_v2);
  LOAD(cuGraphChildGraphNodeGetGraph);
}

enum symbol_match { UNKNOWN_CALL, UNKNOWN_VERSION, KNOWN_VERSION };

/* Looks up a `symbol` such as cuMemcpyDtoH_v2_ptds in the call table. Initializes `binding` for KNOWN_VERSION. */
static enum symbol_match match_symbol(const char *symbol, struct sw_binding *binding, struct driver_copy *driver_copy) {
  size_t length = strcspn(symbol, "_");
  const char *suffix = symbol + length;
  int version = 1;
  if (!strncmp(suffix, "_v", 2) && suffix[2]) version = suffix[2] - '0', suffix += 3;
  bool per_thread = !strcmp(suffix, "_ptsz") || !strcmp(suffix, "_ptds");
  if ((*suffix && !per_thread) || length >= sizeof sw_settings.calls->name) return UNKNOWN_CALL;
  for (int i = 0; i < sw_settings.call_count; i++) {
    const struct sw_call *call = &sw_settings.calls[i];
    if (call->name[length] || memcmp(call->name, symbol, length)) continue;
    if (version > call->max_version) {
      driver_copy->driver.has_unknown_destructor |= sw_may_destroy_context(call->effect);
      return UNKNOWN_VERSION;
    }
    *binding = (struct sw_binding){.call = (uint16_t)i,
                                   .effect = call->effect,
                                   .group = call->group,
                                   .version = (uint8_t)version,
                                   .stream_arg = version > 1 ? call->stream_arg2 : call->stream_arg,
                                   .wide = call->wide,
                                   .per_thread = per_thread};
    return KNOWN_VERSION;
  }
  return UNKNOWN_CALL;
}

static uintptr_t bind_export(const char *symbol, uintptr_t real_address, void *context) {
  struct driver_copy *driver_copy = context;
  struct sw_binding binding;
  enum symbol_match match = match_symbol(symbol, &binding, driver_copy);
  /* The job's threads may be looking up symbols in a copy that it has loaded itself. */
  if (match == UNKNOWN_VERSION)
    sw_register_unknown_version(load_origin == LOADED_BY_JOB ? NULL : &driver_copy->object, symbol, real_address);
  if (match != KNOWN_VERSION) return real_address;
  if (used_wrapper_counts[binding.wide] == (binding.wide ? WIDE_WRAPPER_COUNT : NARROW_WRAPPER_COUNT))
    return driver_copy->failed = true, real_address;
  int id = used_wrapper_counts[binding.wide] + (binding.wide ? NARROW_WRAPPER_COUNT : 0);
  binding.real_address = real_address;
  choose_probe(&binding);
  binding.driver = &driver_copy->driver;
  bindings[id] = binding;
  STORE_RELEASE(used_wrapper_counts[binding.wide], used_wrapper_counts[binding.wide] + 1);
  return wrappers[id];
}

/* Verifies that dlsym now resolves `symbol` to its wrapper. */
static uintptr_t check_export(const char *symbol, uintptr_t address, void *context) {
  struct driver_copy *driver_copy = context;
  if (match_symbol(symbol, &(struct sw_binding){0}, driver_copy) == KNOWN_VERSION &&
      (uintptr_t)dlsym(driver_copy->handle, symbol) != address)
    driver_copy->failed = true;
  return address;
}

uintptr_t sw_find_wrapper(uintptr_t real_address) {
  for (int wide = 0; wide < 2; wide++)
    for (int id = wide * NARROW_WRAPPER_COUNT, end = id + LOAD_ACQUIRE(used_wrapper_counts[wide]); id < end; id++)
      if (bindings[id].real_address == real_address) return wrappers[id];
  sw_log_if_unknown_version(real_address);
  return real_address;
}

static uintptr_t rebind_symbol(const char *symbol, uintptr_t address, void *unused) {
  (void)unused;
  return strncmp(symbol, "cu", 2) ? address : sw_find_wrapper(address);
}

static void log_wrap_failure(const char *path, const char *reason) {
  STORE_RELAXED(has_unwrapped_copy, true);
  sw_log_line_with_fallback(
      "stallwatch: not monitoring the driver calls of %q: %s. JCuda calls are still monitored; "
      "set probes=jcuda to monitor only those",
      path, reason);
}

static bool rebind_imports(const struct sw_elf_object *object, void *handle) {
  (void)handle;
  if (!sw_redirect_imports(object, rebind_symbol, NULL))
    log_wrap_failure(object->path, "its imports cannot be rewritten");
  return false;
}

static bool is_new_driver(const struct sw_elf_object *object) {
  for (int i = 0; i < copy_count; i++)
    if (driver_copies[i].object.base == object->base) return false;
  return !strcmp(sw_get_soname(object), SONAME) || !strcmp(sw_get_base_name(object->path), SONAME);
}

static bool wrap_driver(const struct sw_elf_object *object, void *handle) {
  if (copy_count == ARRAY_LENGTH(driver_copies)) {
    if (!LOAD_RELAXED(has_unwrapped_copy))
      log_wrap_failure(object->path, "the process has loaded too many copies of the driver");
    return false;
  }
  struct driver_copy *driver_copy = &driver_copies[copy_count];
  *driver_copy =
      (struct driver_copy){.object = *object, .handle = handle, .was_preloaded = load_origin == LOADED_BEFORE_INSTALL};
  load_functions(&driver_copy->driver, handle);
  STORE_RELEASE(copy_count, copy_count + 1);
  if (load_origin == LOADED_AS_DEFAULT && !sw_clear_soname(object)) driver_copy->failed = true;
  if (!sw_redirect_exports(object, bind_export, driver_copy) ||
      !sw_redirect_exports(object, check_export, driver_copy) || driver_copy->failed)
    log_wrap_failure(object->path, "its symbol table cannot be rewritten");
  else if (load_origin == LOADED_BY_JOB)
    sw_log_line_with_fallback(
        "stallwatch: the job loaded its own driver library, %q: it is monitored from now on, "
        "without markers, and calls bound earlier may not be monitored",
        object->path);
  else if (defers_rebinding && driver_copy->was_preloaded)
    driver_copy->awaits_rebinding = true;
  else
    STORE_RELAXED(driver_copy->driver.is_fully_wrapped, true);
  if (load_origin == LOADED_AS_DEFAULT) return true;
  if (defers_rebinding)
    needs_rebinding = true;
  else
    sw_visit_loaded_objects(NULL, rebind_imports);
  return true;
}

/*
 * Loads the default driver, so that it is wrapped before the job binds to it. It is opened by path and its SONAME is
 * cleared, so it satisfies no lookup by name: the job's own library search still selects the file that the job uses.
 */
static void open_default_driver(void) {
  char path[PATH_MAX] = "";
  struct link_map *map;
  void *handle = dlopen(SONAME, RTLD_LAZY);
  if (!handle) return;
  if (!dlinfo(handle, RTLD_DI_LINKMAP, &map)) sw_copy_string(path, sizeof path, map->l_name);
  dlclose(handle);
  if (!*path || !(handle = dlopen(path, RTLD_LAZY))) return;
  load_origin = LOADED_AS_DEFAULT;
  sw_visit_loaded_objects(is_new_driver, wrap_driver);
  dlclose(handle);
}

void sw_install_driver_hooks(void (*probe_selector)(struct sw_binding *)) {
  pthread_mutex_lock(&lock);
  choose_probe = probe_selector;
  sw_visit_loaded_objects(is_new_driver, wrap_driver);
  if (!copy_count) open_default_driver();
  STORE_RELAXED(installer_pid, getpid());
  STORE_RELEASE(is_installed, true);
  dlerror();
  pthread_mutex_unlock(&lock);
}

void sw_defer_import_rebinding(void) { defers_rebinding = true; }

/* A wrapped cuInit creates the record. cuCtxGetCurrent fails before cuInit, and initializes nothing. */
static bool was_initialized_unmonitored(const struct sw_driver *driver) {
  return !sw_record && driver->cuCtxGetCurrent && !driver->cuCtxGetCurrent(&(sw_word){0});
}

static void handle_unmonitored_initialization(struct driver_copy *driver_copy) {
  struct link_map *map;
  STORE_RELAXED(driver_copy->driver.is_fully_wrapped, false);
  sw_log_line_with_fallback(
      "stallwatch: the job initialized the driver %q before monitoring began: calls through function pointers that "
      "it obtained earlier are not monitored, and markers are off",
      dlinfo(driver_copy->handle, RTLD_DI_LINKMAP, &map) ? SONAME : map->l_name);
}

static void finish_copy(struct driver_copy *driver_copy) {
  bool is_bypassed = driver_copy->was_preloaded && was_initialized_unmonitored(&driver_copy->driver);
  if (driver_copy->was_preloaded && !is_bypassed) STORE_RELAXED(driver_copy->may_be_bypassed, true);
  if (is_bypassed) {
    handle_unmonitored_initialization(driver_copy);
  } else if (driver_copy->awaits_rebinding) {
    /* A release through an import that was not yet rewritten has not been counted. */
    for (int i = 0; i < SW_MAX_DEVICES; i++) STORE_RELAXED(driver_copy->driver.primaries[i].reference_count, 0);
    STORE_RELAXED(driver_copy->driver.is_fully_wrapped, true);
    ATOMIC_ADD(sw_hot_state.cache_epoch, 1);
  }
  driver_copy->was_preloaded = driver_copy->awaits_rebinding = false;
}

void sw_finish_driver_startup(void) {
  pthread_mutex_lock(&lock);
  if (needs_rebinding) sw_visit_loaded_objects(NULL, rebind_imports);
  defers_rebinding = needs_rebinding = false;
  for (int i = 0; i < copy_count; i++) finish_copy(&driver_copies[i]);
  dlerror();
  pthread_mutex_unlock(&lock);
}

void sw_check_driver_initialization(void) {
  if (LOAD_RELAXED(installer_pid) != getpid()) return;
  for (int i = 0; i < LOAD_ACQUIRE(copy_count); i++)
    if (ATOMIC_EXCHANGE(driver_copies[i].may_be_bypassed, false) &&
        was_initialized_unmonitored(&driver_copies[i].driver))
      handle_unmonitored_initialization(&driver_copies[i]);
}

static void rescan_objects(bool is_opened_by_hook) {
  if (!LOAD_ACQUIRE(is_installed)) return;
  uint64_t object_count = sw_get_object_load_count();
  if (object_count == LOAD_RELAXED(scanned_object_count)) return;
  /*
   * The caller may hold the loader's lock while a scan on another thread waits for that lock, so this wait has a
   * timeout.
   */
  struct timespec deadline = {.tv_sec = time(NULL) + 2};
  if (pthread_mutex_timedlock(&lock, &deadline)) return;
  load_origin = is_opened_by_hook ? LOADED_BY_DLOPEN_HOOK : LOADED_BY_JOB;
  sw_visit_loaded_objects(is_new_driver, wrap_driver);
  STORE_RELAXED(scanned_object_count, object_count);
  dlerror();
  pthread_mutex_unlock(&lock);
}

void sw_rescan_drivers(void) { rescan_objects(false); }
void sw_wrap_opened_driver(void) { rescan_objects(true); }
bool sw_driver_is_installed(void) { return LOAD_ACQUIRE(is_installed); }

static bool log_unmonitored_driver(const struct sw_elf_object *object, void *handle) {
  (void)handle;
  sw_log_line_with_fallback(
      "stallwatch: the calls of %q were not monitored: native code loaded that driver directly; "
      "put its directory first in LD_LIBRARY_PATH",
      object->path);
  return false;
}

/* Without a monitored call, no internal thread exists that could detect an unwrapped driver before the exit. */
__attribute__((destructor)) static void log_unmonitored_drivers_at_exit(void) {
  if (LOAD_RELAXED(installer_pid) != getpid() || sw_get_object_load_count() == LOAD_RELAXED(scanned_object_count) ||
      pthread_mutex_trylock(&lock))
    return;
  sw_visit_loaded_objects(is_new_driver, log_unmonitored_driver);
  pthread_mutex_unlock(&lock);
}

bool sw_driver_is_wrapped(void) { return LOAD_RELAXED(copy_count) && !LOAD_RELAXED(has_unwrapped_copy); }

struct sw_driver *sw_get_loaded_driver(void) {
  static struct sw_driver empty_driver = {.is_initialized = true}, loaded_driver;
  static struct sw_driver *cached_driver;
  static bool is_loading;
  struct sw_driver *driver = LOAD_ACQUIRE(cached_driver);
  if (driver) return driver;
  void *handle = dlopen(SONAME, RTLD_LAZY | RTLD_NOLOAD);
  if (!handle || ATOMIC_EXCHANGE(is_loading, true)) return &empty_driver;
  load_functions(&loaded_driver, handle);
  STORE_RELEASE(cached_driver, &loaded_driver);
  return &loaded_driver;
}
