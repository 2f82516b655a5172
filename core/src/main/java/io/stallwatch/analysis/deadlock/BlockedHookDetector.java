package io.stallwatch.analysis.deadlock;

import io.stallwatch.analysis.deadlock.WaitGraph.Edge;
import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.analysis.stream.PendingOperations;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.State;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.GpuThread;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Determines whether the remaining shutdown hooks are blocked, so that termination need not wait
 * for them.
 */
public final class BlockedHookDetector {
  private static final long MIN_BLOCKED_NANOS = 1_000_000_000;

  private BlockedHookDetector() {}

  /**
   * Returns false if {@code snapshot} alone shows that no hook is blocked, which avoids a thread
   * dump.
   */
  public static boolean mayHaveBlockedHooks(Snapshot snapshot) {
    return snapshot.summary().state() == State.DEADLOCKED
        || snapshot.threads().stream()
            .anyMatch(t -> t.isOverdue() || t.waitNanos() >= MIN_BLOCKED_NANOS);
  }

  /**
   * Returns true if each hook is blocked in the driver or in a deadlock, or waits for such a
   * thread.
   */
  public static boolean areAllHooksBlocked(
      Snapshot snapshot, List<JavaThread> threads, Set<Long> hookThreadIds) {
    WaitGraph graph = new WaitGraph(snapshot, threads);
    PendingOperations pendingOperations = new PendingOperations(snapshot);
    State state = snapshot.summary().state();
    boolean isGpuBlocked =
        state == State.FAILED
            || state == State.DEADLOCKED
            || snapshot.threads().stream().anyMatch(GpuThread::isOverdue);
    Set<Long> blockedNodeIds = new HashSet<>();
    graph.findDeadlock().stream().map(Edge::waiterNodeId).forEach(blockedNodeIds::add);
    for (GpuThread thread : snapshot.threads()) {
      CallRecord call = thread.currentCall();
      if (call != null
          && (thread.isOverdue()
              || (isGpuBlocked
                  && thread.waitNanos() >= MIN_BLOCKED_NANOS
                  && !isSavingData(call, pendingOperations)))) {
        blockedNodeIds.add(graph.getNodeId(thread));
      }
    }
    return hookThreadIds.stream()
        .allMatch(hookThreadId -> graph.waitsForAny(hookThreadId, blockedNodeIds::contains));
  }

  /**
   * Returns true if no launch is pending before {@code call} in its stream, as when a hook copies
   * data to save it.
   */
  private static boolean isSavingData(CallRecord call, PendingOperations pendingOperations) {
    return call.streamIndex() != Layout.NONE
        && pendingOperations.resolveLaunches(call, Map.of()).stream()
            .noneMatch(PendingLaunch::isAwaited);
  }
}
