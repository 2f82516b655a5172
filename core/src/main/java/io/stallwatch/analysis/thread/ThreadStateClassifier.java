package io.stallwatch.analysis.thread;

import io.stallwatch.analysis.frames.CpythonRules;
import io.stallwatch.analysis.frames.CudaRules;
import io.stallwatch.analysis.frames.FrameRules;
import io.stallwatch.analysis.frames.FrameTrait;
import io.stallwatch.analysis.frames.JdkRules;
import io.stallwatch.analysis.frames.OpenMpRules;
import io.stallwatch.analysis.frames.WaitKind;
import io.stallwatch.evidence.Evidence.Blocker;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.HostThread;
import io.stallwatch.evidence.HostThread.NativeWait;
import io.stallwatch.evidence.SystemCall;
import io.stallwatch.evidence.SystemCall.WaitTarget;
import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.Failure;
import io.stallwatch.record.Snapshot.GpuThread;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Determines each thread's {@link WaitKind}, and the thread that it waits for. */
public final class ThreadStateClassifier {
  /** A call that started within this time before the last heartbeat is recent. */
  private static final long RECENT_NANOS = 1_000_000_000;

  /** A mean interval between GPU calls below this leaves no time for computation. */
  private static final long TIGHT_LOOP_NANOS = 5_000_000;

  private final Snapshot snapshot;
  private final List<JobThread> threads;
  private final Map<Long, JobThread> threadsByNode = new HashMap<>();
  private final Map<Integer, JobThread> threadsByTid = new HashMap<>();
  private final Map<Integer, JobThread> gilHoldersByPid = new HashMap<>();
  private final Map<Long, WaitKind> waitsByNode = new HashMap<>();

  public ThreadStateClassifier(Snapshot snapshot, List<JobThread> threads) {
    this.snapshot = snapshot;
    this.threads = threads;
    for (JobThread thread : threads) {
      threadsByNode.put(thread.nodeId(), thread);
      threadsByTid.putIfAbsent(thread.getTid(), thread);
      if (thread.hostThread() != null && thread.hostThread().holdsGil()) {
        gilHoldersByPid.put(thread.hostThread().process().pid(), thread);
      }
    }
  }

  public List<JobThread> getThreads() {
    return threads;
  }

  public @Nullable JobThread findThread(long nodeId) {
    return threadsByNode.get(nodeId);
  }

  public WaitKind getWait(JobThread thread) {
    return waitsByNode.computeIfAbsent(thread.nodeId(), nodeId -> classifyThread(thread));
  }

  private WaitKind classifyThread(JobThread thread) {
    GpuThread gpuThread = thread.gpuThread();
    HostThread hostThread = thread.hostThread();
    if ((gpuThread != null && gpuThread.tid() == 0)
        || (thread.javaThread() != null
            && thread.getName().equals(JdkRules.FINISHED_MAIN_THREAD_NAME))) {
      return WaitKind.TERMINATED;
    }
    if (isComputing(thread)) {
      return WaitKind.RUNNING;
    }
    if (FrameRules.findPeerCall(thread.getStack()) != null) {
      return WaitKind.PEERS;
    }
    if (findRetriedCall(thread) != null) {
      return WaitKind.RETRY;
    }
    if (gpuThread != null && gpuThread.currentCall() != null) {
      return WaitKind.GPU;
    }
    if (hostThread != null && hostThread.usage().state() == 'D') {
      return WaitKind.UNINTERRUPTIBLE_SLEEP;
    }
    WaitKind wait = classifyWait(thread);
    if (hostThread != null
        && hostThread.usage().isBusy()
        && (wait == WaitKind.RUNNING || hostThread.systemCall() == null)) {
      return WaitKind.SPIN;
    }
    boolean awaitsNextItem =
        wait.isNotificationWait()
            && (FrameRules.isInIterator(thread.getPythonStack())
                || FrameRules.isInIterator(thread.getJavaStack()));
    return awaitsNextItem ? WaitKind.INPUT : wait;
  }

