package io.stallwatch.analysis.stream;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.analysis.TestData;
import io.stallwatch.analysis.cause.Diagnosis;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.Layout.Order;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallType;
import io.stallwatch.record.Snapshot.Context;
import io.stallwatch.record.Snapshot.Operation;
import io.stallwatch.record.Snapshot.PendingMarker;
import io.stallwatch.record.Snapshot.Stream;
import io.stallwatch.record.StoredFixtures;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

/** Checks how each stream's oldest pending marker determines the states of the pending launches. */
class StreamProgressTest {
  private static final long NANOS_PER_SECOND = 1_000_000_000;

  private final ProcessSummary processSummary = StoredFixtures.readSnapshot().summary();
  private final long nowNanos = processSummary.heartbeatNanos();

  StreamProgressTest() throws IOException {}

  private static long encodeSequenceNumber(int index, int repeatCount) {
    return ((long) index << Layout.REPEAT_BITS) + repeatCount;
  }

  private static Operation createOperation(
      Effect effect, String kernelName, long sequenceNumber, boolean overlapped) {
    CallType call = new CallType("call", Group.LAUNCH, effect, 0);
    return new Operation(
        call,
        sequenceNumber,
        1,
        1,
        kernelName,
        List.of(),
        List.of(),
        Layout.NONE,
        0,
        "",
        false,
        null,
        overlapped,
        0);
  }

  private static Operation createKernelLaunch(String name, int index) {
    return createOperation(Effect.KERNEL, name, encodeSequenceNumber(index, 1), false);
  }

  /** Returns a stream whose first operation has had a pending marker for {@code pendingSeconds}. */
  private Stream createStalledStream(
      int index, Order order, long pendingSeconds, Operation... operations) {
    PendingMarker pendingMarker =
        new PendingMarker(
            operations[0].sequenceNumber(), nowNanos - pendingSeconds * NANOS_PER_SECOND, nowNanos);
    return new Stream(index, index, 0, order, 0, 1, List.of(operations), false, pendingMarker, 0);
  }

  private List<PendingLaunch> findPendingLaunches(Stream... streams) {
    Map<Integer, Stream> streamsByIndex = new HashMap<>();
    List.of(streams).forEach(stream -> streamsByIndex.put(stream.index(), stream));
    Snapshot snapshot =
        TestData.createSnapshot(
            processSummary,
            List.of(),
            streamsByIndex,
            Map.of(0, new Context(0, 0, 0)),
            null,
            List.of());
    return new PendingOperations(snapshot).resolveLaunches(null, Map.of());
  }

  private List<String> formatLaunchStates(Stream... streams) {
    return findPendingLaunches(streams).stream()
        .map(
            s ->
                s.kernelName()
                    + (s.isRunning() ? " runs" : s.isCandidate() ? " may run" : " waits"))
        .toList();
  }

  @Property(tries = 300, seed = "12")
  void identifiesOnlyTheRunningKernelAsRunning(@ForAll long seed) {
    Random random = new Random(seed);
    List<Operation> operations = new ArrayList<>();
    List<Long> sequenceNumbers = new ArrayList<>();
    for (int index = 1, count = 1 + random.nextInt(30); index <= count; index++) {
      int repeatCount = 1 + random.nextInt(3);
      operations.add(
          createOperation(
              Effect.KERNEL, "k" + index, encodeSequenceNumber(index, repeatCount), false));
      for (int repeat = 1; repeat <= repeatCount; repeat++) {
        sequenceNumbers.add(encodeSequenceNumber(index, repeat));
      }
    }
    long stalledSequenceNumber = sequenceNumbers.get(random.nextInt(sequenceNumbers.size()));
    int markerSpacing = 1 + random.nextInt(6);
    List<Long> markers =
        sequenceNumbers.stream()
            .filter(sequenceNumber -> random.nextInt(markerSpacing) == 0)
            .toList();
    long completedSequenceNumber =
        markers.stream()
            .filter(sequenceNumber -> sequenceNumber < stalledSequenceNumber)
            .reduce(1L, Math::max);
    PendingMarker pendingMarker =
        markers.stream()
            .filter(sequenceNumber -> sequenceNumber >= stalledSequenceNumber)
            .findFirst()
            .map(end -> new PendingMarker(end, nowNanos, nowNanos))
            .orElse(null);
    String expectedKernel = "k" + (stalledSequenceNumber >> Layout.REPEAT_BITS);

    List<PendingLaunch> pendingLaunches =
        findPendingLaunches(
            new Stream(
                1,
                1,
                0,
                Order.INDEPENDENT,
                0,
                completedSequenceNumber,
                operations,
                false,
                pendingMarker,
                0));

    assertThat(pendingLaunches)
        .filteredOn(PendingLaunch::isCandidate)
        .extracting(PendingLaunch::kernelName)
        .contains(expectedKernel);
    assertThat(pendingLaunches)
        .filteredOn(PendingLaunch::isRunning)
        .allMatch(s -> s.kernelName().equals(expectedKernel));
    assertThat(pendingLaunches.get(0).isRunning() || markerSpacing > 1).isTrue();
    assertThat(pendingLaunches.stream().mapToLong(PendingLaunch::launchCount).sum())
        .isEqualTo(
            sequenceNumbers.stream()
                .filter(sequenceNumber -> sequenceNumber > completedSequenceNumber)
                .count());
  }

