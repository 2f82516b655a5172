/*
 * Limits how many helpers of one user run at once. Permit N is a lock on byte N of the user's record
 * directory, which no other user can open. Linux releases it when the process ends. The helper
 * thread; not signal-safe.
 */
#include "process/helper_permit.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/record.h"
#include "util/string_buffer.h"

#ifndef F_OFD_GETLK /* not defined by glibc 2.17 */
#define F_OFD_GETLK 36
#define F_OFD_SETLK 37
#endif

enum { PERMIT_COUNT = 3 };

int sw_open_permit_directory(void) {
  struct sw_string_buffer path = {0};
  struct stat status;
  sw_append_format(&path, "%s", sw_get_record_path());
  char *last_slash = strrchr(path.bytes, '/');
  if (!last_slash) return -1;
  *last_slash = 0;
  int directory = open(path.bytes, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (directory < 0) return -1;
  if (!fstat(directory, &status) && status.st_uid == geteuid() && !(status.st_mode & 077)) return directory;
  close(directory);
  return -1;
}

/*
 * A directory cannot be opened for writing, so it supports only shared locks. A process therefore locks the byte first
 * and then tests for another holder. If two processes do this concurrently, at most one succeeds.
 */
bool sw_try_acquire_helper_permit(int directory, int first_index) {
  for (int index = first_index; index < PERMIT_COUNT; index++) {
    struct flock permit_lock = {.l_type = F_RDLCK, .l_start = index, .l_len = 1};
    struct flock conflicting_lock = {.l_type = F_WRLCK, .l_start = index, .l_len = 1};
    if (fcntl(directory, F_OFD_SETLK, &permit_lock) || fcntl(directory, F_OFD_GETLK, &conflicting_lock) ||
        conflicting_lock.l_type == F_UNLCK)
      return true;
    permit_lock.l_type = F_UNLCK;
    fcntl(directory, F_OFD_SETLK, &permit_lock);
  }
  return false;
}
