package io.stallwatch.analysis.stream;

import io.stallwatch.analysis.frames.NcclRules;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.Order;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.Context;
import io.stallwatch.record.Snapshot.Operation;
import io.stallwatch.record.Snapshot.Stream;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.ToLongBiFunction;
import org.jspecify.annotations.Nullable;

/** The operations in each stream that no completed wait or marker shows to have completed. */
public final class PendingOperations {
  private final Snapshot snapshot;
  private final Map<Integer, List<Operation>> operationsByStream = new HashMap<>();

  /**
   * By stream index: work enqueued before this logical time has completed, because another stream's
   * event wait for it has.
   */
  private final Map<Integer, Long> completedTimestamps = new HashMap<>();

  public PendingOperations(Snapshot snapshot) {
    this.snapshot = snapshot;
    for (Stream stream : snapshot.streams().values()) {
      for (Operation operation : stream.operations()) {
        if (operation.eventStreamIndex() != Layout.NONE
            && countPendingRepeats(stream, operation) == 0) {
          completedTimestamps.merge(
              operation.eventStreamIndex(), operation.eventTimestamp(), Math::max);
        }
      }
    }
    for (Stream stream : snapshot.streams().values()) {
      operationsByStream.put(
          stream.index(),
          stream.operations().stream()
              .filter(operation -> countPendingRepeats(stream, operation) > 0)
              .toList());
    }
  }

  /** Returns the number of repetitions of {@code operation} that may be incomplete. */
  long countPendingRepeats(Stream stream, Operation operation) {
    Context context = snapshot.contexts().get(stream.contextIndex());
    long completedTimestamp = completedTimestamps.getOrDefault(stream.index(), 0L);
    if (context != null) {
      boolean isBlockingStream = stream.order() == Order.BLOCKING || stream.order() == Order.LEGACY;
      completedTimestamp =
          Math.max(
              completedTimestamp,
              Math.max(
                  context.completedTimestamp(),
                  isBlockingStream ? context.blockingCompletedTimestamp() : 0));
    }
    return operation.endTimestamp() < completedTimestamp
        ? 0
        : Math.max(
            0,
            Math.min(
                operation.getRepeatCount(),
                operation.sequenceNumber() - stream.completedSequenceNumber()));
  }

  List<Operation> getOperations(Stream stream) {
    return operationsByStream.getOrDefault(stream.index(), List.of());
  }

  /** Returns true if launches that the record has dropped may also be pending. */
  public boolean isIncomplete() {
    return snapshot.streams().values().stream()
        .anyMatch(s -> s.isTruncated() && getOperations(s).size() == s.operations().size());
  }

  /** Returns the indexes of the streams whose work {@code call} may be waiting for. */
  public Set<Integer> findAwaitedStreams(@Nullable CallRecord call) {
    Set<Integer> awaitedStreams = new HashSet<>();
    // A first launch loads its kernel, and loading waits for the kernels of all streams.
    Stream callStream =
        call == null || call.isFirstLaunch() ? null : snapshot.streams().get(call.streamIndex());
    if (callStream == null) {
      int contextIndex =
          call == null || call.callType().effect() != Effect.WAIT_CONTEXT
              ? Layout.NONE
              : call.contextIndex();
      snapshot.streams().values().stream()
          .filter(s -> contextIndex == Layout.NONE || s.contextIndex() == contextIndex)
          .forEach(s -> awaitedStreams.add(s.index()));
      return awaitedStreams;
    }
    Deque<Stream> worklist = new ArrayDeque<>(List.of(callStream));
    awaitedStreams.add(callStream.index());
    while (!worklist.isEmpty()) {
      Stream stream = worklist.pop();
      Set<Integer> eventStreams = new HashSet<>();
      getOperations(stream).forEach(operation -> eventStreams.add(operation.eventStreamIndex()));
      for (Stream other : snapshot.streams().values()) {
        boolean isImplicitlySynchronized =
            StreamOrder.areImplicitlySynchronized(stream, other) && !getOperations(other).isEmpty();
        if ((isImplicitlySynchronized || eventStreams.contains(other.index()))
            && awaitedStreams.add(other.index())) {
          worklist.push(other);
        }
      }
    }
    return awaitedStreams;
  }

  /**
   * Returns the pending launches: first those that {@code call} may be waiting for, then by stream,
   * oldest first.
   */
  public List<PendingLaunch> resolveLaunches(
      @Nullable CallRecord call, Map<String, String> demangledNames) {
    return new PendingLaunchResolver(snapshot, this, findAwaitedStreams(call), demangledNames)
        .resolveLaunches();
  }

  /**
   * Returns the number of launches in {@code streamIndexes} that are not known to have completed.
   */
  public long countLaunches(Set<Integer> streamIndexes) {
    return sumOverOperations(
        (stream, operation) ->
            streamIndexes.contains(stream.index())
                ? operation.droppedLaunchCount()
                    + (StreamOrder.isLaunch(operation) ? countPendingRepeats(stream, operation) : 0)
                : 0);
  }

  /** Returns the number of collectives that are not known to have completed. */
  public long countCollectives() {
    return sumOverOperations(
        (stream, operation) ->
            countPendingRepeats(stream, operation)
                * (operation.graph() != null
                    ? operation.graph().collectives().launchCount()
                    : isCollective(operation.kernelSymbol()) ? 1 : 0));
  }

  /**
   * The probe decides which launches are collectives, and records the most recent of their symbols.
   * The name rule applies only to kernels that are no longer in that list.
   */
  private boolean isCollective(String kernelSymbol) {
    return (!kernelSymbol.isEmpty()
            && snapshot.collectives().recentSymbols().contains(kernelSymbol))
        || NcclRules.findOperation(kernelSymbol) != null;
  }

  private long sumOverOperations(ToLongBiFunction<Stream, Operation> counter) {
    return snapshot.streams().values().stream()
        .mapToLong(
            s ->
                getOperations(s).stream()
                    .mapToLong(operation -> counter.applyAsLong(s, operation))
                    .sum())
        .sum();
  }

  public static int getStreamNumber(Stream stream) {
    return stream.order() == Order.LEGACY ? 0 : stream.number();
  }

  /** Returns text such as "stream 7". */
  public static String formatStreamName(int streamNumber) {
    return streamNumber == 0 ? "the default stream" : "stream " + streamNumber;
  }
}
