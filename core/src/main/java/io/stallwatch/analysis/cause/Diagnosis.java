package io.stallwatch.analysis.cause;

import io.stallwatch.analysis.deadlock.WaitGraph;
import io.stallwatch.analysis.deadlock.WaitGraph.Edge;
import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.analysis.stream.PendingOperations;
import io.stallwatch.analysis.thread.JobThread;
import io.stallwatch.analysis.thread.ThreadStateClassifier;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.GpuThread;
import java.util.Comparator;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The result of analyzing one incident, or a process without incidents.
 *
 * @param thread the thread on which the incident occurred
 * @param hasMorePendingLaunches true if launches that the record has dropped may also be pending
 * @param queuedThreads other threads that began to wait later for some of the same work, longest
 *     wait first
 * @param relevantThreads the threads to show in a report, most relevant first
 */
public record Diagnosis(
    @Nullable GpuThread thread,
    Cause cause,
    List<PendingLaunch> pendingLaunches,
    boolean hasMorePendingLaunches,
    List<Edge> deadlockCycle,
    List<GpuThread> queuedThreads,
    ThreadStateClassifier classifier,
    List<JobThread> relevantThreads,
    List<String> libraries,
    @Nullable String versionMismatch) {

  public static Diagnosis diagnoseIncident(
      Snapshot snapshot, Evidence evidence, @Nullable Incident incident) {
    GpuThread thread = incident == null ? null : snapshot.findThread(incident.threadSlot());
    if (thread != null && incident != null && thread.tid() != incident.tid() && thread.tid() != 0) {
      thread = null; // another thread has reused the slot
    }
    boolean isOpenWait =
        incident != null
            && !incident.isClosed()
            && (incident.kind() == Kind.STALL || incident.kind() == Kind.DEADLOCK);
    CallRecord call = thread == null || !isOpenWait ? null : thread.currentCall();
    PendingOperations pendingOperations = new PendingOperations(snapshot);
    List<PendingLaunch> pendingLaunches =
        pendingOperations.resolveLaunches(call, evidence.demangledNames());
    ThreadStateClassifier classifier =
        new ThreadStateClassifier(snapshot, JobThread.mergeThreads(snapshot, evidence));
    WaitGraph waitGraph = new WaitGraph(snapshot, classifier);
    List<String> libraries = CudaVersionChecker.listCudaLibraries(evidence.mappings());
    String versionMismatch =
        CudaVersionChecker.findVersionMismatch(
            libraries, snapshot.summary().identity().driverVersion());
    List<Edge> cycle = waitGraph.findDeadlock();
    boolean isDeadlockConfirmed =
        snapshot.summary().incidents().stream().anyMatch(i -> i.isOpen(Kind.DEADLOCK));
    List<JobThread> relevantThreads =
        RelevantThreadSelector.selectThreads(
            incident, thread, isDeadlockConfirmed ? cycle : List.of(), snapshot, classifier);
    return new Diagnosis(
        thread,
        new CauseAnalyzer(
                snapshot,
                evidence,
                pendingOperations,
                waitGraph,
                classifier,
                relevantThreads,
                pendingLaunches,
                versionMismatch)
            .findCause(incident, thread),
        pendingLaunches,
        pendingOperations.isIncomplete(),
        isDeadlockConfirmed ? cycle : List.of(),
        thread == null || call == null
            ? List.of()
            : findQueuedThreads(thread, snapshot, pendingOperations),
        classifier,
        relevantThreads,
        libraries,
        versionMismatch);
  }

  private static List<GpuThread> findQueuedThreads(
      GpuThread incidentThread, Snapshot snapshot, PendingOperations pendingOperations) {
    Set<Integer> awaitedStreams =
        pendingOperations.findAwaitedStreams(incidentThread.currentCall());
    return snapshot.threads().stream()
        .filter(other -> other.slot() != incidentThread.slot() && other.currentCall() != null)
        .filter(
            other ->
                other.waitNanos() >= StallCauseAnalyzer.LONG_WAIT_NANOS
                    && other.waitNanos() <= incidentThread.waitNanos())
        .filter(
            other ->
                pendingOperations.findAwaitedStreams(other.currentCall()).stream()
                    .anyMatch(awaitedStreams::contains))
        .sorted(Comparator.comparingLong(GpuThread::waitNanos).reversed())
        .toList();
  }
}
