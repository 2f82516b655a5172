/* Reads the resource usage of the job and its descendants from /proc. Sampler thread; no heap, but not signal-safe. */
#include "watchdog/resource_usage.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/files.h"
#include "watchdog/thresholds.h"

/* The clock id is built as glibc's pthread_getcpuclockid builds it. */
static int64_t get_thread_cpu_time(int tid) { return sw_read_clock_ns((clockid_t)(~(unsigned)tid << 3 | 6)); }

static int64_t parse_cpu_time(const char *stat, int user_time_field) {
  return (sw_parse_stat_field(stat, user_time_field) + sw_parse_stat_field(stat, user_time_field + 1)) *
         (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

static void add_io_counters(struct sw_usage_reader *reader, struct sw_usage_counters *sum, const char *path_format,
                            int id) {
  const char *io = reader->file_content.bytes;
  sw_read_file(&reader->file_content, path_format, id);
  sum->values[SW_READ_BYTES] += sw_parse_labeled_number(io, "rchar:", 10);
  sum->values[SW_WRITTEN_BYTES] += sw_parse_labeled_number(io, "wchar:", 10);
  sum->values[SW_DIRTIED_BYTES] += sw_parse_labeled_number(io, "write_bytes:", 10);
  sum->values[SW_WRITE_COUNT] += sw_parse_labeled_number(io, "syscw:", 10);
}

static void list_process(const char *name, void *context) {
  struct sw_usage_reader *reader = context;
  int pid = (int)sw_parse_unsigned(&name, 10);
  if (pid && pid != LOAD_RELAXED(reader->adjustments->internal_child) && reader->process_count < SW_MAX_PROCESSES &&
      sw_read_file(&reader->file_content, "/proc/%d/stat", pid))
    reader->processes[reader->process_count++] =
        (struct sw_process_entry){pid, (int)sw_parse_stat_field(reader->file_content.bytes, SW_STAT_PARENT_PID)};
}

/* A process's usage is added to its parent's when the parent reaps it, so the sum over the tree is monotonic. */
static void add_process_tree(struct sw_usage_reader *reader) {
  const char *stat = reader->file_content.bytes;
  int *pids = reader->descendants, pid_count = 1;
  pids[0] = getpid();
  reader->process_count = 0;
  bool has_children = !waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT);
  if (has_children) sw_visit_directory_entries("/proc", list_process, reader);
  for (int i = 0; i < pid_count; i++) {
    sw_read_file(&reader->file_content, i ? "/proc/%d/stat" : "/proc/self/stat", pids[i]);
    reader->totals.values[SW_CPU_TIME] +=
        parse_cpu_time(stat, SW_STAT_CHILDREN_USER_TIME) +
        (i ? parse_cpu_time(stat, SW_STAT_USER_TIME) : sw_read_clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    reader->totals.values[SW_FAULT_COUNT] += i ? 0 : sw_parse_stat_field(stat, SW_STAT_MINOR_FAULTS);
    reader->usage.runnable |= i && *sw_get_stat_field(stat, SW_STAT_STATE) == 'R';
    add_io_counters(reader, &reader->totals, i ? "/proc/%d/io" : "/proc/self/io", pids[i]);
    for (int p = 0; p < reader->process_count && pid_count < SW_MAX_DESCENDANTS; p++)
      if (reader->processes[p].parent_pid == pids[i]) pids[pid_count++] = reader->processes[p].pid;
  }
}

/* Returns the CPU time, since the previous update, of threads that only wait in the driver, poll it or retry calls. */
static int64_t update_gpu_threads(struct sw_usage_reader *reader) {
  int64_t sum = 0;
  for (int i = 0; i < LOAD_ACQUIRE(reader->record->header.thread_slot_count); i++) {
    const struct sw_thread *slot = &reader->record->threads[i];
    struct sw_gpu_thread_usage previous = reader->gpu_threads[i], *current = &reader->gpu_threads[i];
    *current = (struct sw_gpu_thread_usage){LOAD_RELAXED(slot->tid), LOAD_RELAXED(slot->sequence), 0, false};
    if (current->tid) current->cpu_time = get_thread_cpu_time(current->tid);
    int64_t cpu_time = current->cpu_time - previous.cpu_time,
            call_count = (int64_t)(current->sequence - previous.sequence) / 2;
    current->only_calls_driver =
        current->tid == previous.tid && (current->sequence & 1 || cpu_time < call_count * SW_MAX_CPU_TIME_PER_RETRY);
    if (current->only_calls_driver) sum += cpu_time;
  }
  return sum;
}

static bool only_calls_driver(const struct sw_usage_reader *reader, int tid) {
  for (int i = 0; i < LOAD_RELAXED(reader->record->header.thread_slot_count); i++)
    if (reader->gpu_threads[i].tid == tid) return reader->gpu_threads[i].only_calls_driver;
  return false;
}

/* reader->file_content holds the thread's stat file. */
static void add_internal_thread(struct sw_usage_reader *reader, int tid) {
  struct sw_internal_thread_usage *threads = reader->internal_threads;
  struct sw_usage_counters current = {
      {[SW_CPU_TIME] = get_thread_cpu_time(tid),
       [SW_FAULT_COUNT] = sw_parse_stat_field(reader->file_content.bytes, SW_STAT_MINOR_FAULTS)}};
  add_io_counters(reader, &current, "/proc/self/task/%d/io", tid);
  int i = 0;
  while (i < SW_MAX_INTERNAL_THREADS && threads[i].tid != tid) i++;
  if (i == SW_MAX_INTERNAL_THREADS) { /* reuse the entry of a thread that has exited */
    for (i = 0; i < SW_MAX_INTERNAL_THREADS - 1 && threads[i].tid && get_thread_cpu_time(threads[i].tid);) i++;
    threads[i] = (struct sw_internal_thread_usage){.tid = tid};
  }
  for (int c = 0; c < SW_COUNTER_COUNT; c++) {
    reader->internal_totals.values[c] += sw_max(0, current.values[c] - threads[i].previous.values[c]);
    threads[i].previous.values[c] = sw_max(current.values[c], threads[i].previous.values[c]);
  }
}

/* Linux counts a write only when it returns, which can take minutes, so this inspects the system call in progress. */
static void sample_thread(const char *name, void *context) {
  struct sw_usage_reader *reader = context;
  int tid = (int)sw_parse_unsigned(&name, 10);
  const char *cursor = reader->file_content.bytes;
  sw_read_file(&reader->file_content, "/proc/self/task/%d/stat", tid);
  if (strstr(cursor, " (stallwatch")) return add_internal_thread(reader, tid);
  char state = *sw_get_stat_field(cursor, SW_STAT_STATE);
  if (state == 'R') reader->usage.runnable |= !only_calls_driver(reader, tid);
  if (state == 'R' || !sw_read_file(&reader->file_content, "/proc/self/task/%d/syscall", tid)) return;
  uint64_t call = sw_parse_unsigned(&cursor, 10), size = 0;
  for (int argument = 0; argument < 3 && *cursor == ' '; argument++) cursor++, size = sw_parse_unsigned(&cursor, 16);
  bool is_sized_write = call == SYS_write || call == SYS_pwrite64 || call == SYS_sendto;
  bool is_other_write =
      call == SYS_writev || call == SYS_pwritev || call == SYS_sendmsg || call == SYS_sendfile || call == SYS_splice;
  bool is_flush = call == SYS_fsync || call == SYS_fdatasync || call == SYS_msync || call == SYS_close;
  if ((is_sized_write && size >= SW_LARGE_WRITE_BYTES) || is_other_write)
    reader->cpu_time_in_writes += get_thread_cpu_time(tid);
  reader->usage.waits_for_disk |= state == 'D' && (is_sized_write || is_other_write || is_flush);
}

static bool is_internal_file(const char *path) { return !strncmp(strrchr(path, '/') ?: path, "/stallwatch-", 12); }

static void sample_descriptor(const char *name, void *context) {
  struct sw_usage_reader *reader = context;
  struct sw_string_buffer link = {0};
  struct stat file, link_status;
  char path[4096] = "";
  sw_append_format(&link, "/proc/self/fd/%s", name);
  int descriptor = (int)sw_parse_unsigned(&name, 10);
  if (lstat(link.bytes, &link_status) || !(link_status.st_mode & S_IWUSR) || stat(link.bytes, &file) ||
      !S_ISREG(file.st_mode))
    return;
  struct sw_file_size *previous = &reader->files[descriptor % SW_MAX_DESCRIPTORS];
  off_t growth = file.st_size - (previous->inode == file.st_ino ? previous->size : 0);
  *previous = (struct sw_file_size){file.st_ino, file.st_size};
  for (int standard = STDOUT_FILENO; standard <= STDERR_FILENO && standard < descriptor; standard++)
    if (reader->files[standard].inode == file.st_ino) return; /* already counted for that descriptor */
  if (growth <= 0 || readlink(link.bytes, path, sizeof path - 1) <= 0) return;
  if (!strncmp(path, "/memfd:", 7) || is_internal_file(path)) return;
  if (descriptor == STDOUT_FILENO || descriptor == STDERR_FILENO || sw_is_log_name(path)) {
    reader->usage.logged_bytes += growth;
  } else {
    sw_read_file(&reader->file_content, "/proc/self/fdinfo/%d", descriptor);
    reader->usage.data_file_grew |= !(sw_parse_labeled_number(reader->file_content.bytes, "flags:", 8) & O_APPEND);
  }
}

struct sw_resource_usage sw_usage_reader_update(struct sw_usage_reader *reader, const struct sw_record *record,
                                                struct sw_usage_adjustments *adjustments) {
  struct sw_resource_usage *usage = &reader->usage;
  int64_t previous_in_writes = reader->cpu_time_in_writes, deltas[SW_COUNTER_COUNT];
  reader->record = record;
  reader->adjustments = adjustments;
  reader->cpu_time_in_writes = 0;
  *usage = (struct sw_resource_usage){0};
  for (int c = 0; c < SW_COUNTER_COUNT; c++)
    reader->totals.values[c] = LOAD_RELAXED(adjustments->socket_counters.values[c]);
  add_process_tree(reader);
  bool includes_internal_child = ATOMIC_EXCHANGE(adjustments->internal_child_exited, false);
  int64_t cpu_time_in_driver = update_gpu_threads(reader);
  sw_visit_directory_entries("/proc/self/task", sample_thread, reader);
  sw_visit_directory_entries("/proc/self/fd", sample_descriptor, reader);
  for (int c = 0; c < SW_COUNTER_COUNT; c++) {
    /* The internal threads are read after the total, so the difference can decrease for one sample. */
    int64_t job_total = reader->totals.values[c] - reader->internal_totals.values[c],
            change = job_total - reader->previous.values[c];
    deltas[c] = includes_internal_child ? 0 : sw_max(0, change - reader->deficit.values[c]);
    reader->deficit.values[c] = sw_max(0, -change);
    reader->previous.values[c] = job_total;
  }
  usage->cpu_time = sw_max(0, deltas[SW_CPU_TIME] - cpu_time_in_driver);
  usage->read_bytes = deltas[SW_READ_BYTES];
  usage->written_bytes = deltas[SW_WRITTEN_BYTES];
  usage->write_count = deltas[SW_WRITE_COUNT];
  usage->dirtied_bytes = deltas[SW_DIRTIED_BYTES];
  usage->faulted_bytes = deltas[SW_FAULT_COUNT] * getpagesize();
  usage->large_write_advanced =
      reader->cpu_time_in_writes && previous_in_writes && reader->cpu_time_in_writes != previous_in_writes;
  return *usage;
}

static bool is_writable_file_mapping(const char *line, void *unused) {
  (void)unused;
  const char *path = strchr(line, '/');
  if (!path || !strstr(line, " rw-s ") || (!strncmp(path, "/dev/", 5) && strncmp(path, "/dev/shm/", 9))) return false;
  return !is_internal_file(path) && !strstr(path, "/hsperfdata_") && !strstr(path, " (deleted)");
}

bool sw_has_writable_file_mapping(void) { return sw_find_line("/proc/self/maps", is_writable_file_mapping, NULL); }
