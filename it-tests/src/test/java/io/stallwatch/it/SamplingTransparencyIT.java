package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.net.URL;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Isolated;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Stack capture does not change the result of any system call, with or without perf events. The
 * class runs alone, because its job and the sampler occupy two cores.
 */
@Simulated
@Isolated
class SamplingTransparencyIT extends ForkingTest {
  private static final int CALL_KIND_COUNT = 11;

  private static LaunchBuilder restrictPerfEvents(LaunchBuilder launch, boolean perfEventsAllowed) {
    return perfEventsAllowed
        ? launch
        : launch.addWrapper(TestEnvironment.getStagedPath("native/without_perf_events").toString());
  }

  /** Stops a mixed_system_calls job, and returns its lines that count an unexpected result. */
  private static List<String> collectChangedCalls(ProcessRun job) {
    List<String> lines =
        job.sendSignal("USR2").assertExitCode(0).getStdout().lines().skip(1).toList();
    assertThat(lines).hasSize(CALL_KIND_COUNT);
    return lines.stream().filter(line -> !line.endsWith(" 0")).toList();
  }

  @Test
  void returnsExpectedResultsWithoutSampling() {
    ProcessRun job =
        createLaunch()
            .startCommand(TestEnvironment.getStagedPath("native/mixed_system_calls"))
            .awaitStdout("ready");

    assertThat(collectChangedCalls(job)).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"true, 200", "false, 40"})
  void preservesResultsUnderRepeatedSampling(boolean perfEventsAllowed, int sampleCount)
      throws Exception {
    // With no eu-stack on the job's PATH, the sampler captures the stacks but does not unwind them.
    ProcessRun job =
        createLaunch()
            .addWrapper("env", "PATH=" + tempDirectory)
            .startCommand(TestEnvironment.getStagedPath("native/mixed_system_calls"))
            .awaitStdout("ready");
    URL testClasses = RepeatedSampler.class.getProtectionDomain().getCodeSource().getLocation();

    ProcessRun sampler =
        restrictPerfEvents(createLaunch(), perfEventsAllowed)
            .startCommand(
                Jdk.JDK_17.getJavaPath(),
                "-XX:TieredStopAtLevel=1",
                "-cp",
                TestEnvironment.AGENT_JAR + ":" + Path.of(testClasses.toURI()),
                RepeatedSampler.class.getName(),
                job.getPid(),
                sampleCount);

    assertThat(sampler.awaitExitCode(ProcessRun.DEFAULT_TIMEOUT.multipliedBy(4)))
        .as("%s", sampler)
        .isZero();
    assertThat(sampler.getStdout().lines())
        .hasSize(sampleCount)
        .allMatch(missing -> missing.contains("eu-stack is neither"));
    assertThat(collectChangedCalls(job)).isEmpty();
  }

  @Test
  void preservesResultsDuringReportCommand() {
    ProcessRun job =
        createNodeLaunch()
            .startMonitored("", TestEnvironment.getStagedPath("native/mixed_system_calls"))
            .awaitStdout("ready");

    for (int i = 0; i < 2; i++) {
      assertThat(
              createNodeLaunch()
                  .startStallwatch("report", job.getPid())
                  .assertExitCode(0)
                  .getStdout())
          .contains("repeat_calls (mixed_system_calls.c:");
    }

    assertThat(collectChangedCalls(job)).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"true", "false"})
  void reportsCallerOfSpinningDriverCall(boolean perfEventsAllowed) {
    ProcessRun job =
        restrictPerfEvents(createLaunch().setEnv("SIM_BUSY_WAIT", 1), perfEventsAllowed)
            .startMonitored(
                "timeout=1s,kill-after=0s",
                TestEnvironment.getStagedPath("native/spin"),
                STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(job.readReport("stall").at("/threads/0/stack").toString())
        .contains("main (spin.c:", "_start");
  }
}
