#ifndef SW_CRASH_SUMMARY_H
#define SW_CRASH_SUMMARY_H

#include "util/base.h"

/* The cause of the calling thread's crash or abort. */
struct sw_crash_info {
  int signal;
  bool is_external;              /* another process sent the signal */
  bool is_reraised;              /* raised by the job's handler, so the faulting address is unknown */
  uintptr_t instruction_address; /* 0 if unknown */
};

/* Returns the crash that the JVM's hs_err file describes. `signal` is 0 if there is no such file. */
struct sw_crash_info sw_read_jvm_crash_info(void);

/* Raises the abort incident for `crash_info`, with the GPU call in progress and the last kernels. */
void sw_raise_crash_incident(struct sw_crash_info crash_info);

#endif
