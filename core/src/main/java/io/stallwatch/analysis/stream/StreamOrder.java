package io.stallwatch.analysis.stream;

import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Order;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.HostCallback;
import io.stallwatch.record.Snapshot.Operation;
import io.stallwatch.record.Snapshot.Stream;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Determines the work that a running host callback blocks. Only CUDA's guarantees are used: the
 * order within a stream, event waits, and the legacy stream's synchronization with blocking
 * streams. Operations that the record has dropped can hide a deadlock, but cannot cause a false
 * one.
 */
public final class StreamOrder {
  private final Snapshot snapshot;

  /**
   * By stream index: the logical time from which all enqueued work is ordered after the callback.
   */
  private final Map<Integer, Long> blockedSinceByStream = new HashMap<>();

  public StreamOrder(Snapshot snapshot, HostCallback callback) {
    this.snapshot = snapshot;
    Stream callbackStream = snapshot.streams().get(callback.streamIndex());
    if (callbackStream == null || callback.endTimestamp() < callbackStream.generation()) {
      return;
    }
    blockedSinceByStream.put(callbackStream.index(), callback.endTimestamp());
    // An operation is blocked only by operations enqueued before it, so one pass in that order
    // suffices.
    List<Map.Entry<Stream, Operation>> laterOperations = new ArrayList<>();
    for (Stream stream : snapshot.streams().values()) {
      for (Operation operation : stream.operations()) {
        if (operation.beginTimestamp() >= callback.endTimestamp()) {
          laterOperations.add(Map.entry(stream, operation));
        }
      }
    }
    laterOperations.sort(Comparator.comparingLong(entry -> entry.getValue().endTimestamp()));
    for (Map.Entry<Stream, Operation> entry : laterOperations) {
      Operation operation = entry.getValue();
      if (!blockedSinceByStream.containsKey(entry.getKey().index())
          && (blocksWork(entry.getKey(), operation.beginTimestamp())
              || blocksWork(
                  snapshot.streams().get(operation.eventStreamIndex()),
                  operation.eventTimestamp()))) {
        blockedSinceByStream.put(entry.getKey().index(), operation.endTimestamp());
      }
    }
  }

  /** Returns true if {@code call} cannot return before the callback returns. */
  public boolean blocksCall(CallRecord call) {
    Stream stream = snapshot.streams().get(call.streamIndex());
    return switch (call.callType().effect()) {
      case WAIT_CONTEXT ->
          call.contextIndex() != Layout.NONE
              && isAnyStreamBlocked(
                  call.beginTimestamp(),
                  blockedStream ->
                      blockedStream.contextIndex() == call.contextIndex()
                          && blockedStream.order() != Order.UNKNOWN);
      // Synchronizing a blocking stream enqueues nothing, so it does not wait for the legacy
      // stream.
      case WAIT_STREAM, POLL_STREAM ->
          (stream != null && stream.order() == Order.BLOCKING)
              ? isStreamBlocked(stream, call.beginTimestamp())
              : blocksWork(stream, call.beginTimestamp());
      case WAIT_EVENT, POLL_EVENT, COPY_IN, COPY_OUT -> blocksWork(stream, call.beginTimestamp());
      default -> false;
    };
  }

  /**
   * Returns true if work enqueued in {@code stream} at {@code logicalTime} is ordered after the
   * callback.
   */
  private boolean blocksWork(@Nullable Stream stream, long logicalTime) {
    return stream != null
        && logicalTime >= stream.generation()
        && (isStreamBlocked(stream, logicalTime)
            || isAnyStreamBlocked(
                logicalTime, blockedStream -> areImplicitlySynchronized(stream, blockedStream)));
  }

  private boolean isStreamBlocked(Stream stream, long logicalTime) {
    return blockedSinceByStream.getOrDefault(stream.index(), Long.MAX_VALUE) <= logicalTime;
  }

  private boolean isAnyStreamBlocked(long logicalTime, Predicate<Stream> filter) {
    for (int streamIndex : blockedSinceByStream.keySet()) {
      Stream blockedStream = snapshot.streams().get(streamIndex);
      if (blockedStream != null
          && isStreamBlocked(blockedStream, logicalTime)
          && filter.test(blockedStream)) {
        return true;
      }
    }
    return false;
  }

  /**
   * Returns true for the legacy stream and a blocking stream of one context, which wait for each
   * other's work.
   */
  static boolean areImplicitlySynchronized(Stream first, Stream second) {
    return first.contextIndex() == second.contextIndex()
        && first.contextIndex() != Layout.NONE
        && ((first.order() == Order.LEGACY && second.order() == Order.BLOCKING)
            || (first.order() == Order.BLOCKING && second.order() == Order.LEGACY));
  }

  static boolean isLaunch(Operation operation) {
    return operation.callType().hasEffectFlag(Layout.FLAG_LAUNCH);
  }
}
