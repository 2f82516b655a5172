/* Classifies resource usage as writing, reading or CPU usage, and ignores logging. Sampler thread; signal-safe. */
#include "watchdog/host_activity.h"

#include "watchdog/thresholds.h"

static bool reaches_rate(int64_t bytes, int64_t bytes_per_second, int64_t span) {
  return bytes >= bytes_per_second * (sw_max(span, SW_MIN_SAMPLING_INTERVAL) / NS_PER_MS) / 1000;
}

static void update_writing(struct sw_host_activity *activity, const struct sw_host_activity_sample *sample,
                           int64_t now) {
  const struct sw_resource_usage *usage = &sample->usage;
  int64_t data_bytes = usage->written_bytes - SW_LOG_LINE_BYTES * usage->write_count;
  if (usage->written_bytes < SW_LARGE_BLOCK_BYTES * usage->write_count)
    data_bytes = sw_min(data_bytes, usage->written_bytes - usage->logged_bytes);
  /* A file in tmpfs is never dirty. Page faults and dirty bytes count whole pages, so the higher rate applies. */
  bool fills_mapping =
      reaches_rate(usage->faulted_bytes, SW_BULK_READ_BYTES_PER_SECOND, sample->span_ns) && sample->has_mapped_file();
  bool is_bulk =
      reaches_rate(data_bytes, SW_BULK_WRITE_BYTES_PER_SECOND, sample->span_ns) || usage->large_write_advanced ||
      fills_mapping ||
      reaches_rate(usage->dirtied_bytes - usage->written_bytes, SW_BULK_READ_BYTES_PER_SECOND, sample->span_ns);
  /* A flush continues the preceding bulk write, for a bounded time because the file system may hang. */
  if (is_bulk || !usage->waits_for_disk) activity->flush_started_at = now;
  is_bulk |= usage->waits_for_disk &&
             now - activity->bulk_write_at <= sample->span_ns + sw_get_write_window(sample->settings) &&
             (now - activity->flush_started_at) / SW_MAX_DEFERRAL_FACTOR < sample->settings->exit_timeout_ns;
  if (is_bulk) STORE_RELAXED(activity->bulk_write_at, now);
  if (is_bulk || usage->data_file_grew) STORE_RELAXED(activity->saved_at, now);
  if (is_bulk || usage->data_file_grew || data_bytes > 0) STORE_RELAXED(activity->wrote_at, now);
}

static void update_cpu_usage(struct sw_host_activity *activity, const struct sw_host_activity_sample *sample,
                             int64_t now) {
  STORE_RELAXED(activity->cpu_time, activity->cpu_time + sample->usage.cpu_time);
  int64_t cpu_time = activity->pending_cpu_time += sample->usage.cpu_time,
          span = activity->pending_span += sample->span_ns;
  if (span < SW_MIN_SAMPLE_SPAN) return;
  bool busy = cpu_time >= sw_max(SW_MIN_BUSY_CPU_TIME, span / 100 * SW_BUSY_CPU_PERCENT) ||
              (sample->usage.runnable && activity->was_runnable && cpu_time >= span / 100 * SW_CONTENDED_CPU_PERCENT);
  activity->was_runnable = sample->usage.runnable;
  activity->pending_cpu_time = activity->pending_span = 0;
  STORE_RELAXED(activity->busy, busy);
  if (busy) STORE_RELAXED(activity->busy_at, now);
}

void sw_host_activity_update(struct sw_host_activity *activity, const struct sw_host_activity_sample *sample,
                             int64_t now) {
  update_writing(activity, sample, now);
  update_cpu_usage(activity, sample, now);
  if (reaches_rate(sample->usage.read_bytes, SW_BULK_READ_BYTES_PER_SECOND, sample->span_ns))
    STORE_RELAXED(activity->bulk_read_at, now);
  STORE_RELEASE(activity->sampled_at, sample->started_at);
}
