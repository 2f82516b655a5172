package io.stallwatch.analysis.deadlock;

import io.stallwatch.analysis.stream.PendingOperations;
import io.stallwatch.analysis.stream.StreamOrder;
import io.stallwatch.analysis.thread.JobThread;
import io.stallwatch.analysis.thread.ThreadStateClassifier;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.Evidence.Blocker;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.evidence.HostThread;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.record.Snapshot.HostCallback;
import io.stallwatch.record.Snapshot.Stream;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;

/**
 * The wait-for graph of threads. Its edges are Java monitors, locks, joins and class
 * initialization, native mutexes and joins, Python's interpreter lock, and streams that a running
 * host callback blocks. A thread cannot continue until all its waits end, so a cycle of certain
 * edges is a deadlock.
 */
public final class WaitGraph {
  /**
   * A wait of one thread for another.
   *
   * @param waiterSlot the waiter's thread slot if it waits for the GPU; otherwise {@link
   *     Layout#NONE}
   */
  public record Edge(
      long waiterNodeId,
      long ownerNodeId,
      int waiterSlot,
      EdgeKind kind,
      boolean isCertain,
      String description) {}

  /** The resource that a thread waits for. */
  public enum EdgeKind {
    GPU,
    LOCK,
    CLASS_INITIALIZATION,
    JOIN,
    MUTEX,
    NATIVE_JOIN,
    INTERPRETER_LOCK;

    /** Returns true if the wait is observable only from outside the process. */
    public boolean isNative() {
      return this == MUTEX || this == NATIVE_JOIN || this == INTERPRETER_LOCK;
    }
  }

  private final Map<Long, List<Edge>> edgesByWaiter = new LinkedHashMap<>();
  private final Map<Integer, Long> nodeIdsBySlot = new HashMap<>();
  private final ThreadStateClassifier classifier;

  /** The waits in {@code snapshot} must have lasted throughout the capture of {@code evidence}. */
  public WaitGraph(Snapshot snapshot, Evidence evidence) {
    this(snapshot, new ThreadStateClassifier(snapshot, JobThread.mergeThreads(snapshot, evidence)));
  }

  public WaitGraph(Snapshot snapshot, List<JavaThread> javaThreads) {
    this(snapshot, new Evidence(javaThreads, List.of(), List.of(), Map.of(), List.of()));
  }

  public WaitGraph(Snapshot snapshot, ThreadStateClassifier classifier) {
    this.classifier = classifier;
    for (JobThread thread : classifier.getThreads()) {
      if (thread.gpuThread() != null) {
        nodeIdsBySlot.put(thread.gpuThread().slot(), thread.nodeId());
      }
    }
    for (GpuThread callbackThread : snapshot.threads()) {
      if (callbackThread.callback() != null) {
        addCallbackWaits(snapshot, callbackThread, callbackThread.callback());
      }
    }
    for (JobThread thread : classifier.getThreads()) {
      JobThread owner = thread.isInChildProcess() ? null : classifier.findAwaitedThread(thread);
      if (owner != null) {
        addWait(thread, owner);
      }
    }
  }

  private void addWait(JobThread thread, JobThread owner) {
    String description = thread.getTitle() + " waits for " + classifier.describeBlocker(thread);
    HostThread hostThread = thread.hostThread();
    Blocker blocker = thread.javaThread() == null ? null : thread.javaThread().blocker();
    if (blocker != null && blocker.ownerId() == owner.nodeId()) {
      EdgeKind kind =
          switch (blocker.kind()) {
            case LOCK -> EdgeKind.LOCK;
            case JOIN -> EdgeKind.JOIN;
            case CLASS_INITIALIZATION -> EdgeKind.CLASS_INITIALIZATION;
          };
      if (!blocker.hasTimeout()) {
        addEdge(
            new Edge(
                thread.nodeId(),
                owner.nodeId(),
                Layout.NONE,
                kind,
                blocker.isUnconditional(),
                description));
      }
    } else if (hostThread != null) {
      EdgeKind kind =
          hostThread.nativeWait() == null
              ? EdgeKind.INTERPRETER_LOCK
              : hostThread.nativeWait().mutexAddress() == 0 ? EdgeKind.NATIVE_JOIN : EdgeKind.MUTEX;
      boolean isCertain = classifier.isNativeWaitCertain(thread);
      addEdge(new Edge(thread.nodeId(), owner.nodeId(), Layout.NONE, kind, isCertain, description));
    }
  }

  private void addCallbackWaits(
      Snapshot snapshot, GpuThread callbackThread, HostCallback callback) {
    StreamOrder order = new StreamOrder(snapshot, callback);
    Stream stream = snapshot.streams().get(callback.streamIndex());
    for (GpuThread waiter : snapshot.threads()) {
      CallRecord call = waiter.currentCall();
      if (call != null
          && stream != null
          && waiter.slot() != callbackThread.slot()
          && order.blocksCall(call)) {
        String description =
            getThreadTitle(getNodeId(waiter))
                + " waits in "
                + call.callType().name()
                + " for a host callback on "
                + PendingOperations.formatStreamName(PendingOperations.getStreamNumber(stream))
                + ", running on "
                + getThreadTitle(getNodeId(callbackThread));
        // A polling loop may time out, and a query returns regardless of the stream's state.
        boolean isBlocking =
            !waiter.isPolling() && !call.callType().hasEffectFlag(Layout.FLAG_POLL);
        addEdge(
            new Edge(
                getNodeId(waiter),
                getNodeId(callbackThread),
                waiter.slot(),
                EdgeKind.GPU,
                isBlocking,
                description));
      }
    }
  }

