#ifndef SW_WATCHDOG_H
#define SW_WATCHDOG_H

void *sw_run_watchdog_thread(void *unused);

/* Waits up to about 1 s for a complete new poll, so that the watchdog has seen all earlier events. Signal-safe. */
void sw_wait_for_watchdog_poll(void);

#endif
