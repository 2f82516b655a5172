#ifndef SW_SIGNALS_H
#define SW_SIGNALS_H

#include <signal.h>

#include "util/base.h"

typedef void (*sw_signal_handler)(int, siginfo_t *, void *);

/* Installs `handler` for `signal`, and saves the current disposition for sw_get_previous_signal_action. */
void sw_wrap_signal(int signal, sw_signal_handler handler);

/* Like sw_wrap_signal, with `action` as the previous disposition. */
void sw_wrap_signal_action(int signal, sw_signal_handler handler, struct sigaction action);

/*
 * Restores the previous disposition of `signal`, unless the job has since set another. This and the following
 * functions are signal-safe.
 */
void sw_unwrap_signal(int signal);

/*
 * Returns the previous disposition, or NULL if `signal` is not wrapped or `current_action` is not the core's handler.
 */
const struct sigaction *sw_get_previous_signal_action(int signal, const struct sigaction *current_action);

struct sigaction sw_get_signal_action(int signal);
bool sw_signal_is_handled(const struct sigaction *action);

/* Calls the previous handler of `signal`, unless that is SIG_DFL or SIG_IGN. */
void sw_call_previous_handler(int signal, siginfo_t *info, void *context);

/*
 * SIGTERM and SIGINT are wrapped only while an incident is open, because a job that chains its handler to the previous
 * one, as Spark does, cannot call a native handler.
 */
void sw_set_stop_signal_handlers(bool enabled);

#endif
