#ifndef SW_HOST_HANG_DETECTOR_H
#define SW_HOST_HANG_DETECTOR_H

#include "watchdog/host_progress.h"

struct sw_host_hang_detector {
  int64_t detected_at; /* SW_NEVER while no hang is open */
  int64_t gpu_active_at;
  int64_t max_pause;        /* the longest pause that the job has recovered from */
  int64_t max_recent_pause; /* longest pause since the last GPU work; merged into max_pause at the next */
  /* The current period without progress of any kind. */
  struct sw_pause {
    int64_t started_at, initial_cpu_time;
    int64_t classify_at, classification_interval;
    bool healthy;   /* the last classification found the job computing or waiting for work */
    bool suspected; /* the last classification found a hang */
  } pause;
};

#define SW_HOST_HANG_DETECTOR_INITIALIZER \
  { .detected_at = SW_NEVER }

struct sw_host_hang_sample {
  const struct sw_settings *settings;
  const struct sw_host_progress *host;
  bool has_used_gpu, has_gpu_progress, has_blocked_thread;
  bool suppressed; /* another incident, or the job's exit, explains the pause */
};

enum sw_host_hang_event {
  SW_HOST_HANG_UNCHANGED,
  SW_HOST_HANG_DETECTED,
  /* The following events are recoveries. */
  SW_HOST_HANG_HOST_RESUMED,
  SW_HOST_HANG_GPU_RESUMED,
  SW_HOST_HANG_GPU_WAIT_BEGAN,
};

struct sw_host_hang_result {
  enum sw_host_hang_event event;
  int64_t duration;          /* on detection: the pause's duration; on recovery: the time since detection */
  int64_t timeout_ns;        /* the timeout that the detected pause has exceeded */
  int64_t sampling_interval; /* the required interval between host samples, or SW_NEVER */
  bool needs_classification;
};

struct sw_host_hang_result sw_host_hang_detector_update(struct sw_host_hang_detector *detector,
                                                        const struct sw_host_hang_sample *sample, int64_t now);

#endif
