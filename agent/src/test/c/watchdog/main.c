/* Runs every TEST, and provides the two globals that the code under test needs from the rest of the core. */
#include <stdio.h>
#include <stdlib.h>

#include "test.h"

struct sw_settings sw_settings;
struct sw_record *sw_record;

static struct test {
  void (*run)(void);
  const char *name;
} tests[256];

static int test_count, passed_count, failed_count;
static const char *current_name;

void register_test(void (*test)(void), const char *name) { tests[test_count++] = (struct test){test, name}; }

void record_result(bool passed, const char *description) {
  if (!passed) printf("FAILED: %s: %s\n", current_name, description);
  passed ? passed_count++ : failed_count++;
}

static const struct sw_settings default_settings = {
    .timeout_ns = TIMEOUT,
    .grace_ns = 10 * NS_PER_SECOND,
    .exit_timeout_ns = 60 * NS_PER_SECOND,
    .call_count = CALL_COUNT,
    .calls = {
        [CALL_STREAM_SYNC] = {"cuStreamSynchronize", TIMEOUT, SW_EFFECT_WAIT_STREAM, .group = SW_GROUP_SYNC},
        [CALL_CONTEXT_SYNC] = {"cuCtxSynchronize", TIMEOUT, SW_EFFECT_WAIT_CONTEXT, .group = SW_GROUP_SYNC},
        [CALL_QUERY] = {"cuStreamQuery", TIMEOUT, SW_EFFECT_POLL_STREAM, .group = SW_GROUP_SYNC},
        [CALL_LAUNCH] = {"cuLaunchKernel", TIMEOUT, SW_EFFECT_KERNEL, .group = SW_GROUP_LAUNCH},
        [CALL_WAIT_EVENT] = {"cuStreamWaitEvent", TIMEOUT, SW_EFFECT_AFTER_EVENT, .group = SW_GROUP_SYNC},
        [CALL_COPY] = {"cuMemcpyDtoH", TIMEOUT, SW_EFFECT_COPY_OUT, .group = SW_GROUP_COPY},
        [CALL_FREE] = {"cuMemFree", TIMEOUT, SW_EFFECT_NONE, .group = SW_GROUP_MEMORY},
    }};

int main(void) {
  for (const struct test *test = tests; test < tests + test_count; test++) {
    sw_record = aligned_alloc(_Alignof(struct sw_record), sizeof *sw_record);
    __builtin_memset(sw_record, 0, sizeof *sw_record);
    sw_record->settings = sw_settings = default_settings;
    current_name = test->name;
    test->run();
    free(sw_record);
  }
  printf("%d tests: %d checks passed, %d failed\n", test_count, passed_count, failed_count);
  return failed_count > 0 || !passed_count;
}
