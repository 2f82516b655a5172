package io.stallwatch.analysis.stream;

import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.CallType;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.record.Snapshot.Graph;
import io.stallwatch.record.Snapshot.Operation;
import io.stallwatch.record.Snapshot.Stream;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Converts pending operations to launches for a report: merges equivalent operations, and expands
 * graphs.
 */
public final class PendingLaunchResolver {
  public static final String CALLBACK_LABEL = "(host callback)";
  public static final String VALUE_WAIT_LABEL = "(wait for a value)";
  public static final String TRANSFER_LABEL = "(copy or memory operation)";

  /** Consecutive repetitions of one operation, or of several equivalent operations. */
  private record OperationGroup(
      Operation operation, long repeatCount, boolean isCandidate, boolean isCallSiteExact) {}

  private final Snapshot snapshot;
  private final PendingOperations pendingOperations;
  private final Set<Integer> awaitedStreams;
  private final Map<String, String> demangledNames;
  private final Map<String, String> readableNames = new HashMap<>();
  private final StreamProgress streamProgress;
  private final List<PendingLaunch> launches = new ArrayList<>();

  PendingLaunchResolver(
      Snapshot snapshot,
      PendingOperations pendingOperations,
      Set<Integer> awaitedStreams,
      Map<String, String> demangledNames) {
    this.snapshot = snapshot;
    this.pendingOperations = pendingOperations;
    this.awaitedStreams = awaitedStreams;
    this.demangledNames = demangledNames;
    this.streamProgress = new StreamProgress(snapshot, pendingOperations);
  }

  List<PendingLaunch> resolveLaunches() {
    record StreamQueue(Stream stream, List<OperationGroup> groups, long pendingSinceNanos) {
      boolean hasNoCandidate() {
        return groups.stream().noneMatch(OperationGroup::isCandidate);
      }
    }
    if (snapshot.isLaunchBlocking()) {
      snapshot.threads().forEach(this::addLaunchInProgress);
    }
    snapshot.streams().values().stream()
        .map(
            stream ->
                new StreamQueue(
                    stream, groupOperations(stream), streamProgress.getPendingSinceNanos(stream)))
        .sorted(
            Comparator.comparing(
                    (StreamQueue queue) -> !awaitedStreams.contains(queue.stream().index()))
                .thenComparing(StreamQueue::hasNoCandidate)
                .thenComparing(StreamQueue::pendingSinceNanos)
                .thenComparing(queue -> queue.stream().number()))
        .forEach(queue -> addLaunches(queue.stream(), queue.groups()));
    return List.copyOf(launches);
  }

  private List<OperationGroup> groupOperations(Stream stream) {
    List<OperationGroup> groups = new ArrayList<>();
    for (Operation operation : pendingOperations.getOperations(stream)) {
      long candidateCount = streamProgress.countCandidates(stream, operation);
      boolean isLaunch = StreamOrder.isLaunch(operation);
      if (operation.droppedLaunchCount() > 0) {
        groups.add(
            new OperationGroup(
                createDroppedLaunchPlaceholder(operation),
                operation.droppedLaunchCount(),
                candidateCount > 0,
                false));
      }
      // A copy rarely causes a stall, so it is listed only if it precedes a pending marker.
      if (isLaunch
          || operation.callType().effect() == Effect.AFTER_VALUE
          || (operation.callType().effect() == Effect.ENQUEUE
              && streamProgress.hasPendingMarker(stream))) {
        appendOrMergeGroup(
            groups,
            new OperationGroup(operation, candidateCount, true, operation.isCallSiteExact()));
      }
      if (isLaunch) {
        appendOrMergeGroup(
            groups,
            new OperationGroup(
                operation,
                pendingOperations.countPendingRepeats(stream, operation) - candidateCount,
                false,
                operation.isCallSiteExact()));
      }
    }
    return groups;
  }

  /**
   * Returns a placeholder for the launches before {@code operation} that exceeded the record's
   * capacity.
   */
  private static Operation createDroppedLaunchPlaceholder(Operation operation) {
    return new Operation(
        new CallType("", Group.LAUNCH, Effect.NONE, 0),
        operation.sequenceNumber(),
        0,
        0,
        "",
        List.of(),
        List.of(),
        Layout.NONE,
        0,
        "",
        false,
        null,
        false,
        0);
  }

