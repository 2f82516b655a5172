/* Formats messages without stdio or the heap. Any thread; signal-safe. */
#include "util/string_buffer.h"

#include <string.h>

enum { MAX_ESCAPED_LENGTH = 200 };

static void append_char(struct sw_string_buffer *text, char character) {
  if (text->length + 1 < sizeof text->bytes) text->bytes[text->length++] = character;
  text->bytes[text->length] = 0;
}

static void append_string(struct sw_string_buffer *text, const char *string) {
  while (*string) append_char(text, *string++);
}

static void append_unsigned(struct sw_string_buffer *text, uint64_t value, unsigned base) {
  if (value >= base) append_unsigned(text, value / base, base);
  append_char(text, "0123456789abcdef"[value % base]);
}

static void append_signed(struct sw_string_buffer *text, int64_t value) {
  if (value < 0) append_char(text, '-');
  append_unsigned(text, value < 0 ? -(uint64_t)value : (uint64_t)value, 10);
}

static void append_seconds(struct sw_string_buffer *text, int64_t duration_ns, bool is_exact) {
  append_signed(text, duration_ns / NS_PER_SECOND);
  int64_t remainder_ms = duration_ns % NS_PER_SECOND / NS_PER_MS;
  if (remainder_ms || !is_exact) append_char(text, '.');
  for (int64_t unit = 100; is_exact ? remainder_ms : unit == 100; remainder_ms %= unit, unit /= 10)
    append_char(text, (char)('0' + remainder_ms / unit));
  append_string(text, " s");
}

/* Appends `string` with C0 and C1 control characters escaped, so that it cannot start a line or control a terminal. */
static void append_escaped(struct sw_string_buffer *text, const char *string) {
  unsigned char character;
  for (int i = 0; (character = (unsigned char)LOAD_RELAXED(string[i])); i++) {
    bool starts_character = (character & 0xc0) != 0x80;
    if (i >= MAX_ESCAPED_LENGTH && (starts_character || i >= MAX_ESCAPED_LENGTH + 3)) return append_string(text, "...");
    bool is_c1_control = character == 0xc2 && (LOAD_RELAXED(string[i + 1]) & 0xe0) == 0x80;
    if (is_c1_control) character = (unsigned char)LOAD_RELAXED(string[++i]);
    if (is_c1_control || character < 0x20 || character == 0x7f) {
      append_string(text, "\\x");
      append_unsigned(text, character >> 4, 16);
      append_unsigned(text, character & 15, 16);
    } else {
      append_char(text, (char)character);
    }
  }
}

/*
 * Appends the qualified name in a mangled C++ `symbol`, whose components are each prefixed with their length. Only the
 * report demangles the remainder.
 */
static void append_kernel_name(struct sw_string_buffer *text, const char *symbol) {
  char name[MAX_ESCAPED_LENGTH + 8];
  size_t length = 0;
  const char *cursor = symbol;
  bool is_nested = false;
  if (LOAD_RELAXED(cursor[0]) == '_' && LOAD_RELAXED(cursor[1]) == 'Z')
    cursor += 2 + (is_nested = LOAD_RELAXED(cursor[2]) == 'N');
  for (size_t size = 0; cursor != symbol && (is_nested || !length); size = 0) {
    cursor += LOAD_RELAXED(*cursor) == 'L'; /* internal linkage */
    for (char character; (character = LOAD_RELAXED(*cursor)) >= '0' && character <= '9' && size < sizeof name; cursor++)
      size = size * 10 + (size_t)(character - '0');
    if (!size || length + size + 3 > sizeof name) break;
    bool is_anonymous_namespace = !strncmp(cursor, "_GLOBAL__N", 10);
    if (length && !is_anonymous_namespace) name[length++] = ':', name[length++] = ':';
    for (; size && LOAD_RELAXED(*cursor); size--, cursor++)
      if (!is_anonymous_namespace) name[length++] = LOAD_RELAXED(*cursor);
  }
  name[length] = 0;
  append_escaped(text, length ? name : symbol);
}

void sw_append_vformat(struct sw_string_buffer *text, const char *format, va_list arguments) {
  for (; *format; format++) {
    if (*format != '%') {
      append_char(text, *format);
      continue;
    }
    switch (*++format) {
      case 's': append_string(text, va_arg(arguments, const char *)); break;
      case 'q': append_escaped(text, va_arg(arguments, const char *)); break;
      case 'k': append_kernel_name(text, va_arg(arguments, const char *)); break;
      case 'd': append_signed(text, va_arg(arguments, int)); break;
      case 'D': append_signed(text, va_arg(arguments, int64_t)); break;
      case 'x': append_unsigned(text, va_arg(arguments, uint64_t), 16); break;
      case 't': append_seconds(text, va_arg(arguments, int64_t), false); break;
      case 'l': append_seconds(text, va_arg(arguments, int64_t), true); break;
      default: append_char(text, *format);
    }
  }
}

void sw_append_format(struct sw_string_buffer *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sw_append_vformat(text, format, arguments);
  va_end(arguments);
}

void sw_copy_string(char *destination, size_t size, const char *source) {
  size_t i = 0;
  for (char character; i + 1 < size && (character = LOAD_RELAXED(source[i])); i++)
    STORE_RELAXED(destination[i], character);
  STORE_RELAXED(destination[i], 0);
}
