/*
 * SIMULATED DRIVER, for tests only: the device. One thread advances the operations of all streams in the order that
 * CUDA guarantees. A second thread runs host callbacks serially, as the real driver does.
 */
#include "engine.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { QUEUE_DEPTH = 1021, NOT_READY = 600, NS_PER_MS = 1000000, NS_PER_SECOND = 1000 * NS_PER_MS };

static pthread_mutex_t engine_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t state_changed;
static struct op *pending_head, **pending_tail = &pending_head;
static _Atomic int sticky_error, pending_count;
static uint64_t last_id;

int engine_get_error(void) { return sticky_error; }

static int64_t get_monotonic_ns(void) {
  struct timespec timestamp;
  clock_gettime(CLOCK_MONOTONIC, &timestamp);
  return timestamp.tv_sec * (int64_t)NS_PER_SECOND + timestamp.tv_nsec;
}

static bool is_host_callback(const struct op *op) { return op->function || op->callback; }
static bool is_legacy(const struct stream *stream) { return stream == &stream->context->legacy; }

static bool is_pending(uint64_t id) {
  for (const struct op *op = pending_head; op && op->id <= id; op = op->next)
    if (op->id == id) return true;
  return false;
}

/*
 * Returns true if `op` cannot start yet. A stream whose busy_in_pass equals `pass_number` has an earlier incomplete
 * operation.
 */
static bool is_blocked(const struct op *op, uint64_t pass_number) {
  const struct stream *stream = op->stream;
  return stream->busy_in_pass == pass_number ||
         (is_legacy(stream) && stream->context->blocking_busy_in_pass == pass_number) ||
         (stream->is_blocking && stream->context->legacy.busy_in_pass == pass_number) ||
         (op->dependency_id && is_pending(op->dependency_id)) || (op->wait_address && *op->wait_address < op->value);
}

/* Starts the unblocked operations and removes the completed operations. Returns the next poll time in nanoseconds. */
static int64_t advance_operations(void) {
  static uint64_t pass_number;
  bool made_progress = false;
  int64_t now_ns = get_monotonic_ns(), next_poll_ns = now_ns + NS_PER_SECOND;
  pass_number++;
  for (pending_tail = &pending_head; *pending_tail;) {
    struct op *op = *pending_tail;
    struct stream *stream = op->stream;
    if (!op->has_started && !sticky_error && !is_blocked(op, pass_number)) {
      op->has_started = made_progress = true;
      op->end_time_ns = now_ns + op->duration_ms * NS_PER_MS;
    }
    if (op->has_started && (is_host_callback(op) ? op->has_finished : op->end_time_ns <= now_ns)) {
      if (op->counter) ++*op->counter;
      if (op->write_address) *op->write_address = op->value;
      if (op->fault_code && !sticky_error) sticky_error = op->fault_code;
      *pending_tail = op->next;
      stream->queued_count -= !op->is_event;
      pending_count--;
      made_progress = true;
      free(op);
      continue;
    }
    if (op->has_started && !is_host_callback(op) && op->end_time_ns < next_poll_ns) next_poll_ns = op->end_time_ns;
    if (op->wait_address && now_ns + NS_PER_MS < next_poll_ns) next_poll_ns = now_ns + NS_PER_MS;
    stream->busy_in_pass = pass_number;
    if (stream->is_blocking) stream->context->blocking_busy_in_pass = pass_number;
    pending_tail = &op->next;
  }
  if (made_progress) pthread_cond_broadcast(&state_changed);
  return next_poll_ns;
}

static void *run_device(void *unused) {
  for (pthread_mutex_lock(&engine_mutex);;) {
    int64_t next_poll_ns = advance_operations();
    pthread_cond_timedwait(&state_changed, &engine_mutex,
                           &(struct timespec){next_poll_ns / NS_PER_SECOND, next_poll_ns % NS_PER_SECOND});
  }
  return unused;
}

static void *run_callbacks(void *unused) {
  for (pthread_mutex_lock(&engine_mutex);;) {
    struct op *op = pending_head;
    while (op && !(op->has_started && is_host_callback(op))) op = op->next;
    if (!op) {
      pthread_cond_wait(&state_changed, &engine_mutex);
      continue;
    }
    pthread_mutex_unlock(&engine_mutex);
    op->function ? op->function(op->data) : op->callback(op->handle, 0, op->data);
    pthread_mutex_lock(&engine_mutex);
    op->has_finished = true;
    advance_operations();
  }
  return unused;
}

static void start_engine_threads(void) {
  pthread_condattr_t attributes;
  pthread_t thread;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&state_changed, &attributes);
  if (pthread_create(&thread, NULL, run_device, NULL) || pthread_create(&thread, NULL, run_callbacks, NULL)) abort();
}

uint64_t engine_submit(struct stream *stream, struct op op) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start_engine_threads);
  bool is_no_op = !op.duration_ms && !op.fault_code && !op.counter && !op.write_address && !op.wait_address &&
                  !is_host_callback(&op);
  if (!pending_count && is_no_op) return 0;
  struct op *queued_op = malloc(sizeof op);
  pthread_mutex_lock(&engine_mutex);
  while (!op.is_event && stream->queued_count >= QUEUE_DEPTH && !sticky_error)
    pthread_cond_wait(&state_changed, &engine_mutex);
  op.id = ++last_id;
  op.stream = stream;
  op.next = NULL;
  *queued_op = op;
  *pending_tail = queued_op;
  stream->queued_count += !op.is_event;
  pending_count++;
  advance_operations();
  if (op.wait_address) pthread_cond_broadcast(&state_changed);
  pthread_mutex_unlock(&engine_mutex);
  return op.id;
}

/* The object of a wait. Exactly one member is set. */
struct target {
  const struct context *context;
  const struct stream *stream;
  uint64_t id;
};

static bool matches_target(struct target target, const struct op *op) {
  const struct stream *stream = op->stream;
  return op->id == target.id || stream == target.stream || stream->context == target.context ||
         (target.context && stream->context->primary == target.context) ||
         (stream->is_blocking && target.stream == &stream->context->legacy);
}

static bool has_pending_op(struct target target, uint64_t max_id) {
  for (const struct op *op = pending_head; op && op->id <= max_id; op = op->next)
    if (matches_target(target, op)) return true;
  return false;
}

static int wait_for_target(struct target target, bool should_block) {
  if (!pending_count) return sticky_error;
  pthread_mutex_lock(&engine_mutex);
  uint64_t max_id = target.id ? target.id : last_id;
  while (should_block && !sticky_error && has_pending_op(target, max_id)) {
    if (getenv("SIM_BUSY_WAIT"))
      pthread_mutex_unlock(&engine_mutex), sched_yield(), pthread_mutex_lock(&engine_mutex);
    else
      pthread_cond_wait(&state_changed, &engine_mutex);
  }
  int result = sticky_error ? sticky_error : has_pending_op(target, max_id) ? NOT_READY : 0;
  pthread_mutex_unlock(&engine_mutex);
  return result;
}

int engine_wait_context(const struct context *context) {
  return wait_for_target((struct target){.context = context}, true);
}
int engine_wait_stream(const struct stream *stream, bool should_block) {
  return wait_for_target((struct target){.stream = stream}, should_block);
}
int engine_wait_op(uint64_t id, bool should_block) {
  return id ? wait_for_target((struct target){.id = id}, should_block) : sticky_error;
}
