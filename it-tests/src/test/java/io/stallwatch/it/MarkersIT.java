package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.stallwatch.analysis.stream.PendingOperations;
import io.stallwatch.record.RecordSource;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.SnapshotReader;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.stream.StreamSupport;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Tests how markers identify the running kernel of a stream, and how stream progress affects stall
 * detection.
 */
class MarkersIT extends ForkingTest {
  private ProcessRun startQueueJob(
      LaunchBuilder launch, String options, String scenario, long kernelMillis) {
    return launch.startMonitored(
        options, TestEnvironment.getStagedPath("native/queues"), scenario, kernelMillis);
  }

  private ProcessRun startQueueJob(String scenario, long kernelMillis) {
    return startQueueJob(createLaunch(), KILL_OPTIONS, scenario, kernelMillis);
  }

  /**
   * Asserts that {@code scenario} stalls with a long kernel and is healthy with a short kernel, and
   * returns the stalled run.
   */
  private ProcessRun runStallWithControlCase(String scenario) {
    ProcessRun stalledRun = startQueueJob(scenario, STALL_KERNEL_MILLIS);
    startQueueJob(scenario, SHORT_KERNEL_MILLIS).assertHealthy();
    return stalledRun.assertExitCode(81);
  }

  static List<JsonNode> getCandidates(JsonNode report) {
    return StreamSupport.stream(report.path("suspects").spliterator(), false)
        .filter(pendingLaunch -> pendingLaunch.path("candidate").asBoolean(true))
        .toList();
  }

  static List<String> getCandidateNames(JsonNode report) {
    return getCandidates(report).stream()
        .map(pendingLaunch -> pendingLaunch.path("kernel").asText())
        .toList();
  }

  static Snapshot readSnapshot(Path record) throws IOException {
    try (FileChannel file = FileChannel.open(record)) {
      return SnapshotReader.readSnapshot(RecordSource.createFrom(file));
    }
  }

  private static long countLaunches(JsonNode report) {
    return report.path("suspects").findValues("launches").stream()
        .mapToLong(JsonNode::asLong)
        .sum();
  }

  @Test
  void listsRunningKernelBeforeQueuedLaunches() {
    ProcessRun run = runStallWithControlCase("fill_deep_queue");

    assertThat(run.getStderr())
        .containsPattern(
            """
            a kernel is still running; 601 launches are pending
              running for \\d+\\.\\d s: spin<<<\\(1,1,1\\),\\(32,1,1\\)>>> on the default stream
              queued, not started: 600 launches
            """)
        .contains("\"stallwatch inspect " + run.readSummary().identity().pid() + "\"");
    JsonNode report = run.readReport("stall");
    assertThat(getCandidateNames(report)).containsExactly("spin");
    assertThat(report.at("/suspects/0/running").asBoolean()).isTrue();
    assertThat(report.at("/suspects/1/running").asBoolean(true)).isFalse();
    assertThat(report.path("more_suspects").asBoolean()).isFalse();
    assertThat(countLaunches(report)).isEqualTo(601);
  }

  @Test
  void retainsOldestLaunchAndCountIfQueueExceedsRecord() {
    JsonNode report = runStallWithControlCase("overflow_record_queue").readReport("stall");

    assertThat(getCandidateNames(report)).containsExactly("spin");
    assertThat(report.path("suspects").findValuesAsText("kernel")).contains("(not recorded)");
    assertThat(countLaunches(report)).isEqualTo(901);
  }

  @Test
  void limitsCandidatesForHostBoundJob() {
    ProcessRun allMarkersRun =
        startQueueJob(
            createLaunch(),
            KILL_OPTIONS + ",markers=all",
            "launch_host_bound",
            STALL_KERNEL_MILLIS);
    JsonNode report = runStallWithControlCase("launch_host_bound").readReport("stall");

    assertThat(getCandidateNames(report)).contains("spin").hasSizeBetween(1, 16);
    assertThat(report.at("/suspects/0/running").asBoolean())
        .isEqualTo(getCandidates(report).size() == 1);
    assertThat(getCandidateNames(allMarkersRun.assertExitCode(81).readReport("stall")))
        .containsExactly("spin");
  }

