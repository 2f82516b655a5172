#include "watchdog/deadlock_tracker.h"

#include "test.h"

static int count_checks_in_six_seconds(struct sw_deadlock_sample sample) {
  struct sw_deadlock_tracker tracker = SW_DEADLOCK_TRACKER_INITIALIZER;
  int check_count = 0;
  for (int64_t now = SW_HEARTBEAT_INTERVAL_NS; now <= 6 * NS_PER_SECOND; now += SW_HEARTBEAT_INTERVAL_NS)
    check_count += sw_deadlock_tracker_update(&tracker, &sample, now).needs_check;
  return check_count;
}

TEST(requests_deadlock_checks_only_without_progress_or_for_a_slow_callback) {
  EXPECT(count_checks_in_six_seconds((struct sw_deadlock_sample){.has_gpu_progress = true}) == 0);
  EXPECT(count_checks_in_six_seconds((struct sw_deadlock_sample){0}) == 4);
  EXPECT(count_checks_in_six_seconds(
             (struct sw_deadlock_sample){.has_gpu_progress = true, .has_slow_callback = true}) == 12);
}

TEST(reports_a_deadlock_and_its_recovery_once) {
  struct sw_deadlock_tracker tracker = SW_DEADLOCK_TRACKER_INITIALIZER;
  struct sw_deadlock_sample confirmed = {.confirmed = true}, none = {0};
  EXPECT(sw_deadlock_tracker_update(&tracker, &confirmed, NS_PER_SECOND).detected);
  EXPECT(!sw_deadlock_tracker_update(&tracker, &confirmed, 2 * NS_PER_SECOND).detected &&
         tracker.detected_at == NS_PER_SECOND);
  EXPECT(sw_deadlock_tracker_update(&tracker, &none, 3 * NS_PER_SECOND).recovered);
  EXPECT(!sw_deadlock_tracker_update(&tracker, &none, 4 * NS_PER_SECOND).recovered && tracker.detected_at == SW_NEVER);
}
