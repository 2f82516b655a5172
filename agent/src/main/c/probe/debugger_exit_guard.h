#ifndef SW_DEBUGGER_EXIT_GUARD_H
#define SW_DEBUGGER_EXIT_GUARD_H

/* Makes exit() wait for a `stallwatch inspect` in progress. Call after the driver is initialized. */
void sw_install_debugger_exit_guard(void);

#endif
