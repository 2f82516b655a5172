/*
 * ranks FAILURE_MODE CULPRIT: one rank of a job that alternates computation and all-reduce. In the fourth step, rank
 * CULPRIT injects FAILURE_MODE: hang, other (a mismatched collective), die (SIGKILL), kernel (a stalled kernel),
 * fault, slow (a delayed arrival) or none.
 *
 * With WITH_MPI defined, the collectives are MPI calls. Otherwise RANK gives the rank, and a collective is a kernel
 * with an NCCL name that runs for as long as a real collective would wait.
 */
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "job.h"

enum { STEP_COUNT = 6, FAILURE_STEP = 3, STALL_MS = 25000, STRAGGLER_DELAY_MS = 3000 };

#ifdef WITH_MPI
#include <mpi.h>

static int initialize_rank(void) {
  int rank;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

static void run_all_reduce(int duration_ms) {
  MPI_Allreduce(MPI_IN_PLACE, &duration_ms, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}
static void run_mismatched_collective(void) { MPI_Barrier(MPI_COMM_WORLD); }
static void finalize_rank(void) { MPI_Finalize(); }
#else
static int initialize_rank(void) { return atoi(getenv("RANK") ? getenv("RANK") : getenv("SLURM_PROCID")); }
static void run_all_reduce(int duration_ms) { job_launch("ncclDevKernel_AllReduce", duration_ms), job_synchronize(); }
static void run_mismatched_collective(void) { job_launch("ncclDevKernel_Broadcast", STALL_MS), job_synchronize(); }
static void finalize_rank(void) {}
#endif

/* Blocks reading a pipe that no thread writes to. */
__attribute__((noinline)) static void read_next_batch(void) {
  int pipe_descriptors[2];
  char batch;
  if (pipe(pipe_descriptors) || read(pipe_descriptors[0], &batch, 1) < 0) exit(2);
}

static void inject_failure(const char *failure_mode) {
  if (!strcmp(failure_mode, "hang")) read_next_batch();
  if (!strcmp(failure_mode, "other")) run_mismatched_collective();
  if (!strcmp(failure_mode, "die")) raise(SIGKILL);
  if (!strcmp(failure_mode, "kernel")) job_run_spin_kernel(STALL_MS);
  if (!strcmp(failure_mode, "fault") && job_trigger_fault()) exit(1);
  if (!strcmp(failure_mode, "slow")) usleep(STRAGGLER_DELAY_MS * 1000);
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  const char *failure_mode = argv[1];
  alarm(120);
  bool is_culprit = initialize_rank() == atoi(argv[2]);
  int wait_ms = !strcmp(failure_mode, "none")  ? 0
                : strcmp(failure_mode, "slow") ? STALL_MS
                : is_culprit                   ? 0
                                               : STRAGGLER_DELAY_MS;
  job_start();
  for (int step = 0; step < STEP_COUNT; step++) {
    job_run_spin_kernel(1);
    if (step == FAILURE_STEP) {
      puts("ready"), fflush(stdout);
      if (is_culprit) inject_failure(failure_mode);
    }
    run_all_reduce(step == FAILURE_STEP ? wait_ms : 0);
  }
  finalize_rank();
  puts("done");
  return 0;
}
