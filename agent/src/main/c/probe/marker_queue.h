/* The state shared by markers.c, which records markers, and marker_reader.c, which queries them. */
#ifndef SW_MARKER_QUEUE_H
#define SW_MARKER_QUEUE_H

#include "probe/context_registry.h"
#include "probe/streams.h"

enum { SW_MARKER_QUEUE_CAPACITY = 4096 };

struct sw_marker {
  sw_word event;
  uint64_t sequence_number; /* when `event` completes, the operations up to this number have completed */
  int64_t queued_at;
};

/*
 * The markers of one stream in the record, oldest first. The counts only increase, and reused_count <= completed_count
 * <= recorded_count. An event is reused once its marker has completed.
 *
 * Recording and reading have separate locks, which are only try-locked, so neither blocks the other. Changing the
 * queue's stream or context, or destroying its events, requires both locks.
 */
struct sw_marker_queue {
  _Alignas(64) int writer_lock; /* 0, or 1 + the index of the thread that holds the lock */
  uint32_t recorded_count, reused_count;
  uint64_t generation; /* the generation of the queue's stream */
  struct sw_event_owner owner;
  const struct sw_driver *driver;
  struct sw_marker *ring;

  _Alignas(64) int reader_lock; /* 1 while locked */
  uint32_t completed_count;
  bool failed; /* the queue's context has a sticky error */
};

extern struct sw_marker_queue sw_marker_queues[SW_MAX_STREAMS];

static inline struct sw_marker *sw_get_marker(const struct sw_marker_queue *queue, uint32_t position) {
  return &queue->ring[position % SW_MARKER_QUEUE_CAPACITY];
}

static inline bool sw_try_lock(int *lock, int holder) {
  return __atomic_compare_exchange_n(lock, &(int){0}, holder, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static inline void sw_release_lock(int *lock) { __atomic_store_n(lock, 0, __ATOMIC_SEQ_CST); }

/* Returns true once a marker call has failed or the process is exiting. */
bool sw_markers_have_stopped(void);

/*
 * Handles the failure of the internal driver call named `call`. Unless `result` is a sticky error, logs it and
 * disables all markers.
 */
void sw_handle_marker_failure(struct sw_marker_queue *queue, const char *call, int result);

/* The entry point of the marker reader thread. */
void *sw_run_marker_reader(void *unused);

/* Wakes the reader. Call after recording a marker in `queue` and unlocking the queue. */
void sw_notify_marker_reader(int queue);

#endif
