#include "watchdog/retry_detector.h"

#include "test.h"

/* Makes the calls in the bit mask `calls` once a second, `count` times. Returns the times after the last. */
static struct sw_call_times repeat_calls(unsigned calls, int count, bool fail) {
  struct sw_retry_detector detector = {0};
  sw_record->header.thread_slot_count = 1;
  struct sw_call_times times = sw_retry_detector_update(&detector, sw_record, 0);
  for (int second = 1; second <= count; second++) {
    for (int call = 0; call < CALL_COUNT; call++) sw_record->threads[0].call_counts[call] += calls >> call & 1;
    sw_record->header.sticky_error_count += fail;
    times = sw_retry_detector_update(&detector, sw_record, second * NS_PER_SECOND);
  }
  return times;
}

TEST(detects_sustained_retries) {
  EXPECT(repeat_calls(1 << CALL_LAUNCH | 1 << CALL_FREE, 10, true).retried_at == 10 * NS_PER_SECOND);
  EXPECT(repeat_calls(1 << CALL_CONTEXT_SYNC, 10, true).retried_at == 10 * NS_PER_SECOND);
}

TEST(ignores_brief_retries_queries_and_successful_calls) {
  EXPECT(repeat_calls(1 << CALL_LAUNCH, 4, true).retried_at == SW_LONG_AGO);
  EXPECT(repeat_calls(1 << CALL_LAUNCH, 10, false).retried_at == SW_LONG_AGO);
  struct sw_call_times queries = repeat_calls(1 << CALL_QUERY, 10, true);
  EXPECT(queries.retried_at == SW_LONG_AGO && queries.calling_since == NS_PER_SECOND &&
         queries.called_at == 10 * NS_PER_SECOND);
}

TEST(does_not_count_cleanup_as_calling) {
  struct sw_call_times times = repeat_calls(1 << CALL_CONTEXT_SYNC | 1 << CALL_FREE, 10, true);
  EXPECT(times.retried_at == SW_LONG_AGO && times.called_at == SW_LONG_AGO);
}
