package io.stallwatch.analysis.stream;

import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.Context;
import io.stallwatch.record.Snapshot.Operation;
import io.stallwatch.record.Snapshot.PendingMarker;
import io.stallwatch.record.Snapshot.Stream;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Derives the progress of each stream from its markers. The head of a stream is the operations
 * between the last completed marker and the first pending marker. {@link #isKernelRunning} decides
 * whether one of them is executing.
 */
final class StreamProgress {
  /** Markers are polled many times a second; a poll result older than this is ignored as stale. */
  private static final long MAX_POLL_AGE_NANOS = 500_000_000;

  private final Snapshot snapshot;
  private final PendingOperations pendingOperations;
  private final boolean hasFatalError;

  /**
   * By stream index: the first pending marker, and the head's operations other than event records.
   */
  private final Map<Integer, PendingMarker> markersByStream = new HashMap<>();

  private final Map<Integer, List<Operation>> headOperationsByStream = new HashMap<>();

  StreamProgress(Snapshot snapshot, PendingOperations pendingOperations) {
    this.snapshot = snapshot;
    this.pendingOperations = pendingOperations;
    ProcessSummary summary = snapshot.summary();
    hasFatalError = summary.findFatalIncident() != null;
    // Termination stops the polling of markers, so their state at the oldest open stall remains
    // valid.
    long referenceNanos =
        summary.incidents().stream()
            .filter(incident -> incident.isOpen(Kind.STALL))
            .mapToLong(Incident::timeNanos)
            .min()
            .orElse(summary.heartbeatNanos());
    for (Stream stream : snapshot.streams().values()) {
      PendingMarker marker = stream.pendingMarker();
      // Markers cannot be polled after a fatal error, so the last result is used regardless of its
      // age.
      if (marker != null
          && (hasFatalError || referenceNanos - marker.lastPollNanos() < MAX_POLL_AGE_NANOS)) {
        addMarker(stream, marker);
      }
    }
  }

  private void addMarker(Stream stream, PendingMarker marker) {
    List<Operation> headOperations = new ArrayList<>();
    long endSequence = marker.endSequenceNumber();
    for (Operation operation : pendingOperations.getOperations(stream)) {
      boolean isBeforeMarker =
          operation.sequenceNumber() - pendingOperations.countPendingRepeats(stream, operation)
              < endSequence;
      if (!isBeforeMarker && (headOperations.isEmpty() || !operation.hasConcurrentEnqueue())) {
        break;
      }
      endSequence =
          isBeforeMarker
              ? endSequence
              : operation.sequenceNumber() - operation.getRepeatCount() + 1;
      headOperations.add(operation);
    }
    if (!headOperations.isEmpty()) {
      headOperations.removeIf(operation -> operation.callType().effect() == Effect.RECORD_EVENT);
      markersByStream.put(
          stream.index(),
          new PendingMarker(endSequence, marker.enqueueNanos(), marker.lastPollNanos()));
      headOperationsByStream.put(stream.index(), headOperations);
    }
  }

  boolean hasPendingMarker(Stream stream) {
    return markersByStream.containsKey(stream.index());
  }

  private List<Operation> getHeadOperations(Stream stream) {
    return headOperationsByStream.getOrDefault(stream.index(), List.of());
  }

  /**
   * Returns the number of pending repetitions of {@code operation} that may be executing. The
   * others are queued after them.
   */
  long countCandidates(Stream stream, Operation operation) {
    PendingMarker marker = markersByStream.get(stream.index());
    long pendingCount = pendingOperations.countPendingRepeats(stream, operation);
    if (marker == null) {
      return pendingCount;
    }
    return isBlockedByLegacyOrder(stream, marker)
        ? 0
        : pendingCount
            - Math.max(
                0, Math.min(pendingCount, operation.sequenceNumber() - marker.endSequenceNumber()));
  }

  /**
   * Returns true if synchronization with the legacy stream prevents the head's only operation from
   * starting.
   */
  private boolean isBlockedByLegacyOrder(Stream stream, PendingMarker marker) {
    return getHeadOperations(stream).size() == 1
        && snapshot.streams().values().stream()
            .filter(other -> StreamOrder.areImplicitlySynchronized(stream, other))
            .map(other -> markersByStream.get(other.index()))
            .anyMatch(other -> other != null && other.enqueueNanos() < marker.enqueueNanos());
  }

  /**
   * Returns the latest time at which {@code stream} can have reached its head; Long.MAX_VALUE
   * without a pending marker.
   */
  long getPendingSinceNanos(Stream stream) {
    PendingMarker marker = markersByStream.get(stream.index());
    if (marker == null) {
      return Long.MAX_VALUE;
    }
    long sinceNanos = Math.max(marker.enqueueNanos(), stream.lastProgressNanos());
    for (Stream other : snapshot.streams().values()) {
      sinceNanos =
          StreamOrder.areImplicitlySynchronized(stream, other)
              ? Math.max(sinceNanos, other.lastProgressNanos())
              : sinceNanos;
    }
    return sinceNanos;
  }

  @Nullable Double getPendingSeconds(Stream stream) {
    PendingMarker marker = markersByStream.get(stream.index());
    return marker == null || hasFatalError
        ? null
        : Math.max(0, marker.lastPollNanos() - getPendingSinceNanos(stream)) / 1e9;
  }

  /**
   * Returns true if the head of {@code stream} is a single kernel that nothing can have blocked:
   * neither work that the legacy stream orders before it, nor an earlier launch in another stream
   * that may occupy the whole GPU.
   */
  boolean isKernelRunning(Stream stream) {
    if (hasFatalError
        || stream.isTruncated()
        || getHeadOperations(stream).size() != 1
        || !getHeadOperations(stream).get(0).callType().hasEffectFlag(Layout.FLAG_KERNEL)) {
      return false;
    }
    Operation kernel = getHeadOperations(stream).get(0);
    if (countCandidates(stream, kernel) == 0 || kernel.droppedLaunchCount() > 0) {
      return false;
    }
    for (Stream other : snapshot.streams().values()) {
      boolean mayBlockKernel =
          StreamOrder.areImplicitlySynchronized(stream, other)
              ? !hasPendingMarker(other)
                  && pendingOperations.getOperations(other).stream()
                      .anyMatch(
                          operation ->
                              operation.beginTimestamp() <= kernel.endTimestamp()
                                  && StreamOrder.isLaunch(operation))
              : other.index() != stream.index()
                  && getGpuIndex(other) == getGpuIndex(stream)
                  && hasCandidateKernel(other)
                  && getPendingSinceNanos(other) < getPendingSinceNanos(stream);
      if (mayBlockKernel) {
        return false;
      }
    }
    return true;
  }

  private boolean hasCandidateKernel(Stream stream) {
    return getHeadOperations(stream).stream()
        .anyMatch(
            operation ->
                StreamOrder.isLaunch(operation)
                    && !operation.callType().hasEffectFlag(Layout.FLAG_HOST_CALLBACK)
                    && countCandidates(stream, operation) > 0);
  }

  /** Returns the index of the GPU of {@code stream}, or -1 if it is unknown. */
  int getGpuIndex(Stream stream) {
    Context context = snapshot.contexts().get(stream.contextIndex());
    return context == null ? -1 : context.gpuIndex();
  }
}