  /**
   * Classifies the wait by, in order of precedence: known lock owners, Java frames, Python frames
   * and the system call.
   */
  private static WaitKind classifyWait(JobThread thread) {
    HostThread hostThread = thread.hostThread();
    JavaThread javaThread = thread.javaThread();
    WaitTarget syscallWait =
        hostThread == null || hostThread.systemCall() == null
            ? null
            : hostThread.systemCall().waitTarget();
    if (hostThread != null && hostThread.nativeWait() != null) {
      return hostThread.nativeWait().mutexAddress() == 0 ? WaitKind.JOIN : WaitKind.LOCK;
    }
    if (javaThread != null
        && javaThread.blocker() != null
        && javaThread.blocker().isUnconditional()) {
      return WaitKind.LOCK;
    }
    if (syscallWait == WaitTarget.STANDARD_INPUT) {
      return WaitKind.REPL;
    }
    WaitKind javaWait = FrameRules.findWait(thread.getJavaStack());
    WaitKind wait = javaWait != null ? javaWait : FrameRules.findWait(thread.getPythonStack());
    // An event loop that polls a listening socket is a server.
    if (wait != null
        && !(syscallWait == WaitTarget.CONNECTION
            && (wait == WaitKind.EVENTS || wait == WaitKind.POOL))) {
      return wait;
    }
    if (javaThread != null && javaThread.state() == Thread.State.BLOCKED) {
      return WaitKind.LOCK;
    }
    if (syscallWait == null) {
      return hostThread != null && hostThread.usage().state() == 'R'
          ? WaitKind.RUNNING
          : WaitKind.UNKNOWN;
    }
    return switch (syscallWait) {
      case TIMER -> WaitKind.SLEEP;
      case THREAD -> classifyFutexWait(thread);
      case CHILD_EXIT -> WaitKind.CHILD;
      case CONNECTION -> WaitKind.REQUEST;
      case STANDARD_INPUT -> WaitKind.REPL;
      case EVENTS -> WaitKind.EVENTS;
      case INCOMING_DATA -> WaitKind.READ;
      case BUFFER_SPACE -> WaitKind.WRITE;
      case LOCK -> WaitKind.LOCK;
      case OTHER -> WaitKind.CALL;
    };
  }

  private static WaitKind classifyFutexWait(JobThread thread) {
    List<Frame> frames = thread.getNativeStack();
    if (CpythonRules.isWaitingForGil(frames)) {
      return WaitKind.RUNNING;
    }
    WaitKind wait =
        OpenMpRules.isCalledByApplication(frames) ? WaitKind.OPENMP : FrameRules.findWait(frames);
    if (thread.isNativeOnly()) {
      return wait == null ? WaitKind.SIGNAL : wait;
    }
    if (CpythonRules.isInSimpleQueue(thread.getNativeCalleeFrames())) {
      return WaitKind.QUEUE_EMPTY;
    }
    // Python's locks are semaphores.
    if (!thread.getPythonStack().isEmpty() && (wait == null || wait == WaitKind.PERMIT)) {
      return FrameRules.containsTrait(thread.getNativeCalleeFrames(), FrameTrait.INFRASTRUCTURE)
          ? WaitKind.CALL
          : WaitKind.LOCK;
    }
    return wait == null || wait == WaitKind.SIGNAL ? WaitKind.CALL : wait;
  }

  /** Returns true if {@code thread} uses the CPU, and no evidence shows that it only busy-waits. */
  boolean isComputing(JobThread thread) {
    HostThread hostThread = thread.hostThread();
    if (hostThread == null
        || !hostThread.usage().isBusy()
        || hostThread.samplingResult().isSpinning()) {
      return false;
    }
    GpuThread gpuThread = thread.gpuThread();
    if (gpuThread != null
        && (isInTightLoop(thread, gpuThread, hostThread) || isSynchronizing(gpuThread))) {
      return false;
    }
    List<List<Frame>> samples = hostThread.samplingResult().sampledStacks();
    for (List<Frame> stack : samples.isEmpty() ? List.of(hostThread.nativeFrames()) : samples) {
      if (!FrameRules.containsTrait(stack, FrameTrait.BUSY_WAIT)
          && FrameRules.findPeerCall(stack) == null) {
        return true;
      }
    }
    return false;
  }

