/* SIMULATED DRIVER, for tests only: streams, events, and capture into graphs. */
#include <stdatomic.h>

#include "api.h"

enum { CAPTURE_GLOBAL = 0, CAPTURE_RELAXED = 2, NODE_KERNEL = 0, NODE_EMPTY = 5 };

struct event {
  struct context *context;
  int reset_count; /* the context's reset_count at creation; -1 after destruction */
  _Atomic uint64_t op;
  struct graph *_Atomic capture_graph;
};

static __thread struct stream *per_thread_stream;
static __thread int capture_mode = CAPTURE_GLOBAL;
static struct graph *_Atomic global_captures[64];

static void abort_if_destroyed(bool is_valid, const char *object_kind) {
  if (is_valid) return;
  fprintf(stderr, "simulated driver: use of a destroyed %s\n", object_kind);
  abort();
}

static struct stream *create_stream(bool is_blocking) {
  struct stream *stream = malloc(sizeof *stream);
  *stream = (struct stream){.context = current_context, .is_blocking = is_blocking};
  return stream;
}

struct stream *resolve_stream(void *handle) {
  if ((uintptr_t)handle < 2) return &current_context->legacy;
  if (handle == (void *)2 && (!per_thread_stream || per_thread_stream->context != current_context))
    per_thread_stream = create_stream(true);
  struct stream *stream = handle == (void *)2 ? per_thread_stream : handle;
  abort_if_destroyed(!stream->is_destroyed, "stream");
  if (stream->capture_graph && stream->capture_graph->has_capture_ended) stream->capture_graph = NULL;
  return stream;
}

static struct event *validate_event(struct event *event) {
  abort_if_destroyed(event->reset_count == event->context->reset_count, "event");
  return event;
}

uint64_t submit_op(void *handle, struct op op) {
  struct stream *stream = resolve_stream(handle);
  if (!stream->capture_graph) return engine_submit(stream, op);
  struct op **tail = &stream->capture_graph->ops;
  while (*tail) tail = &(*tail)->next;
  *(*tail = malloc(sizeof op)) = op;
  return 0;
}

bool invalidate_global_captures(void) {
  bool has_invalidated = false;
  for (size_t i = 0; i < 64 && capture_mode != CAPTURE_RELAXED; i++) {
    struct graph *graph = global_captures[i];
    if (graph) has_invalidated = graph->is_invalidated = true;
  }
  return has_invalidated;
}

static void replace_global_capture(struct graph *old_graph, struct graph *new_graph) {
  for (size_t i = 0; i < 64; i++)
    if (atomic_compare_exchange_strong(&global_captures[i], &(struct graph *){old_graph}, new_graph)) return;
}

API cuStreamCreate(struct stream **stream, unsigned flags) {
  BEGIN_CONTEXT_CALL;
  *stream = create_stream(!(flags & 1));
  return 0;
}

API cuStreamDestroy_v2(struct stream *stream) {
  stream->is_destroyed = true;
  return 0;
}

API cuStreamGetCtx(void *stream, struct context **context) {
  BEGIN_CONTEXT_CALL;
  *context = resolve_stream(stream)->context;
  return 0;
}

API cuGreenCtxStreamCreate(struct stream **stream, char *green_context) {
  *stream = create_stream(false);
  (*stream)->context = (struct context *)(green_context - 1);
  return 0;
}

API cuStreamGetGreenCtx(void *stream, char **green_context) {
  BEGIN_CONTEXT_CALL;
  struct context *context = resolve_stream(stream)->context;
  *green_context = context->primary ? (char *)context + 1 : NULL;
  return 0;
}

static int wait_for_stream(void *handle, bool should_block) {
  struct stream *stream = resolve_stream(handle);
  if (!stream->capture_graph) return engine_wait_stream(stream, should_block);
  stream->capture_graph->is_invalidated = true;
  return 900;
}

API cuStreamSynchronize(void *stream) {
  BEGIN_CONTEXT_CALL;
  return wait_for_stream(stream, true);
}

API cuStreamSynchronize_ptsz(void *stream) { return cuStreamSynchronize(stream ? stream : (void *)2); }

API cuStreamQuery(void *stream) {
  BEGIN_CONTEXT_CALL;
  return wait_for_stream(stream, false);
}

API cuStreamWaitValue32_v2(void *stream, uint32_t *memory, uint32_t value) {
  BEGIN_CONTEXT_CALL;
  submit_op(stream, (struct op){.wait_address = memory, .value = value});
  return 0;
}

