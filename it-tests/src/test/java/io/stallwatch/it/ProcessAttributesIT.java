package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A job that is a child subreaper, or that ignores SIGABRT, behaves as it does unmonitored. */
@Simulated
class ProcessAttributesIT extends ForkingTest {
  @ParameterizedTest
  @ValueSource(strings = {"launcher", "subreaper", "subreaper-exec"})
  void leavesNoOrphanToAncestor(String scenario) {
    ProcessRun run =
        createLaunch()
            .startMonitored(
                "timeout=500ms", TestEnvironment.getStagedPath("native/side_effects"), scenario);

    assertThat(run.assertExitCode(0).readReport("stall").path("call").asText())
        .isEqualTo("cuCtxSynchronize");
  }

  @Test
  void keepsSigabrtIgnored() {
    createLaunch()
        .startMonitored("", TestEnvironment.getStagedPath("native/ignored_abort"), "signal")
        .assertHealthy();
  }

  @ParameterizedTest
  @ValueSource(strings = {"abort", "assert"})
  void reportsAbortWhileSigabrtIsIgnored(String scenario) {
    ProcessRun run =
        createLaunch()
            .startMonitored("", TestEnvironment.getStagedPath("native/ignored_abort"), scenario);

    assertThat(run.assertExitCode(134).getLogLines("abort")).hasSize(1);
  }
}
