package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Ordinary programs have the same output, files, exit code, signal state and children with and
 * without {@code stallwatch run}. The programs that use the GPU also have a stall, which is
 * reported.
 */
@Simulated
class ProgramTransparencyIT extends ForkingTest {
  @ParameterizedTest
  @MethodSource("io.stallwatch.it.ProgramScenario#listScenarios")
  void preservesOutcomeUnderMonitoring(ProgramScenario scenario) {
    ProcessRun unmonitoredRun = scenario.startUnmonitored(createLaunch(), SHORT_KERNEL_MILLIS);
    ProcessRun monitoredRun = scenario.startMonitored(createLaunch(), "timeout=500ms", 2500);

    assertThat(scenario.awaitOutcome(monitoredRun, true))
        .isEqualTo(scenario.awaitOutcome(unmonitoredRun, true));
    assertThat(
            unmonitoredRun.getStdout()
                + unmonitoredRun.getStderr()
                + unmonitoredRun.awaitExitCode())
        .as("the unmonitored run has output or a nonzero exit code")
        .isNotEqualTo("0");
    if (scenario.usesGpu()) {
      assertThat(unmonitoredRun.awaitExitCode())
          .as("no signal has terminated %s", unmonitoredRun)
          .isLessThan(126);
      assertThat(monitoredRun.getLogLines("stall")).as("%s", monitoredRun).isNotEmpty();
      monitoredRun.waitUntil("the report", () -> !monitoredRun.listFiles(".json").isEmpty());
    } else {
      assertThat(monitoredRun.listFiles(".rec")).isEmpty();
    }
  }
}