/* Waiting for an event that was recorded in a capture joins the stream to that capture. */
API cuStreamWaitEvent(void *stream, struct event *event) {
  BEGIN_CONTEXT_CALL;
  if (validate_event(event)->capture_graph)
    resolve_stream(stream)->capture_graph = event->capture_graph;
  else if (engine_wait_op(event->op, false)) /* assumes that a wait for a completed event queues nothing */
    submit_op(stream, (struct op){.dependency_id = event->op, .is_event = true});
  return 0;
}

API cuEventCreate(struct event **event) {
  BEGIN_CONTEXT_CALL;
  *event = malloc(sizeof **event);
  **event = (struct event){.context = current_context, .reset_count = current_context->reset_count};
  return 0;
}

API cuEventDestroy_v2(struct event *event) {
  validate_event(event)->reset_count = -1;
  return 0;
}

API cuEventRecord(struct event *event, void *handle) {
  BEGIN_CONTEXT_CALL;
  struct stream *stream = resolve_stream(handle);
  if (validate_event(event)->context != stream->context && event->context != stream->context->primary)
    return log_error(400, "The event is of another context (simulated)");
  event->capture_graph = stream->capture_graph;
  event->op = stream->capture_graph ? 0 : engine_submit(stream, (struct op){.is_event = true});
  return 0;
}

static int wait_for_event(struct event *event, bool should_block) {
  struct graph *capture = validate_event(event)->capture_graph;
  if (capture) capture->is_invalidated = true;
  return capture ? 907 : invalidate_global_captures() ? 900 : engine_wait_op(event->op, should_block);
}

API cuEventSynchronize(struct event *event) {
  BEGIN_CALL;
  return wait_for_event(event, true);
}

API cuEventQuery(struct event *event) {
  BEGIN_CALL;
  return wait_for_event(event, false);
}

API cuThreadExchangeStreamCaptureMode(int *mode) {
  if (inject_fault(__func__)) return 801;
  int previous_mode = capture_mode;
  capture_mode = *mode;
  *mode = previous_mode;
  return 0;
}

API cuStreamBeginCapture_v2(void *stream, int mode) {
  struct graph *graph = calloc(1, sizeof *graph);
  if (mode == CAPTURE_GLOBAL) replace_global_capture(NULL, graph);
  resolve_stream(stream)->capture_graph = graph;
  return 0;
}

API cuStreamIsCapturing(void *handle, int *status) {
  if (inject_fault(__func__)) return 801;
  if (!current_context) return 201;
  *status = resolve_stream(handle)->capture_graph != NULL;
  return 0;
}

API cuStreamEndCapture(void *handle, struct graph **graph) {
  struct stream *stream = resolve_stream(handle);
  struct graph *captured_graph = stream->capture_graph;
  if (!captured_graph) return 401;
  replace_global_capture(captured_graph, NULL);
  captured_graph->has_capture_ended = true;
  *graph = captured_graph->is_invalidated ? NULL : captured_graph;
  return captured_graph->is_invalidated ? 901 : 0;
}

API cuGraphInstantiateWithFlags(struct graph **executable, const struct graph *graph) {
  *(*executable = malloc(sizeof *graph)) = *graph;
  return 0;
}

API cuGraphCreate(struct graph **graph) { return *graph = calloc(1, sizeof **graph), 0; }
API cuGraphExecDestroy(void) { return 0; }
API cuGraphDestroy(void) { return 0; }

API cuGraphGetNodes(const struct graph *graph, const struct op **nodes, size_t *count) {
  size_t node_count = 0;
  for (const struct op *op = graph->ops; op && (!nodes || node_count < *count); op = op->next, node_count++)
    if (nodes) nodes[node_count] = op;
  *count = node_count;
  return 0;
}

API cuGraphNodeGetType(const struct op *node, int *type) {
  *type = node->kernel ? NODE_KERNEL : NODE_EMPTY;
  return 0;
}

/* Returns only the function handle, which is the first member of CUDA_KERNEL_NODE_PARAMS. */
API cuGraphKernelNodeGetParams_v2(const struct op *node, const struct function **parameters) {
  *parameters = node->kernel;
  return 0;
}

API cuGraphLaunch(const struct graph *graph, void *stream) {
  BEGIN_CONTEXT_CALL;
  for (const struct op *op = graph->ops; op; op = op->next) submit_op(stream, *op);
  return 0;
}
