#ifndef SW_STARTUP_MESSAGE_H
#define SW_STARTUP_MESSAGE_H

#include "util/string_buffer.h"

/* Reads which `stallwatch run` this process belongs to, if any. Call once, before the job can change its environment.
 */
void sw_startup_message_configure(void);

/*
 * Prints `line`, which ends with a newline: once for each run, or once for each process outside a run.
 * With `is_warning`, it is printed even if another process of the run has printed its line.
 */
void sw_startup_message_print(const struct sw_string_buffer *line, bool is_warning);

#endif
