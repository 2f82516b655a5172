/* mpi-sum KERNEL_MS: the last rank waits for a kernel of KERNEL_MS, and then all ranks join an MPI_Reduce. */
#include <mpi.h>

#include "jobs/job.h"

int main(int argc, char **argv) {
  int rank, world_size, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world_size);
  job_start();
  int summand = rank + 1 + job_run_spin_kernel(rank == world_size - 1 ? atoll(argv[1]) : 1);
  MPI_Reduce(&summand, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  if (!rank) printf("sum %d\n", sum);
  return MPI_Finalize();
}
