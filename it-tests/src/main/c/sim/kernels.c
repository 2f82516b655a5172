/* SIMULATED DRIVER, for tests only: modules, kernels and launches. */
#include <pthread.h>
#include <time.h>

#include "api.h"

#define LAUNCH_DIMENSIONS                                                                                  \
  unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, \
      unsigned shared_bytes

/* A faulting kernel appears to run for FAULT_DELAY_MS, during which queries of earlier events still succeed. */
enum { FAULT_DELAY_MS = 20 };

struct launch_config {
  unsigned grid[3], block[3], shared_bytes;
  void *stream;
};

/* Loads a module, which is represented by a copy of its PTX text. */
static int load_module(char **module, const char *image) {
  for (time_t deadline = clock() + get_env_int("SIM_JIT", 0) * (CLOCKS_PER_SEC / 1000); clock() < deadline;) continue;
  if (get_env_int("SIM_LOAD", 0))
    return log_error(get_env_int("SIM_LOAD", 0), "No device code available for GPU ISA 90 (simulated)");
  *module = strdup(image);
  return get_env_int("SIM_LAZY", 0) ? engine_wait_context(current_context) : 0;
}

API cuModuleLoadData(char **module, const char *image) {
  BEGIN_CONTEXT_CALL;
  return load_module(module, image);
}

API cuLibraryLoadData(char **library, const char *image) {
  BEGIN_CONTEXT_CALL;
  return load_module(library, image);
}

API cuModuleLoad(char **module, const char *path) {
  BEGIN_CONTEXT_CALL;
  FILE *file = fopen(path, "re");
  if (!file) return 301;
  char *image = NULL;
  int result = getdelim(&image, &(size_t){0}, 0, file) < 0 ? 200 : load_module(module, image);
  free(image);
  fclose(file);
  return result;
}

API cuModuleUnload(void) { return current_context ? engine_wait_context(current_context) : 201; }

static int get_kernel_kind(const char *name) {
  static const struct {
    const char *name_substring;
    int kind;
  } kinds[] = {{"omp", KERNEL_OPENMP_REGION},
               {"spin", KERNEL_SPIN},
               {"relax", KERNEL_SPIN},
               {"ncclDevKernel_", KERNEL_SPIN},
               {"add_one", KERNEL_ADD},
               {"trap", KERNEL_TRAP},
               {"astray", KERNEL_ILLEGAL_ADDRESS},
               {"badwrite", KERNEL_ILLEGAL_ADDRESS},
               {"assert", KERNEL_ASSERT}};
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
    if (strstr(name, kinds[i].name_substring)) return kinds[i].kind;
  return KERNEL_EMPTY;
}

API cuModuleGetFunction(struct function **function, const char *module, const char *name) {
  BEGIN_CONTEXT_CALL;
  if (!strstr(module, name) && !strstr(name, "ncclDevKernel_"))
    return log_error(500, "Named symbol not found (simulated)");
  static pthread_mutex_t cache_mutex = PTHREAD_MUTEX_INITIALIZER;
  static struct function *function_cache;
  pthread_mutex_lock(&cache_mutex);
  struct function *entry = function_cache;
  while (entry && (entry->module != module || strcmp(entry->name, name))) entry = entry->next;
  if (!entry) {
    entry = malloc(sizeof *entry);
    *entry =
        (struct function){strdup(name), get_kernel_kind(name), !get_env_int("SIM_LAZY", 0), module, function_cache};
    function_cache = entry;
  }
  pthread_mutex_unlock(&cache_mutex);
  *function = entry;
  return 0;
}

API cuFuncGetName(const char **name, const struct function *function) {
  *name = function->name;
  return engine_get_error();
}

