package io.stallwatch.reporter;

import io.stallwatch.analysis.deadlock.WaitGraph;
import io.stallwatch.analysis.deadlock.WaitGraph.Edge;
import io.stallwatch.analysis.deadlock.WaitGraph.EdgeKind;
import io.stallwatch.capture.EvidenceCollector;
import io.stallwatch.concurrent.DeadlineExecutor;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.jvm.JvmThreads;
import io.stallwatch.jvm.ThreadDump;
import io.stallwatch.record.RecordSource;
import io.stallwatch.record.RecordWriter;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.record.SnapshotReader;
import java.io.IOException;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Detects deadlocks in this JVM. Takes a thread dump, which needs a safepoint, only after cheaper
 * checks indicate a deadlock.
 */
final class JvmDeadlockDetector {
  private final RecordSource recordSource;
  private final RecordWriter recordWriter;
  private Set<Long> previousWaiterIds = Set.of();
  private Set<Long> checkedWaiterIds = Set.of();
  private int checksSinceDump;
  private List<Edge> cycle = List.of();

  JvmDeadlockDetector(RecordSource recordSource, RecordWriter recordWriter) {
    this.recordWriter = recordWriter;
    this.recordSource = recordSource;
  }

  boolean hasDeadlock() {
    return !cycle.isEmpty();
  }

  /**
   * Updates the deadlock state. If {@code onlyCallbacks} is true, detects only stream callback
   * deadlocks, which also appear as stalls.
   */
  void checkForDeadlock(boolean onlyCallbacks) throws IOException {
    Set<Long> waiterIds = new HashSet<>();
    for (Thread thread : JvmThreads.listPlatformThreads()) {
      if (JvmThreads.isWaitingForLock(thread)) {
        waiterIds.add(thread.getId());
      }
    }
    if (hasDeadlock()) {
      if (!cycle.stream()
          .allMatch(
              edge -> edge.kind() != EdgeKind.LOCK || waiterIds.contains(edge.waiterNodeId()))) {
        cycle = List.of(); // a debugger or Thread.stop has broken the cycle
        recordWriter.clearDeadlock();
      }
      return;
    }
    if (waiterIds.isEmpty()) {
      previousWaiterIds = waiterIds;
      return;
    }
    Snapshot snapshotBefore = SnapshotReader.readSnapshot(recordSource);
    if (hasBlockedCallback(snapshotBefore, waiterIds)
        || (!onlyCallbacks && hasPersistentWaiters(waiterIds))) {
      confirmDeadlock(snapshotBefore);
    }
  }

  /** Returns true if a GPU wait is queued after a callback whose thread is in {@code waiterIds}. */
  private static boolean hasBlockedCallback(Snapshot snapshot, Set<Long> waiterIds) {
    WaitGraph graph = new WaitGraph(snapshot, List.of());
    Map<Integer, Thread> threads = JvmThreads.mapThreadsBySlot(snapshot.threads());
    Set<Long> blockedCallbackNodes = new HashSet<>();
    for (GpuThread callbackThread : snapshot.threads()) {
      Thread thread = threads.get(callbackThread.slot());
      if (callbackThread.callback() != null
          && thread != null
          && waiterIds.contains(thread.getId())) {
        blockedCallbackNodes.add(graph.getNodeId(callbackThread));
      }
    }
    return snapshot.threads().stream()
        .flatMap(t -> graph.getOutgoingEdges(graph.getNodeId(t)).stream())
        .anyMatch(e -> e.isCertain() && blockedCallbackNodes.contains(e.ownerNodeId()));
  }

  /**
   * Returns true if at least two threads waited for locks at two consecutive checks. For threads
   * that were already examined, returns true only at every second check.
   */
  private boolean hasPersistentWaiters(Set<Long> waiterIds) {
    Set<Long> persistentWaiterIds = new HashSet<>(waiterIds);
    persistentWaiterIds.retainAll(previousWaiterIds);
    previousWaiterIds = waiterIds;
    if (persistentWaiterIds.size() < 2
        || (checkedWaiterIds.containsAll(persistentWaiterIds) && ++checksSinceDump < 2)) {
      return false;
    }
    checkedWaiterIds = persistentWaiterIds;
    checksSinceDump = 0;
    return true;
  }

  private void confirmDeadlock(Snapshot snapshotBefore) throws IOException {
    List<Edge> candidateCycle = findCycle(snapshotBefore);
    // A pending interrupt can end a join, so a cycle that contains a join is checked twice.
    boolean hasJoinEdge = candidateCycle.stream().anyMatch(edge -> edge.kind() == EdgeKind.JOIN);
    if (!candidateCycle.isEmpty() && (!hasJoinEdge || isCycleUnchanged(candidateCycle))) {
      cycle = candidateCycle;
      DeadlockValidator.recordDeadlock(candidateCycle, recordWriter);
    }
  }

  private boolean isCycleUnchanged(List<Edge> candidateCycle) throws IOException {
    for (Thread thread : JvmThreads.listPlatformThreads()) {
      if (thread.isInterrupted() && thread.getState() == Thread.State.WAITING) {
        return false;
      }
    }
    return findCycle(SnapshotReader.readSnapshot(recordSource)).equals(candidateCycle);
  }

  private List<Edge> findCycle(Snapshot snapshotBefore) throws IOException {
    List<JavaThread> threads =
        new DeadlineExecutor(EvidenceCollector.IN_PROCESS_TIMEOUT_MILLIS)
            .submitTask(() -> ThreadDump.captureThreads(snapshotBefore.threads(), Set.of()))
            .getOrDefault(List.of(), reason -> {});
    Snapshot stableSnapshot =
        DeadlockValidator.retainUnchangedThreads(
            snapshotBefore, SnapshotReader.readSnapshot(recordSource), Long.MAX_VALUE);
    return new WaitGraph(stableSnapshot, threads).findDeadlock();
  }

  /**
   * Checks the existing thread dump {@code threads}, which also shows waits that the cheaper checks
   * cannot detect.
   */
  void checkForDeadlock(Snapshot snapshot, List<JavaThread> threads) throws IOException {
    if (!hasDeadlock() && !new WaitGraph(snapshot, threads).findDeadlock().isEmpty()) {
      confirmDeadlock(snapshot);
    }
  }
}
