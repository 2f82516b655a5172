package io.stallwatch.report;

import io.stallwatch.analysis.cause.Diagnosis;
import io.stallwatch.analysis.deadlock.WaitGraph.Edge;
import io.stallwatch.analysis.stream.KernelNames;
import io.stallwatch.analysis.thread.ApplicationFrameFilter;
import io.stallwatch.analysis.thread.JobThread;
import io.stallwatch.analysis.thread.ThreadStateClassifier;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.evidence.Evidence.Mapping;
import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.HostThread;
import io.stallwatch.evidence.HostThread.CpuUsage;
import io.stallwatch.evidence.HostThread.ProcessInfo;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.report.Report.GpuWait;
import io.stallwatch.report.Report.RecentCall;
import io.stallwatch.report.Report.ThreadState;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Builds the thread list of a report, with the relevant threads first. */
final class ThreadStateBuilder {
  private static final int MAX_THREAD_COUNT = 5000;

  private final Snapshot snapshot;
  private final Evidence evidence;
  private final ThreadStateClassifier classifier;
  private final List<JobThread> relevantThreads;
  private final int incidentSlot;
  private final int incidentTid;
  private final boolean isFatalError;
  private final Set<Long> deadlockedNodeIds;
  private final Set<Integer> queuedSlots;

  /** Threads share Frame instances; sharing their text too limits the use of the job's heap. */
  private final IdentityHashMap<Frame, String> frameTexts = new IdentityHashMap<>();

  ThreadStateBuilder(
      Snapshot snapshot, Evidence evidence, Diagnosis diagnosis, @Nullable Incident incident) {
    this.snapshot = snapshot;
    this.evidence = evidence;
    classifier = diagnosis.classifier();
    relevantThreads = diagnosis.relevantThreads();
    incidentSlot = diagnosis.thread() == null ? -1 : diagnosis.thread().slot();
    incidentTid =
        incident == null || incident.tid() == 0 || incidentSlot >= 0 ? -1 : incident.tid();
    isFatalError = incident != null && incident.kind() == Kind.FATAL;
    deadlockedNodeIds =
        diagnosis.deadlockCycle().stream().map(Edge::waiterNodeId).collect(Collectors.toSet());
    queuedSlots =
        diagnosis.queuedThreads().stream().map(GpuThread::slot).collect(Collectors.toSet());
  }

  List<ThreadState> buildThreadStates() {
    List<ThreadState> states = new ArrayList<>();
    Set<Long> listedNodeIds = new HashSet<>();
    for (JobThread thread : relevantThreads) {
      listedNodeIds.add(thread.nodeId());
      states.add(buildThreadState(thread, classifier.describeWait(thread)));
    }
    classifier.getThreads().stream()
        .filter(thread -> !listedNodeIds.contains(thread.nodeId()))
        .sorted(
            Comparator.comparingInt((JobThread thread) -> -getRole(thread).getPriority())
                .thenComparingLong(
                    thread -> thread.gpuThread() == null ? 0 : -thread.gpuThread().waitNanos()))
        .forEach(thread -> states.add(buildThreadState(thread, null)));
    return states.subList(0, Math.min(states.size(), MAX_THREAD_COUNT));
  }

  private ThreadRole getRole(JobThread thread) {
    GpuThread gpuThread = thread.gpuThread();
    if (gpuThread != null ? gpuThread.slot() == incidentSlot : thread.getTid() == incidentTid) {
      return ThreadRole.INCIDENT;
    }
    if (deadlockedNodeIds.contains(thread.nodeId())) {
      return ThreadRole.DEADLOCKED;
    }
    if (thread.javaThread() != null && thread.javaThread().isShutdownThread()) {
      return ThreadRole.HOOK;
    }
    if (gpuThread == null) {
      return thread.isInChildProcess() ? ThreadRole.CHILD : ThreadRole.OTHER;
    }
    return queuedSlots.contains(gpuThread.slot()) ? ThreadRole.QUEUED : ThreadRole.GPU;
  }

