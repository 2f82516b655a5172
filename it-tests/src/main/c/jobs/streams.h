/* Driver declarations and helper functions for the jobs that use streams. A failed CHECK exits with code 3. */
#ifndef STREAMS_H
#define STREAMS_H

#include <string.h>
#include <unistd.h>

#include "job.h"

int cuStreamCreate(void **, unsigned);
int cuStreamDestroy_v2(void *);
int cuStreamQuery(void *);
int cuStreamWaitEvent(void *, void *, unsigned);
int cuStreamWaitValue32_v2(void *, void *, unsigned, unsigned);
int cuStreamBeginCapture_v2(void *, int);
int cuStreamEndCapture(void *, void **);
int cuThreadExchangeStreamCaptureMode(int *);
int cuEventCreate(void **, unsigned);
int cuEventRecord(void *, void *);
int cuEventQuery(void *);
int cuLaunchHostFunc(void *, void (*)(void *), void *);
int cuGraphInstantiateWithFlags(void **, void *, unsigned long long);
int cuGraphLaunch(void *, void *);
int cuMemAlloc_v2(void **, size_t);
int cuMemGetInfo_v2(size_t *, size_t *);
int cuMemsetD32_v2(void *, unsigned, size_t);
int cuMemcpyDtoH_v2(void *, void *, size_t);
int cuCtxCreate_v2(void **, unsigned, int);
int cuCtxDestroy_v2(void *);
int cuDevicePrimaryCtxReset_v2(int);

enum {
  BLOCKING = 0,
  NON_BLOCKING = 1,
  NOT_READY = 600,
  CAPTURE_GLOBAL = 0,
  CAPTURE_THREAD_LOCAL = 1,
  CAPTURE_RELAXED = 2
};

#define CHECK(call_text) check_result(call_text, #call_text)

static inline void check_result(int result, const char *call_text) {
  if (result) fprintf(stderr, "%s returned %d\n", call_text, result), exit(3);
}

static inline void *create_stream(unsigned flags) {
  void *stream;
  CHECK(cuStreamCreate(&stream, flags));
  return stream;
}

static inline void *record_new_event(void *stream) {
  void *event;
  CHECK(cuEventCreate(&event, 2));
  CHECK(cuEventRecord(event, stream));
  return event;
}

/* Enqueues `launch_count` empty kernels, alternating between two names so that consecutive launches differ. */
static inline void launch_empty_kernels(void *stream, int launch_count) {
  for (int i = 0; i < launch_count; i++) CHECK(job_launch_on_stream(stream, i % 2 ? "finish" : "prepare", 0));
}

/* Loads the kernels before any long launch, because loading a kernel can wait for running kernels. */
static inline void load_kernels(void) {
  void *function;
  CHECK(cuModuleGetFunction(&function, job_module, "write_astray"));
  CHECK(cuModuleGetFunction(&function, job_module, "add_one"));
  launch_empty_kernels(NULL, 2);
  CHECK(job_launch("_ZN6solver5relaxEx", 0));
  CHECK(job_run_spin_kernel(0));
}

struct named_case {
  const char *name;
  void (*run)(long);
};

#define CASE(function) \
  { #function, function }

/* Runs the case named by arguments[1], and passes it arguments[2] as a number. */
static inline int run_case(const struct named_case *cases, size_t case_count, char **arguments) {
  alarm(60);
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (size_t i = 0; i < case_count; i++) {
    if (strcmp(cases[i].name, arguments[1])) continue;
    job_start();
    load_kernels();
    cases[i].run(atol(arguments[2]));
    return puts("done") < 0;
  }
  return 2;
}

#endif
