/* Serializes the threads that terminate the process; see shutdown_state.h. Any thread; signal-safe. */
#include "process/shutdown_state.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "watchdog/reporter_client.h"
#include "watchdog/termination.h"

#define OWNER_TIMEOUT_NS                                                                              \
  NS_PER_SECOND /* for an owner that runs the job's code, which may be waiting for the blocked thread \
                 */
#define POLL_INTERVAL_NS (10 * NS_PER_MS)

static struct sw_shutdown_state state;

static struct sw_shutdown_state load_state(void) {
  struct sw_shutdown_state current;
  __atomic_load(&state, &current, __ATOMIC_ACQUIRE);
  return current;
}

static bool replace_state(struct sw_shutdown_state expected, struct sw_shutdown_state replacement) {
  return __atomic_compare_exchange(&state, &expected, &replacement, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

/* Returns true if the watchdog forces a blocked exit to finish, so that no other thread has to. */
static bool is_exit_supervised(void) {
  return sw_is_termination_committed() || (sw_resolve_exit_code(0) && sw_settings.grace_ns != SW_NEVER);
}

/* Returns how long a thread that requests phase `requested` waits for another thread that owns phase `current`. */
static int64_t get_timeout_ns(enum sw_shutdown_phase current, enum sw_shutdown_phase requested) {
  if (current == SW_PHASE_REPORTING) return 3 * sw_get_report_timeout_ns();
  if (current < requested) return 0;
  return requested == SW_PHASE_EXITING && is_exit_supervised() ? SW_NEVER : OWNER_TIMEOUT_NS;
}

struct sw_shutdown_state sw_shutdown_enter_phase(enum sw_shutdown_phase phase) {
  int32_t tid = (int32_t)syscall(SYS_gettid);
  struct sw_shutdown_state previous = {0};
  for (int64_t waited_ns = 0;;) {
    struct sw_shutdown_state current = load_state();
    if (current.phase != previous.phase || current.owner_tid != previous.owner_tid) waited_ns = 0;
    previous = current;
    bool is_owner = current.owner_tid == tid;
    if (!is_owner && waited_ns < get_timeout_ns(current.phase, phase)) {
      sw_sleep_ns(POLL_INTERVAL_NS);
      waited_ns += POLL_INTERVAL_NS;
    } else if (replace_state(current,
                             (struct sw_shutdown_state){is_owner ? sw_max(phase, current.phase) : phase, tid})) {
      return previous;
    }
  }
}

void sw_shutdown_restore_state(struct sw_shutdown_state previous) {
  struct sw_shutdown_state current = load_state();
  if (current.owner_tid == syscall(SYS_gettid)) replace_state(current, previous);
}
