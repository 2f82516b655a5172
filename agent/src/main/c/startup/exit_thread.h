#ifndef SW_EXIT_THREAD_H
#define SW_EXIT_THREAD_H

/* Thread entry point: serves the watchdog's requests in the JVM, or performs the termination if there is no JVM. */
void *sw_run_exit_thread(void *unused);

#endif
