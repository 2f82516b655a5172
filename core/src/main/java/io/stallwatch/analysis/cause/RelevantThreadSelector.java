package io.stallwatch.analysis.cause;

import io.stallwatch.analysis.deadlock.WaitGraph.Edge;
import io.stallwatch.analysis.frames.GlibcRules;
import io.stallwatch.analysis.thread.HostHangClassifier;
import io.stallwatch.analysis.thread.JobThread;
import io.stallwatch.analysis.thread.ThreadStateClassifier;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.GpuThread;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Selects the threads to show in a report, most relevant first. */
final class RelevantThreadSelector {
  private final ThreadStateClassifier classifier;
  private final Map<Long, JobThread> selectedThreads = new LinkedHashMap<>();

  private RelevantThreadSelector(ThreadStateClassifier classifier) {
    this.classifier = classifier;
  }

  /** Returns the relevant threads. {@code cycle} is a confirmed deadlock, or is empty. */
  static List<JobThread> selectThreads(
      @Nullable Incident incident,
      @Nullable GpuThread incidentThread,
      List<Edge> cycle,
      Snapshot snapshot,
      ThreadStateClassifier classifier) {
    if (incident == null || incident.kind() == Kind.HOST_HANG) {
      return new HostHangClassifier(snapshot, classifier).findRelevantThreads();
    }
    RelevantThreadSelector selector = new RelevantThreadSelector(classifier);
    for (JobThread thread : classifier.getThreads()) {
      if (incidentThread != null
          ? thread.gpuThread() != null && thread.gpuThread().slot() == incidentThread.slot()
          : incident.tid() != 0 && thread.getTid() == incident.tid()) {
        selector.addWaitChain(thread);
      }
    }
    for (Edge edge : cycle) {
      selector.addWaitChain(classifier.findThread(edge.waiterNodeId()));
    }
    boolean isStallWithoutCaller =
        incident.kind() == Kind.STALL && selector.selectedThreads.isEmpty();
    for (JobThread thread : classifier.getThreads()) {
      GpuThread gpuThread = thread.gpuThread();
      if ((incident.kind() == Kind.EXIT && isExiting(thread))
          || (incident.kind() == Kind.STALL && gpuThread != null && gpuThread.callback() != null)
          || (isStallWithoutCaller && gpuThread != null && gpuThread.tid() != 0)) {
        selector.addWaitChain(thread);
      }
    }
    return new ArrayList<>(selector.selectedThreads.values());
  }

  /** Adds {@code firstThread} and the threads that it transitively waits for. */
  private void addWaitChain(@Nullable JobThread firstThread) {
    JobThread thread = firstThread;
    while (thread != null && selectedThreads.putIfAbsent(thread.nodeId(), thread) == null) {
      thread = classifier.findAwaitedThread(thread);
    }
  }

  private static boolean isExiting(JobThread thread) {
    return (!thread.isInChildProcess() && GlibcRules.EXIT.matchesAny(thread.getNativeStack()))
        || (thread.javaThread() != null && thread.javaThread().isShutdownThread());
  }
}
