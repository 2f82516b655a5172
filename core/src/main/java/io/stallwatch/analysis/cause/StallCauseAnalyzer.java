package io.stallwatch.analysis.cause;

import io.stallwatch.analysis.deadlock.WaitGraph;
import io.stallwatch.analysis.deadlock.WaitGraph.Edge;
import io.stallwatch.analysis.frames.CudaRules;
import io.stallwatch.analysis.stream.KernelNames;
import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.analysis.stream.PendingLaunchResolver;
import io.stallwatch.analysis.stream.PendingOperations;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.HostThread.CpuUsage;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.record.Snapshot.HostCallback;
import io.stallwatch.text.Text;
import java.util.Comparator;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Finds the most likely cause of a stall. The most specific evidence is tested first. */
record StallCauseAnalyzer(
    Snapshot snapshot,
    Evidence evidence,
    PendingOperations pendingOperations,
    WaitGraph waitGraph,
    List<PendingLaunch> pendingLaunches,
    @Nullable String versionMismatch) {
  static final long LONG_WAIT_NANOS = 100_000_000;

  Cause findCause(Incident incident, @Nullable GpuThread thread) {
    CallRecord call = thread == null || incident.isClosed() ? null : thread.currentCall();
    if (incident.threadSlot() == Layout.NONE) {
      return analyzeStreamStall(incident);
    }
    if (thread == null || call == null) {
      return new Cause(
          CauseId.SLOW_CALL,
          "the call was slow, and has since returned",
          formatTimeoutAdvice(incident));
    }
    CpuUsage usage = evidence.findUsage(thread.tid());
    // On a busy GPU, a waiting thread intermittently sleeps on the driver's lock. A successful
    // marker poll shows that the driver is responsive.
    boolean isKernelRunning =
        !snapshot.isLaunchBlocking() && pendingLaunches.stream().anyMatch(PendingLaunch::isRunning);
    if (usage != null && usage.state() == 'D' && !isKernelRunning) {
      return new Cause(
          CauseId.UNINTERRUPTIBLE_SLEEP,
          "the thread is in uninterruptible sleep in the Linux kernel"
              + (usage.waitChannel().isEmpty() ? "" : " (" + usage.waitChannel() + ")")
              + ", and may not respond to signals",
          "look for NVRM Xid lines in dmesg; the node may need a reboot");
    }
    String callbackDetail = describeConfirmedCallback(thread);
    callbackDetail = callbackDetail != null ? callbackDetail : describeLikelyCallback(call);
    if (callbackDetail != null) {
      return createBlockedCallbackCause(callbackDetail);
    }
    if (snapshot.summary().isJvmUnresponsive() && call.callType().group() == Group.COPY) {
      return new Cause(
          CauseId.PINNED_ARRAY,
          "the copy has pinned a heap array, which makes the JVM unresponsive; "
              + describeOutstandingLaunches(call),
          "wait for the kernel before copying, or copy into a direct buffer; then check why the kernel runs so long");
    }
    Cause loadCause = findCodeLoadCause(incident, call, usage);
    if (loadCause != null) {
      return loadCause;
    }
    GpuThread longestWaitingThread =
        snapshot.threads().stream()
            .filter(other -> other.waitNanos() > thread.waitNanos() + LONG_WAIT_NANOS)
            .max(Comparator.comparingLong(GpuThread::waitNanos))
            .orElse(null);
    if (longestWaitingThread != null && longestWaitingThread.currentCall() != null) {
      return new Cause(
          CauseId.QUEUED,
          "it is queued behind thread \""
              + longestWaitingThread.name()
              + "\", which has been in "
              + longestWaitingThread.currentCall().callType().name()
              + " for "
              + Text.formatSeconds(longestWaitingThread.waitNanos() / 1e9),
          "investigate that thread first");
    }
    return analyzePendingWork(incident, call);
  }

  /** Returns the cause of a stalled stream for which no thread is waiting in the driver. */
  private Cause analyzeStreamStall(Incident incident) {
    if (incident.isClosed()) {
      return new Cause(
          CauseId.SLOW_CALL,
          "the GPU work was slow, and has since made progress",
          formatTimeoutAdvice(incident));
    }
    String callbackDetail = describeLikelyCallback(null);
    return callbackDetail != null
        ? createBlockedCallbackCause(callbackDetail)
        : analyzePendingWork(incident, null);
  }

  private List<PendingLaunch> listCandidates() {
    return pendingLaunches.stream().filter(s -> s.isAwaited() && s.isCandidate()).toList();
  }

  /** Returns null unless {@code call} loads code and the load explains the stall. */
  private @Nullable Cause findCodeLoadCause(
      Incident incident, CallRecord call, @Nullable CpuUsage usage) {
    boolean isLoadCall = call.callType().mayLoadCode();
    boolean isLoadingLaunch = call.isFirstLaunch() && !snapshot.isLaunchBlocking();
    PendingLaunch blockingLaunch =
        listCandidates().stream().filter(s -> s.pendingSeconds() != null).findFirst().orElse(null);
    if (blockingLaunch != null && (isLoadingLaunch || isLoadCall) && !isQueueFull(call)) {
      String callDescription =
          isLoadingLaunch
              ? "the first launch of " + KernelNames.formatShortName(call.kernelSymbol())
              : call.callType().name();
      String kernelClause =
          listCandidates().size() > 1 || blockingLaunch.symbol().isEmpty()
              ? ""
              : ", " + KernelNames.formatShortName(blockingLaunch.symbol());
      return new Cause(
          CauseId.LOAD_BLOCKED_BY_KERNEL,
          callDescription + " loads code, which blocks on the running kernel" + kernelClause,
          "if that kernel waits for the host, load all code before launching it, as with CUDA_MODULE_LOADING=EAGER; otherwise check why it runs so long");
    }
    if (call.callType().group() == Group.SETUP && versionMismatch != null) {
      return new Cause(
          CauseId.TOOLKIT_MISMATCH, versionMismatch, CudaVersionChecker.REBUILD_ADVICE);
    }
    boolean mayCompile =
        isLoadCall
            || CudaRules.isJitCall(call.callType().name())
            || (listCandidates().isEmpty() && !call.kernelSymbol().isEmpty());
    if (mayCompile && usage != null && (usage.state() == 'R' || usage.cpuFraction() > 0.3)) {
      return new Cause(
          CauseId.COMPILING,
          "the driver is compiling PTX: the thread is busy in a call that loads code",
          "build machine code for this GPU, or preserve CUDA's JIT cache; "
              + formatTimeoutAdvice(incident));
    }
    return null;
  }

  /** The driver blocks every launch once about 1,000 launches are queued in the stream. */
  private boolean isQueueFull(CallRecord call) {
    return pendingOperations.countLaunches(Set.of(call.streamIndex())) >= 1000;
  }

  /** Returns the cause that the oldest pending operations of the awaited streams indicate. */
  private Cause analyzePendingWork(Incident incident, @Nullable CallRecord call) {
    List<PendingLaunch> candidates = listCandidates();
    if (candidates.isEmpty()) {
      return new Cause(
          CauseId.UNKNOWN,
          "unknown: no launch of this process is pending, so the time is spent in the driver, a transfer or another process",
          "check the GPU with nvidia-smi and dmesg; " + formatTimeoutAdvice(incident));
    }
    PendingLaunch firstCandidate = candidates.get(0);
    List<PendingLaunch> mostLikelyLaunches =
        firstCandidate.isRunning() ? List.of(firstCandidate) : candidates;
    Cause peerCause = CollectiveMatcher.findCause(firstCandidate);
    if (peerCause != null
        && mostLikelyLaunches.stream().allMatch(s -> CollectiveMatcher.findCause(s) != null)) {
      return peerCause;
    }
    if (mostLikelyLaunches.stream()
        .allMatch(s -> s.kernelName().equals(PendingLaunchResolver.VALUE_WAIT_LABEL))) {
      return new Cause(
          CauseId.VALUE_WAIT,
          PendingOperations.formatStreamName(firstCandidate.streamNumber())
              + " waits in "
              + firstCandidate.callName()
              + " for a value that has not been set",
          "check which code should set the value: work queued in this stream, or in a stream ordered after it such as the default stream, cannot set it");
    }
    if (mostLikelyLaunches.stream()
        .allMatch(s -> s.kernelName().equals(PendingLaunchResolver.TRANSFER_LABEL))) {
      return new Cause(
          CauseId.TRANSFER,
          PendingOperations.formatStreamName(firstCandidate.streamNumber())
              + " is stalled at "
              + firstCandidate.callName()
              + ", not at a kernel",
          "check the GPU and its links with nvidia-smi and dmesg; "
              + formatTimeoutAdvice(incident));
    }
    return new Cause(
        CauseId.KERNEL_RUNNING,
        "a kernel is still running; " + describeOutstandingLaunches(call),
        "check for an infinite loop or a barrier that some threads skip; \"stallwatch inspect "
            + snapshot.summary().identity().pid()
            + "\" locates the source line; "
            + formatTimeoutAdvice(incident));
  }

  private String describeOutstandingLaunches(@Nullable CallRecord call) {
    long launchCount = pendingOperations.countLaunches(pendingOperations.findAwaitedStreams(call));
    if (launchCount == 0 && snapshot.isLaunchBlocking()) {
      return "with CUDA_LAUNCH_BLOCKING=1 the launch blocks until the kernel completes";
    }
    return snapshot.streams().values().stream()
            .anyMatch(s -> s.pendingMarker() != null || s.lastProgressNanos() > 0)
        ? Text.formatCount(launchCount, "launch is", "launches are") + " pending"
        : Text.formatCount(launchCount, "launch", "launches") + " since the last completed wait";
  }

  private static Cause createBlockedCallbackCause(String detail) {
    return new Cause(
        CauseId.BLOCKED_CALLBACK,
        "a host callback has not returned" + detail,
        "see that thread's stack in the report; a callback must not block");
  }

  /**
   * Returns a clause that describes the host callback that blocks {@code thread}; null if there is
   * none.
   */
  private @Nullable String describeConfirmedCallback(GpuThread thread) {
    for (Edge edge : waitGraph.getOutgoingEdges(waitGraph.getNodeId(thread))) {
      if (edge.waiterSlot() == thread.slot()) {
        List<Edge> nextEdges = waitGraph.getOutgoingEdges(edge.ownerNodeId());
        return ": "
            + edge.description()
            + (nextEdges.isEmpty() ? "" : "; " + nextEdges.get(0).description());
      }
    }
    return null;
  }

  /**
   * Returns a clause that describes a host callback that may block {@code call}, or null. A free,
   * or a launch into a full queue, waits for earlier work although CUDA does not guarantee that.
   */
  private @Nullable String describeLikelyCallback(@Nullable CallRecord call) {
    Set<Integer> awaitedStreams = pendingOperations.findAwaitedStreams(call);
    boolean isStalledAtCallback =
        listCandidates().stream()
            .anyMatch(
                s ->
                    s.kernelName().equals(PendingLaunchResolver.CALLBACK_LABEL)
                        && s.pendingSeconds() != null
                        && s.pendingSeconds() * 1e9 > LONG_WAIT_NANOS);
    for (GpuThread callbackThread : snapshot.threads()) {
      List<Edge> waitEdges = waitGraph.getOutgoingEdges(waitGraph.getNodeId(callbackThread));
      HostCallback callback = callbackThread.callback();
      if (callback != null
          && awaitedStreams.contains(callback.streamIndex())
          && (!waitEdges.isEmpty()
              || isStalledAtCallback
              || (call != null && callback.streamIndex() == call.streamIndex()))) {
        return (call == null ? ": " : ", and this call may be waiting for it: ")
            + (waitEdges.isEmpty()
                ? "it runs on \"" + callbackThread.name() + "\""
                : waitEdges.get(0).description());
      }
    }
    return null;
  }

  private static String formatTimeoutAdvice(Incident incident) {
    return "if it is only slow, raise timeout."
        + (incident.callName().isEmpty() ? "sync" : incident.callName());
  }
}
