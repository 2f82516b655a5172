package io.stallwatch.analysis;

import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.HostThread;
import io.stallwatch.evidence.HostThread.CpuUsage;
import io.stallwatch.record.Layout;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.Failure;
import io.stallwatch.record.Snapshot.GpuThread;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Builds the inputs of the analysis, with defaults for the components that a test ignores. */
public final class TestData {
  private TestData() {}

  /** Returns evidence of one thread in state D, sleeping in kernel function {@code waitChannel}. */
  public static Evidence createUninterruptibleEvidence(int tid, String waitChannel) {
    HostThread thread =
        new HostThread(
            new HostThread.ProcessInfo(tid, "job", false, false, false),
            tid,
            "job",
            new CpuUsage('D', waitChannel, 0, false, 0),
            null,
            List.of(),
            List.of(),
            false,
            null,
            new HostThread.SamplingResult(false, List.of()));
    return new Evidence(List.of(), List.of(thread), List.of(), Map.of(), List.of());
  }

  public static Snapshot createSnapshot(
      ProcessSummary processSummary,
      List<GpuThread> threads,
      Map<Integer, Snapshot.Stream> streams,
      Map<Integer, Snapshot.Context> contexts,
      @Nullable Failure lastFailure,
      List<String> driverLog) {
    return new Snapshot(
        processSummary,
        threads,
        streams,
        contexts,
        lastFailure,
        driverLog,
        new Snapshot.Collectives(0, List.of()),
        false);
  }

  public static Snapshot.CallRecord createCall(
      Snapshot.CallType call,
      boolean throughJCuda,
      String enclosingCall,
      long startNanos,
      long callerAddress,
      String kernelName,
      long startTimestamp,
      int stream,
      int context,
      ProcessSummary.Result result) {
    return new Snapshot.CallRecord(
        call,
        throughJCuda,
        enclosingCall,
        startNanos,
        callerAddress,
        kernelName,
        startTimestamp,
        stream,
        context,
        result,
        false,
        0);
  }

  public static Snapshot.Stream createStream(
      int index,
      int number,
      int context,
      Layout.Order order,
      long generation,
      long completedSequenceNumber,
      List<Snapshot.Operation> operations,
      boolean hasEvictedOperations) {
    return new Snapshot.Stream(
        index,
        number,
        context,
        order,
        generation,
        completedSequenceNumber,
        operations,
        hasEvictedOperations,
        null,
        0);
  }

  public static Snapshot.Operation createOperation(
      Snapshot.CallType call,
      long sequenceNumber,
      long startTimestamp,
      long endTimestamp,
      String kernelName,
      List<Long> grid,
      List<Long> block,
      int eventStream,
      long eventTimestamp,
      String callSite,
      boolean isExactCallSite) {
    return new Snapshot.Operation(
        call,
        sequenceNumber,
        startTimestamp,
        endTimestamp,
        kernelName,
        grid,
        block,
        eventStream,
        eventTimestamp,
        callSite,
        isExactCallSite,
        null,
        false,
        0);
  }
}
