package io.stallwatch.stacks;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Distinguishes a busy-wait loop from computation. Computation keeps producing new register values,
 * while a busy-wait loop repeats a small set of values.
 */
final class SpinDetector {
  /**
   * A thread is spinning if it shows no progress in this many consecutive samples, and in the last
   * third of all samples.
   */
  private static final int MIN_UNCHANGED_SAMPLE_COUNT = 12;

  private static final int MAX_SAMPLE_COUNT = 300;
  static final int MAX_STACK_COUNT = 5;
  private static final long MIN_CPU_DELTA_NANOS = 100_000;

  /** A thread that uses this much CPU time with no sample in user space works in the kernel. */
  private static final long KERNEL_WORK_NANOS = 10_000_000;

  private final ThreadSample thread;
  private final StackReader stackReader;
  private final Set<Long> observedValues = new HashSet<>();
  private long transferredBytes;
  private long lastCpuNanos;
  private int sampleCount;
  private int unchangedSampleCount;
  private int progressSampleCount;

  private SpinDetector(ThreadSample thread, StackReader stackReader) {
    this.thread = thread;
    this.stackReader = stackReader;
    transferredBytes = thread.readTransferredBytes();
    lastCpuNanos = thread.readCpuNanos();
  }

  /**
   * Samples the busy {@code threads} round-robin, until each is classified or {@code deadlineNanos}
   * passes.
   */
  static void sampleBusyThreads(
      List<ThreadSample> threads, StackReader stackReader, long deadlineNanos)
      throws InterruptedException {
    List<SpinDetector> activeDetectors = new ArrayList<>();
    for (ThreadSample thread : threads) {
      if (thread.usage.isBusy()) {
        activeDetectors.add(new SpinDetector(thread, stackReader));
      }
    }
    while (!activeDetectors.isEmpty() && System.nanoTime() - deadlineNanos < 0) {
      Thread.sleep(1);
      for (int i = activeDetectors.size() - 1;
          i >= 0 && System.nanoTime() - deadlineNanos < 0;
          i--) {
        if (!activeDetectors.get(i).takeSample()) {
          activeDetectors.remove(i);
        }
      }
    }
  }

  /** Takes one sample. Returns false if sampling of this thread is complete. */
  private boolean takeSample() {
    long cpuNanos = thread.readCpuNanos();
    if (cpuNanos - lastCpuNanos < MIN_CPU_DELTA_NANOS) {
      return true; // the thread has not run, so a sample would be uninformative
    }
    SyscallState syscall = thread.readSyscallState();
    boolean hasProgress;
    if (syscall != null) {
      hasProgress = !SyscallState.isWaitSyscall(syscall.name);
    } else {
      StackCopy copy =
          stackReader.sampleRunningThread(thread, thread.stackSamples.size() < MAX_STACK_COUNT);
      if (copy == null && thread.readCpuNanos() - cpuNanos < KERNEL_WORK_NANOS) {
        return stackReader.canSampleRunningThreads();
      }
      if (copy != null && thread.stackSamples.size() < MAX_STACK_COUNT) {
        thread.stackSamples.add(copy);
      }
      hasProgress =
          copy == null || hasNewValue(copy.registers) || stackReader.indicatesProgress(copy);
    }
    long previousBytes = transferredBytes;
    transferredBytes = thread.readTransferredBytes();
    hasProgress |= transferredBytes != previousBytes;
    lastCpuNanos = cpuNanos;
    sampleCount++;
    unchangedSampleCount = hasProgress ? 0 : unchangedSampleCount + 1;
    progressSampleCount = hasProgress ? progressSampleCount + 1 : 0;
    thread.isSpinning =
        unchangedSampleCount >= Math.max(MIN_UNCHANGED_SAMPLE_COUNT, sampleCount / 3);
    return !thread.isSpinning
        && sampleCount < MAX_SAMPLE_COUNT
        && progressSampleCount < 4 * MIN_UNCHANGED_SAMPLE_COUNT;
  }

  private boolean hasNewValue(long[] registers) {
    boolean isNew = false;
    for (int i = 0; i < StackCopy.SYSCALL_NUMBER_INDEX; i++) { // the general-purpose data registers
      isNew |= observedValues.add(registers[i]);
    }
    return isNew;
  }
}
