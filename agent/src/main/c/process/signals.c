/*
 * Wraps signal handlers, and records SIGTERM and SIGINT. The handlers contain no policy and call only
 * async-signal-safe functions, which scripts/check-native verifies. Any thread.
 */
#include "process/signals.h"

#include <errno.h>

#include "watchdog/termination.h"

extern __typeof__(sigaction) __sigaction; /* bypasses the interposed sigaction, which hides the core's handlers */

static struct {
  sw_signal_handler wrapper;
  struct sigaction previous_action;
} wrapped_signals[NSIG];

struct sigaction sw_get_signal_action(int signal) {
  struct sigaction action = {0};
  __sigaction(signal, NULL, &action);
  return action;
}

bool sw_signal_is_handled(const struct sigaction *action) {
  return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

const struct sigaction *sw_get_previous_signal_action(int signal, const struct sigaction *current_action) {
  bool is_wrapped = signal > 0 && signal < NSIG && wrapped_signals[signal].wrapper &&
                    (!current_action || current_action->sa_sigaction == wrapped_signals[signal].wrapper);
  return is_wrapped ? &wrapped_signals[signal].previous_action : NULL;
}

void sw_wrap_signal(int signal, sw_signal_handler handler) {
  struct sigaction action = sw_get_signal_action(signal);
  if (action.sa_sigaction != handler) sw_wrap_signal_action(signal, handler, action);
}

void sw_wrap_signal_action(int signal, sw_signal_handler handler, struct sigaction action) {
  wrapped_signals[signal].previous_action = action;
  wrapped_signals[signal].wrapper = handler;
  if (!sw_signal_is_handled(&action)) action.sa_flags &= ~SA_RESETHAND;
  action.sa_flags |= SA_SIGINFO | (sw_signal_is_handled(&action) ? 0 : SA_RESTART);
  action.sa_sigaction = handler;
  __sigaction(signal, &action, NULL);
}

void sw_unwrap_signal(int signal) {
  struct sigaction current_action = sw_get_signal_action(signal);
  if (sw_get_previous_signal_action(signal, &current_action))
    __sigaction(signal, &wrapped_signals[signal].previous_action, NULL);
}

void sw_call_previous_handler(int signal, siginfo_t *info, void *context) {
  const struct sigaction *previous_action = &wrapped_signals[signal].previous_action;
  if (!sw_signal_is_handled(previous_action)) return;
  if (previous_action->sa_flags & SA_SIGINFO)
    previous_action->sa_sigaction(signal, info, context);
  else
    previous_action->sa_handler(signal);
}

void sw_handle_stop_signal(int signal, siginfo_t *info, void *context) {
  int saved_errno = errno;
  sw_record_stop_signal(signal);
  errno = saved_errno;
  sw_call_previous_handler(signal, info, context);
}

void sw_set_stop_signal_handlers(bool enabled) {
  static const int stop_signals[] = {SIGTERM, SIGINT};
  static bool is_enabled;
  /* A handler that has replaced the wrapper may chain to it, so wrapping that handler would recurse without end. */
  static bool is_wrapped[ARRAY_LENGTH(stop_signals)];
  if (is_enabled == enabled) return;
  is_enabled = enabled;
  for (size_t i = 0; i < ARRAY_LENGTH(stop_signals); i++) {
    struct sigaction current_action = sw_get_signal_action(stop_signals[i]);
    /* The kernel applies the default action of a stop signal without a handler, even if the JVM is unresponsive. */
    if (enabled && !is_wrapped[i] && sw_signal_is_handled(&current_action)) {
      sw_wrap_signal(stop_signals[i], sw_handle_stop_signal);
      is_wrapped[i] = true;
    } else if (!enabled && current_action.sa_sigaction == sw_handle_stop_signal) {
      sw_unwrap_signal(stop_signals[i]);
      is_wrapped[i] = false;
    }
  }
}