  /**
   * Returns true only in a blocking synchronization: any other call may be compiling, and a polling
   * thread may compute between queries.
   */
  private static boolean isSynchronizing(GpuThread gpuThread) {
    Effect effect =
        gpuThread.currentCall() == null || gpuThread.isPolling()
            ? null
            : gpuThread.currentCall().callType().effect();
    return effect == Effect.WAIT_STREAM
        || effect == Effect.WAIT_CONTEXT
        || effect == Effect.WAIT_EVENT;
  }

  /**
   * Returns true if the thread does little but retry or poll. Returns false after a fatal error,
   * because every call then fails, also in a job that has fallen back to the CPU.
   */
  private boolean isInTightLoop(JobThread thread, GpuThread gpuThread, HostThread hostThread) {
    List<Snapshot.CallRecord> calls = gpuThread.recentCalls();
    boolean hasHighCallRate = overwritesCallHistory(gpuThread);
    if (calls.size() > 2) {
      long firstStartNanos = calls.get(0).startNanos();
      hasHighCallRate =
          calls.get(calls.size() - 1).startNanos() - firstStartNanos
                  < (calls.size() - 1) * TIGHT_LOOP_NANOS
              && snapshot.summary().heartbeatNanos() - firstStartNanos < RECENT_NANOS;
    }
    return hasHighCallRate
        && snapshot.summary().findFatalIncident() == null
        && (findRetriedCall(thread) != null
            || isMostlyInDriver(hostThread.samplingResult().sampledStacks()));
  }

  /** The record reader returns no calls for a thread that overwrites them during the read. */
  private static boolean overwritesCallHistory(GpuThread gpuThread) {
    return gpuThread.recentCalls().isEmpty()
        && gpuThread.currentCall() == null
        && gpuThread.sequence() > 0;
  }

  private static boolean isMostlyInDriver(List<List<Frame>> samples) {
    return 2 * samples.stream().filter(CudaRules.DRIVER::matchesAny).count() > samples.size();
  }

  /** Returns the failing call that {@code thread} is still retrying; null if there is none. */
  public @Nullable Failure findRetriedCall(JobThread thread) {
    GpuThread gpuThread = thread.gpuThread();
    Failure failure = gpuThread == null ? null : gpuThread.lastFailure();
    if (gpuThread == null || failure == null) {
      return null;
    }
    List<Long> attemptTimes = new ArrayList<>();
    for (Snapshot.CallRecord call : gpuThread.recentCalls()) {
      if (call.callType().name().equals(failure.callName())) {
        attemptTimes.add(call.startNanos());
        if (call.result().code() != failure.result().code()) {
          attemptTimes.clear();
        }
      }
    }
    int attemptCount = attemptTimes.size();
    long intervalNanos =
        attemptCount < 2
            ? 0
            : attemptTimes.get(attemptCount - 1) - attemptTimes.get(attemptCount - 2);
    boolean isRecent =
        snapshot.summary().heartbeatNanos() - failure.timeNanos()
            < Math.max(4 * intervalNanos, RECENT_NANOS);
    return isRecent && (attemptCount >= 2 || overwritesCallHistory(gpuThread)) ? failure : null;
  }

  /** Returns the only thread that can end the wait of {@code thread}; null if that is unknown. */
  public @Nullable JobThread findAwaitedThread(JobThread thread) {
    HostThread hostThread = thread.hostThread();
    if (hostThread != null && hostThread.nativeWait() != null) {
      return threadsByTid.get(hostThread.nativeWait().ownerTid());
    }
    if (hostThread != null && isWaitingForHeldGil(hostThread)) {
      return gilHoldersByPid.get(hostThread.process().pid());
    }
    Blocker blocker = thread.javaThread() == null ? null : thread.javaThread().blocker();
    return blocker == null || blocker.ownerId() < 0 ? null : threadsByNode.get(blocker.ownerId());
  }

