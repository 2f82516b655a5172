package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A library's constructor initializes CUDA before the preloaded core's constructor runs. */
class EarlyInitializationIT extends ForkingTest {
  @ParameterizedTest
  @ValueSource(strings = {"native/early-init", "native/early-init-linked"})
  void monitorsDriverOpenedByConstructor(String job) {
    ProcessRun stalledRun =
        createLaunch()
            .startMonitored(KILL_OPTIONS, TestEnvironment.getStagedPath(job), STALL_KERNEL_MILLIS);
    createLaunch()
        .startMonitored(KILL_OPTIONS, TestEnvironment.getStagedPath(job), SHORT_KERNEL_MILLIS)
        .assertHealthy();

    assertThat(
            stalledRun.assertExitCode(81).readReport("stall").at("/suspects/0/running").asBoolean())
        .isTrue();
  }

  @Test
  void reportsDriverInitializedWithoutDlopen() {
    ProcessRun run =
        createLaunch()
            .setEnv("NO_DLOPEN", 1)
            .startMonitored(
                KILL_OPTIONS,
                TestEnvironment.getStagedPath("native/early-init-linked"),
                SHORT_KERNEL_MILLIS);

    assertThat(run.assertExitCode(0).getStderr().lines())
        .singleElement()
        .asString()
        .contains("before monitoring began", "are not monitored");
  }
}
