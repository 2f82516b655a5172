package io.stallwatch.analysis.cause;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.analysis.TestData;
import io.stallwatch.analysis.stream.KernelNames;
import io.stallwatch.analysis.stream.PendingOperations;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.Layout.Order;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.CallType;
import io.stallwatch.record.Snapshot.Context;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.record.Snapshot.Operation;
import io.stallwatch.record.Snapshot.Stream;
import io.stallwatch.record.StoredFixtures;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class DiagnosisTest {
  private final Snapshot stallSnapshot = StoredFixtures.readSnapshot();
  private final Incident incident = stallSnapshot.summary().incidents().get(0);

  DiagnosisTest() throws IOException {}

  @Test
  void prefersUninterruptibleSleepOverPendingLaunches() {
    Evidence uninterruptibleEvidence =
        TestData.createUninterruptibleEvidence(incident.tid(), "os_acquire_rwlock_write");

    assertThat(Diagnosis.diagnoseIncident(stallSnapshot, Evidence.EMPTY, incident).cause().id())
        .isEqualTo("kernel-running");
    assertThat(
            Diagnosis.diagnoseIncident(stallSnapshot, uninterruptibleEvidence, incident)
                .cause()
                .text())
        .contains("uninterruptible sleep in the Linux kernel (os_acquire_rwlock_write)");
  }

  @Test
  void attributesStallToOlderWaitOfAnotherThread() {
    GpuThread stalledThread = stallSnapshot.findThread(incident.threadSlot());
    List<GpuThread> threads = new ArrayList<>(stallSnapshot.threads());
    threads.add(
        new GpuThread(
            9,
            9,
            "loader",
            0,
            1,
            stalledThread.currentCall(),
            false,
            90_000_000_000L,
            List.of(),
            null,
            null,
            List.of()));
    Snapshot queuedSnapshot =
        TestData.createSnapshot(
            stallSnapshot.summary(),
            threads,
            stallSnapshot.streams(),
            stallSnapshot.contexts(),
            null,
            List.of());

    assertThat(Diagnosis.diagnoseIncident(queuedSnapshot, Evidence.EMPTY, incident).cause().text())
        .startsWith("it is queued behind thread \"loader\"")
        .endsWith("90.0 s");
  }

  private static Operation createOperation(
      Effect effect,
      String kernelName,
      int index,
      int repeatCount,
      long logicalTime,
      int eventStream,
      long eventTimestamp) {
    return TestData.createOperation(
        new CallType("call", Group.LAUNCH, effect, 0),
        ((long) index << Layout.REPEAT_BITS) + repeatCount,
        logicalTime,
        logicalTime,
        kernelName,
        List.of(),
        List.of(),
        eventStream,
        eventTimestamp,
        "",
        false);
  }

  private static Operation createLaunch(
      String kernelName, int index, int repeatCount, long logicalTime) {
    return createOperation(
        Effect.KERNEL, kernelName, index, repeatCount, logicalTime, Layout.NONE, 0);
  }

  private List<String> formatPendingLaunches(Context context, CallRecord call, Stream... streams) {
    Map<Integer, Stream> streamsByIndex = new HashMap<>();
    List.of(streams).forEach(stream -> streamsByIndex.put(stream.index(), stream));
    return new PendingOperations(
            TestData.createSnapshot(
                stallSnapshot.summary(),
                List.of(),
                streamsByIndex,
                Map.of(0, context),
                null,
                List.of()))
        .resolveLaunches(call, Map.of()).stream()
            .map(
                pendingLaunch ->
                    pendingLaunch.kernelName()
                        + " x"
                        + pendingLaunch.launchCount()
                        + (pendingLaunch.isAwaited() ? "" : " aside"))
            .toList();
  }

  @Test
  void listsLaunchesNotCoveredByCompletedWait() {
    Stream blockingStream =
        TestData.createStream(
            1,
            1,
            0,
            Order.BLOCKING,
            0,
            (1L << Layout.REPEAT_BITS) + 3,
            List.of(
                createLaunch("a", 1, 10, 5),
                createOperation(Effect.ENQUEUE, "", 2, 1, 5, Layout.NONE, 0),
                createLaunch("a", 3, 2, 5),
                createLaunch("b", 4, 1, 7)),
            false);
    Stream independentStream =
        TestData.createStream(
            2, 2, 0, Order.INDEPENDENT, 0, 0, List.of(createLaunch("c", 1, 1, 5)), false);
    CallRecord independentStreamWait =
        TestData.createCall(
            new CallType("wait", Group.SYNC, Effect.WAIT_STREAM, 0),
            false,
            "",
            0,
            0,
            "",
            9,
            2,
            0,
            null);

    assertThat(formatPendingLaunches(new Context(0, 0, 0), null, blockingStream, independentStream))
        .containsExactly("a x9", "b x1", "c x1");
    assertThat(formatPendingLaunches(new Context(0, 0, 6), null, blockingStream, independentStream))
        .containsExactly("b x1", "c x1");
    assertThat(formatPendingLaunches(new Context(0, 6, 0), null, blockingStream, independentStream))
        .containsExactly("b x1");
    assertThat(
            formatPendingLaunches(
                new Context(0, 0, 6), independentStreamWait, blockingStream, independentStream))
        .containsExactly("c x1", "b x1 aside");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      __omp_offloading_fd02_1a2b3c_main_l67        | target region in main, line 67
      __omp_offloading_fd02_1a2b3c__Z4stepv_l9_1   | target region in step(), line 9
      main$_omp_fn$2                               | target region in main, outlined function 2
      _Z4stepv                                     | step()
      _Z5other                                     | _Z5other
      """)
  void formatsKernelSymbolsAsSourceNames(String symbol, String expectedName) {
    assertThat(KernelNames.formatFullName(symbol, Map.of("_Z4stepv", "step()")))
        .isEqualTo(expectedName);
  }

  @Test
  void detectsMixedCudaVersions() {
    assertThat(
            CudaVersionChecker.findVersionMismatch(
                List.of("/a/libcudart.so.12.6.77", "/usr/lib/libcuda.so.580.95.05"), 13000))
        .isNull();
    assertThat(
            CudaVersionChecker.findVersionMismatch(
                List.of("/a/libcudart.so.12.6.77", "/b/libnvrtc.so.11.8.89"), 13000))
        .isEqualTo("libraries of CUDA 11 and 12 are loaded together");
  }
}
