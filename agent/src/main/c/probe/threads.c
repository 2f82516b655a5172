/* Allocates and releases the record's per-thread slots. Job threads; not signal-safe. */
#include "probe/threads.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/errors.h"
#include "probe/polls.h"
#include "util/stderr_logger.h"

__thread struct sw_thread_context *sw_thread_context;
struct sw_thread_context sw_thread_contexts[SW_MAX_THREADS];
struct sw_probe_callbacks sw_probe_callbacks;

static pthread_key_t thread_exit_key;
static int used_slot_count;

static void release_slot(void *value) {
  struct sw_thread_context *thread_context = value;
  if (!sw_thread_context) return; /* a forked child's copy of the forking thread */
  struct sw_thread *slot = thread_context->slot;
  sw_flush_context_warning(thread_context);
  STORE_RELEASE(slot->sequence, (slot->sequence + 1) & ~1ULL); /* a cancelled thread exits inside its call */
  sw_end_polling_loop(thread_context);
  sw_thread_context = NULL;
  STORE_RELAXED(thread_context->direct_access_thread_id, 0);
  STORE_RELEASE(slot->tid, 0);
  ATOMIC_ADD(used_slot_count, -1);
}

void sw_reset_thread_table(void) {
  static bool has_key;
  if (!has_key) has_key = !pthread_key_create(&thread_exit_key, release_slot);
  sw_thread_context = NULL;
  used_slot_count = 0;
}

bool sw_is_thread_table_full(void) { return LOAD_RELAXED(used_slot_count) >= SW_MAX_THREADS; }

static int allocate_slot(void) {
  if (sw_is_thread_table_full()) return -1;
  if (ATOMIC_ADD(used_slot_count, 1) > SW_MAX_THREADS) return ATOMIC_ADD(used_slot_count, -1), -1;
  int32_t tid = (int32_t)syscall(SYS_gettid);
  for (int i = 0;; i = (i + 1) % SW_MAX_THREADS) {
    int32_t expected_tid = 0;
    if (!LOAD_RELAXED(sw_record->threads[i].tid) && COMPARE_EXCHANGE(sw_record->threads[i].tid, &expected_tid, tid))
      return i;
  }
}

COLD struct sw_thread_context *sw_register_thread(void) {
  if (!sw_probe_callbacks.start_monitoring()) return NULL;
  struct sw_header *header = &sw_record->header;
  int index = allocate_slot();
  if (index < 0) {
    if (ATOMIC_ADD(header->unmonitored_calls, 1) == 1)
      sw_log_line_async(
          "stallwatch: more than %d live threads have used the GPU: calls on additional threads are not monitored "
          "until some threads exit; use a smaller thread pool",
          SW_MAX_THREADS);
    return NULL;
  }
  struct sw_thread *slot = &sw_record->threads[index];
  struct sw_thread_context *thread_context = &sw_thread_contexts[index];
  thread_context->slot = slot;
  thread_context->index = (uint16_t)index;
  thread_context->enclosing_call = SW_NONE;
  thread_context->is_enclosing_call_timed = false;
  sw_invalidate_current_context(thread_context);
  thread_context->lacks_context = thread_context->has_open_failure = false;

  char name[16] = "";
  prctl(PR_GET_NAME, name);
  sw_copy_string(slot->name, sizeof slot->name, name);
  sw_probe_callbacks.identify_thread(slot);
  STORE_RELAXED(slot->java_id, 0);
  STORE_RELAXED(slot->callback, SW_NONE);
  STORE_RELAXED(slot->failure.code, 0);
  STORE_RELAXED(slot->first_sequence, slot->sequence);
  STORE_RELAXED(slot->claimed_at, sw_get_coarse_time_ns());
  for (int32_t used_count = LOAD_RELAXED(header->thread_slot_count);
       used_count <= index && !COMPARE_EXCHANGE(header->thread_slot_count, &used_count, index + 1);)
    continue;
  pthread_setspecific(thread_exit_key, thread_context);
  return sw_thread_context = thread_context;
}
