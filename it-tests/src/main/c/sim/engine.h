/* SIMULATED DRIVER, for tests only: the interface of the simulated device, which the API functions call. */
#ifndef SIM_ENGINE_H
#define SIM_ENGINE_H

#include <stdbool.h>
#include <stdint.h>

struct context;
struct function;
struct graph;

struct stream {
  struct context *context;
  bool is_blocking, is_destroyed;
  struct graph *capture_graph; /* receives the stream's operations during a capture; else NULL */
  int queued_count;
  uint64_t busy_in_pass;
};

struct context {
  struct stream legacy;
  struct context *primary; /* the primary context of a green context; else NULL */
  int reset_count;         /* a reset or destruction invalidates the context's events */
  uint64_t blocking_busy_in_pass;
};

/* An operation for the device. An operation with all members zero has no effect except for stream ordering. */
struct op {
  const struct function *kernel;
  int64_t duration_ms;
  int fault_code;
  int *counter; /* incremented on completion */
  uint32_t *write_address, *wait_address, value;
  void (*function)(void *);
  void (*callback)(void *, int, void *);
  void *data, *handle;
  uint64_t dependency_id; /* the id of the event operation to wait for */
  bool is_event;          /* events use no capacity in the stream's queue */

  uint64_t id;
  struct stream *stream;
  int64_t end_time_ns;
  bool has_started, has_finished;
  struct op *next;
};

/* Returns the sticky error code, or 0. */
int engine_get_error(void);

/* Enqueues `op` and returns its id, or 0 if `op` completed immediately. Blocks while the stream's queue is full. */
uint64_t engine_submit(struct stream *stream, struct op op);

/*
 * Each wait function returns 0 or the sticky error, or CUDA_ERROR_NOT_READY (600) if `should_block` is false and work
 * is pending.
 */
int engine_wait_context(const struct context *context);
int engine_wait_stream(const struct stream *stream, bool should_block);
int engine_wait_op(uint64_t id, bool should_block);

#endif
