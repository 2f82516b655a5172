#ifndef SW_CRASH_HANDLER_H
#define SW_CRASH_HANDLER_H

#include <signal.h>

#include "util/base.h"

/*
 * If `enabled`, wraps SIGABRT, and each of SIGSEGV, SIGBUS, SIGILL and SIGFPE that has no handler. Otherwise unwraps
 * them.
 */
void sw_set_crash_handlers(bool enabled);

/*
 * Declares that abort() calls sw_prepare_abort. An ignored SIGABRT is then wrapped only by that function, because a
 * handler interrupts system calls, and exec does not preserve it as it does SIG_IGN.
 */
void sw_set_abort_interposed(void);

/* Call before abort(), which terminates the process even if SIGABRT is ignored. Signal-safe. */
void sw_prepare_abort(void);

bool sw_is_crash_signal(int signal);

/* Call before the job raises `signal`, as a crash handler does after printing its stack trace. Signal-safe. */
void sw_handle_raised_signal(int signal);

/*
 * The crash handler replaces an `action` that resets a crash signal to its default. A runtime's handler does that
 * reset before it prints a stack trace, so a crash on a second thread would otherwise be unreported.
 */
bool sw_must_replace_crash_action(int signal, const struct sigaction *action);
void sw_replace_crash_action(int signal, struct sigaction action);

/* Reports a JVM crash, if one is the cause of the exit in progress. Signal-safe. */
void sw_report_jvm_crash_at_exit(void);

/*
 * During a termination by Stallwatch, the job's threads run concurrently with its destructors, and may crash. After
 * this call, a crash runs `callback`, unless that is NULL, and exits with the termination's exit code.
 */
void sw_convert_crashes_to_exit(void (*callback)(void));

/* Sampler thread: detects that the job's SIGABRT handler has left abort() by longjmp. */
void sw_detect_abort_recovery(void);

#endif
