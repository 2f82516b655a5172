package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Tests concurrent exits, aborts and crashes on many threads, and processes that survive an
 * apparent exit.
 */
@Simulated
class ShutdownIT extends ForkingTest {
  static Stream<SimultaneousExit> listScenarios() {
    return Stream.concat(
        SimultaneousExit.FAULTY_SCENARIOS.stream(), SimultaneousExit.HEALTHY_SCENARIOS.stream());
  }

  @ParameterizedTest
  @MethodSource("listScenarios")
  void reportsOnceWithCorrectExitCode(SimultaneousExit scenario) {
    scenario.assertOutcome(scenario.startJob(createLaunch(), 16));
  }

  @Test
  void letsSecondThreadExitWhenExitHandlerJoinsIt() {
    createLaunch()
        .startMonitored(
            "",
            TestEnvironment.getStagedPath("native/simultaneous"),
            2,
            "none",
            "exit-joining",
            "late-exit1")
        .assertExitCode(1);
  }

  @ParameterizedTest
  @ValueSource(strings = {"exec", "sigwait", "blocked"})
  void retainsRecordOfSurvivingProcess(String scenario) throws IOException {
    ProcessRun run =
        createLaunch()
            .startMonitored("", TestEnvironment.getStagedPath("native/false_exits"), scenario);

    assertThat(run.awaitStdout("alive").listFiles(".rec")).hasSize(1);
    assertThat(run.readSummary().exitCode()).isNull();
    Files.createFile(run.getDirectory().resolve("go"));
    run.assertHealthy();
  }
}
