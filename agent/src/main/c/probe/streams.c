/*
 * Records the operations in each stream, and each stream's known progress. StreamOrder.java analyzes them. Job
 * threads, lock-free once a stream is registered; not signal-safe.
 *
 * An operation reads the logical clock before the driver call (begin_timestamp) and after it (end_timestamp). A was
 * queued before B if A.end_timestamp <= B.begin_timestamp and A's timestamp is distinct. To avoid contention on its
 * cache line, the clock advances only when the order is needed: before a wait for several streams, and for every
 * operation while a host callback is pending.
 */
#include "probe/streams.h"

#include <pthread.h>

#include "probe/contexts.h"
#include "probe/handles.h"
#include "probe/overflow_buffers.h"

enum { STREAM_KEY_CAPACITY = 16 * SW_MAX_STREAMS, EVENT_CAPACITY = 8192, MAX_REPEAT_COUNT = (1 << SW_REPEAT_BITS) - 1 };

typedef uint64_t __attribute__((may_alias)) op_word;
_Static_assert(offsetof(struct sw_op, site) - offsetof(struct sw_op, operand) == sizeof(struct sw_packed_operation),
               "see sw_work");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the record is little-endian");
_Static_assert(SW_MAX_STREAMS <= 256, "see entry_of_key");

/* A key can map to any stream entry in the record, so any entry can be selected for eviction. */
static _Alignas(64) uint64_t stream_keys[STREAM_KEY_CAPACITY];
static uint8_t entry_of_key[STREAM_KEY_CAPACITY];

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER; /* guards adding and removing streams */
static uint64_t key_of_entry[SW_MAX_STREAMS];                  /* 0 once the stream is destroyed */
static uint32_t created_stream_count;
static bool used_orders[SW_ORDER_INDEPENDENT + 1];

static _Alignas(64) uint64_t event_keys[EVENT_CAPACITY];
static struct sw_stream_position events[EVENT_CAPACITY];

uint64_t sw_read_logical_clock(void) { return LOAD_ACQUIRE(sw_hot_state.logical_clock); }

uint64_t sw_advance_logical_clock(void) {
  uint64_t timestamp = sw_read_logical_clock();
  return LOAD_RELAXED(sw_hot_state.last_end_timestamp) >= timestamp ? ATOMIC_ADD(sw_hot_state.logical_clock, 1)
                                                                    : timestamp;
}

uint64_t sw_get_last_sequence_number(const struct sw_stream *stream) {
  return (uint64_t)sw_max((int64_t)LOAD_ACQUIRE(stream->tail) + 1,
                          (int64_t)LOAD_RELAXED(stream->latest_sequence_number));
}

static bool is_idle(const struct sw_stream *stream) {
  return sw_is_op_complete(stream, &stream->ops[sw_get_op_index(LOAD_RELAXED(stream->tail)) % SW_OP_RING_SIZE]);
}

/* The information that evicting an entry would lose, least valuable first. */
enum eviction_cost { COST_NONE, COST_HISTORY, COST_UNCONFIRMED_WORK, COST_PENDING_HEAD };

static enum eviction_cost get_eviction_cost(int index) {
  const struct sw_stream *stream = &sw_record->streams[index];
  if (!LOAD_RELAXED(sw_record->header.stream_used[index])) return COST_NONE;
  if (is_idle(stream)) return key_of_entry[index] ? COST_HISTORY : COST_NONE;
  return LOAD_RELAXED(stream->head_end) > LOAD_RELAXED(stream->completed_up_to) ? COST_PENDING_HEAD
                                                                                : COST_UNCONFIRMED_WORK;
}

/*
 * Among entries of equal cost, selects the least recently used; among pending heads the newest, because a stalled head
 * is old.
 */
static int select_entry_to_evict(void) {
  int best_index = 0;
  int64_t min_rank = INT64_MAX;
  enum eviction_cost min_cost = COST_PENDING_HEAD;
  for (int i = 0; i < SW_MAX_STREAMS; i++) {
    enum eviction_cost eviction_cost = get_eviction_cost(i);
    if (eviction_cost == COST_NONE) return i;
    const struct sw_stream *stream = &sw_record->streams[i];
    int64_t rank =
        eviction_cost == COST_PENDING_HEAD ? -LOAD_RELAXED(stream->head_queued_at) : LOAD_RELAXED(stream->used_at);
    if (eviction_cost > min_cost || (eviction_cost == min_cost && rank >= min_rank)) continue;
    best_index = i;
    min_cost = eviction_cost;
    min_rank = rank;
  }
  return best_index;
}

static int find_stream(uint64_t key) {
  int key_index = sw_find_handle(stream_keys, STREAM_KEY_CAPACITY, key);
  return key_index < 0 ? -1 : LOAD_RELAXED(entry_of_key[key_index]);
}

bool sw_order_is_used(enum sw_order order) { return LOAD_RELAXED(used_orders[order]); }

bool sw_legacy_stream_is_idle(sw_word context_handle) {
  int index = find_stream(context_handle);
  return index >= 0 && is_idle(&sw_record->streams[index]);
}

