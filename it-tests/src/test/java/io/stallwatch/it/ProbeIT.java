package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

/** The probe's state stays consistent in rare job and driver behavior. */
@Simulated
class ProbeIT extends ForkingTest {
  private ProcessRun startEdgeCaseJob(LaunchBuilder launch, String scenario, long argument) {
    return launch.startMonitored(
        KILL_OPTIONS, TestEnvironment.getStagedPath("native/probe_edge_cases"), scenario, argument);
  }

  private ProcessRun startDriverLoadingJob(String loadFunction, long kernelMillis) {
    return createLaunch()
        .startMonitored(
            KILL_OPTIONS,
            TestEnvironment.getStagedPath("native/dlopen_driver"),
            loadFunction,
            TestEnvironment.getStagedPath("sim-bundled/libcuda.so.1"),
            kernelMillis);
  }

  @Test
  void distinguishesWaitsOfManyContexts() {
    ProcessRun run =
        startEdgeCaseJob(createLaunch(), "create_many_contexts", 200).assertExitCode(81);

    assertThat(run.readReport("stall").path("suspects").findValuesAsText("kernel"))
        .startsWith("spin");
  }

  @Test
  void treatsFailedCaptureAsFinished() {
    // While a capture is active, the probe queries the capture status for each launch, and
    // discards the launch if the query fails.
    ProcessRun run =
        startEdgeCaseJob(
            createLaunch().setEnv("SIM_FAIL", "cuStreamIsCapturing"),
            "invalidate_capture",
            STALL_KERNEL_MILLIS);

    assertThatReport(run.assertExitCode(81), "stall")
        .hasPendingLaunch("spin")
        .hasLaunchDimensions("spin");
    startEdgeCaseJob(createLaunch(), "invalidate_capture", SHORT_KERNEL_MILLIS).assertHealthy();
  }

  @Test
  void closesCallExitedByLongjmp() {
    ProcessRun sleepingRun =
        startEdgeCaseJob(
            createLaunch().setEnv("SIM_HANG", "cuMemAlloc"), "longjmp_from_driver_call", 3500);
    ProcessRun faultRun =
        startEdgeCaseJob(
            createLaunch().setEnv("SIM_HANG", "cuMemAlloc"), "longjmp_from_driver_call", 0);

    sleepingRun.assertHealthy();
    assertThat(faultRun.assertExitCode(83).getLogLines("fatal")).hasSize(1);
    assertThatReport(faultRun, "fatal").hasErrorCode(700);
  }

  @Test
  void classifiesPersistentError999AsHardwareFault() {
    ProcessRun persistentErrorRun =
        startEdgeCaseJob(createLaunch().setEnv("SIM_FAULT", 999), "ignore_trap", 0);
    ProcessRun singleErrorRun =
        startEdgeCaseJob(createLaunch().setEnv("SIM_LOAD", 999), "ignore_trap", 0);

    assertThat(
            persistentErrorRun
                .assertExitCode(84)
                .readReport("fatal")
                .at("/error/severity")
                .asText())
        .isEqualTo("hardware");
    assertThat(singleErrorRun.assertExitCode(2).getLogLines("fatal")).isEmpty();
  }

  @Test
  void monitorsDriverOpenedByPath() {
    ProcessRun run = startDriverLoadingJob("dlopen", STALL_KERNEL_MILLIS);
    startDriverLoadingJob("dlopen", SHORT_KERNEL_MILLIS).assertHealthy();

    assertThatReport(run.assertExitCode(81), "stall").hasRunningKernel("spin");
  }

  @Test
  void logsUnmonitoredDriverInOtherLinkNamespace() {
    assertThat(
            startDriverLoadingJob("dlmopen", SHORT_KERNEL_MILLIS)
                .assertExitCode(0)
                .getStderr()
                .lines())
        .singleElement()
        .asString()
        .contains("not monitoring the driver calls of", "dlmopen");
  }

  @Test
  void logsUnmonitoredDriverFoundThroughRunpath() {
    ProcessRun run =
        createLaunch()
            .startMonitored(
                KILL_OPTIONS,
                TestEnvironment.getStagedPath("native/dlopen_driver-with-runpath"),
                "dlopen",
                "libvendor.so",
                SHORT_KERNEL_MILLIS);

    assertThat(run.assertExitCode(0).getStderr().lines())
        .singleElement()
        .asString()
        .contains("libvendor.so were not monitored");
  }
}
