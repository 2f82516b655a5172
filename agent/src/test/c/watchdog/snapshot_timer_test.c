#include "watchdog/snapshot_timer.h"

#include "test.h"

TEST(writes_a_snapshot_before_the_timeout_and_then_backs_off) {
  static const int64_t expected_seconds[] = {6, 14, 30, 62, 94};
  struct sw_snapshot_timer timer = {0};
  size_t write_count = 0;
  for (int64_t now = 0; now < 100 * NS_PER_SECOND; now += NS_PER_SECOND)
    if (sw_snapshot_timer_update(&timer, &(struct sw_snapshot_sample){.timeout_ns = 8 * NS_PER_SECOND}, now).write)
      EXPECT(write_count < ARRAY_LENGTH(expected_seconds) && now == expected_seconds[write_count++] * NS_PER_SECOND);
  EXPECT(write_count == ARRAY_LENGTH(expected_seconds));
}

TEST(discards_a_snapshot_on_progress_only_if_one_was_written) {
  struct sw_snapshot_timer timer = {0};
  struct sw_snapshot_sample progress = {TIMEOUT, .has_gpu_progress = true};
  EXPECT(!sw_snapshot_timer_update(&timer, &progress, 0).discard);
  EXPECT(!sw_snapshot_timer_update(&timer, &(struct sw_snapshot_sample){TIMEOUT, .suppressed = true}, TIMEOUT).write);
  EXPECT(sw_snapshot_timer_update(&timer, &(struct sw_snapshot_sample){.timeout_ns = TIMEOUT}, TIMEOUT).write);
  EXPECT(sw_snapshot_timer_update(&timer, &progress, 2 * TIMEOUT).discard);
}