static int64_t get_stream_eviction_rank(size_t key_index) {
  return LOAD_RELAXED(sw_record->streams[LOAD_RELAXED(entry_of_key[key_index])].used_at);
}

/* Requires table_lock. */
static void remove_stream(uint64_t key) {
  int index = find_stream(key);
  if (index < 0) return;
  key_of_entry[index] = 0;
  sw_remove_handle(stream_keys, STREAM_KEY_CAPACITY, key);
  ATOMIC_ADD(sw_hot_state.cache_epoch, 1);
}

static COLD int add_stream(uint64_t key, uint16_t context, enum sw_order order) {
  pthread_mutex_lock(&table_lock);
  int index = find_stream(key);
  if (index < 0) {
    struct sw_stream *stream = &sw_record->streams[index = select_entry_to_evict()];
    if (find_stream(key_of_entry[index]) == index) remove_stream(key_of_entry[index]);
    STORE_RELAXED(stream->generation, ATOMIC_ADD(sw_hot_state.logical_clock, 1));
    STORE_RELAXED(stream->first_sequence_number, sw_get_last_sequence_number(stream));
    STORE_RELAXED(stream->completed_up_to, sw_get_last_sequence_number(stream));
    STORE_RELAXED(stream->head_end, 0);
    STORE_RELAXED(stream->is_backlogged, false);
    STORE_RELAXED(stream->ops_since_marker, 0);
    STORE_RELAXED(stream->marker_credits, 0);
    STORE_RELAXED(stream->overflow_buffer_id, 0);
    STORE_RELAXED(stream->used_at, sw_get_coarse_time_ns());
    STORE_RELAXED(stream->context, context);
    STORE_RELAXED(stream->order, (uint16_t)order);
    STORE_RELAXED(used_orders[order], true);
    STORE_RELAXED(stream->number, ++created_stream_count);
    STORE_RELAXED(sw_record->header.stream_used[index], 1);
    int key_index = sw_reserve_handle(stream_keys, STREAM_KEY_CAPACITY, key, get_stream_eviction_rank);
    key_of_entry[index] = key;
    STORE_RELAXED(entry_of_key[key_index], (uint8_t)index);
    STORE_RELEASE(stream_keys[key_index], key);
  }
  pthread_mutex_unlock(&table_lock);
  return index;
}

/*
 * The default streams have the same handle in all contexts and threads, so the key is derived from the context and
 * thread.
 */
static uint64_t get_default_stream_key(const struct sw_thread_context *thread_context, bool per_thread) {
  return thread_context->context_handle + (per_thread ? (uint64_t)thread_context->slot->tid << 40 | 1 : 0);
}

__attribute__((noinline)) void sw_select_stream(struct sw_thread_context *thread_context,
                                                const struct sw_driver *driver, sw_word handle) {
  bool per_thread = handle == SW_STREAM_PER_THREAD, is_default = handle <= SW_STREAM_PER_THREAD;
  int index = -1;
  if (!is_default || sw_get_current_context(thread_context, driver) != SW_NONE || thread_context->context_handle) {
    uint64_t key = is_default ? get_default_stream_key(thread_context, per_thread) : handle;
    enum sw_order order = !is_default ? SW_ORDER_UNKNOWN : per_thread ? SW_ORDER_BLOCKING : SW_ORDER_LEGACY;
    if ((index = find_stream(key)) < 0) index = add_stream(key, sw_get_current_context(thread_context, driver), order);
  }
  thread_context->stream_handle = index < 0 ? UINT64_MAX : handle;
  thread_context->stream_index = (uint16_t)index;
  thread_context->stream = index < 0 ? NULL : &sw_record->streams[index];
}

void sw_register_stream(sw_word handle, uint16_t context, enum sw_order order) {
  sw_unregister_stream(handle);
  add_stream(handle, context, order);
}

void sw_unregister_stream(sw_word handle) {
  pthread_mutex_lock(&table_lock);
  remove_stream(handle);
  pthread_mutex_unlock(&table_lock);
}

bool sw_stream_is_captured(const struct sw_driver *driver, sw_word handle) {
  int status = 0;
  return !driver->cuStreamIsCapturing || driver->cuStreamIsCapturing(handle, &status) || status;
}

INLINE bool is_same_work(const struct sw_op *op, struct sw_packed_operation work) {
  const op_word *words = (const op_word *)&op->operand;
  return !((LOAD_RELAXED(words[0]) ^ work.operand) | (LOAD_RELAXED(words[1]) ^ work.grid_xy) |
           (LOAD_RELAXED(words[2]) ^ work.grid_z_block_xy) |
           (LOAD_RELAXED(words[3]) ^ work.block_z_call_thread_stream));
}

