#ifndef SW_RECORD_CLEANUP_H
#define SW_RECORD_CLEANUP_H

#include <sys/types.h>

#include "util/base.h"

/* True if `pid` is a child that runs this process's executable, and neither handles nor ignores `signal`. */
bool sw_is_worker_without_handler(pid_t pid, int signal);

/* Call after signaling such a worker. Removes its record if it has no incident and the signal is terminating it. */
void sw_remove_worker_record(pid_t pid);

/* Removes the record that this process had before it called exec, if that record has no incident. */
void sw_remove_record_from_before_exec(void);

#endif
