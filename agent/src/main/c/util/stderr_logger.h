#ifndef SW_STDERR_LOGGER_H
#define SW_STDERR_LOGGER_H

#include "util/string_buffer.h"

/* Records which file stderr refers to. Call before the job can open files. */
void sw_record_original_stderr(void);

/* Returns false once the job has closed or redirected stderr. */
bool sw_stderr_is_original(void);

void *sw_run_logger_thread(void *unused);

/* Enqueues `length` bytes of complete lines for stderr. Never blocks: if the queue is full, the lines are dropped. */
void sw_log_bytes(const char *lines, size_t length);

/* Enqueues one line, formatted as by sw_append_format. */
void sw_log_line_async(const char *format, ...);

/* Like sw_log_line_async, but if this process has no logger thread, the calling thread writes the line. */
void sw_log_line_with_fallback(const char *format, ...);

/* Waits up to 250 ms for the logger thread to empty its queue. */
void sw_flush_log(void);

#endif
