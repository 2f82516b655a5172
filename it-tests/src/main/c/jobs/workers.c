/*
 * workers COUNT COMMAND...: a launcher modeled on torchrun. Calls cuInit, and starts COUNT workers with RANK and
 * WORLD_SIZE set. If a worker fails, kills the other workers after KILL_DELAY_SECONDS and exits with code 1.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda-api.h"

enum { MAX_WORKER_COUNT = 256, KILL_DELAY_SECONDS = 2 };

int main(int argc, char **argv) {
  pid_t worker_pids[MAX_WORKER_COUNT];
  int world_size = argc > 2 ? atoi(argv[1]) : 0, status = 0;
  if (world_size < 1 || world_size > MAX_WORKER_COUNT || cuInit(0)) return 2;
  setenv("WORLD_SIZE", argv[1], 1);
  for (int rank = 0; rank < world_size; rank++) {
    char rank_text[16];
    snprintf(rank_text, sizeof rank_text, "%d", rank);
    setenv("RANK", rank_text, 1);
    if ((worker_pids[rank] = fork()) < 0) return 2;
    if (!worker_pids[rank]) execvp(argv[2], argv + 2), _exit(127);
  }
  for (pid_t exited_pid; !status && (exited_pid = wait(&status)) > 0;)
    for (int rank = 0; rank < world_size; rank++)
      if (worker_pids[rank] == exited_pid) worker_pids[rank] = 0;
  if (!status) return 0;
  sleep(KILL_DELAY_SECONDS);
  for (int rank = 0; rank < world_size; rank++)
    if (worker_pids[rank]) kill(worker_pids[rank], SIGKILL);
  while (wait(NULL) > 0) continue;
  return 1;
}
