#ifndef SW_THREAD_CONTEXT_H
#define SW_THREAD_CONTEXT_H

#include "record/record.h"
#include "util/rate_limiter.h"

/* What the driver probe has observed of the JCuda call in progress. JCudaHooks.java duplicates the first two values. */
enum {
  SW_ENCLOSING_CALL_UNOBSERVED,
  SW_ENCLOSING_CALL_OBSERVED,
  SW_ENCLOSING_CALL_NEEDS_SITE,
  SW_ENCLOSING_CALL_FAILED
};

/* The probe's private state for one thread, with a pointer to the thread's slot in the record. */
struct sw_thread_context {
  /* JCudaHooks.java accesses the first three members directly, so that most JCuda calls need no additional JNI call. */
  _Alignas(128) int64_t direct_access_thread_id; /* the Java thread that may access them */
  uint16_t enclosing_call;                       /* the JCuda call in progress */
  uint16_t enclosing_call_state;

  uint16_t index;
  uint16_t context; /* the current context, or SW_NONE if the driver must be queried */
  struct sw_thread *slot;

  /* The last stream and kernel; valid while cache_epoch equals sw_hot_state.cache_epoch. */
  uint32_t cache_epoch;
  uint16_t stream_index;
  bool is_enclosing_call_timed, lacks_context;
  uint64_t stream_handle;
  struct sw_stream *stream;
  uint64_t kernel_handle, kernel_name;
  int16_t kernel;
  bool launches_block;   /* a copy of sw_launches.blocking */
  bool has_open_failure; /* the job may still recover from the last failure; see sw_record_call_success */
  uint16_t kernel_site;
  uint8_t marker_policy;       /* an enum sw_marker_policy */
  bool kernel_needs_slow_path; /* the kernel has not been launched yet, or is a collective */

  uint32_t submission_count; /* successful launches and copies */
  struct sw_rate_limiter site_sample_limiter, marker_limiter;
  struct sw_op *launch; /* the operation whose call site is to be sampled */
  uint64_t context_handle;
  uint64_t polled_handle;   /* the stream or event that the polling loop tracks */
  int64_t poll_interval_ns; /* time between the last two queries of polled_handle */
};

/* Invalidates the cached current context, and with it the cached default stream. */
static inline void sw_invalidate_current_context(struct sw_thread_context *thread_context) {
  thread_context->context = SW_NONE;
  thread_context->cache_epoch = LOAD_RELAXED(sw_hot_state.cache_epoch) - 1;
}

/* The process-level functions that the probe calls. Set before any call is wrapped. */
extern struct sw_probe_callbacks {
  bool (*start_monitoring)(void); /* at a thread's first GPU call; false if the process is not monitored */
  void (*identify_thread)(struct sw_thread *slot); /* stores the JVM's attributes of the calling thread in `slot` */
  void (*handle_fatal_error)(void);                /* runs on the thread that detected the first fatal error */
} sw_probe_callbacks;

/* Uses the initial-exec TLS model, so that an access never allocates. */
extern __thread struct sw_thread_context *sw_thread_context __attribute__((tls_model("initial-exec")));

extern struct sw_thread_context sw_thread_contexts[SW_MAX_THREADS];

static inline struct sw_call_record *sw_get_call_record(struct sw_thread *slot, uint64_t sequence) {
  return &slot->call_records[sequence / 2 % SW_CALL_HISTORY_LENGTH];
}

#endif
