/* Reads small files and directories, mostly in /proc, without stdio or the heap. Any thread; signal-safe. */
#include "util/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

bool sw_read_file(struct sw_string_buffer *content, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  content->length = 0;
  sw_append_vformat(content, format, arguments);
  va_end(arguments);
  int descriptor = open(content->bytes, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  ssize_t size = descriptor < 0 ? 0 : read(descriptor, content->bytes, sizeof content->bytes - 1);
  if (descriptor >= 0) close(descriptor);
  content->length = (size_t)sw_max(0, size);
  content->bytes[content->length] = 0;
  return content->length;
}

bool sw_find_line(const char *path, bool (*visit)(const char *line, void *context), void *context) {
  char chunk[1024], line[512];
  size_t length = 0;
  bool found = false;
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return false;
  for (ssize_t size; !found && (size = read(descriptor, chunk, sizeof chunk)) > 0;) {
    for (ssize_t i = 0; i < size && !found; i++) {
      if (chunk[i] == '\n') {
        line[length] = 0;
        length = 0;
        found = visit(line, context);
      } else if (length + 1 < sizeof line) {
        line[length++] = chunk[i];
      }
    }
  }
  close(descriptor);
  return found;
}

void sw_visit_directory_entries(const char *directory, void (*visit)(const char *name, void *context), void *context) {
  _Alignas(struct dirent64) char entries[2048];
  int descriptor = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  for (long size; (size = syscall(SYS_getdents64, descriptor, entries, sizeof entries)) > 0;)
    for (long offset = 0; offset < size; offset += ((struct dirent64 *)(entries + offset))->d_reclen) {
      const char *name = entries + offset + offsetof(struct dirent64, d_name);
      if (*name != '.') visit(name, context);
    }
  close(descriptor);
}

uint64_t sw_parse_unsigned(const char **cursor, unsigned base) {
  if (base == 16 && !strncmp(*cursor, "0x", 2)) *cursor += 2;
  for (uint64_t number = 0;; ++*cursor) {
    char c = **cursor;
    unsigned digit = c >= '0' && c <= '9'   ? (unsigned)(c - '0')
                     : c >= 'a' && c <= 'f' ? (unsigned)(c - 'a' + 10)
                                            : base;
    if (digit >= base) return number;
    number = number * base + digit;
  }
}

int64_t sw_parse_labeled_number(const char *text, const char *label, unsigned base) {
  const char *cursor = strstr(text, label);
  if (!cursor) return 0;
  for (cursor += strlen(label); *cursor == ' ' || *cursor == '\t';) cursor++;
  return (int64_t)sw_parse_unsigned(&cursor, base);
}

const char *sw_get_stat_field(const char *stat, int field_number) {
  const char *cursor = strrchr(stat, ')'); /* field 2, the command name, may contain any character */
  for (int field = 2; cursor && field < field_number; field++)
    if ((cursor = strchr(cursor, ' '))) cursor++;
  return cursor ? cursor : "";
}

int64_t sw_parse_stat_field(const char *stat, int field_number) {
  return sw_parse_labeled_number(sw_get_stat_field(stat, field_number), "", 10);
}

static bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

const char *sw_get_base_name(const char *path) { return strrchr(path, '/') ? strrchr(path, '/') + 1 : path; }

bool sw_is_log_name(const char *path) {
  static const char *const log_keywords[] = {"log", "logfile", "err", "errors", "stderr", "stdout"};
  for (const char *cursor = sw_get_base_name(path); *cursor; cursor += *cursor != 0) {
    char word[16];
    size_t length = 0;
    for (; is_letter(*cursor); cursor++)
      if (length + 1 < sizeof word) word[length++] = *cursor | 0x20;
    word[length] = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(log_keywords); i++)
      if (!strcmp(word, log_keywords[i])) return true;
  }
  return false;
}

int sw_get_tracer_pid(void) {
  struct sw_string_buffer status;
  sw_read_file(&status, "/proc/self/status");
  return (int)sw_parse_labeled_number(status.bytes, "TracerPid:", 10);
}
