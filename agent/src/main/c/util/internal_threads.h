#ifndef SW_INTERNAL_THREADS_H
#define SW_INTERNAL_THREADS_H

#include "util/base.h"

enum { SW_CLOSE_RANGE = 436, SW_CLOSE_RANGE_UNSHARE = 2 }; /* identical on all architectures */

/*
 * Starts a detached thread that runs `thread_function`. If `name` begins with "stallwatch", the thread's resource
 * usage does not count as job progress. Returns 0 or an errno value.
 */
int sw_start_thread(const char *name, void *(*thread_function)(void *));

/*
 * Gives the calling thread a private, empty descriptor table, so that it allocates no descriptor number that the job
 * expects, and the job cannot close its files. Returns false if the system does not allow unsharing.
 */
bool sw_unshare_descriptor_table(void);

/* Returns the number of running internal threads. */
int sw_get_internal_thread_count(void);

#endif
