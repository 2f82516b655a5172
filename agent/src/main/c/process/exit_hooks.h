#ifndef SW_EXIT_HOOKS_H
#define SW_EXIT_HOOKS_H

#include "process/shutdown_state.h"

/* These functions register an exit handler that runs before all handlers registered so far, or after all later ones. */
void sw_register_first_exit_handler(void);
void sw_register_last_exit_handler(void);

/* Call when exit() begins. Waits, with a timeout, for reports in progress. */
void sw_handle_exit_start(void);

/* Like sw_handle_exit_start, for the JVM's shutdown. */
void sw_handle_jvm_shutdown(void);

/* Call after DestroyJavaVM, when the process continues without a JVM. */
void sw_handle_jvm_destruction(void);

/* Call when the process exits with `status` and runs no further handlers. Returns the exit code to use. Signal-safe. */
int sw_finalize_exit(int status);

/*
 * These functions enclose an exec call; the second takes the result of the first. The record is marked as exited but
 * is not removed, because exec can fail. Signal-safe.
 */
struct sw_shutdown_state sw_prepare_exec(void);
void sw_cancel_exec(struct sw_shutdown_state previous);

#endif
