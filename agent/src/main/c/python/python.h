#ifndef SW_PYTHON_H
#define SW_PYTHON_H

#include "hook/driver.h"

/* These functions do nothing in a program that is not linked to CPython. */
void sw_detect_python(void);

/* Wraps the probe of `binding`, so that sw_terminate_python can interrupt a thread that is blocked in the call. */
void sw_make_call_interruptible(struct sw_binding *binding);

/*
 * Makes the interpreter exit with `exit_code`. Returns only if it does not, after flushing its files and running
 * atexit.
 */
void sw_terminate_python(int exit_code, void (*flush_streams)(void));

#endif