  private void addEdge(Edge edge) {
    edgesByWaiter.computeIfAbsent(edge.waiterNodeId(), nodeId -> new ArrayList<>()).add(edge);
  }

  /**
   * Returns the Java id of {@code thread}, or a negative number if it is not attached to the JVM.
   */
  public long getNodeId(GpuThread thread) {
    return nodeIdsBySlot.getOrDefault(thread.slot(), -1L - thread.slot());
  }

  private String getThreadTitle(long nodeId) {
    JobThread thread = classifier.findThread(nodeId);
    return thread == null ? "\"#" + nodeId + "\"" : thread.getTitle();
  }

  public List<Edge> getOutgoingEdges(long nodeId) {
    return edgesByWaiter.getOrDefault(nodeId, List.of());
  }

  /**
   * Returns a deadlock cycle, starting at its GPU wait if it has one; empty if there is no
   * deadlock.
   */
  public List<Edge> findDeadlock() {
    List<Edge> cycle = findCycle(Edge::isCertain);
    if (!cycle.isEmpty()) {
      return cycle;
    }
    // An interrupt ends a Java join, so a join counts only if no thread remains that could
    // interrupt it.
    Predicate<Edge> isIndefinite = edge -> edge.isCertain() || edge.kind() == EdgeKind.JOIN;
    cycle = findCycle(isIndefinite);
    return !cycle.isEmpty() && areAllJavaThreadsBlocked(isIndefinite) ? cycle : List.of();
  }

  /** Returns true if every Java application thread waits for a thread in a cycle. */
  private boolean areAllJavaThreadsBlocked(Predicate<Edge> isIndefinite) {
    for (JobThread thread : classifier.getThreads()) {
      JavaThread javaThread = thread.javaThread();
      if (javaThread != null
          && !javaThread.isServiceThread()
          && findCycleFrom(thread.nodeId(), new HashSet<>(Set.of(thread.nodeId())), isIndefinite)
              .isEmpty()) {
        return false;
      }
    }
    return true;
  }

  private List<Edge> findCycle(Predicate<Edge> edgeFilter) {
    Set<Long> visited = new HashSet<>();
    for (long startNodeId : edgesByWaiter.keySet()) {
      List<Edge> cycle =
          visited.add(startNodeId) ? findCycleFrom(startNodeId, visited, edgeFilter) : List.of();
      if (!cycle.isEmpty()) {
        return cycle;
      }
    }
    return List.of();
  }

  private List<Edge> findCycleFrom(
      long startNodeId, Set<Long> visited, Predicate<Edge> edgeFilter) {
    List<Edge> path = new ArrayList<>();
    Map<Long, Integer> depthsByNodeId = new HashMap<>(Map.of(startNodeId, 0));
    Deque<Iterator<Edge>> worklist =
        new ArrayDeque<>(List.of(getOutgoingEdges(startNodeId).iterator()));
    while (!worklist.isEmpty()) {
      if (!worklist.peek().hasNext()) {
        worklist.pop();
        if (!path.isEmpty()) {
          depthsByNodeId.remove(path.remove(path.size() - 1).ownerNodeId());
        }
        continue;
      }
      Edge edge = worklist.peek().next();
      Integer cycleStartIndex = depthsByNodeId.get(edge.ownerNodeId());
      if (edgeFilter.test(edge) && cycleStartIndex != null) {
        List<Edge> cycle = new ArrayList<>(path.subList(cycleStartIndex, path.size()));
        cycle.add(edge);
        for (int i = 0; i < cycle.size() && cycle.get(0).waiterSlot() == Layout.NONE; i++) {
          Collections.rotate(cycle, -1);
        }
        return cycle;
      }
      if (edgeFilter.test(edge) && visited.add(edge.ownerNodeId())) {
        path.add(edge);
        depthsByNodeId.put(edge.ownerNodeId(), path.size());
        worklist.push(getOutgoingEdges(edge.ownerNodeId()).iterator());
      }
    }
    return List.of();
  }

  /**
   * Returns true if {@code isBlocked} accepts {@code nodeId} or a thread that it transitively waits
   * for without a timeout.
   */
  public boolean waitsForAny(long nodeId, Predicate<Long> isBlocked) {
    Set<Long> visited = new HashSet<>(Set.of(nodeId));
    Deque<Long> worklist = new ArrayDeque<>(visited);
    while (!worklist.isEmpty()) {
      long currentNodeId = worklist.pop();
      if (isBlocked.test(currentNodeId)) {
        return true;
      }
      getOutgoingEdges(currentNodeId).stream()
          .map(Edge::ownerNodeId)
          .filter(visited::add)
          .forEach(worklist::push);
    }
    return false;
  }
}