  @Test
  void reportsNoRunningKernelWithoutMarkers() {
    ProcessRun run =
        startQueueJob(
                createLaunch(),
                KILL_OPTIONS + ",markers=off",
                "fill_deep_queue",
                STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.getStderr()).contains("902 launches since");
    assertThatReport(run, "stall").hasNoRunningKernel();
    assertThat(getCandidateNames(run.readReport("stall"))).contains("spin");
  }

  @Test
  void reportsBlockingLaunchAsRunning() {
    ProcessRun run =
        startQueueJob(
            createLaunch().setEnv("CUDA_LAUNCH_BLOCKING", 1),
            KILL_OPTIONS,
            "fill_deep_queue",
            STALL_KERNEL_MILLIS);
    startQueueJob(
            createLaunch().setEnv("CUDA_LAUNCH_BLOCKING", 1),
            KILL_OPTIONS,
            "fill_deep_queue",
            SHORT_KERNEL_MILLIS)
        .assertHealthy();

    assertThatReport(run.assertExitCode(81), "stall")
        .hasCandidate("spin")
        .hasMember("/suspects/0/running", true);
    assertThat(run.readReport("stall").at("/suspects/0/seconds").isNumber()).isTrue();
    assertThat(run.readReport("stall").at("/suspects/0/grid")).isEmpty();
    assertThat(run.readReport("stall").path("suspects")).hasSize(1);
    assertThat(run.readReport("stall").at("/cause/id").asText()).isEqualTo("kernel-running");
  }

  @ParameterizedTest
  @ValueSource(strings = {"wait_on_host_flag", "launch_without_waiting"})
  void detectsStalledStreamWithoutThreadInDriver(String scenario) {
    ProcessRun run = runStallWithControlCase(scenario);

    assertThat(run.getLogLines("stall")).singleElement().asString().contains("no progress");
    assertThatReport(run, "stall").wasDetectedAtTimeout(2).hasRunningKernel("spin");
  }

  @Test
  void recoversWhenStalledStreamAdvances() {
    ProcessRun run =
        startQueueJob(createLaunch(), "timeout=1s", "wait_on_host_flag", 2500).assertExitCode(0);

    assertThat(run.getLogLines("stall")).hasSize(1);
    assertThat(run.getLogLines("recovered"))
        .singleElement()
        .asString()
        .contains("GPU progress resumed");
  }

  @ParameterizedTest
  @ValueSource(strings = {"drain_long_queue", "drain_other_stream"})
  void doesNotReportLongWaitWhileQueueAdvances(String scenario) {
    ProcessRun runWithoutMarkers =
        startQueueJob(createLaunch(), KILL_OPTIONS + ",markers=off", scenario, 100);

    startQueueJob(scenario, 100).assertHealthy();
    runWithoutMarkers.awaitStderr("stallwatch: stall: ");
  }

  @Test
  void detectsStallDespiteLaterWorkOfOtherThreads() {
    assertThatReport(
            startQueueJob("wait_during_other_progress", STALL_KERNEL_MILLIS).assertExitCode(81),
            "stall")
        .isBlockedIn("cuCtxSynchronize")
        .hasLaunchDimensions("spin");
  }

  @ParameterizedTest
  @ValueSource(strings = {"run_persistent_kernel", "run_persistent_with_other_work"})
  void ignoresKernelWithoutWaiter(String scenario) {
    startQueueJob(scenario, 3500).assertHealthy();
  }