  private static void appendOrMergeGroup(List<OperationGroup> groups, OperationGroup nextGroup) {
    OperationGroup lastGroup = groups.isEmpty() ? null : groups.get(groups.size() - 1);
    if (nextGroup.repeatCount() == 0) {
      return;
    }
    if (lastGroup == null
        || lastGroup.isCandidate() != nextGroup.isCandidate()
        || !areEquivalent(lastGroup.operation(), nextGroup.operation())) {
      groups.add(nextGroup);
      return;
    }
    groups.set(
        groups.size() - 1,
        new OperationGroup(
            nextGroup.operation(),
            lastGroup.repeatCount() + nextGroup.repeatCount(),
            nextGroup.isCandidate(),
            lastGroup.isCallSiteExact() && nextGroup.isCallSiteExact()));
  }

  private static boolean areEquivalent(Operation first, Operation second) {
    return first.callType().equals(second.callType())
        && first.kernelSymbol().equals(second.kernelSymbol())
        && first.grid().equals(second.grid())
        && first.block().equals(second.block())
        && first.callSite().equals(second.callSite())
        && Objects.equals(first.graph(), second.graph());
  }

  /** Shares one string between all launches of {@code symbol}, of which there can be thousands. */
  private String getReadableName(String symbol) {
    return readableNames.computeIfAbsent(
        symbol, name -> KernelNames.formatFullName(name, demangledNames));
  }

  private void addLaunches(Stream stream, List<OperationGroup> groups) {
    boolean isRunning = !groups.isEmpty() && streamProgress.isKernelRunning(stream);
    Double pendingSeconds = groups.isEmpty() ? null : streamProgress.getPendingSeconds(stream);
    Set<String> graphSymbols = new HashSet<>();
    for (OperationGroup group : groups) {
      Operation operation = group.operation();
      Graph graph = group.isCandidate() ? operation.graph() : null;
      boolean isGraphExpanded = graph != null && !graph.kernelSymbols().isEmpty();
      for (String symbol :
          graph != null && isGraphExpanded
              ? graph.kernelSymbols()
              : List.of(operation.kernelSymbol())) {
        if (isGraphExpanded && !graphSymbols.add(symbol)) {
          continue;
        }
        launches.add(
            new PendingLaunch(
                symbol.isEmpty() ? getOperationLabel(operation) : getReadableName(symbol),
                symbol,
                operation.callType().name(),
                operation.grid(),
                operation.block(),
                PendingOperations.getStreamNumber(stream),
                findGpuIndex(stream),
                group.repeatCount(),
                awaitedStreams.contains(stream.index()),
                operation.callSite().isEmpty() ? null : operation.callSite(),
                group.isCallSiteExact() && !operation.callSite().isEmpty(),
                isRunning && group.isCandidate(),
                group.isCandidate(),
                group.isCandidate() ? pendingSeconds : null));
      }
    }
  }

  private static String getOperationLabel(Operation operation) {
    return switch (operation.callType().effect()) {
      case GRAPH -> "(graph)";
      case HOST_FUNCTION, STREAM_CALLBACK -> CALLBACK_LABEL;
      case AFTER_VALUE -> VALUE_WAIT_LABEL;
      case ENQUEUE -> TRANSFER_LABEL;
      case NONE -> "(not recorded)";
      default -> KernelNames.formatFullName("", Map.of());
    };
  }

  /**
   * Adds the blocking launch of {@code thread}, which is not yet recorded in a stream. A first
   * launch may still be loading its kernel.
   */
  private void addLaunchInProgress(GpuThread thread) {
    CallRecord call = thread.currentCall();
    Stream stream = call == null ? null : snapshot.streams().get(call.streamIndex());
    if (call == null || stream == null || !call.callType().hasEffectFlag(Layout.FLAG_KERNEL)) {
      return;
    }
    boolean isOnlyCall =
        snapshot.threads().stream().filter(other -> other.currentCall() != null).count() == 1;
    launches.add(
        new PendingLaunch(
            KernelNames.formatFullName(call.kernelSymbol(), demangledNames),
            call.kernelSymbol(),
            call.callType().name(),
            List.of(),
            List.of(),
            PendingOperations.getStreamNumber(stream),
            findGpuIndex(stream),
            1,
            awaitedStreams.contains(stream.index()),
            null,
            false,
            isOnlyCall
                && !call.isFirstLaunch()
                && snapshot.streams().values().stream().noneMatch(streamProgress::hasPendingMarker),
            true,
            thread.waitNanos() / 1e9));
  }

  private @Nullable Integer findGpuIndex(Stream stream) {
    return streamProgress.getGpuIndex(stream) < 0 ? null : streamProgress.getGpuIndex(stream);
  }
}