  @Test
  void prefersRunningKernelOverDriverLockWait() throws IOException {
    ProcessSummary.Incident stall = processSummary.incidents().get(0);
    Evidence uninterruptibleEvidence =
        TestData.createUninterruptibleEvidence(stall.tid(), "os_acquire_rwlock_read");
    Snapshot storedSnapshot = StoredFixtures.readSnapshot();
    int context = storedSnapshot.findThread(stall.threadSlot()).currentCall().contextIndex();
    Operation spinLaunch = createKernelLaunch("spin", 1);
    PendingMarker pendingMarker =
        new PendingMarker(spinLaunch.sequenceNumber(), nowNanos - 5 * NANOS_PER_SECOND, nowNanos);
    Snapshot snapshot =
        TestData.createSnapshot(
            processSummary,
            storedSnapshot.threads(),
            Map.of(
                0,
                new Stream(
                    0,
                    0,
                    context,
                    Order.LEGACY,
                    0,
                    1,
                    List.of(spinLaunch),
                    false,
                    pendingMarker,
                    0)),
            storedSnapshot.contexts(),
            null,
            List.of());

    assertThat(Diagnosis.diagnoseIncident(snapshot, uninterruptibleEvidence, stall).cause().id())
        .isEqualTo("kernel-running");
  }

  @Test
  void excludesKernelQueuedAfterEventWait() {
    Operation eventWait =
        createOperation(Effect.AFTER_EVENT, "", encodeSequenceNumber(1, 1), false);

    assertThat(
            formatLaunchStates(
                createStalledStream(1, Order.INDEPENDENT, 9, eventWait, createKernelLaunch("b", 2)),
                createStalledStream(2, Order.INDEPENDENT, 5, createKernelLaunch("a", 1))))
        .containsExactly("a runs", "b waits");
  }

  @Test
  void excludesKernelBlockedByLegacyStreamOrdering() {
    assertThat(
            formatLaunchStates(
                createStalledStream(1, Order.LEGACY, 5, createKernelLaunch("b", 1)),
                createStalledStream(2, Order.BLOCKING, 9, createKernelLaunch("a", 1))))
        .containsExactly("a runs", "b waits");
  }

  @Test
  void treatsLaterKernelOfAnotherStreamAsCandidate() {
    assertThat(
            formatLaunchStates(
                createStalledStream(1, Order.INDEPENDENT, 5, createKernelLaunch("b", 1)),
                createStalledStream(2, Order.INDEPENDENT, 9, createKernelLaunch("a", 1))))
        .containsExactly("a runs", "b may run");
  }

  @Test
  void treatsConcurrentLaunchesAsUnordered() {
    Operation concurrentLaunch =
        createOperation(Effect.KERNEL, "b", encodeSequenceNumber(2, 1), true);

    assertThat(
            formatLaunchStates(
                createStalledStream(
                    1,
                    Order.INDEPENDENT,
                    5,
                    createKernelLaunch("a", 1),
                    concurrentLaunch,
                    createKernelLaunch("c", 3))))
        .containsExactly("a may run", "b may run", "c waits");
  }

  @Test
  void ignoresStaleMarker() {
    PendingMarker staleMarker =
        new PendingMarker(
            encodeSequenceNumber(1, 1),
            nowNanos - 9 * NANOS_PER_SECOND,
            nowNanos - 5 * NANOS_PER_SECOND);

    assertThat(
            formatLaunchStates(
                new Stream(
                    1,
                    1,
                    0,
                    Order.INDEPENDENT,
                    0,
                    1,
                    List.of(createKernelLaunch("a", 1), createKernelLaunch("b", 2)),
                    false,
                    staleMarker,
                    0)))
        .containsExactly("a may run", "b may run");
  }

  @Test
  void countsRecordedCollectiveWithUnknownNameAsPending() {
    String symbol = "ncclFutureKernel_AllReduce";
    Stream stream =
        TestData.createStream(
            1, 1, 0, Order.INDEPENDENT, 0, 0, List.of(createKernelLaunch(symbol, 1)), false);
    Snapshot snapshot =
        new Snapshot(
            processSummary,
            List.of(),
            Map.of(1, stream),
            Map.of(),
            null,
            List.of(),
            new Snapshot.Collectives(1, List.of(symbol)),
            false);

    assertThat(RankProgress.fromSnapshot(snapshot).completedCollectiveCount()).isZero();
  }
}
