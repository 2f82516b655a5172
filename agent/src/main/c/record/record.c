/*
 * Manages the flight record's file and its ring buffer of names. The thread of the first GPU call creates the record.
 * sw_close_record and sw_get_name are signal-safe.
 */
#include "record/record.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/directory.h"
#include "util/files.h"

#ifndef F_OFD_SETLK /* not defined by glibc 2.17 */
#define F_OFD_SETLK 37
#endif

struct sw_settings sw_settings;
struct sw_record *sw_record;

static struct sw_string_buffer record_path;

/*
 * Returns NULL, or the cause of the failure. The mapping references the open file, so the lock is held until the
 * process exits.
 */
static const char *map_file(int file) {
  struct rlimit limit; /* exceeding RLIMIT_FSIZE would raise SIGXFSZ */
  if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < sizeof *sw_record) return strerror(EFBIG);
  if (fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK})) return "the file system does not support locks";
  int error =
      posix_fallocate(file, 0, sizeof *sw_record); /* writing to a sparse file on a full disk would raise SIGBUS */
  if (error) return strerror(error);
  void *memory = mmap(NULL, sizeof *sw_record, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) return strerror(errno);
  sw_record = memory;
  return NULL;
}

static const char *create_file(void) {
  struct sw_string_buffer name = {0};
  sw_append_format(&name, "stallwatch-%d-%D.rec", getpid(), sw_read_clock_ns(CLOCK_REALTIME));
  int directory_descriptor, file = -1;
  struct sw_string_buffer directory;
  const char *error = sw_open_record_directory(&directory, &directory_descriptor);
  if (!error) {
    file = openat(directory_descriptor, name.bytes, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    error = file < 0 ? strerror(errno) : map_file(file);
  }
  if (!error) sw_append_format(&record_path, "%s/%s", directory.bytes, name.bytes);
  if (error && file >= 0) unlinkat(directory_descriptor, name.bytes, 0);
  if (file >= 0) close(file);
  if (directory_descriptor >= 0) close(directory_descriptor);
  return error;
}

static void store_environment(struct sw_header *header) {
  size_t used_bytes = 0;
  for (const char *name = sw_settings.variables; *name; name += strlen(name) + 1) {
    const char *value = getenv(name);
    if (!value) continue;
    struct sw_string_buffer entry = {0};
    sw_append_format(&entry, "%s=%s", name, value);
    if (used_bytes + entry.length + 1 >= sizeof header->environment) continue;
    memcpy(header->environment + used_bytes, entry.bytes, entry.length);
    used_bytes += entry.length + 1;
  }
}

static void register_section(enum sw_section section, const void *first_element, size_t stride, size_t count) {
  uint32_t offset = (uint32_t)((const char *)first_element - (char *)sw_record);
  sw_record->directory.section_entries[section] =
      (struct sw_section_entry){section, offset, (uint32_t)stride, (uint32_t)count};
}

static void write_directory(void) {
  struct sw_record *record = sw_record;
#define REGISTER_STRUCT(section, member) \
  register_section(SW_SECTION_##section, &record->member, sizeof record->member, 1)
#define REGISTER_ARRAY(section, member) \
  register_section(SW_SECTION_##section, record->member, sizeof *record->member, ARRAY_LENGTH(record->member))
  record->directory.magic = SW_MAGIC;
  record->directory.size = sizeof *record;
  REGISTER_STRUCT(HEADER, header);
  register_section(SW_SECTION_SETTINGS, &record->settings, offsetof(struct sw_settings, calls), 1);
  register_section(SW_SECTION_CALLS, record->settings.calls, sizeof *record->settings.calls,
                   (size_t)record->settings.call_count);
  register_section(SW_SECTION_RESULTS, record->settings.results, sizeof *record->settings.results,
                   (size_t)record->settings.result_count);
  REGISTER_STRUCT(POLICY_DECISION, policy_decision);
  REGISTER_STRUCT(REPORTER_OUTPUT, reporter_output);
  REGISTER_ARRAY(INCIDENTS, incidents);
  REGISTER_ARRAY(DIAGNOSES, diagnoses);
  REGISTER_ARRAY(GPUS, gpus);
  REGISTER_ARRAY(LOG, log);
  REGISTER_ARRAY(CONTEXTS, contexts);
  REGISTER_ARRAY(THREADS, threads);
  REGISTER_ARRAY(STREAMS, streams);
  REGISTER_ARRAY(CALLBACKS, callbacks);
  REGISTER_ARRAY(SITES, sites);
  REGISTER_ARRAY(NAMES, names);
  REGISTER_ARRAY(REPORTS, reports);
  register_section(SW_SECTION_OVERFLOW_BUFFERS, record->overflow_buffers, sizeof *record->overflow_buffers->ops,
                   SW_OVERFLOW_BUFFER_COUNT * SW_OVERFLOW_BUFFER_SIZE);
  REGISTER_STRUCT(LAUNCHES, launches);
}

static bool has_peers(void) {
  for (const char *name = sw_settings.world_size_variables; *name; name += strlen(name) + 1)
    if (getenv(name) && atoi(getenv(name)) > 1) return true;
  return false;
}

bool sw_create_record(struct sw_string_buffer *description) {
  const char *error = create_file();
  if (error) {
    sw_append_format(
        description,
        "no flight record in %q (%s), so the collector cannot monitor this job: set dir to another directory",
        sw_settings.record_directory, error);
    void *memory = mmap(NULL, sizeof *sw_record, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return false;
    sw_record = memory;
  } else {
    sw_append_format(description, "flight record %q", record_path.bytes);
  }
  madvise(sw_record, sizeof *sw_record, MADV_DONTFORK);

  struct sw_header *header = &sw_record->header;
  struct stat status;
  sw_record->settings = sw_settings;
  write_directory();
  header->is_rank = has_peers();
  header->pid = getpid();
  struct sw_string_buffer process_stat;
  sw_read_file(&process_stat, "/proc/self/stat");
  header->start_ticks = sw_parse_stat_field(process_stat.bytes, SW_STAT_START_TIME);
  header->pid_namespace = stat("/proc/self/ns/pid", &status) ? 0 : status.st_ino;
  header->started_at = header->heartbeat_at = header->progress_at = sw_get_time_ns();
  header->wall_offset = sw_read_clock_ns(CLOCK_REALTIME) - header->started_at;
  header->names_end = 1;
  gethostname(header->host, sizeof header->host - 1);
  store_environment(header);
  STORE_RELEASE(sw_record->directory.version, SW_VERSION);
  return true;
}

const char *sw_get_record_path(void) { return record_path.bytes; }

void sw_close_record(int exit_code) {
  STORE_RELAXED(sw_record->header.exit_code, exit_code);
  STORE_RELEASE(sw_record->header.has_exited, 1);
  bool must_retain = LOAD_RELAXED(sw_record->header.incident_count) || sw_settings.retain_record ||
                     (sw_record->header.is_rank && exit_code);
  if (record_path.length && !must_retain) unlink(record_path.bytes);
}

void sw_copy_record(const char *directory, const char *path) {
  static const char zero_page[4096];
  struct sw_string_buffer temporary_path = {0};
  sw_append_format(&temporary_path, "%s.part", path);
  sw_create_directories(directory);
  unlink(temporary_path.bytes);
  int file = open(temporary_path.bytes, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return;
  bool is_complete = !ftruncate(file, sizeof *sw_record);
  for (size_t offset = 0; is_complete && offset < sizeof *sw_record; offset += sizeof zero_page) {
    size_t size = (size_t)sw_min(sizeof zero_page, (int64_t)(sizeof *sw_record - offset));
    const char *page = (char *)sw_record + offset;
    is_complete = !memcmp(page, zero_page, size) || pwrite(file, page, size, (off_t)offset) == (ssize_t)size;
  }
  if (close(file) || !is_complete || rename(temporary_path.bytes, path)) unlink(temporary_path.bytes);
}

void sw_detach_record(void) {
  sw_record = NULL;
  record_path.length = 0;
  record_path.bytes[0] = 0;
}

uint64_t sw_store_name(const char *name) {
  size_t size = strnlen(name, SW_MAX_NAME_BYTES - 1) + 1;
  uint64_t start;
  do { /* retry if the name would wrap around the end of the ring */
    start = ATOMIC_ADD(sw_record->header.names_end, size) - size;
  } while (start % SW_NAME_BYTES + size > SW_NAME_BYTES);
  if (start / (SW_NAME_BYTES / 8) != (start + size) / (SW_NAME_BYTES / 8))
    ATOMIC_ADD(sw_hot_state.cache_epoch, 1); /* cached names may soon be overwritten */
  sw_copy_string(sw_record->names + start % SW_NAME_BYTES, size, name);
  return start;
}

const char *sw_get_name(uint64_t name) {
  return sw_is_name_valid(name) ? sw_record->names + name % SW_NAME_BYTES : "(unnamed)";
}
