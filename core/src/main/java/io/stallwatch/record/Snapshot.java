package io.stallwatch.record;

import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.Layout.Order;
import io.stallwatch.record.ProcessSummary.Result;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * An immutable copy of a whole flight record. layout_streams.h defines logical timestamps, sequence
 * numbers and markers.
 *
 * @param isLaunchBlocking true if CUDA_LAUNCH_BLOCKING=1 makes each launch wait for its kernel
 */
public record Snapshot(
    ProcessSummary summary,
    List<GpuThread> threads,
    Map<Integer, Stream> streams,
    Map<Integer, Context> contexts,
    @Nullable Failure lastFailure,
    List<String> driverLog,
    Collectives collectives,
    boolean isLaunchBlocking) {

  /** Returns the symbols of the kernels in all streams, graphs and calls in progress. */
  public Set<String> collectKernelSymbols() {
    Set<String> symbols = new HashSet<>();
    for (Stream stream : streams.values()) {
      for (Operation operation : stream.operations()) {
        symbols.add(operation.kernelSymbol());
        symbols.addAll(operation.graph() == null ? List.of() : operation.graph().kernelSymbols());
      }
    }
    threads.forEach(
        thread ->
            symbols.add(thread.currentCall() == null ? "" : thread.currentCall().kernelSymbol()));
    return symbols;
  }

  /**
   * The launched NCCL kernels, including those in graphs. {@code recentSymbols} is ordered oldest
   * first.
   */
  public record Collectives(long launchCount, List<String> recentSymbols) {}

  /**
   * A CUDA graph. {@code kernelSymbols} has no duplicates, and contains an empty string if it may
   * be incomplete.
   */
  public record Graph(List<String> kernelSymbols, Collectives collectives) {}

  /**
   * A stream's oldest pending marker: an operation at or before {@code endSequenceNumber} has not
   * completed.
   *
   * @param lastPollNanos the time of the last poll that found the marker pending
   */
  public record PendingMarker(long endSequenceNumber, long enqueueNanos, long lastPollNanos) {}

  public @Nullable GpuThread findThread(int slot) {
    return threads.stream().filter(thread -> thread.slot() == slot).findFirst().orElse(null);
  }

  /**
   * A thread that has used the GPU.
   *
   * @param tid the Linux thread id; 0 after the thread has exited
   * @param currentCall the call in progress, or the query that the thread polls
   * @param waitNanos the duration of {@code currentCall} at the watchdog's last poll, excluding
   *     suspended time
   * @param recentCalls the calls that have returned, oldest first
   * @param callback the host callback that the thread is running
   * @param javaStack the Java stack of {@code currentCall}; empty unless the reporter stored it in
   *     the record
   */
  public record GpuThread(
      int slot,
      int tid,
      String name,
      long jniEnv,
      long sequence,
      @Nullable CallRecord currentCall,
      boolean isPolling,
      long waitNanos,
      List<CallRecord> recentCalls,
      @Nullable Failure lastFailure,
      @Nullable HostCallback callback,
      List<String> javaStack) {

    public boolean isOverdue() {
      return currentCall != null && waitNanos >= currentCall.callType().timeoutNanos();
    }
  }

  public record CallType(String name, Group group, Effect effect, long timeoutNanos) {
    /**
     * Returns true if the effect includes {@code effectFlag}, such as {@link Layout#FLAG_LAUNCH}.
     */
    public boolean hasEffectFlag(int effectFlag) {
      return (effect.getCode() & effectFlag) != 0;
    }

    public boolean mayLoadCode() {
      return effect.getCode() < Integer.SIZE
          && (Layout.CODE_LOADING_EFFECTS & (1 << effect.getCode())) != 0;
    }
  }

  /**
   * One API call. {@code enclosingCallName} is the enclosing JCuda call; it is empty unless the
   * names differ.
   */
  public record CallRecord(
      CallType callType,
      boolean isJCudaCall,
      String enclosingCallName,
      long startNanos,
      long returnAddress,
      String kernelSymbol,
      long beginTimestamp,
      int streamIndex,
      int contextIndex,
      Result result,
      boolean isFirstLaunch,
      long argumentsAddress) {}

  public record Failure(String callName, Result result, String argumentName, long timeNanos) {}

  public record HostCallback(int streamIndex, long endTimestamp) {}

  public record Context(int gpuIndex, long completedTimestamp, long blockingCompletedTimestamp) {}

  /**
   * A CUDA stream.
   *
   * @param operations the most recent operations, and earlier incomplete ones; oldest first
   * @param isTruncated true if the record has dropped earlier operations that may be incomplete
   * @param lastProgressNanos the time of the last poll that found a marker completed
   */
  public record Stream(
      int index,
      int number,
      int contextIndex,
      Order order,
      long generation,
      long completedSequenceNumber,
      List<Operation> operations,
      boolean isTruncated,
      @Nullable PendingMarker pendingMarker,
      long lastProgressNanos) {}

  /**
   * An operation enqueued in a stream, including its consecutive repetitions.
   *
   * @param eventStreamIndex for an event wait, the stream in which the event was recorded at {@code
   *     eventTimestamp}
   * @param isCallSiteExact true if {@code callSite} was sampled at this launch, not at an earlier
   *     one
   * @param hasConcurrentEnqueue true if other threads enqueued operations during the call, so this
   *     operation may precede them
   * @param droppedLaunchCount the number of immediately preceding launches that exceeded the
   *     record's capacity
   */
  public record Operation(
      CallType callType,
      long sequenceNumber,
      long beginTimestamp,
      long endTimestamp,
      String kernelSymbol,
      List<Long> grid,
      List<Long> block,
      int eventStreamIndex,
      long eventTimestamp,
      String callSite,
      boolean isCallSiteExact,
      @Nullable Graph graph,
      boolean hasConcurrentEnqueue,
      long droppedLaunchCount) {

    public long getRepeatCount() {
      return sequenceNumber & ((1L << Layout.REPEAT_BITS) - 1);
    }
  }
}
