package io.stallwatch.stacks;

import io.stallwatch.evidence.HostThread.NativeWait;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Finds the threads that are blocked on a glibc mutex or in pthread_join, and the threads that they
 * wait for. Each thread is sampled twice, and counts only if it did not run between the samples, so
 * all reported waits existed simultaneously.
 */
final class NativeLockDetector {
  private static final int FUTEX_WAIT = 0;
  private static final int FUTEX_LOCK_PI = 6;
  private static final int FUTEX_WAIT_BITSET = 9;
  private static final int FUTEX_LOCK_PI2 = 13;
  private static final int FUTEX_PRIVATE = 128;
  private static final int FUTEX_TID_MASK = 0x3fffffff;

  /** The bits of __kind for the mutex type, process sharing and lock elision. */
  private static final int ORDINARY_MUTEX_KIND_MASK = 3 | 128 | 256 | 512;

  private record ObservedWait(
      ThreadSample thread, String contextSwitchCount, NativeWait nativeWait) {}

  private final ProcessMemory memory;
  private final Set<Integer> tids;
  private final List<ObservedWait> observedWaits = new ArrayList<>();

  /** Takes the first sample. {@code tids} contains the ids of the live threads of the process. */
  NativeLockDetector(ProcessMemory memory, List<ThreadSample> threads, Set<Integer> tids) {
    this.memory = memory;
    this.tids = tids;
    for (ThreadSample thread : threads) {
      if (decodeWait(thread.syscallState) != null) {
        String contextSwitchCount = readContextSwitchCount(thread);
        NativeWait wait = decodeWait(thread.readSyscallState());
        if (wait != null) {
          observedWaits.add(new ObservedWait(thread, contextSwitchCount, wait));
        }
      }
    }
  }

  /** Takes the second sample, and stores each unchanged wait in its thread's sample. */
  void confirmWaits() {
    for (ObservedWait observedWait : observedWaits) {
      ThreadSample thread = observedWait.thread();
      SyscallState syscall = thread.readSyscallState();
      NativeWait wait = decodeWait(syscall);
      if (syscall != null
          && wait != null
          && thread.hasRemainedBlocked(syscall)
          && wait.ownerTid() == observedWait.nativeWait().ownerTid()
          && readContextSwitchCount(thread).equals(observedWait.contextSwitchCount())) {
        thread.nativeWait = wait;
      }
    }
  }

  private static String readContextSwitchCount(ThreadSample thread) {
    return thread.directory.readField("status", "voluntary_ctxt_switches");
  }

  private @Nullable NativeWait decodeWait(@Nullable SyscallState syscall) {
    if (syscall == null || !syscall.name.equals("futex") || syscall.getArgument(3) != 0) {
      return null; // not a futex wait, or a wait with a timeout
    }
    long address = syscall.getArgument(0);
    int operation = (int) syscall.getArgument(1) & 127;
    int expected = (int) syscall.getArgument(2);
    // struct __pthread_mutex_s begins with __lock, __count, __owner, __nusers and __kind.
    ByteBuffer mutex = memory.readBytes(address, 5 * Integer.BYTES);
    if (mutex.limit() < 5 * Integer.BYTES) {
      return null;
    }
    int futexValue = mutex.getInt(0);
    int ownerTid = mutex.getInt(8);
    boolean isOrdinaryMutex =
        operation == FUTEX_WAIT
            && expected == 2
            && futexValue == 2
            && (mutex.getInt(16) & ~ORDINARY_MUTEX_KIND_MASK) == 0;
    // A robust or priority-inheritance mutex also stores the owner's tid in the futex word.
    boolean hasOwnerInFutex =
        (operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2 || operation == FUTEX_WAIT)
            && futexValue < 0
            && (futexValue & FUTEX_TID_MASK) == ownerTid;
    if ((isOrdinaryMutex || hasOwnerInFutex) && mutex.getInt(12) > 0 && tids.contains(ownerTid)) {
      return new NativeWait(ownerTid, address);
    }
    // When a thread exits, Linux clears the tid in its thread descriptor and wakes the futex
    // waiters at that address.
    boolean isJoin =
        (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET)
            && (syscall.getArgument(1) & FUTEX_PRIVATE) == 0
            && futexValue == expected
            && tids.contains(futexValue)
            && isThreadDescriptor(address);
    return isJoin ? new NativeWait(futexValue, 0) : null;
  }

  /**
   * On x86-64, glibc's thread descriptor starts with a self pointer, and has the tid at offset 720.
   */
  private boolean isThreadDescriptor(long tidAddress) {
    return StackReader.SUPPORTED && memory.readLong(tidAddress - 720) == tidAddress - 720;
  }
}
