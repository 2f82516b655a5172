/* The thread that serves the watchdog's requests and, without a JVM, calls exit(). Not signal-safe. */
#include "startup/exit_thread.h"

#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>

#include "process/crash_handler.h"
#include "process/shutdown_state.h"
#include "python/python.h"
#include "watchdog/reporter_client.h"

extern FILE *_IO_list_all; /* glibc's list of open streams */

/* A thread that is blocked on input holds its stream's lock, so locking is disabled for such streams before fflush. */
static void flush_streams(void) {
  for (FILE *stream = _IO_list_all; stream; stream = stream->_chain) {
    if (!ftrylockfile(stream))
      funlockfile(stream);
    else if (__freading(stream))
      __fsetlocking(stream, FSETLOCKING_BYCALLER);
  }
  fflush(NULL);
}

void *sw_run_exit_thread(void *unused) {
  sw_serve_reporter_requests();
  int code = LOAD_RELAXED(sw_record->header.termination_code);
  if (code) sw_terminate_python(code, flush_streams);
  sw_shutdown_enter_phase(SW_PHASE_EXITING);
  if (code) sw_convert_crashes_to_exit(NULL);
  flush_streams();
  exit(code);
  return unused;
}
