/*
 * A program that uses no GPU and builds with any C library. Prints errno, leaks memory, and then executes its
 * arguments or exits with code 3.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* CUDA programs built with AddressSanitizer require protect_shadow_gap=0. */
const char *__asan_default_options(void) { return "protect_shadow_gap=0"; }

int main(int argc, char **argv) {
  printf("errno %d\n", errno);
  for (int i = 0; i < 10; i++)
    if (!malloc(100)) return 1;
  fflush(stdout);
  if (argc > 1) execvp(argv[1], argv + 1);
  return 3;
}