  @Test
  void reportsPersistentKernelOfHealthyProcess() {
    ProcessRun run =
        startQueueJob("run_persistent_kernel", STALL_KERNEL_MILLIS)
            .awaitStdout("launched")
            .assertAliveAfter(Duration.ofMillis(500));

    assertThat(
            createLaunch()
                .startStallwatch("report", run.listFiles(".rec").get(0))
                .assertExitCode(0)
                .getStdout())
        .containsPattern("running for .* s: spin<<<");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1})
  void listsIncompleteLaunchFirstAfterFault(int launchBlocking) {
    // On a loaded machine, the marker thread can be descheduled for longer than a GPU takes to
    // report a fault.
    LaunchBuilder delayedFaultLaunch = createLaunch().setEnv("SIM_SHOWS", 700);
    ProcessRun run =
        startQueueJob(
            delayedFaultLaunch.setEnv("CUDA_LAUNCH_BLOCKING", launchBlocking),
            KILL_OPTIONS,
            "fault_in_queue",
            1);
    startQueueJob("fault_in_queue", 0).assertHealthy();

    assertThatReport(run.assertExitCode(83), "fatal")
        .hasPendingLaunch("write_astray")
        .hasLaunchDimensions("write_astray");
    assertThat(getCandidateNames(run.readReport("fatal"))).containsExactly("write_astray");
  }

  @Test
  void listsEachGraphKernelOnce() {
    ProcessRun faultRun =
        startQueueJob(createLaunch().setEnv("SIM_SHOWS", 700), KILL_OPTIONS, "launch_graph", -1);
    ProcessRun stallRun = runStallWithControlCase("launch_graph");

    assertThat(stallRun.readReport("stall").path("suspects").findValuesAsText("kernel"))
        .containsExactly("prepare", "finish", "spin");
    assertThatReport(stallRun, "stall").hasPendingLaunch("spin");
    assertThat(stallRun.getStderr()).contains("spin in a graph on stream");
    assertThat(getCandidateNames(faultRun.assertExitCode(83).readReport("fatal")))
        .containsExactly("prepare", "finish", "write_astray");
  }

  @Test
  void countsCollectivesIncludingGraphsAndIdentifiesRunningCollective() throws IOException {
    ProcessRun run = runStallWithControlCase("run_collectives");

    Snapshot snapshot = readSnapshot(run.listFiles(".rec").get(0));
    assertThat(snapshot.collectives().launchCount()).isEqualTo(8);
    assertThat(snapshot.collectives().recentSymbols())
        .map(name -> name.replace("ncclDevKernel_", ""))
        .endsWith("AllReduce", "AllReduce", "Broadcast", "AllReduce", "Broadcast", "AllReduce");
    assertThat(new PendingOperations(snapshot).countCollectives()).isEqualTo(1);
    assertThat(run.readReport("stall").at("/cause/id").asText()).isEqualTo("peer-wait");
    assertThatReport(run, "stall").hasRunningKernel("ncclDevKernel_AllReduce");
  }

  @ParameterizedTest
  @ValueSource(strings = {"poll_slowly", "poll_round_robin"})
  void detectsSlowAndRoundRobinPollingAtTimeout(String scenario) {
    ProcessRun run = runStallWithControlCase(scenario);

    assertThat(run.getLogLines("stall")).singleElement().asString().contains("polled");
    assertThatReport(run, "stall").hasCall("cuStreamQuery").wasDetectedAtTimeout(2);
    assertThat(run.readReport("stall").at("/suspects/0/kernel").asText()).isEqualTo("spin");
  }

  @Test
  void retainsStalledStreamDespiteManyNewerStreams() {
    assertThatReport(runStallWithControlCase("create_many_streams"), "stall")
        .hasLaunchDimensions("spin");
  }

  /** On a real GPU, the wait for the value could continue after the test ends. */
  @Simulated
  @Test
  void reportsStreamWaitValueAsBlockingOperation() {
    ProcessRun run = startQueueJob("wait_for_value", 0);
    startQueueJob("wait_for_value", 1).assertHealthy();

    assertThatReport(run.assertExitCode(81), "stall")
        .hasCause("value-wait")
        .hasPendingLaunch("(wait for a value)")
        .hasMember("/suspects/0/call", "cuStreamWaitValue32")
        .hasMember("/suspects/0/stream", 2);
    assertThat(getCandidates(run.readReport("stall"))).hasSize(1);
  }

  private void assertLoadWaitsForKernel(String scenario, String call) {
    ProcessRun run =
        startQueueJob(
            createLaunch().setEnv("SIM_LAZY", 1), KILL_OPTIONS, scenario, STALL_KERNEL_MILLIS);
    startQueueJob(createLaunch().setEnv("SIM_LAZY", 1), KILL_OPTIONS, scenario, SHORT_KERNEL_MILLIS)
        .assertHealthy();

    assertThatReport(run.assertExitCode(81), "stall").hasCause("load-behind-kernel");
    assertThat(run.getStderr())
        .contains(call + " loads code", "kernel, spin", "CUDA_MODULE_LOADING=EAGER");
  }

  @Test
  void reportsModuleLoadBlockedByKernelAtDefaultTimeout() {
    assertLoadWaitsForKernel("load_module_during_kernel", "cuModuleLoadData");
  }

  /**
   * The real driver loads a whole PTX module at once, so only the simulated driver loads code at
   * the first launch.
   */
  @Simulated
  @Test
  void reportsFirstLaunchBlockedByKernelAtDefaultTimeout() {
    assertLoadWaitsForKernel(
        "launch_unloaded_kernel", "the first launch of ncclDevKernel_Broadcast");
  }

  @Test
  void doesNotCountQueriesOrFailedCallsAsProgress() {
    ProcessRun queryingRun =
        startQueueJob("query_without_launching", STALL_KERNEL_MILLIS)
            .awaitStdout("querying")
            .assertAliveAfter(Duration.ofMillis(500));
    long progressTimestampNanos = queryingRun.readSummary().lastProgressNanos();
    ProcessRun progressingRun = startQueueJob("drain_long_queue", 100);

    assertThat(
            queryingRun.assertAliveAfter(Duration.ofSeconds(1)).readSummary().lastProgressNanos())
        .isEqualTo(progressTimestampNanos);
    progressingRun.waitUntil(
        "progress in the middle of the wait",
        () ->
            !progressingRun.listFiles(".rec").isEmpty()
                && progressingRun.getStderr().contains("monitoring")
                && progressingRun.readSummary().lastProgressNanos()
                    > progressingRun.readSummary().startNanos() + 2_000_000_000L);
  }

  @ParameterizedTest
  @CsvSource({
    "capture_concurrently, 20",
    "create_short_lived_streams, 300",
    "reset_primary_context, 3",
    "create_short_lived_contexts, 3",
    "exit_with_pending_kernels, 200"
  })
  void preservesResultsWithMarkers(String scenario, int iterationCount) {
    Path job = TestEnvironment.getStagedPath("native/probe_edge_cases");
    ProcessRun unmonitoredRun = createLaunch().startCommand(job, scenario, iterationCount);
    ProcessRun markerRun =
        createLaunch().startMonitored("markers=all", job, scenario, iterationCount);

    assertThat(markerRun.assertHealthy().getStdout())
        .startsWith("counted ")
        .isEqualTo(unmonitoredRun.assertExitCode(0).getStdout());
  }

  @Simulated
  @ParameterizedTest
  @ValueSource(
      strings = {
        "cuEventCreate",
        "cuEventRecord",
        "cuEventQuery",
        "cuThreadExchangeStreamCaptureMode"
      })
  void logsMarkerFailureOnceAndContinuesMonitoring(String call) {
    ProcessRun run =
        startQueueJob(
                createLaunch().setEnv("SIM_FAIL", call),
                KILL_OPTIONS,
                "fill_deep_queue",
                STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.getStderr()).containsOnlyOnce("markers disabled: " + call + " returned 801");
    assertThatReport(run, "stall").isBlockedIn("cuCtxSynchronize").hasNoRunningKernel();
  }

  @Simulated
  @Test
  void continuesJobAndDetectionIfMarkerQueryHangs() {
    ProcessRun resetRun =
        createLaunch()
            .setEnv("SIM_HANG", "cuEventQuery")
            .startMonitored(
                "timeout=10s",
                TestEnvironment.getStagedPath("native/probe_edge_cases"),
                "reset_primary_context",
                3);
    ProcessRun stalledRun =
        startQueueJob(
            createLaunch().setEnv("SIM_HANG", "cuEventQuery"),
            KILL_OPTIONS,
            "fill_deep_queue",
            STALL_KERNEL_MILLIS);

    assertThat(resetRun.assertExitCode(0).getStdout()).endsWith("done\n");
    assertThat(getCandidateNames(stalledRun.assertExitCode(81).readReport("stall")))
        .contains("spin");
  }
}
