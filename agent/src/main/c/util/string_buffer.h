#ifndef SW_STRING_BUFFER_H
#define SW_STRING_BUFFER_H

#include <stdarg.h>

#include "util/base.h"

struct sw_string_buffer {
  size_t length;
  char bytes[2048];
};

/*
 * Appends formatted text to `text`, and truncates it at the buffer's capacity. Conversions: %s (trusted string), %q
 * (user string, escaped and truncated), %k (kernel symbol; like %q, but a C++ symbol is reduced to its qualified
 * name), %d (int), %D (int64_t), %x (uint64_t), %t (nanoseconds, as "1.5 s") and %l (like %t, with millisecond
 * precision).
 */
void sw_append_format(struct sw_string_buffer *text, const char *format, ...);
void sw_append_vformat(struct sw_string_buffer *text, const char *format, va_list arguments);

/*
 * Copies `source` to `destination` of `size` bytes, always NUL-terminated. Other threads may access either
 * concurrently.
 */
void sw_copy_string(char *destination, size_t size, const char *source);

#endif
