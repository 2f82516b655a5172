/*
 * The state machine that decides which thread terminates the process. Every exit, exec, abort and crash enters it.
 *
 *   RUNNING --> EXITING --> REPORTING --> COMMITTED
 *      |                       ^
 *      +-----------------------+
 *
 * Each phase but RUNNING has one owner thread. Other threads block until the owner leaves the phase or the process
 * ends, so there is one report, and the exit code is the owner's.
 */
#ifndef SW_SHUTDOWN_STATE_H
#define SW_SHUTDOWN_STATE_H

#include "util/base.h"

enum sw_shutdown_phase {
  SW_PHASE_RUNNING,
  SW_PHASE_EXITING,   /* the owner runs the handlers of exit(); a crash or _exit() on any thread preempts it */
  SW_PHASE_REPORTING, /* the owner raises its incident, if it has one, and waits for all reports */
  SW_PHASE_COMMITTED, /* the exit code is recorded, and the owner is about to terminate the process */
};

struct sw_shutdown_state {
  _Alignas(8) int32_t phase;
  int32_t owner_tid;
};

/*
 * Makes the calling thread the owner of `phase`, and returns the previous state. An owner never moves to an earlier
 * phase. If another owner blocks beyond its phase's timeout, the caller replaces it: without Stallwatch, the caller
 * would have terminated the process.
 */
struct sw_shutdown_state sw_shutdown_enter_phase(enum sw_shutdown_phase phase);

/* Returns to the `previous` state, because exec failed or the job's own signal handler takes over. */
void sw_shutdown_restore_state(struct sw_shutdown_state previous);

#endif
