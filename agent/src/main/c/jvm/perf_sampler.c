/*
 * Samples the user-space registers and stack of one thread of another process with
 * perf_event_open(2). The kernel copies them in a timer interrupt: the thread is not stopped and no
 * signal becomes pending, so no system call is interrupted. Java threads, never inside the job; not
 * signal-safe.
 */
#include <errno.h>

#include "jvm/natives.h"

#ifdef __x86_64__

#include <linux/perf_event.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <unistd.h>

/* StackReader.java reads this layout. */
struct sw_thread_capture {
  struct user_regs_struct general_registers;
  char stack[]; /* the stack contents, from the stack pointer upwards */
};

enum {
  PERIOD_NS = 50000,           /* sampling period, in the thread's CPU time */
  MAX_STACK_BYTES = 60 * 1024, /* the size of a record is a 16-bit field */
  METADATA_BYTES = 4096,
  MAPPING_BYTES = METADATA_BYTES + 64 * 1024,
  REGISTER_MASK = 0xff01ff, /* enum perf_event_x86_regs: AX to IP, and R8 to R15 */
};

/* A PERF_RECORD_SAMPLE with PERF_SAMPLE_REGS_USER for REGISTER_MASK, and PERF_SAMPLE_STACK_USER. */
struct sample_record {
  struct perf_event_header header;
  uint64_t abi;
  uint64_t ax, bx, cx, dx, si, di, bp, sp, ip, r8, r9, r10, r11, r12, r13, r14, r15;
  uint64_t stack_capacity;
  char stack[]; /* stack_capacity bytes from sp upwards, then the valid byte count as a uint64_t */
};

/* exclude_kernel lets an unprivileged user open the event under kernel.perf_event_paranoid=2. */
static int open_event(pid_t tid, uint32_t stack_bytes) {
  struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                       .size = sizeof attributes,
                                       .config = PERF_COUNT_SW_CPU_CLOCK,
                                       .sample_period = PERIOD_NS,
                                       .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                       .disabled = 1,
                                       .exclude_kernel = 1,
                                       .exclude_hv = 1,
                                       .wakeup_events = 1,
                                       .sample_regs_user = REGISTER_MASK,
                                       .sample_stack_user = stack_bytes};
  return (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, 0UL);
}

/* Returns the number of stack bytes that it copied to capture, or -ETIMEDOUT if record is no 64-bit sample. */
static int copy_record(const struct sample_record *record, struct sw_thread_capture *capture) {
  if (record->header.type != PERF_RECORD_SAMPLE || record->abi != PERF_SAMPLE_REGS_ABI_64) return -ETIMEDOUT;
  // clang-format off
  *capture = (struct sw_thread_capture){.general_registers = {
      .rax = record->ax, .rbx = record->bx, .rcx = record->cx, .rdx = record->dx, .rsi = record->si, .rdi = record->di,
      .rbp = record->bp, .rsp = record->sp, .rip = record->ip, .r8 = record->r8, .r9 = record->r9, .r10 = record->r10,
      .r11 = record->r11, .r12 = record->r12, .r13 = record->r13, .r14 = record->r14, .r15 = record->r15,
      .orig_rax = -1ULL}};
  // clang-format on
  uint64_t valid_bytes = 0;
  if (record->stack_capacity) memcpy(&valid_bytes, record->stack + record->stack_capacity, sizeof valid_bytes);
  memcpy(capture->stack, record->stack, valid_bytes);
  return (int)valid_bytes;
}

static int read_one_sample(int event, int timeout_ms, struct sw_thread_capture *capture) {
  /* In a writable mapping the kernel overwrites no record, so the first record stays at offset 0. */
  char *mapping = mmap(NULL, MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
  if (mapping == MAP_FAILED) return -errno;
  int result = ioctl(event, PERF_EVENT_IOC_REFRESH, 1) ? -errno : -ETIMEDOUT; /* enables the event for one sample */
  if (result == -ETIMEDOUT) poll(&(struct pollfd){event, POLLIN, 0}, 1, timeout_ms);
  if (LOAD_ACQUIRE(((struct perf_event_mmap_page *)mapping)->data_head))
    result = copy_record((struct sample_record *)(mapping + METADATA_BYTES), capture);
  munmap(mapping, MAPPING_BYTES);
  return result;
}

NATIVE(jint, sampleThread, jint tid, jobject buffer, jint max_stack_bytes, jint timeout_ms) {
  struct sw_thread_capture *capture = (*env)->GetDirectBufferAddress(env, buffer);
  if (max_stack_bytes < 0 || (*env)->GetDirectBufferCapacity(env, buffer) < (jlong)sizeof *capture + max_stack_bytes)
    return -EINVAL;
  int event = open_event(tid, (uint32_t)sw_min(max_stack_bytes, MAX_STACK_BYTES) & ~7U);
  if (event < 0) return -errno;
  int result = read_one_sample(event, timeout_ms, capture);
  close(event);
  return result;
}

#else

NATIVE(jint, sampleThread, jint tid, jobject buffer, jint max_stack_bytes, jint timeout_ms) {
  (void)tid, (void)buffer, (void)max_stack_bytes, (void)timeout_ms;
  return -ENOSYS;
}

#endif
