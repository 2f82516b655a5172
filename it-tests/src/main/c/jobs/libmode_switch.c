/*
 * Benchmark library that switches one process between baseline and monitored steps, because the variance between two
 * processes exceeds the overhead under measurement. The job is bound to the agent's wrappers, so the baseline mode
 * overwrites the entry of each wrapper with a jump to the driver's function. x86-64 only; not thread-safe.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <jni.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum mode { BASELINE, MONITORED, TIMING_EVENTS, MINIMAL_MARKERS };
enum { EVENT_PAIR_COUNT = 1024 };

typedef uintptr_t machine_word;
typedef int (*driver_function)();

struct __attribute__((packed)) jump {
  uint8_t load_r11[2];
  machine_word target;
  uint8_t jump_to_r11[3];
};

static struct wrapper {
  struct jump *entry_code, original_code;
  machine_word driver_address;
} wrappers[1024];

static size_t wrapper_count;
static driver_function create_event, record_event, launch_kernel, launch_kernel_ex;

static void exit_unless(bool condition, const char *message) {
  if (!condition) fprintf(stderr, "mode_switch: %s\n", message), exit(2);
}

/* Finds the wrappers by comparing each symbol's address in the driver's file with the address that dlsym returns. */
static void find_wrappers(void) {
  struct link_map *link_map;
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
  exit_unless(driver && !dlinfo(driver, RTLD_DI_LINKMAP, &link_map), "no driver");
  int descriptor = open(link_map->l_name, O_RDONLY);
  const char *file_bytes = mmap(NULL, (size_t)lseek(descriptor, 0, SEEK_END), PROT_READ, MAP_PRIVATE, descriptor, 0);
  exit_unless(file_bytes != MAP_FAILED, "the driver's file cannot be read");
  const Elf64_Shdr *sections = (void *)(file_bytes + ((Elf64_Ehdr *)file_bytes)->e_shoff), *symbol_section = sections;
  while (symbol_section->sh_type != SHT_DYNSYM) symbol_section++;
  for (size_t i = 0; i < symbol_section->sh_size / sizeof(Elf64_Sym); i++) {
    const Elf64_Sym *symbol = (Elf64_Sym *)(file_bytes + symbol_section->sh_offset) + i;
    const char *name = file_bytes + sections[symbol_section->sh_link].sh_offset + symbol->st_name;
    machine_word driver_address = link_map->l_addr + symbol->st_value,
                 bound_address = (machine_word)dlsym(driver, name);
    if (!symbol->st_shndx || strncmp(name, "cu", 2) || bound_address == driver_address) continue;
    exit_unless(!mprotect((void *)(bound_address & -4096), 8192, PROT_READ | PROT_WRITE | PROT_EXEC),
                "no writable code");
    wrappers[wrapper_count++] = (struct wrapper){(void *)bound_address, *(struct jump *)bound_address, driver_address};
    if (!strcmp(name, "cuEventCreate")) create_event = (driver_function)driver_address;
    if (!strcmp(name, "cuEventRecord")) record_event = (driver_function)driver_address;
    if (!strcmp(name, "cuLaunchKernel")) launch_kernel = (driver_function)driver_address;
    if (!strcmp(name, "cuLaunchKernelEx")) launch_kernel_ex = (driver_function)driver_address;
  }
  exit_unless(wrapper_count, "the agent is not there");
}

/* Implements xpu_timer's method: one timing event before each launch and one after. */
static void record_timing_event(machine_word stream) {
  static machine_word events[2 * EVENT_PAIR_COUNT];
  static size_t next_index;
  machine_word *event = &events[next_index++ % (2 * EVENT_PAIR_COUNT)];
  exit_unless((*event || !create_event(event, 0)) && !record_event(*event, stream), "an event failed");
}

/*
 * Implements the minimal marker-based monitor: reads the clock at each launch, and records an event every 16th launch.
 */
static void record_marker(machine_word stream) {
  static machine_word event;
  static size_t launch_count;
  struct timespec timestamp;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &timestamp);
  if (++launch_count % 16 == 0)
    exit_unless((event || !create_event(&event, 2)) && !record_event(event, stream), "an event failed");
}

static enum mode current_mode;

static void record_before_launch(machine_word stream) {
  if (current_mode == TIMING_EVENTS) record_timing_event(stream);
}

static int record_after_launch(machine_word stream, int result) {
  (current_mode == TIMING_EVENTS ? record_timing_event : record_marker)(stream);
  return result;
}

static int launch_with_events(machine_word kernel, machine_word grid_x, machine_word grid_y, machine_word grid_z,
                              machine_word block_x, machine_word block_y, machine_word block_z,
                              machine_word shared_bytes, machine_word stream, machine_word parameters,
                              machine_word extra) {
  record_before_launch(stream);
  return record_after_launch(stream, launch_kernel(kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                                   shared_bytes, stream, parameters, extra));
}

static int launch_ex_with_events(const machine_word *config, machine_word kernel, machine_word parameters,
                                 machine_word extra) {
  machine_word stream = config[4]; /* hStream follows seven 32-bit fields */
  record_before_launch(stream);
  return record_after_launch(stream, launch_kernel_ex(config, kernel, parameters, extra));
}

/* Patches all wrappers for `mode`. No other thread may call the driver concurrently. */
void set_instrumentation_mode(enum mode mode) {
  if (!wrapper_count) find_wrappers();
  current_mode = mode;
  for (struct wrapper *wrapper = wrappers; wrapper < wrappers + wrapper_count; wrapper++) {
    machine_word target = wrapper->driver_address;
    if (mode > MONITORED && target == (machine_word)launch_kernel) target = (machine_word)launch_with_events;
    if (mode > MONITORED && target == (machine_word)launch_kernel_ex) target = (machine_word)launch_ex_with_events;
    *wrapper->entry_code =
        mode == MONITORED ? wrapper->original_code : (struct jump){{0x49, 0xbb}, target, {0x41, 0xff, 0xe3}};
  }
}

JNIEXPORT void JNICALL Java_io_stallwatch_jobs_Timings_setInstrumentationMode(JNIEnv *env, jclass type, jint mode) {
  (void)env, (void)type;
  set_instrumentation_mode((enum mode)mode);
}
