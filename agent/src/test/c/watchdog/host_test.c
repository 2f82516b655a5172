/* Tests resource usage, host activity, host progress and the host hang detector. */
#include <stdio.h>
#include <unistd.h>

#include "test.h"
#include "watchdog/host_hang_detector.h"

#define NOW (100 * NS_PER_SECOND)

enum { MEGABYTE = 1 << 20 };

TEST(reads_the_writes_of_this_process_and_adds_socket_transfers) {
  static struct sw_usage_reader reader;
  static char block[MEGABYTE];
  struct sw_usage_adjustments adjustments = {0};
  FILE *file = tmpfile();
  sw_usage_reader_update(&reader, sw_record, &adjustments);
  EXPECT(write(fileno(file), block, MEGABYTE) == MEGABYTE);
  struct sw_resource_usage usage = sw_usage_reader_update(&reader, sw_record, &adjustments);
  EXPECT(usage.written_bytes == MEGABYTE && usage.write_count == 1 && usage.data_file_grew);
  adjustments.socket_counters.values[SW_WRITTEN_BYTES] = 77;
  usage = sw_usage_reader_update(&reader, sw_record, &adjustments);
  EXPECT(usage.written_bytes == 77 && !usage.data_file_grew);
  fclose(file);
}

static bool has_no_mapped_file(void) { return false; }

/* Returns the activity after one sample of 1 s that ends at NOW. */
static struct sw_host_activity classify_usage(struct sw_resource_usage usage) {
  struct sw_host_activity activity = SW_HOST_ACTIVITY_INITIALIZER;
  sw_host_activity_update(
      &activity, &(struct sw_host_activity_sample){&sw_settings, usage, NS_PER_SECOND, NOW, has_no_mapped_file}, NOW);
  return activity;
}

TEST(distinguishes_bulk_writes_from_logging_and_allocation) {
  EXPECT(classify_usage((struct sw_resource_usage){.written_bytes = MEGABYTE, .write_count = 4}).bulk_write_at == NOW);
  EXPECT(classify_usage((struct sw_resource_usage){.written_bytes = MEGABYTE, .write_count = 10000}).wrote_at ==
         SW_LONG_AGO);
  EXPECT(classify_usage((struct sw_resource_usage){.faulted_bytes = 8 * MEGABYTE}).wrote_at == SW_LONG_AGO);
}

TEST(counts_a_growing_data_file_as_saving_but_not_as_bulk) {
  struct sw_host_activity activity = classify_usage((struct sw_resource_usage){.data_file_grew = true});
  EXPECT(activity.saved_at == NOW && activity.bulk_write_at == SW_LONG_AGO);
}

TEST(is_busy_from_five_percent_of_a_core) {
  EXPECT(classify_usage((struct sw_resource_usage){.cpu_time = 50 * NS_PER_MS}).busy);
  EXPECT(!classify_usage((struct sw_resource_usage){.cpu_time = 49 * NS_PER_MS}).busy);
}

static void receive_classification(struct sw_host_progress *progress, const struct sw_host_activity *activity,
                                   int response) {
  EXPECT(sw_host_progress_begin_classification(progress, NOW));
  EXPECT(!sw_host_progress_begin_classification(progress, NOW));
  sw_host_progress_update(progress, &(struct sw_host_progress_sample){activity, response, false});
}

TEST(stops_counting_cpu_usage_after_two_consecutive_spin_classifications) {
  struct sw_host_activity activity = classify_usage((struct sw_resource_usage){.cpu_time = NS_PER_SECOND});
  struct sw_host_progress progress = {.busy = true};
  receive_classification(&progress, &activity, SW_RESPONSE_HOST_HANG);
  receive_classification(&progress, &activity, SW_RESPONSE_COMPUTING);
  receive_classification(&progress, &activity, SW_RESPONSE_HOST_HANG);
  EXPECT(progress.times.computed_at == NOW);
  receive_classification(&progress, &activity, SW_RESPONSE_HOST_HANG);
  EXPECT(progress.times.computed_at == SW_LONG_AGO);
}