  private boolean isWaitingForHeldGil(HostThread hostThread) {
    return !hostThread.holdsGil()
        && gilHoldersByPid.containsKey(hostThread.process().pid())
        && CpythonRules.isWaitingForGil(hostThread.nativeFrames());
  }

  /**
   * Returns true if only the awaited thread can end the native wait of {@code thread}. A Java stack
   * is captured earlier than the native one, so the thread must not have run in between.
   */
  public boolean isNativeWaitCertain(JobThread thread) {
    HostThread hostThread = thread.hostThread();
    JavaThread javaThread = thread.javaThread();
    if (hostThread == null || javaThread == null) {
      return hostThread != null
          && (hostThread.nativeWait() != null || isWaitingForHeldGil(hostThread));
    }
    return hostThread.nativeWait() != null
        && javaThread.initialCpuNanos() == hostThread.usage().initialCpuNanos();
  }

  /** Returns the awaited lock or thread as the object of "waits for"; null if it is unknown. */
  public @Nullable String describeBlocker(JobThread thread) {
    JobThread owner = findAwaitedThread(thread);
    HostThread hostThread = thread.hostThread();
    NativeWait wait = hostThread == null ? null : hostThread.nativeWait();
    if (owner != null && wait != null) {
      return wait.mutexAddress() == 0
          ? owner.getTitle() + " to exit"
          : "the mutex at 0x"
              + Long.toHexString(wait.mutexAddress())
              + (owner.nodeId() == thread.nodeId()
                  ? ", which it holds itself"
                  : ", held by " + owner.getTitle());
    }
    if (owner != null && hostThread != null && isWaitingForHeldGil(hostThread)) {
      return "the Python GIL, held by " + owner.getTitle();
    }
    Blocker blocker = thread.javaThread() == null ? null : thread.javaThread().blocker();
    if (blocker == null || blocker.ownerId() < 0) {
      return blocker == null ? null : blocker.lockName();
    }
    return blocker.formatDescription(
        owner == null ? "\"#" + blocker.ownerId() + "\"" : owner.getTitle());
  }

  /** Returns the predicate that follows the thread's title. It contains no path and no frame. */
  public String describeWait(JobThread thread) {
    String blocker = describeBlocker(thread);
    WaitKind wait = getWait(thread);
    if (blocker != null && (findAwaitedThread(thread) != null || wait == WaitKind.LOCK)) {
      return "waits for " + blocker;
    }
    GpuThread gpuThread = thread.gpuThread();
    HostThread hostThread = thread.hostThread();
    SystemCall call = hostThread == null ? null : hostThread.systemCall();
    String waitTarget =
        call == null ? "" : call.resource().startsWith("/") ? "a file" : call.resource();
    Failure retriedCall = findRetriedCall(thread);
    if (wait == WaitKind.RETRY && retriedCall != null) {
      return "retries " + retriedCall.callName() + ", which returns " + retriedCall.result();
    }
    if (gpuThread != null
        && gpuThread.currentCall() != null
        && (wait == WaitKind.GPU || !gpuThread.isPolling())) {
      return (gpuThread.isPolling() ? "polls " : "is in ")
          + gpuThread.currentCall().callType().name();
    }
    return wait.getDescription()
        + switch (wait) {
          case PEERS -> " in " + FrameRules.findPeerCall(thread.getStack());
          case PERMIT -> blocker == null ? " of a semaphore" : " of " + blocker;
          case RESULT -> blocker == null ? "" : " from " + blocker;
          case READ -> waitTarget.isEmpty() ? "" : " from " + waitTarget;
          case WRITE, REQUEST, EVENTS -> waitTarget.isEmpty() ? "" : " on " + waitTarget;
          case UNINTERRUPTIBLE_SLEEP ->
              hostThread == null || hostThread.usage().waitChannel().isEmpty()
                  ? ""
                  : " (" + hostThread.usage().waitChannel() + ")";
          default -> "";
        };
  }
}
