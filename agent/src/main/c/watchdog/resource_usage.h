#ifndef SW_RESOURCE_USAGE_H
#define SW_RESOURCE_USAGE_H

#include <sys/types.h>

#include "record/layout.h"
#include "util/string_buffer.h"

/* The resource usage of the job and its descendants between two samples, excluding Stallwatch's usage. */
struct sw_resource_usage {
  int64_t cpu_time; /* excludes threads that wait in the driver, poll it or retry calls */
  int64_t read_bytes, written_bytes, write_count;
  int64_t logged_bytes;      /* the growth of stdout, stderr and other logs */
  int64_t dirtied_bytes;     /* bytes destined for a disk, including mapped, direct and asynchronous I/O */
  int64_t faulted_bytes;     /* bytes of memory accessed for the first time */
  bool data_file_grew;       /* a file other than a log has grown */
  bool large_write_advanced; /* a thread has used CPU time within one large write */
  bool waits_for_disk;       /* a thread is in a write or a flush, in uninterruptible sleep */
  bool runnable;             /* a thread that counts for cpu_time is running or in the run queue */
};

enum {
  SW_CPU_TIME,
  SW_READ_BYTES,
  SW_WRITTEN_BYTES,
  SW_WRITE_COUNT,
  SW_DIRTIED_BYTES,
  SW_FAULT_COUNT,
  SW_COUNTER_COUNT
};

struct sw_usage_counters {
  int64_t values[SW_COUNTER_COUNT];
};

/* Usage information that /proc does not provide. Other threads write these members atomically. */
struct sw_usage_adjustments {
  struct sw_usage_counters socket_counters;
  int internal_child;
  bool internal_child_exited; /* set if it exited since the last sample, which adds its usage to the job's */
};

enum { SW_MAX_DESCRIPTORS = 65536, SW_MAX_PROCESSES = 65536, SW_MAX_DESCENDANTS = 4096, SW_MAX_INTERNAL_THREADS = 64 };

struct sw_usage_reader {
  /* These members are valid during one update. */
  const struct sw_record *record;
  const struct sw_usage_adjustments *adjustments;
  struct sw_resource_usage usage;
  struct sw_usage_counters totals;
  int64_t cpu_time_in_writes;
  struct sw_string_buffer file_content;
  struct sw_process_entry {
    int pid, parent_pid;
  } processes[SW_MAX_PROCESSES];
  int process_count, descendants[SW_MAX_DESCENDANTS];

  /* These members are retained between updates. */
  struct sw_usage_counters previous, deficit;
  struct sw_usage_counters internal_totals; /* usage of Stallwatch's threads, including exited threads */
  struct sw_internal_thread_usage {
    int tid;
    struct sw_usage_counters previous;
  } internal_threads[SW_MAX_INTERNAL_THREADS];
  struct sw_gpu_thread_usage {
    int tid;
    uint64_t sequence;
    int64_t cpu_time;
    bool only_calls_driver;
  } gpu_threads[SW_MAX_THREADS];
  struct sw_file_size {
    ino_t inode;
    off_t size;
  } files[SW_MAX_DESCRIPTORS];
};

/* Returns the usage since the previous update. Can block, for example on a network file system. */
struct sw_resource_usage sw_usage_reader_update(struct sw_usage_reader *reader, const struct sw_record *record,
                                                struct sw_usage_adjustments *adjustments);

/* Returns true if the process has a shared writable mapping of a file, so that page faults may be writes to it. */
bool sw_has_writable_file_mapping(void);

#endif
