/*
 * Tests of the native core without a JVM, against the simulated driver, so that they can run under the sanitizers and
 * under emulation. Each test runs in a separate process.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe/handles.h"
#include "record/record.h"
#include "startup/startup.h"
#include "util/wakeup.h"

#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _exit(1)
#define CALL_DRIVER(name, ...) ((int (*)())dlsym(driver, name))(__VA_ARGS__)

static void *driver, *context, *module;

static const struct {
  const char *name;
  enum sw_group group;
  enum sw_effect effect;
  int8_t stream_arg;
} calls[] = {
    {"cuLaunchKernel", SW_GROUP_LAUNCH, SW_EFFECT_KERNEL, 8},
    {"cuLaunchHostFunc", SW_GROUP_LAUNCH, SW_EFFECT_HOST_FUNCTION, 0},
    {"cuCtxSynchronize", SW_GROUP_SYNC, SW_EFFECT_WAIT_CONTEXT, -1},
    {"cuStreamSynchronize", SW_GROUP_SYNC, SW_EFFECT_WAIT_STREAM, 0},
    {"cuStreamQuery", SW_GROUP_SYNC, SW_EFFECT_POLL_STREAM, 0},
    {"cuEventRecord", SW_GROUP_SYNC, SW_EFFECT_RECORD_EVENT, 1},
    {"cuStreamWaitEvent", SW_GROUP_SYNC, SW_EFFECT_AFTER_EVENT, 0},
    {"cuStreamCreate", SW_GROUP_SYNC, SW_EFFECT_CREATE_STREAM, -1},
    {"cuModuleGetFunction", SW_GROUP_SETUP, SW_EFFECT_NAME_KERNEL, -1},
    {"cuInit", SW_GROUP_SETUP, SW_EFFECT_INIT, -1},
    {"cuCtxSetCurrent", SW_GROUP_SETUP, SW_EFFECT_SWITCH_CONTEXT, -1},
};

static void start_monitoring(int64_t sync_timeout_ns, int64_t kill_after) {
  static struct sw_settings settings = {.idle_timeout_ns = SW_NEVER,
                                        .timeout_ns = SW_NEVER,
                                        .kill_idle_after_ns = SW_NEVER,
                                        .grace_ns = 10 * NS_PER_SECOND,
                                        .exit_timeout_ns = 10 * NS_PER_SECOND,
                                        .driver_probe = 1,
                                        .markers = SW_MARKERS_ALL,
                                        .on_fatal = SW_ON_FATAL_EXIT,
                                        .call_count = ARRAY_LENGTH(calls),
                                        .result_count = 1,
                                        .results = {{719, SW_SEVERITY_PROGRAM, "FAILED"}}};
  settings.kill_after_ns = kill_after;
  sw_copy_string(settings.record_directory, sizeof settings.record_directory, getenv("RECORDS"));
  for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
    settings.calls[i] = (struct sw_call){.timeout_ns = calls[i].group == SW_GROUP_SYNC ? sync_timeout_ns : SW_NEVER,
                                         .group = calls[i].group,
                                         .effect = calls[i].effect,
                                         .max_version = 1,
                                         .wide = i == 0,
                                         .stream_arg = calls[i].stream_arg,
                                         .text_arg = -1};
    strcpy(settings.calls[i].name, calls[i].name);
  }
  sw_configure_core(&settings);
  CHECK((driver = dlopen("libcuda.so.1", RTLD_LAZY)) && !sw_record);
  CHECK(!CALL_DRIVER("cuInit", 0) && sw_record);
  CHECK(!CALL_DRIVER("cuDevicePrimaryCtxRetain", &context, 0) && !CALL_DRIVER("cuCtxSetCurrent", context));
  CHECK(!CALL_DRIVER("cuModuleLoadData", &module, "spin trap_now empty"));
}

static int launch_kernel(const char *name, void *stream, int64_t argument) {
  void *kernel, *parameters[] = {&argument};
  int result = CALL_DRIVER("cuModuleGetFunction", &kernel, module, name);
  return result ? result : CALL_DRIVER("cuLaunchKernel", kernel, 3, 2, 1, 32, 1, 1, 0, stream, parameters, NULL);
}

static void formats_numbers_and_escapes_names(void) {
  struct sw_string_buffer text = {0};
  sw_append_format(&text, "%d %D %t %l %l %q 100%%", -7, INT64_MIN, 61550 * NS_PER_MS, 60 * NS_PER_SECOND,
                   250 * NS_PER_MS, "a\n\033\xc2\x9b\xc3\xbc");
  CHECK(!strcmp(text.bytes, "-7 -9223372036854775808 61.5 s 60 s 0.25 s a\\x0a\\x1b\\x9b\xc3\xbc 100%"));
  for (int i = 0; i < 5000; i++) sw_append_format(&text, "%q", "\xc2");
  CHECK(text.length == sizeof text.bytes - 1 && !text.bytes[text.length]);
}

static void shortens_mangled_kernel_names(void) {
  struct sw_string_buffer text = {0};
  sw_append_format(&text, "%k %k %k %k %k %k", "spin", "_Z5relaxPfi", "_ZN2at6native12_GLOBAL__N_14fillILi4EEEvi",
                   "_ZL4stepv", "_Z99cut", "_Z");
  CHECK(!strcmp(text.bytes, "spin relax at::native::fill step cut _Z"));
}

static int64_t get_eviction_rank(size_t index) { return (int64_t)index; }

static void evicts_handles_from_full_table_without_false_matches(void) {
  static uint64_t keys[64], values[64];
  int found_count = 0;
  for (uint64_t handle = 1; handle <= 1000; handle++) {
    int index = sw_reserve_handle(keys, 64, handle * 16, get_eviction_rank);
    values[index] = handle, keys[index] = handle * 16;
    CHECK(sw_find_handle(keys, 64, handle * 16) == index);
  }
  for (uint64_t handle = 1; handle <= 1000; handle++) {
    int index = sw_find_handle(keys, 64, handle * 16);
    CHECK(index < 0 || values[index] == handle);
    found_count += index >= 0;
  }
  CHECK(found_count == 64);
}

static void overwrites_oldest_names_when_ring_is_full(void) {
  static char name[2 * SW_MAX_NAME_BYTES];
  start_monitoring(SW_NEVER, SW_NEVER);
  uint64_t first = sw_store_name("first");
  CHECK(!strcmp(sw_get_name(first), "first"));
  memset(name, 'x', sizeof name - 1);
  for (int i = 0; i < 300; i++) CHECK(strlen(sw_get_name(sw_store_name(name))) == SW_MAX_NAME_BYTES - 1);
  CHECK(!strcmp(sw_get_name(first), "(unnamed)"));
}

static void records_launch_arguments_and_merges_repeats(void) {
  start_monitoring(SW_NEVER, SW_NEVER);
  void *kernel;
  CHECK(!CALL_DRIVER("cuModuleGetFunction", &kernel, module, "empty"));
  for (int i = 0; i < 5; i++) CHECK(!CALL_DRIVER("cuLaunchKernel", kernel, 70000, 2, 3, 4, 5, 6, 0, NULL, NULL, NULL));
  const struct sw_stream *stream = &sw_record->streams[sw_record->threads[0].call_records[2].stream];
  const struct sw_op *op = &stream->ops[1];
  CHECK(op->sequence_number == (1 << SW_REPEAT_BITS) + 5 && !strcmp(sw_get_name(op->operand), "empty") &&
        stream->completed_up_to < op->sequence_number);
  CHECK(op->grid[0] == 70000 && op->grid[2] == 3 && op->block[0] == 4 && op->block[2] == 6 &&
        op->event_stream == SW_NONE);
  CHECK(!CALL_DRIVER("cuStreamSynchronize", NULL) && stream->completed_up_to == op->sequence_number);
}

enum { WORKER_COUNT = 6, BATCH_COUNT = 10, ITERATION_COUNT = 30 };

static void count_call(void *count) { ATOMIC_ADD(*(int *)count, 1); }

static void *run_worker(void *callback_count) {
  void *stream, *event;
  CHECK(!CALL_DRIVER("cuCtxSetCurrent", context) && !CALL_DRIVER("cuStreamCreate", &stream, 0) &&
        !CALL_DRIVER("cuEventCreate", &event, 0));
  for (int i = 0; i < ITERATION_COUNT; i++) {
    CHECK(!launch_kernel("empty", i % 2 ? stream : NULL, 0) && !CALL_DRIVER("cuEventRecord", event, NULL) &&
          !CALL_DRIVER("cuStreamWaitEvent", stream, event, 0));
    CHECK(!CALL_DRIVER("cuLaunchHostFunc", stream, count_call, callback_count));
    CALL_DRIVER("cuStreamQuery", stream);
    CHECK(!(i % 3 ? CALL_DRIVER("cuStreamSynchronize", stream) : CALL_DRIVER("cuCtxSynchronize", 0)));
  }
  return NULL;
}

static void counts_all_calls_of_short_lived_threads(void) {
  static int callback_count;
  pthread_t threads[WORKER_COUNT];
  start_monitoring(60 * NS_PER_SECOND, SW_NEVER);
  for (int batch = 0; batch < BATCH_COUNT; batch++) {
    for (int i = 0; i < WORKER_COUNT; i++) CHECK(!pthread_create(&threads[i], NULL, run_worker, &callback_count));
    for (int i = 0; i < WORKER_COUNT; i++) pthread_join(threads[i], NULL);
    sw_sleep_ns(20 * NS_PER_MS);
  }
  uint64_t launch_count = 0;
  for (int i = 0; i < SW_MAX_THREADS; i++) launch_count += LOAD_RELAXED(sw_record->threads[i].call_counts[0]);
  CHECK(launch_count == WORKER_COUNT * BATCH_COUNT * ITERATION_COUNT &&
        LOAD_RELAXED(callback_count) == WORKER_COUNT * BATCH_COUNT * ITERATION_COUNT);
  CHECK(LOAD_RELAXED(sw_record->header.thread_slot_count) <= WORKER_COUNT + 2 &&
        !LOAD_RELAXED(sw_record->header.incident_count));
}

static bool has_recovered(void) {
  return LOAD_ACQUIRE(sw_record->incidents[0].number) && LOAD_ACQUIRE(sw_record->incidents[0].closed_at);
}

static void detects_stall_and_records_recovery(void) {
  start_monitoring(100 * NS_PER_MS, SW_NEVER);
  CHECK(!launch_kernel("spin", NULL, 1500) && !CALL_DRIVER("cuCtxSynchronize", 0));
  sw_wait_until(has_recovered, 10 * NS_PER_SECOND);
  CHECK(has_recovered() && strstr(sw_record->incidents[0].message, "cuCtxSynchronize has not returned"));
}

static void terminates_stalled_polling_loop(void) {
  start_monitoring(100 * NS_PER_MS, 0);
  CHECK(!launch_kernel("spin", NULL, 20000));
  while (CALL_DRIVER("cuStreamQuery", NULL)) sw_sleep_ns(NS_PER_MS);
}

static void replaces_exit_code_0_after_fatal_error(void) {
  start_monitoring(SW_NEVER, SW_NEVER);
  CHECK(!launch_kernel("trap_now", NULL, 0) && CALL_DRIVER("cuCtxSynchronize", 0) == 719);
}

static void preserves_abort_signal(void) {
  start_monitoring(SW_NEVER, SW_NEVER);
  abort();
}

int main(void) {
#define TEST(function, code) \
  { #function, function, code }
  static const struct {
    const char *name;
    void (*run)(void);
    int exit_code;
  } tests[] = {
      TEST(formats_numbers_and_escapes_names, 0),
      TEST(evicts_handles_from_full_table_without_false_matches, 0),
      TEST(overwrites_oldest_names_when_ring_is_full, 0),
      TEST(records_launch_arguments_and_merges_repeats, 0),
      TEST(counts_all_calls_of_short_lived_threads, 0),
      TEST(detects_stall_and_records_recovery, 0),
      TEST(terminates_stalled_polling_loop, SW_EXIT_STALL),
      TEST(replaces_exit_code_0_after_fatal_error, SW_EXIT_PROGRAM),
      TEST(preserves_abort_signal, 128 + SIGABRT),
      TEST(shortens_mangled_kernel_names, 0),
  };
  int failed_count = 0;
  for (size_t i = 0; i < ARRAY_LENGTH(tests); i++) {
    int status;
    fflush(stdout);
    if (!fork()) tests[i].run(), exit(0);
    wait(&status);
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (code != tests[i].exit_code) failed_count++, printf("FAILED %s: exit code %d\n", tests[i].name, code);
  }
  printf("%d passed, %d failed\n", (int)ARRAY_LENGTH(tests) - failed_count, failed_count);
  return failed_count > 0;
}
