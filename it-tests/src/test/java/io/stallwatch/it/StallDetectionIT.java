package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.Layout.State;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests which waits are detected as stalls, and the actions that follow a stall. */
class StallDetectionIT extends ForkingTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "cuStreamSynchronize",
        "cuEventSynchronize",
        "cuStreamQuery",
        "cuEventQuery",
        "cuMemcpyDtoH",
        "cuMemcpyDtoHAsync",
        "cuMemFree",
        "cuLaunchKernel"
      })
  void detectsStallInEveryBlockingCall(String call) {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .startJob("Stalls.waitInCall", call, STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.getLogLines("stall")).hasSize(1);
    assertThatReport(run, "stall")
        .hasCall(call)
        .hasMember("/threads/0/waiting/polling", call.endsWith("Query"))
        .hasMember("/suspects/0/kernel", "spin")
        .hasLaunchDimensions("spin")
        .hasFirstLaunchDimensions(2, 32);
    assertThat(run.readReport("stall").at("/suspects/0/stream").asInt()).isPositive();
    createAgentLaunch(KILL_OPTIONS)
        .startJob("Stalls.waitInCall", call, SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }

  @Test
  void detectsPollingStallWithJCudaProbeOnly() {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS + ",probes=jcuda")
            .startJob("Stalls.waitInCall", "cuEventQuery", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThatReport(run, "stall").isPolling("cuEventQuery");
  }

  @Test
  void identifiesStalledStreamInRoundRobinPolling() {
    ProcessRun stalledRun =
        createAgentLaunch(KILL_OPTIONS)
            .startJob("Stalls.pollRoundRobin", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThatReport(stalledRun, "stall").isPolling("cuStreamQuery");
    assertThat(stalledRun.readReport("stall").at("/suspects/0/launches").asInt()).isEqualTo(1);
    createAgentLaunch(KILL_OPTIONS)
        .startJob("Stalls.pollRoundRobin", SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }

  @Test
  void ignoresPollingWhileWorkProgresses() {
    ProcessRun workingRun =
        createAgentLaunch(KILL_OPTIONS).startJob("Stalls.pollWhileLaunching", 3500);
    ProcessRun progressingRun =
        createAgentLaunch(KILL_OPTIONS).startJob("Stalls.pollBusyStream", 3500);

    workingRun.assertHealthy();
    progressingRun.assertHealthy();
  }

  @Test
  void listsCapturedKernelOnlyAsPartOfGraph() {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .startJob("Stalls.waitForGraph", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.readReport("stall").path("suspects").findValuesAsText("kernel"))
        .containsExactly("spin");
    assertThat(
            createAgentLaunch(KILL_OPTIONS)
                .startJob("Stalls.waitForGraph", SHORT_KERNEL_MILLIS)
                .assertHealthy()
                .getStdout())
        .isEqualTo("callback\ndone\n");
  }

  @OnBothJdks
  void continuesStalledJobByDefaultAndLogsRecovery(Jdk jdk) {
    ProcessRun run =
        createAgentLaunch("timeout=1s")
            .setJdk(jdk)
            .startJob("HealthyJobs.printReadyAndSynchronize", 3500)
            .awaitStderr("next: the job keeps running (kill-after=off)");

    assertThat(run.readSummary().state()).isEqualTo(State.STALLED);
    assertThat(run.assertExitCode(0).getLogLines("recovered"))
        .singleElement()
        .asString()
        .matches(".*cuCtxSynchronize returned after 3\\.\\d s on thread \"main\"");
    assertThat(run.readSummary().state()).isNotEqualTo(State.STALLED);
  }

  @Test
  void doesNotTerminateIfStallRecoversWithinKillAfter() {
    ProcessRun recoveredRun =
        createAgentLaunch("timeout=1s,kill-after=10s")
            .startJob("HealthyJobs.printReadyAndSynchronize", 2500);
    ProcessRun terminatedRun =
        createAgentLaunch("timeout=1s,kill-after=2s")
            .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS);

    assertThat(recoveredRun.assertExitCode(0).getLogLines("recovered")).hasSize(1);
    assertThat(terminatedRun.assertExitCode(81).readSummary().oldestCall().ageNanos())
        .isGreaterThanOrEqualTo(3_000_000_000L);
  }

  @ParameterizedTest
  @CsvSource({
    "'timeout=1h,timeout.sync=1s', 81",
    "'timeout.sync=1h,timeout.cuCtxSynchronize=1s', 81",
    "'timeout=1s,timeout.sync=off', 0",
    "'timeout.sync=1s,timeout.cuCtxSynchronize=1h', 0",
    "'timeout.copy=1s', 0"
  })
  void appliesMostSpecificTimeout(String timeoutOptions, int exitCode) {
    createAgentLaunch(timeoutOptions + ",kill-after=0s")
        .startJob("Bindings.runWithJcudaDriver", 3500)
        .assertExitCode(exitCode);
  }

  @Test
  void reportsHostHangWithoutTerminating() {
    ProcessRun run =
        createAgentLaunch("idle-timeout=1s,kill-after=0s")
            .startJob("Stalls.sleepBeforeLaunch", 3000)
            .assertExitCode(0);

    assertThat(run.getLogLines("idle")).singleElement().asString().contains("on the GPU for");
    assertThatReport(run, "idle").wasDetectedAtTimeout(1);
    assertThat(run.getLogLines("recovered"))
        .singleElement()
        .asString()
        .contains("GPU work resumed");
    assertThat(run.readReport("idle").at("/cause/id").asText()).isEqualTo("idle-host");
    createAgentLaunch("idle-timeout=1s")
        .startJob("Bindings.runWithJcudaDriver", 2000)
        .assertHealthy();
  }

  @ParameterizedTest
  @CsvSource({
    "JDK_17, G1",
    "JDK_17, Parallel",
    "JDK_17, Z",
    "JDK_25, G1",
    "JDK_25, Parallel",
    "JDK_25, Z"
  })
  void detectsAndTerminatesCopyThatBlocksJvm(Jdk jdk, String garbageCollector) {
    String[] flags = {"-XX:+Use" + garbageCollector + "GC", "-Xmx128m"};
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .setJdk(jdk)
            .addJvmFlags(flags)
            .startJob("Stalls.blockGcDuringCopy", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.getLogLines("stall"))
        .singleElement()
        .asString()
        .contains("cuMemcpyDtoH has not returned", "on thread \"copier-with-a-long-name\"");
    // From Java 22, G1 pins only the array's region, so garbage collection continues.
    assertThat(run.getStderr())
        .contains(
            jdk == Jdk.JDK_25 && garbageCollector.equals("G1")
                ? new String[] {": spin"}
                : new String[] {
                  "the JVM is unresponsive",
                  "last kernel launched: spin",
                  "likely cause: the copy has pinned a heap array"
                });
    createAgentLaunch(KILL_OPTIONS)
        .setJdk(jdk)
        .addJvmFlags(flags)
        .startJob("Stalls.blockGcDuringCopy", 500)
        .assertHealthy();
  }

  @OnBothJdks
  void reportsWithoutBlockingJvmThatHasPinnedArray(Jdk jdk) {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .setJdk(jdk)
            .addJvmFlags("-XX:+UseParallelGC", "-Xmn24m")
            .startJob("Stalls.copyToPinnedArray", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.getStderr())
        .contains(": spin", "at io.stallwatch.jobs.Gpu.readCounter")
        .doesNotContain("is unresponsive");
    assertThat(run.getStdout()).isEqualTo("hook ran\n");
  }

  @Simulated
  @Test
  void continuesAfterUnresponsiveJvmRecovers() {
    ProcessRun run =
        createAgentLaunch("timeout=1s")
            .addJvmFlags("-XX:+UseParallelGC", "-Xmx128m")
            .startJob("Stalls.blockGcDuringCopy", 5000)
            .assertExitCode(0);

    assertThat(run.getStderr()).contains("the JVM is unresponsive");
    assertThat(run.getStdout()).isEqualTo("done\nhook ran\n");
  }

  @Test
  void monitorsAllCallsOfManyShortLivedThreads() {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .startJob("Stalls.waitAfterShortLivedThreads", 5000, STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.getLogLines("stall")).hasSize(1);
    assertThatReport(run, "stall").hasThread("last");
    assertThat(run.readSummary().counters().callCounts())
        .containsEntry("cuStreamSynchronize", 5000L);
    assertThat(run.readSummary().counters().unmonitoredCallCount()).isZero();
  }

  @Test
  void logsExceededThreadLimitOnce() {
    int threadCount = Layout.MAX_THREADS + 20;
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .startJob("Stalls.waitWithLiveThreads", threadCount, threadCount, STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.getStderr()).containsOnlyOnce("more than 1024 live threads have used the GPU");
    assertThat(run.readSummary().counters().unmonitoredCallCount()).isEqualTo(21);
    createAgentLaunch("")
        .startJob(
            "Stalls.waitWithLiveThreads",
            Layout.MAX_THREADS - 1,
            Layout.MAX_THREADS - 1,
            SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }

  @Simulated
  @Test
  void countsAllStallsButRateLimitsLogging() {
    ProcessRun run =
        createAgentLaunch("timeout.sync=50ms").startJob("Stalls.waitRepeatedly", 16, 500);

    assertThat(run.awaitExitCode(Duration.ofSeconds(40))).isZero();
    assertThat(run.getLogLines("stall")).hasSize(10);
    assertThat(run.listFiles(".json")).hasSizeBetween(1, 10);
    assertThat(run.readSummary().counters().incidentCounts().get(Kind.STALL)).isGreaterThan(10);
  }
}