static struct op create_kernel_op(const struct function *function, int64_t **parameters) {
  struct op op = {.kernel = function};
  // clang-format off
  switch (function->kind) {
    case KERNEL_EMPTY: break;
    case KERNEL_SPIN: op.duration_ms = *parameters[0] / (strstr(function->name, "drill") ? 1000000 : 1); break;
    case KERNEL_ADD: op.counter = (int *)*parameters[0]; break;
    case KERNEL_TRAP: op.fault_code = get_env_int("SIM_FAULT", 719); break;
    case KERNEL_ILLEGAL_ADDRESS: op.fault_code = 700; break;
    case KERNEL_ASSERT: op.fault_code = 710; break;
    case KERNEL_OPENMP_REGION: op.duration_ms = get_env_int("SIM_REGION", 0), op.fault_code = op.duration_ms < 0 ? get_env_int("SIM_FAULT", 719) : 0; break;
  }
  // clang-format on
  if (op.fault_code) op.duration_ms = get_env_int("SIM_SHOWS", FAULT_DELAY_MS);
  return op;
}

API cuLaunchKernel(struct function *function, LAUNCH_DIMENSIONS, void *stream, int64_t **parameters) {
  static _Atomic int is_launch_blocking = -1;
  BEGIN_CONTEXT_CALL;
  if (!grid_x || !grid_y || !grid_z || block_x * block_y * block_z > 1024 || shared_bytes > 49152)
    return log_error(1, "One or more of block dimensions exceeds its maximum value (simulated)");
  if (!function->is_loaded) function->is_loaded = !engine_wait_context(current_context);
  if (is_launch_blocking < 0) is_launch_blocking = get_env_int("CUDA_LAUNCH_BLOCKING", 0);
  uint64_t id = submit_op(stream, create_kernel_op(function, parameters));
  return is_launch_blocking ? engine_wait_op(id, true) : 0;
}

API cuLaunchKernel_ptsz(struct function *function, LAUNCH_DIMENSIONS, void *stream, int64_t **parameters) {
  return cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                        stream ? stream : (void *)2, parameters);
}

API cuLaunchKernelEx(const struct launch_config *config, struct function *function, int64_t **parameters) {
  return cuLaunchKernel(function, config->grid[0], config->grid[1], config->grid[2], config->block[0], config->block[1],
                        config->block[2], config->shared_bytes, config->stream, parameters);
}

API cuLaunchHostFunc(void *stream, void (*function)(void *), void *data) {
  BEGIN_CONTEXT_CALL;
  submit_op(stream, (struct op){.function = function, .data = data});
  return 0;
}

API cuStreamAddCallback(void *stream, void (*callback)(void *, int, void *), void *data) {
  BEGIN_CONTEXT_CALL;
  submit_op(stream, (struct op){.callback = callback, .data = data, .handle = stream});
  return 0;
}

int cuStreamSynchronize(void *);
int cuStreamSynchronize_ptsz(void *);

/* Returns the addresses of the exported functions, as the real driver does. */
API cuGetProcAddress_v2(const char *name, void **address, int version, uint64_t flags) {
  (void)version;
  bool use_per_thread_stream = flags & 2;
  *address = NULL;
  if (!strcmp(name, "cuGetProcAddress")) *address = cuGetProcAddress_v2;
  if (!strcmp(name, "cuLaunchKernel")) *address = use_per_thread_stream ? cuLaunchKernel_ptsz : cuLaunchKernel;
  if (!strcmp(name, "cuStreamSynchronize"))
    *address = use_per_thread_stream ? cuStreamSynchronize_ptsz : cuStreamSynchronize;
  return *address ? 0 : 500;
}

/* Additional functions that GCC's libgomp requires. The linked image is the concatenation of the PTX inputs. */
// clang-format off
API cuLinkCreate_v2(unsigned count, void *options, void *values, char ***state) { (void)count, (void)options, (void)values; return *(*state = malloc(sizeof **state)) = strdup(""), 0; }
API cuLinkAddData_v2(char **state, int type, const char *ptx) { (void)type; return asprintf(state, "%s%s", *state, ptx) < 0; }
API cuLinkComplete(char **state, char **image) { return *image = *state, 0; }
API cuLinkDestroy(void) { return 0; }
API cuFuncGetAttribute(int *value, int attribute) { return *value = attribute == 0 ? 1024 : 32, 0; }
API cuModuleGetGlobal_v2(void **memory, size_t *size) { *memory = calloc(1, 64); if (size) *size = 4; return 0; }
// clang-format on
