#ifndef SW_RECORD_H
#define SW_RECORD_H

#include "record/settings.h"
#include "util/string_buffer.h"

/* The flight record; NULL until the first GPU call. */
extern struct sw_record *sw_record;

/*
 * Creates the record, and appends its path, or the reason that it has no file, to `description`. Returns false if out
 * of memory.
 */
bool sw_create_record(struct sw_string_buffer *description);

/* Returns the path of the record's file, or "" if the record exists only in memory. */
const char *sw_get_record_path(void);

/* Records `exit_code`, and removes the file unless it contains an incident or the failure of a rank. */
void sw_close_record(int exit_code);

/* Writes the current record to `path` in `directory`, as a sparse file. */
void sw_copy_record(const char *directory, const char *path);

/* Clears the record state in a forked child, which inherits neither the mapping nor the lock. */
void sw_detach_record(void);

uint64_t sw_store_name(const char *name);

/* Returns false if `name` is 0 or has been overwritten in the ring buffer. */
static inline bool sw_is_name_valid(uint64_t name) {
  return name && LOAD_RELAXED(sw_record->header.names_end) - name <= SW_NAME_BYTES;
}

const char *sw_get_name(uint64_t name);

#endif
