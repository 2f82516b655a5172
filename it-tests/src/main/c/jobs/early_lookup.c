/*
 * early_lookup pointer|mixed|linked|idle: obtains cuInit with dlsym before the preloaded core's constructor runs.
 *   pointer  calls only that pointer
 *   mixed    calls that pointer, and then runs a kernel through linked functions
 *   linked   runs a kernel through linked functions only
 *   idle     does not initialize the driver
 */
#include <dlfcn.h>
#include <string.h>

#include "job.h"

static __typeof__(cuInit) *initialize_driver;

static void look_up_function(void) { initialize_driver = dlsym(RTLD_DEFAULT, "cuInit"); }
__attribute__((used, section(".preinit_array"))) static void (*const early_constructor)(void) = look_up_function;

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  if (!strcmp(argv[1], "idle")) return 0;
  if (strcmp(argv[1], "linked") && initialize_driver(0)) return 1;
  if (!strcmp(argv[1], "pointer")) return 0;
  job_start();
  return job_run_spin_kernel(1);
}
