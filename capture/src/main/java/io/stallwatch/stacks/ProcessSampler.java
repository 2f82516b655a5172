package io.stallwatch.stacks;

import io.stallwatch.evidence.HostThread;
import io.stallwatch.evidence.HostThread.ProcessInfo;
import io.stallwatch.evidence.MissingEvidence;
import io.stallwatch.evidence.MissingEvidence.Part;
import io.stallwatch.procfs.MemoryMap;
import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.procfs.ProcStat;
import io.stallwatch.stacks.ProcessTreeSampler.SamplingScope;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;

/**
 * Samples the threads of one process. Each step adds to the results of the previous steps, and may
 * be skipped.
 */
final class ProcessSampler {
  private static final int MIN_BUSY_TICKS = 3;

  /** The timeout for capturing the threads that the spin detection has not sampled. */
  private static final long CAPTURE_TIMEOUT_NANOS = 1_000_000_000;

  /** How often to check whether a thread that cannot be captured while it runs has blocked. */
  private static final int BLOCKED_ATTEMPT_COUNT = 20;

  private static final long RETRY_INTERVAL_NANOS = 2_000_000;
  private static final long SECONDARY_SYMBOL_TIMEOUT_NANOS = 1_500_000_000;

  private final SamplingScope scope;
  private final int pid;
  private final boolean isDescendant;
  private final ProcDirectory directory;
  private final List<Integer> tids;
  private final List<ThreadSample> threadSamples = new ArrayList<>();
  private final ProcStat initialStat;
  private final Set<MissingEvidence> missingEvidence = new LinkedHashSet<>();
  private boolean isMonitored;
  private boolean hasShortLivedChildren;

  /** Takes the initial sample of the threads that {@code scope} selects. */
  ProcessSampler(int pid, boolean isDescendant, ProcDirectory directory, SamplingScope scope) {
    this.scope = scope;
    this.pid = pid;
    this.isDescendant = isDescendant;
    this.directory = directory;
    tids = directory.listNumericEntries("task");
    initialStat = directory.readStat();
    for (int tid : tids) {
      if (scope.includeAllThreads() || scope.priorityTids().contains(tid)) {
        threadSamples.add(new ThreadSample(directory, tid));
      }
    }
  }

  private long getElapsedTicks(ProcStat stat, int userIndex) {
    return stat.getCpuTicks(userIndex) - initialStat.getCpuTicks(userIndex);
  }

  /** Takes the second sample, which yields each thread's state and CPU usage. */
  void measureCpuUsage() {
    threadSamples.removeIf(thread -> !thread.measureCpuUsage());
    // Internal threads exist only in a monitored process. The application's main thread may have
    // any name.
    isMonitored =
        threadSamples.removeIf(thread -> thread.name.startsWith("stallwatch") && thread.tid != pid);
    ProcStat stat = directory.readStat();
    hasShortLivedChildren =
        getElapsedTicks(stat, ProcStat.CHILD_USER_TICKS_INDEX) >= MIN_BUSY_TICKS
            || (getElapsedTicks(stat, ProcStat.USER_TICKS_INDEX) >= MIN_BUSY_TICKS
                && !directory.listNumericEntries("task").equals(tids));
  }

  void addSystemCalls() throws IOException {
    try (ProcessMemory memory = new ProcessMemory(directory)) {
      SyscallDecoder syscallDecoder = new SyscallDecoder(directory, memory);
      for (ThreadSample thread : threadSamples) {
        String waitChannel = thread.usage.waitChannel();
        thread.systemCall =
            thread.syscallState != null
                ? syscallDecoder.decodeSyscall(thread.syscallState, waitChannel)
                : memory.isReadable() ? null : syscallDecoder.inferFromWaitChannel(waitChannel);
      }
    }
  }

  /**
   * Captures native and Python stacks and native locks. Must be called from another process. Busy
   * threads are sampled until {@code samplingDeadlineNanos}, which may already have passed.
   */
  void addStacks(ProcDirectory jobDirectory, long samplingDeadlineNanos, long deadlineNanos)
      throws IOException, InterruptedException {
    try (ProcessMemory memory = new ProcessMemory(directory)) {
      if (!memory.isReadable()) {
        addMissingEvidence(
            Part.STACKS,
            "native and Python stacks, and the arguments of system calls",
            describeAccessFailure());
        return;
      }
      MemoryMap memoryMap = new MemoryMap(directory);
      StackReader stackReader = new StackReader(memory, memoryMap);
      if (StackReader.SUPPORTED) {
        SpinDetector.sampleBusyThreads(threadSamples, stackReader, samplingDeadlineNanos);
        copyStacks(stackReader, deadlineNanos);
      }
      // The GIL owner is read between the two samples of the native waits, so that both results
      // are consistent.
      NativeLockDetector lockDetector =
          new NativeLockDetector(memory, threadSamples, new HashSet<>(tids));
      try {
        if (PySpyReader.isPythonProcess(memoryMap)) {
          PySpyReader.addPythonStacks(
              new ExternalTool("py-spy", jobDirectory),
              pid,
              threadSamples,
              memoryMap,
              deadlineNanos);
        }
      } catch (IOException | RuntimeException e) {
        addMissingEvidence(Part.PYTHON_STACKS, "Python stacks", describeFailure(e));
      }
      lockDetector.confirmWaits();
      try {
        if (!StackReader.SUPPORTED) {
          throw new ExternalTool.ToolException("supported only on x86-64");
        }
        unwindStacks(
            new EuStackUnwinder(
                new ExternalTool("eu-stack", jobDirectory), memory, memoryMap, deadlineNanos),
            deadlineNanos);
      } catch (IOException | RuntimeException e) {
        addMissingEvidence(Part.STACKS, "native stacks", describeFailure(e));
      }
    }
  }

