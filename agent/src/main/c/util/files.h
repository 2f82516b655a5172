#ifndef SW_FILES_H
#define SW_FILES_H

#include "util/string_buffer.h"

/*
 * Reads the start of the file whose path is `format`, expanded by sw_append_format. On failure, `content` is empty and
 * the result is false.
 */
bool sw_read_file(struct sw_string_buffer *content, const char *format, ...);

/* Calls `visit` with each line of the file at `path`, until `visit` returns true. Long lines are truncated. */
bool sw_find_line(const char *path, bool (*visit)(const char *line, void *context), void *context);

/* Calls `visit` with the name of each entry in `directory` that does not start with a dot. */
void sw_visit_directory_entries(const char *directory, void (*visit)(const char *name, void *context), void *context);

/* Parses an unsigned integer in `base` at *cursor, and advances *cursor past its digits. */
uint64_t sw_parse_unsigned(const char **cursor, unsigned base);

/* Returns the integer that follows `label` and optional whitespace in `text`, or 0 if there is none. */
int64_t sw_parse_labeled_number(const char *text, const char *label, unsigned base);

/* The numbers of the fields of /proc/PID/stat, from proc(5). Each user time is followed by its system time. */
enum {
  SW_STAT_STATE = 3,
  SW_STAT_PARENT_PID = 4,
  SW_STAT_PROCESS_GROUP = 5,
  SW_STAT_FOREGROUND_GROUP = 8,
  SW_STAT_FLAGS = 9,
  SW_STAT_MINOR_FAULTS = 10,
  SW_STAT_USER_TIME = 14,
  SW_STAT_CHILDREN_USER_TIME = 16,
  SW_STAT_THREAD_COUNT = 20,
  SW_STAT_START_TIME = 22,
};

/* Returns field `field_number` (3 or higher, numbered as in proc(5)) of a /proc stat file, or "" if it is missing. */
const char *sw_get_stat_field(const char *stat, int field_number);
int64_t sw_parse_stat_field(const char *stat, int field_number);

/* Returns the pid of the process that is tracing this process, or 0. */
int sw_get_tracer_pid(void);

/* Returns the part of `path` after its last slash, or all of it if it has none. */
const char *sw_get_base_name(const char *path);

/* Returns true if the file name in `path` contains a word such as "log" or "stderr". */
bool sw_is_log_name(const char *path);

#endif