/* Sets all members of the new `op` except sequence_number. */
INLINE void write_op(struct sw_stream *stream, struct sw_op *op, struct sw_packed_operation work,
                     struct sw_enqueue_info call) {
  op_word *words = (op_word *)&op->operand;
  uint64_t end_timestamp = UNLIKELY(LOAD_RELAXED(sw_hot_state.pending_callback_count))
                               ? ATOMIC_ADD(sw_hot_state.logical_clock, 1)
                               : sw_read_logical_clock();
  sw_store_maximum(&sw_hot_state.last_end_timestamp, end_timestamp);
  if (UNLIKELY(LOAD_RELAXED(op->sequence_number) > LOAD_RELAXED(stream->completed_up_to)))
    sw_spill_operation(stream, op);
  STORE_RELAXED(op->begin_timestamp, call.begin_timestamp);
  STORE_RELAXED(op->end_timestamp, end_timestamp);
  STORE_RELAXED(words[0], work.operand);
  STORE_RELAXED(words[1], work.grid_xy);
  STORE_RELAXED(words[2], work.grid_z_block_xy);
  STORE_RELAXED(words[3], work.block_z_call_thread_stream);
  STORE_RELAXED(op->site, call.site);
  STORE_RELAXED(op->launches_before, LOAD_RELAXED(stream->launches));
}

struct sw_op *sw_append_stream_operation(struct sw_stream *stream, struct sw_packed_operation work,
                                         struct sw_enqueue_info call) {
  uint64_t tail = LOAD_ACQUIRE(stream->tail);
  struct sw_op *op = &stream->ops[sw_get_op_index(tail) % SW_OP_RING_SIZE];
  uint64_t sequence_number = LOAD_ACQUIRE(op->sequence_number);
  /*
   * `work` includes the thread index, so only the thread that created an operation can repeat it, and needs no atomic
   * update.
   */
  bool is_repeat = is_same_work(op, work) && LOAD_RELAXED(op->end_timestamp) == sw_read_logical_clock() &&
                   sequence_number - tail - 1 < MAX_REPEAT_COUNT - 1;
  if (!is_repeat) {
    sequence_number = ATOMIC_ADD(stream->tail, 1 << SW_REPEAT_BITS);
    op = &stream->ops[sw_get_op_index(sequence_number) % SW_OP_RING_SIZE];
    write_op(stream, op, work, call);
    STORE_RELAXED(op->overlapped, sw_get_op_index(sequence_number) != sw_get_op_index(call.initial_tail) + 1);
  }
  sequence_number++;
  STORE_RELAXED(stream->latest_sequence_number, sequence_number);
  STORE_RELAXED(op->is_site_exact, false);
  STORE_RELEASE(op->sequence_number, sequence_number);
  STORE_RELAXED(stream->used_at, call.time_ns);
  if (call.effect & SW_FLAG_LAUNCH) STORE_RELAXED(stream->launches, LOAD_RELAXED(stream->launches) + 1);
  if (sw_is_work(call.effect)) STORE_RELAXED(stream->last_work, sequence_number);
  if (call.effect == SW_EFFECT_AFTER_EVENT || call.effect == SW_EFFECT_AFTER_VALUE)
    STORE_RELAXED(stream->last_wait, sequence_number);
  return op;
}

void sw_record_stream_completion(struct sw_stream *stream, uint64_t sequence_number, uint64_t begin_timestamp) {
  sw_store_maximum(&stream->completed_up_to, sequence_number);
  uint16_t context = LOAD_RELAXED(stream->context);
  if (LOAD_RELAXED(stream->order) == SW_ORDER_LEGACY && context != SW_NONE)
    sw_store_maximum(&sw_record->contexts[context].blocking_completed_up_to, begin_timestamp);
}

void sw_record_context_completion(uint16_t context, uint64_t begin_timestamp) {
  sw_store_maximum(&sw_record->contexts[context].completed_up_to, begin_timestamp);
}

static int64_t get_event_eviction_rank(size_t index) { return (int64_t)LOAD_RELAXED(events[index].begin_timestamp); }

struct sw_stream_position sw_get_event_position(sw_word handle) {
  int index = sw_find_handle(event_keys, EVENT_CAPACITY, handle);
  if (index < 0) return (struct sw_stream_position){.stream = SW_NONE};
  return (struct sw_stream_position){LOAD_RELAXED(events[index].begin_timestamp),
                                     LOAD_RELAXED(events[index].sequence_number), LOAD_RELAXED(events[index].stream)};
}

void sw_set_event_position(sw_word handle, struct sw_stream_position position) {
  int index = sw_find_handle(event_keys, EVENT_CAPACITY, handle);
  bool is_known = index >= 0;
  if (!is_known) index = sw_reserve_handle(event_keys, EVENT_CAPACITY, handle, get_event_eviction_rank);
  STORE_RELAXED(events[index].begin_timestamp, position.begin_timestamp);
  STORE_RELAXED(events[index].sequence_number, position.sequence_number);
  STORE_RELAXED(events[index].stream, position.stream);
  if (!is_known) STORE_RELEASE(event_keys[index], handle);
}

void sw_remove_event(sw_word handle) { sw_remove_handle(event_keys, EVENT_CAPACITY, handle); }
