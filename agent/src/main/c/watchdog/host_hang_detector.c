/*
 * Detects a job that hangs outside the driver: the incident kind "idle". With idle-timeout=auto, that
 * requires no progress on the GPU or the host, and two classifications, half the timeout apart, that
 * find the job in the middle of a task. Watchdog thread; signal-safe.
 */
#include "watchdog/host_hang_detector.h"

#include "watchdog/thresholds.h"

/* The arguments and the result of one update. */
struct update {
  struct sw_host_hang_detector *detector;
  const struct sw_host_progress *host;
  int64_t now;
  struct sw_host_hang_result result;
};

static bool is_hang_open(const struct update *update) { return update->detector->detected_at != SW_NEVER; }

static void open_hang(struct update *update, int64_t started_at, int64_t timeout) {
  if (is_hang_open(update)) return;
  update->result.event = SW_HOST_HANG_DETECTED;
  update->result.duration = update->now - started_at;
  update->result.timeout_ns = timeout;
  update->detector->detected_at = update->now;
}

static void close_hang(struct update *update, enum sw_host_hang_event event) {
  if (!is_hang_open(update)) return;
  update->result.event = event;
  update->result.duration = update->now - update->detector->detected_at;
  update->detector->detected_at = SW_NEVER;
}

static void end_pause(struct update *update) {
  struct sw_host_hang_detector *detector = update->detector;
  bool was_working = detector->pause.healthy || (update->host->busy && !detector->pause.suspected);
  if (!was_working)
    detector->max_recent_pause = sw_max(detector->max_recent_pause, update->now - detector->pause.started_at);
  detector->pause = (struct sw_pause){.started_at = update->now, .initial_cpu_time = update->host->cpu_time};
}

static void apply_classification(struct update *update, int64_t timeout) {
  const struct sw_host_progress *host = update->host;
  struct sw_pause *pause = &update->detector->pause;
  /*
   * If the classifier returned no result, CPU usage decides: a busy process is healthy, and any other process is hung.
   */
  if (host->classification.response ? host->classification.response != SW_RESPONSE_HOST_HANG : host->busy) {
    close_hang(update, SW_HOST_HANG_HOST_RESUMED);
    /* A helper process costs a second of CPU time, and a classification inside the JVM far less. */
    int64_t max_interval = host->classification.in_process ? timeout / 2 : SW_MAX_CLASSIFICATION_FACTOR * timeout;
    int64_t interval = sw_min(max_interval, sw_max(timeout / 2, 2 * pause->classification_interval));
    *pause = (struct sw_pause){update->now, host->cpu_time, update->now + interval, interval, .healthy = true};
    return;
  }
  if (pause->healthy)
    *pause = (struct sw_pause){.started_at = host->classification.requested_at, .initial_cpu_time = host->cpu_time};
  if (pause->suspected) open_hang(update, pause->started_at, timeout);
  pause->suspected = true;
  pause->classify_at = (is_hang_open(update) ? update->now : pause->started_at) + timeout;
}

static void update_pause(struct update *update, int64_t timeout) {
  const struct sw_host_progress *host = update->host;
  struct sw_pause *pause = &update->detector->pause;
  bool was_open = is_hang_open(update);
  /*
   * CPU usage that has stopped was not a spin. Only a classification can determine whether continuing usage is a spin.
   */
  bool has_computed =
      !was_open && !host->busy && host->cpu_time - pause->initial_cpu_time >= timeout / (100 / SW_COMPUTATION_PERCENT);
  if (host->transferred_at > pause->started_at || has_computed) {
    close_hang(update, SW_HOST_HANG_HOST_RESUMED);
    pause->healthy |= has_computed; /* prevents this pause from raising max_pause */
    end_pause(update);
  }
  if (host->classification.is_new && host->classification.requested_at > pause->started_at)
    apply_classification(update, timeout);
  update->result.needs_classification =
      (!was_open || host->busy) &&
      update->now >= (pause->classify_at ? pause->classify_at : pause->started_at + timeout / 2);
}

struct sw_host_hang_result sw_host_hang_detector_update(struct sw_host_hang_detector *detector,
                                                        const struct sw_host_hang_sample *sample, int64_t now) {
  struct update update = {detector, sample->host, now, {.sampling_interval = SW_NEVER}};
  int64_t idle_timeout = sample->settings->idle_timeout_ns, stall_timeout = sample->settings->timeout_ns;
  if (sample->has_gpu_progress || sample->has_blocked_thread || sample->suppressed) {
    if (sample->has_gpu_progress) close_hang(&update, SW_HOST_HANG_GPU_RESUMED);
    if (sample->has_blocked_thread) close_hang(&update, SW_HOST_HANG_GPU_WAIT_BEGAN);
    detector->gpu_active_at = now;
    end_pause(&update);
    if (sample->has_gpu_progress) detector->max_pause = sw_max(detector->max_pause, detector->max_recent_pause);
    detector->max_recent_pause = 0;
  } else if (idle_timeout) {
    if (now - detector->gpu_active_at >= idle_timeout && sample->has_used_gpu)
      open_hang(&update, detector->gpu_active_at, idle_timeout);
  } else if (now - detector->gpu_active_at >= stall_timeout / 2 && sample->has_used_gpu) {
    update.result.sampling_interval =
        sw_min(SW_MAX_SAMPLING_INTERVAL, sw_max(SW_MIN_SAMPLING_INTERVAL, stall_timeout / 2));
    update_pause(&update, sw_min(SW_NEVER, SW_HOST_HANG_TIMEOUT_FACTOR * sw_max(stall_timeout, detector->max_pause)));
  }
  return update.result;
}
