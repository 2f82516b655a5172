package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

/** Application code is not classified as library code because of a similar function name. */
@Simulated
class SimilarNamesIT extends ForkingTest {
  private static final String OPTIONS = "idle-timeout=1s";

  private static String awaitCauseId(ProcessRun run) {
    return run.awaitStderr("full report in").readReport("idle").at("/cause/id").asText();
  }

  @Test
  void doesNotClassifyApplicationTakeTaskAsIdlePool() {
    assertThat(
            awaitCauseId(
                createAgentLaunch("timeout=400ms,timeout.setup=20s")
                    .startJob("SimilarNames.takeTask", 0)))
        .isEqualTo("no-input");
    createAgentLaunch("").startJob("SimilarNames.takeTask", 1).assertHealthy();
  }

  @Test
  void doesNotClassifyApplicationMpiSetupAsMpiCall() {
    Object program = TestEnvironment.getStagedPath("native/similar_names");

    assertThat(awaitCauseId(createLaunch().startMonitored(OPTIONS, program)))
        .isEqualTo("silent-peer");
    createLaunch().startMonitored("", program, "healthy").assertHealthy();
  }
}