TEST(backs_off_spin_checks_of_a_job_that_computes) {
  struct sw_host_progress progress = {.classification = {SW_RESPONSE_COMPUTING, NOW, .is_new = true}};
  EXPECT(!sw_host_progress_schedule_spin_check(&progress, true, NOW + NS_PER_SECOND));
  progress.classification.is_new = false;
  EXPECT(sw_host_progress_schedule_spin_check(&progress, true, NOW + 2 * NS_PER_SECOND));
  EXPECT(!sw_host_progress_schedule_spin_check(&progress, false, NOW + 2 * NS_PER_SECOND));
}

struct hang_fixture {
  struct sw_host_hang_detector detector;
  struct sw_host_progress host;
  int64_t now;
  bool has_gpu_progress;
};

/* Polls until an event or for `duration`. Each classification request gets `response` at the next poll. */
static enum sw_host_hang_event run_until_event(struct hang_fixture *fixture, int response, int64_t duration) {
  for (; duration > 0; duration -= SW_HEARTBEAT_INTERVAL_NS) {
    struct sw_host_hang_sample sample = {&sw_settings, &fixture->host, .has_used_gpu = true,
                                         .has_gpu_progress = fixture->has_gpu_progress};
    struct sw_host_hang_result result =
        sw_host_hang_detector_update(&fixture->detector, &sample, fixture->now += SW_HEARTBEAT_INTERVAL_NS);
    bool is_requested = result.needs_classification && !fixture->host.classification.is_new;
    fixture->host.classification = (struct sw_classification){response, fixture->now, .is_new = is_requested};
    if (result.event) return result.event;
  }
  return SW_HOST_HANG_UNCHANGED;
}

TEST(detects_a_host_hang_after_five_timeouts_and_recovers_on_a_transfer) {
  struct hang_fixture fixture = {.detector = SW_HOST_HANG_DETECTOR_INITIALIZER};
  EXPECT(run_until_event(&fixture, SW_RESPONSE_HOST_HANG, 5 * TIMEOUT) == SW_HOST_HANG_UNCHANGED);
  EXPECT(run_until_event(&fixture, SW_RESPONSE_HOST_HANG, NS_PER_SECOND) == SW_HOST_HANG_DETECTED);
  fixture.host.transferred_at = fixture.now;
  EXPECT(run_until_event(&fixture, SW_RESPONSE_HOST_HANG, SW_HEARTBEAT_INTERVAL_NS) == SW_HOST_HANG_HOST_RESUMED);
}

TEST(detects_no_hang_in_a_job_that_waits_for_work) {
  struct hang_fixture fixture = {.detector = SW_HOST_HANG_DETECTOR_INITIALIZER};
  EXPECT(run_until_event(&fixture, SW_RESPONSE_WAITING_FOR_WORK, 100 * TIMEOUT) == SW_HOST_HANG_UNCHANGED);
}

TEST(raises_the_timeout_to_five_times_the_longest_earlier_pause) {
  struct hang_fixture fixture = {.detector = SW_HOST_HANG_DETECTOR_INITIALIZER};
  run_until_event(&fixture, SW_RESPONSE_HOST_HANG, 2 * TIMEOUT - SW_HEARTBEAT_INTERVAL_NS);
  fixture.has_gpu_progress = true;
  run_until_event(&fixture, SW_RESPONSE_HOST_HANG, SW_HEARTBEAT_INTERVAL_NS);
  fixture.has_gpu_progress = false;
  EXPECT(run_until_event(&fixture, SW_RESPONSE_HOST_HANG, 10 * TIMEOUT) == SW_HOST_HANG_UNCHANGED);
  EXPECT(run_until_event(&fixture, SW_RESPONSE_HOST_HANG, NS_PER_SECOND) == SW_HOST_HANG_DETECTED);
}

TEST(applies_an_explicit_idle_timeout_without_classification) {
  struct hang_fixture fixture = {.detector = SW_HOST_HANG_DETECTOR_INITIALIZER, .host.busy = true};
  sw_settings.idle_timeout_ns = NS_PER_SECOND;
  EXPECT(run_until_event(&fixture, SW_RESPONSE_COMPUTING, TIMEOUT) == SW_HOST_HANG_DETECTED &&
         fixture.now == NS_PER_SECOND);
  fixture.has_gpu_progress = true;
  EXPECT(run_until_event(&fixture, SW_RESPONSE_COMPUTING, SW_HEARTBEAT_INTERVAL_NS) == SW_HOST_HANG_GPU_RESUMED);
}
