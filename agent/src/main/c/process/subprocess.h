#ifndef SW_SUBPROCESS_H
#define SW_SUBPROCESS_H

#include <sys/types.h>

#include "util/base.h"

struct sw_subprocess {
  char **argv, **environment;
  const char *working_directory; /* NULL for the current directory */
  int64_t timeout_ns;            /* the subprocess is killed after this time */
  void *output;                  /* receives stdout, truncated to `size` bytes */
  size_t size, received_bytes;

  /*
   * Set for a subprocess that runs concurrently with the job. That subprocess inherits no descriptors, has its own
   * process group, also writes stderr to `output`, and where Linux allows is not a descendant of the job. The calling
   * thread runs this callback with the pid of an `ancestor` of the program that exits together with it.
   */
  void (*on_background_start)(pid_t ancestor, bool is_child_of_job);
  pid_t process_group; /* nonzero while a background subprocess runs */
};

enum { SW_SUBPROCESS_NOT_STARTED = -1, SW_SUBPROCESS_TIMED_OUT = -2 };

/*
 * Runs `subprocess` and waits for it. The job receives no SIGCHLD, no child to reap and no descriptor. Returns the
 * exit code as a shell reports it, SW_SUBPROCESS_NOT_STARTED or SW_SUBPROCESS_TIMED_OUT.
 */
int sw_run_subprocess(struct sw_subprocess *subprocess);

/*
 * If this process is a child subreaper, makes that visible to its descendants, whose subprocesses then are not
 * reparented to it. Preserves errno. Signal-safe.
 */
void sw_publish_subreaper_attribute(void);

#endif
