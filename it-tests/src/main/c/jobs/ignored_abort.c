/*
 * ignored_abort signal|abort|assert: a GPU job that ignores SIGABRT.
 *   signal  exits with 0 if a child inherits SIG_IGN, and the child's SIGABRT does not interrupt poll()
 *   abort   calls abort()
 *   assert  fails an assertion
 */
#include <assert.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "job.h"

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  signal(SIGABRT, SIG_IGN);
  job_start();
  if (!strcmp(argv[1], "abort")) abort();
  assert(!strcmp(argv[1], "signal"));
  FILE *child = popen("sleep 0.2; kill -ABRT $PPID; sleep 0.1; kill -ABRT $$", "r");
  return poll(&(struct pollfd){.fd = fileno(child), .events = POLLIN}, 1, -1) != 1 || pclose(child);
}
