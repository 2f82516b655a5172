/*
 * host_phases STEP...: runs a kernel, and then each STEP on the main thread: "sleep:MS", "compute:MS",
 * "write:MS", "kernel" or "hang".
 */
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "job.h"

static long get_monotonic_ms(void) {
  struct timespec timestamp;
  clock_gettime(CLOCK_MONOTONIC, &timestamp);
  return timestamp.tv_sec * 1000 + timestamp.tv_nsec / 1000000;
}

int main(int argc, char **argv) {
  static char block[1 << 18];
  static volatile double sum;
  job_start();
  job_run_spin_kernel(1);
  for (int i = 1; i < argc; i++) {
    const char *step = argv[i], *duration_text = strchr(step, ':');
    int descriptor = open("/dev/null", O_WRONLY);
    printf("%s\n", step), fflush(stdout);
    if (*step == 'k') job_run_spin_kernel(1);
    while (*step == 'h') pause();
    for (long deadline_ms = get_monotonic_ms() + (duration_text ? atol(duration_text + 1) : 0);
         get_monotonic_ms() < deadline_ms;) {
      if (*step == 'w' && write(descriptor, block, sizeof block) < 0) return 2;
      for (int n = 1; *step == 'c' && n < 1000000; n++) sum += 1.0 / n;
      if (*step != 'c') usleep(50000);
    }
    close(descriptor);
  }
  return 0;
}