  private ThreadState buildThreadState(JobThread thread, @Nullable String activity) {
    GpuThread gpuThread = thread.gpuThread();
    JavaThread javaThread = thread.javaThread();
    HostThread hostThread = thread.hostThread();
    ProcessInfo childProcess =
        hostThread != null && thread.isInChildProcess() ? hostThread.process() : null;
    // The failed call returned before stacks were captured, so its thread's stack is unrelated.
    boolean omitStack = isFatalError && getRole(thread) == ThreadRole.INCIDENT;
    Frame applicationFrame = omitStack ? null : ApplicationFrameFilter.findApplicationFrame(thread);
    return new ThreadState(
        thread.getName(),
        getRole(thread).getExternalName(),
        thread.getTid() == 0 ? null : thread.getTid(),
        javaThread == null ? null : javaThread.id(),
        javaThread != null && javaThread.virtual(),
        javaThread == null ? null : javaThread.state().name(),
        gpuThread == null || gpuThread.currentCall() == null
            ? null
            : buildGpuWait(gpuThread, gpuThread.currentCall()),
        classifier.describeBlocker(thread),
        javaThread == null ? List.of() : javaThread.heldLocks(),
        gpuThread == null
            ? List.of()
            : gpuThread.recentCalls().stream().map(this::buildRecentCall).toList(),
        gpuThread == null ? null : ReportFactory.convertFailure(gpuThread.lastFailure()),
        omitStack ? null : activity,
        applicationFrame == null ? null : applicationFrame.formatFrame(),
        childProcess == null ? null : childProcess.pid(),
        childProcess == null ? null : childProcess.programName(),
        buildOsState(hostThread),
        omitStack
            ? List.of()
            : thread.getStack().stream()
                .map(frame -> frameTexts.computeIfAbsent(frame, Frame::formatFrame))
                .toList());
  }

  private static Report.@Nullable OsThreadState buildOsState(@Nullable HostThread hostThread) {
    return hostThread == null
        ? null
        : new Report.OsThreadState(
            formatOsState(hostThread.usage()),
            hostThread.systemCall() == null ? "" : hostThread.systemCall().formatDescription(),
            roundCpuUsage(hostThread.usage()));
  }

  private static double roundCpuUsage(CpuUsage usage) {
    return Math.round(usage.cpuFraction() * 100) / 100.0;
  }

  private RecentCall buildRecentCall(Snapshot.CallRecord callRecord) {
    String kernelName =
        callRecord.kernelSymbol().isEmpty()
            ? ""
            : KernelNames.formatFullName(callRecord.kernelSymbol(), evidence.demangledNames());
    return new RecentCall(
        callRecord.callType().name(),
        kernelName,
        callRecord.result().code(),
        ReportFactory.formatTime(snapshot.summary(), callRecord.startNanos()));
  }

  private GpuWait buildGpuWait(GpuThread thread, Snapshot.CallRecord callRecord) {
    CpuUsage usage = evidence.findUsage(thread.tid());
    String library =
        evidence.mappings().stream()
            .filter(
                m ->
                    callRecord.returnAddress() >= m.startAddress()
                        && callRecord.returnAddress() < m.endAddress())
            .map(Mapping::path)
            .findFirst()
            .orElse(null);
    return new GpuWait(
        callRecord.callType().name(),
        callRecord.enclosingCallName(),
        thread.waitNanos() / 1e9,
        thread.isPolling(),
        library,
        usage == null ? null : formatOsState(usage),
        usage == null ? null : roundCpuUsage(usage));
  }

  private static String formatOsState(CpuUsage usage) {
    String state =
        switch (usage.state()) {
          case 'R' -> "running";
          case 'S' -> "sleeping";
          case 'D' -> "uninterruptible sleep";
          case 'T', 't' -> "stopped";
          default -> String.valueOf(usage.state());
        };
    return usage.waitChannel().isEmpty() ? state : state + " in " + usage.waitChannel();
  }
}
