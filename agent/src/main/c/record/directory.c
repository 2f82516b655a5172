/*
 * Selects the directory of a user's flight records. Any user can create the primary directory, stallwatch-UID,
 * first. Its user then gets an alternate, stallwatch-UID.XXXXXX, whose name cannot be predicted. RecordDirectory.java
 * reads both. Any thread; only sw_visit_record_directories is signal-safe.
 */
#include "record/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/settings.h"
#include "util/files.h"

struct directory_search {
  const char *primary;
  const char *primary_name; /* the last component of `primary` */
  void (*visit)(const char *path, void *context);
  void *context;
};

void sw_create_directories(const char *path) {
  char ancestor[sizeof sw_settings.record_directory];
  for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
    sw_copy_string(ancestor, (size_t)(slash - path) + 1, path);
    mkdir(ancestor, 0755);
  }
  mkdir(path, 0700);
}

static bool is_owned_directory(const char *path) {
  struct stat status;
  return !lstat(path, &status) && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

static void visit_if_alternate(const char *name, void *context) {
  const struct directory_search *search = context;
  size_t length = strlen(search->primary_name);
  if (strncmp(name, search->primary_name, length) || name[length] != '.') return;
  struct sw_string_buffer path = {0};
  sw_append_format(&path, "%s%s", search->primary, name + length);
  if (is_owned_directory(path.bytes)) search->visit(path.bytes, search->context);
}

void sw_visit_record_directories(const char *primary, void (*visit)(const char *path, void *context), void *context) {
  char parent[sizeof sw_settings.record_directory];
  const char *slash = strrchr(primary, '/');
  if (is_owned_directory(primary)) visit(primary, context);
  if (!slash) return;
  sw_copy_string(parent, (size_t)(slash - primary) + 2, primary);
  sw_visit_directory_entries(parent, visit_if_alternate,
                             &(struct directory_search){primary, slash + 1, visit, context});
}

static void store_first_path(const char *path, void *context) {
  struct sw_string_buffer *first_path = context;
  if (!first_path->length) sw_append_format(first_path, "%s", path);
}

/* Returns NULL, or the cause of the failure. The checks apply to the open descriptor, so they have no race. */
static const char *open_private_directory(const char *path, int *descriptor) {
  struct stat status;
  const char *error = NULL;
  *descriptor = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (*descriptor < 0) {
    error = strerror(errno);
    return !lstat(path, &status) && S_ISLNK(status.st_mode) ? "it is a symbolic link" : error;
  }
  if (fstat(*descriptor, &status) || status.st_uid != geteuid())
    error = "it belongs to another user";
  else if (status.st_mode & 077 && fchmod(*descriptor, 0700))
    error = "other users have access to it";
  if (error) close(*descriptor), *descriptor = -1;
  return error;
}

const char *sw_open_record_directory(struct sw_string_buffer *path, int *descriptor) {
  struct stat status;
  *path = (struct sw_string_buffer){0};
  sw_create_directories(sw_settings.record_directory);
  const char *error = open_private_directory(sw_settings.record_directory, descriptor);
  /* If this user owns the entry, the failure is a configuration error, which is reported. */
  if (!error || (!lstat(sw_settings.record_directory, &status) && status.st_uid == geteuid())) {
    sw_append_format(path, "%s", sw_settings.record_directory);
    return error;
  }
  sw_visit_record_directories(sw_settings.record_directory, store_first_path, path);
  if (path->length) return open_private_directory(path->bytes, descriptor);
  sw_append_format(path, "%s.XXXXXX", sw_settings.record_directory);
  if (!mkdtemp(path->bytes)) return error;
  error = open_private_directory(path->bytes, descriptor);
  if (error) rmdir(path->bytes); /* a file system that remaps owners would otherwise gain a directory at each start */
  return error;
}
