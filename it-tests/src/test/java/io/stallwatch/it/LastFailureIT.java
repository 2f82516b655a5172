package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A report shows a failed call only if the job has not recovered from it. */
class LastFailureIT extends ForkingTest {
  private ProcessRun startCase(String scenario) {
    return createLaunch()
        .startMonitored(
            "timeout=1s,kill-after=0s",
            TestEnvironment.getStagedPath("native/failed_calls"),
            scenario,
            STALL_KERNEL_MILLIS);
  }

  @ParameterizedTest
  @ValueSource(strings = {"probe_before_launch", "retry_allocation"})
  void omitsRecoveredFailure(String scenario) {
    assertThat(
            startCase(scenario).assertExitCode(81).readReport("stall").findValues("last_failure"))
        .allMatch(failure -> failure.isNull());
  }

  @ParameterizedTest
  @CsvSource({"fail_after_launch, cuModuleGetFunction", "lose_launch, cuLaunchKernel"})
  void showsUnrecoveredFailure(String scenario, String expectedCall) {
    assertThat(
            startCase(scenario)
                .assertExitCode(81)
                .readReport("stall")
                .at("/cuda/last_failure/call")
                .asText())
        .isEqualTo(expectedCall);
  }

  @Test
  void doesNotAttributeAbortToRecoveredFailure() {
    ProcessRun run = startCase("probe_before_abort").assertExitCode(134);

    assertThat(run.getStderr()).doesNotContain("last failed call", "no GPU call has failed");
    assertThat(run.readReport("abort").at("/cause/id").asText()).isEqualTo("unknown");
  }
}
