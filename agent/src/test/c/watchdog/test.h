/* The unit tests of watchdog/: no thread, no driver and no record file. main.c runs them. */
#ifndef TEST_H
#define TEST_H

#include "record/record.h"

/* The indexes of the calls in sw_settings. Each has the timeout TIMEOUT. */
enum {
  CALL_STREAM_SYNC,
  CALL_CONTEXT_SYNC,
  CALL_QUERY,
  CALL_LAUNCH,
  CALL_WAIT_EVENT,
  CALL_COPY,
  CALL_FREE,
  CALL_COUNT
};

#define TIMEOUT (10 * NS_PER_SECOND)

void register_test(void (*test)(void), const char *name);
void record_result(bool passed, const char *description);

/* Defines a test. It starts with an empty sw_record, and with the defaults in sw_settings. */
#define TEST(name)                                                                               \
  static void name(void);                                                                        \
  __attribute__((constructor)) static void register_##name(void) { register_test(name, #name); } \
  static void name(void)

#define EXPECT(condition) record_result(condition, #condition)

#endif
