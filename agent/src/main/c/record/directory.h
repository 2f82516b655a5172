#ifndef SW_DIRECTORY_H
#define SW_DIRECTORY_H

#include "util/string_buffer.h"

/* Creates `path` with mode 0700, and its missing ancestors with mode 0755. Ignores errors. */
void sw_create_directories(const char *path);

/*
 * Opens the directory for this user's records, and creates it if necessary. Stores its path in `path`, and in
 * `descriptor` a descriptor that the caller closes, or -1. Returns NULL, or the cause of the failure.
 */
const char *sw_open_record_directory(struct sw_string_buffer *path, int *descriptor);

/* Calls `visit` with the path of each of `primary` and its alternates that this user owns. Signal-safe. */
void sw_visit_record_directories(const char *primary, void (*visit)(const char *path, void *context), void *context);

#endif
