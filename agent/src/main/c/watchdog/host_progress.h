#ifndef SW_HOST_PROGRESS_H
#define SW_HOST_PROGRESS_H

#include "watchdog/host_activity.h"

struct sw_host_progress {
  struct sw_progress_times times;
  int64_t transferred_at; /* time of the job's last bulk read or write */
  int64_t cpu_time;       /* total CPU time of all samples, including busy-waiting */
  bool busy;              /* the job is using the CPU now, to compute or to spin */
  /* The reporter's last classification of the job's threads. */
  struct sw_classification {
    int response; /* SW_RESPONSE_COMPUTING, SW_RESPONSE_WAITING_FOR_WORK or SW_RESPONSE_HOST_HANG; 0 if inconclusive */
    int64_t requested_at;
    bool in_process; /* true if the job's JVM classified, false if the helper did */
    bool is_new;     /* the last update received this classification */
  } classification;
  struct sw_classification_request {
    bool outstanding, was_busy;
    int64_t sent_at;
  } request;
  int spin_count; /* consecutive classifications that found the busy threads spinning */
  int64_t spin_check_backoff;
};

struct sw_host_progress_sample {
  const struct sw_host_activity *activity;
  int response; /* the response to the outstanding classification request; -1 if none has arrived */
  bool in_process;
};

void sw_host_progress_update(struct sw_host_progress *progress, const struct sw_host_progress_sample *sample);

/* Returns true if the caller must send a classification request, and false if a request is already outstanding. */
bool sw_host_progress_begin_classification(struct sw_host_progress *progress, int64_t now);

/* Returns true if a classification is due. `deferred_by_cpu`: only CPU usage defers a termination. */
bool sw_host_progress_schedule_spin_check(struct sw_host_progress *progress, bool deferred_by_cpu, int64_t now);

#endif