  private void copyStacks(StackReader stackReader, long deadlineNanos) {
    long captureDeadlineNanos = System.nanoTime() + CAPTURE_TIMEOUT_NANOS;
    List<ThreadSample> pendingThreads = new ArrayList<>(threadSamples);
    for (int attempt = 1; ; attempt++) {
      for (ThreadSample thread : pendingThreads) {
        if (System.nanoTime() - deadlineNanos > 0) {
          addMissingEvidence(
              Part.STACKS, "native stacks", "timed out before all threads were sampled");
          return;
        }
        thread.stackCopy =
            thread.stackSamples.isEmpty()
                ? stackReader.copyStack(thread, scope.callSites().get(thread.tid))
                : thread.stackSamples.get(0);
      }
      pendingThreads.removeIf(
          thread -> thread.stackCopy != null || !thread.directory.path().exists());
      boolean mayStillSucceed =
          attempt < BLOCKED_ATTEMPT_COUNT || stackReader.canSampleRunningThreads();
      if (pendingThreads.isEmpty()
          || !mayStillSucceed
          || System.nanoTime() - captureDeadlineNanos > 0) {
        break;
      }
      LockSupport.parkNanos(RETRY_INTERVAL_NANOS);
    }
    for (ThreadSample thread : pendingThreads) {
      addMissingEvidence(
          Part.STACKS,
          "native stacks",
          "\"" + thread.name + "\" " + explainMissingStack(stackReader));
    }
  }

  private static String explainMissingStack(StackReader stackReader) {
    return stackReader.getPerfErrno() == 0
        ? "was neither blocked nor running in user space when it was sampled"
        : "was not stopped, since that could interrupt a system call, and perf events are"
            + " unavailable (errno "
            + stackReader.getPerfErrno()
            + "); they need kernel.perf_event_paranoid <= 2 and a seccomp policy that allows"
            + " perf_event_open";
  }

  /**
   * Unwinds all stack copies. Symbolizes the relevant threads first, and the others with a shorter
   * timeout.
   */
  private void unwindStacks(EuStackUnwinder unwinder, long deadlineNanos)
      throws IOException, InterruptedException {
    Set<StackCopy> relevantCopies = new LinkedHashSet<>();
    Set<StackCopy> otherCopies = new LinkedHashSet<>();
    // The samples of one thread occupy the same addresses, so each round unwinds one sample per
    // thread.
    for (int round = 0; round < SpinDetector.MAX_STACK_COUNT; round++) {
      Set<StackCopy> copies = new LinkedHashSet<>();
      for (ThreadSample thread : threadSamples) {
        StackCopy copy =
            round == 0
                ? thread.stackCopy
                : round < thread.stackSamples.size() ? thread.stackSamples.get(round) : null;
        if (copy != null) {
          copies.add(copy);
          (isRelevant(thread) ? relevantCopies : otherCopies).add(copy);
        }
      }
      if (!copies.isEmpty()) {
        unwinder.unwindStacks(new ArrayList<>(copies));
      }
    }
    otherCopies.removeAll(relevantCopies);
    try {
      unwinder.symbolizeStacks(relevantCopies, deadlineNanos);
    } catch (ExternalTool.ToolException e) {
      addMissingEvidence(Part.STACKS, "symbol names in native stacks", describeFailure(e));
    }
    try {
      unwinder.symbolizeStacks(
          otherCopies, Math.min(deadlineNanos, System.nanoTime() + SECONDARY_SYMBOL_TIMEOUT_NANOS));
    } catch (ExternalTool.ToolException e) {
      addMissingEvidence(
          Part.OTHER, "symbol names in the other threads' frames", describeFailure(e));
    }
  }

  private boolean isRelevant(ThreadSample thread) {
    return thread.tid == pid
        || scope.priorityTids().contains(thread.tid)
        || !thread.pythonFrames.isEmpty()
        || thread.usage.isBusy()
        || thread.nativeWait != null;
  }

  private static String describeFailure(Exception e) {
    return e instanceof ExternalTool.ToolException ? String.valueOf(e.getMessage()) : e.toString();
  }

  private String describeAccessFailure() {
    if (directory.readField("status", "VmSize").isEmpty()) {
      return "the process or its main thread has exited";
    }
    String ptraceScope =
        new ProcDirectory(new File("/proc/sys/kernel/yama")).readFile("ptrace_scope").strip();
    return ptraceScope.isEmpty() || ptraceScope.equals("0")
        ? "attaching is forbidden: the process is not dumpable, or a security policy denies ptrace"
        : "attaching is forbidden: kernel.yama.ptrace_scope is " + ptraceScope;
  }

  void addMissingEvidence(Part part, String partName, String reason) {
    missingEvidence.add(
        new MissingEvidence(
            part, partName + (isDescendant ? " of child " + pid : "") + ": " + reason));
  }

  Set<MissingEvidence> getMissingEvidence() {
    return missingEvidence;
  }

  List<HostThread> createHostThreads() {
    String programName = directory.readFile("comm").strip();
    ProcessInfo processInfo =
        new ProcessInfo(pid, programName, isDescendant, isMonitored, hasShortLivedChildren);
    return threadSamples.stream().map(thread -> thread.toHostThread(processInfo)).toList();
  }
}
