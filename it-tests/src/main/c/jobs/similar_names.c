/* similar_names [healthy]: reads from an empty pipe in a function that is named like a Fortran MPI routine. */
#include <unistd.h>

#include "job.h"

int mpi_setup_(int descriptor);

__attribute__((noinline)) int mpi_setup_(int descriptor) {
  char byte;
  return read(descriptor, &byte, 1) == 1 ? 0 : 2;
}

int main(int argc, char **argv) {
  int descriptors[2];
  (void)argv;
  job_start();
  job_run_spin_kernel(1);
  if (pipe(descriptors) || (argc > 1 && write(descriptors[1], "x", 1) != 1)) return 2;
  return mpi_setup_(descriptors[0]);
}
