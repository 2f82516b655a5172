package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.record.Layout.State;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Tests when a job without GPU work is reported and terminated. With timeout=400ms, the initial
 * host hang timeout is 2 s.
 */
@Simulated
class HostHangTimeoutIT extends ForkingTest {
  private static final Duration LONG_TIMEOUT = Duration.ofMinutes(1);

  private ProcessRun startPausingJob(LaunchBuilder launch, String options, String steps) {
    return launch.startMonitored(
        "timeout=400ms," + options,
        "sh",
        "-c",
        "exec \"$0\" " + steps,
        TestEnvironment.getStagedPath("native/host_phases"));
  }

  @Test
  void reportsHostHangByDefaultAndIgnoresKillAfter() {
    ProcessRun run =
        startPausingJob(createLaunch(), "kill-after=0s", "hang")
            .awaitStderr("next: ")
            .assertAliveAfter(Duration.ofSeconds(2));

    assertThat(run.getLogLines("idle")).hasSize(1);
    assertThatReport(run, "idle").hasTimeoutSeconds(2);
    assertThat(run.readReport("idle").path("next").asText()).contains("kill-idle-after=off");
    assertThat(run.readSummary().state()).isEqualTo(State.HOST_HANG);
  }

  @Test
  void terminatesHostHangWithKillIdleAfter() {
    assertThat(
            startPausingJob(createLaunch(), "kill-idle-after=500ms", "hang")
                .assertExitCode(81)
                .getStderr())
        .contains("81 (kill-idle-after)");
  }

  @Test
  void increasesTimeoutAfterRecoveredPauses() {
    ProcessRun run =
        startPausingJob(createLaunch(), "", "sleep:1200 kernel sleep:2500 kernel hang")
            .awaitStdout("hang");

    assertThat(run.getLogLines("idle")).isEmpty();
    run.waitUntil("the host hang log line", LONG_TIMEOUT, () -> !run.getLogLines("idle").isEmpty());
    assertThat(run.readSummary().incidents().get(0).timeoutNanos())
        .isGreaterThan(Duration.ofSeconds(10).toNanos());
  }

  @ParameterizedTest
  @ValueSource(strings = {"compute:8000", "write:8000"})
  void doesNotReportHostWorkAsHang(String step) {
    startPausingJob(createLaunch(), "kill-idle-after=0s", step + " kernel").assertHealthy();
  }

  @Test
  void doesNotIncreaseTimeoutAfterLongComputation() {
    ProcessRun run =
        startPausingJob(createLaunch(), "", "compute:3000 kernel compute:3000 hang")
            .awaitStderr("stallwatch: idle: ");

    assertThat(run.readSummary().incidents().get(0).timeoutNanos())
        .isLessThan(Duration.ofSeconds(10).toNanos());
  }

  @Test
  void reportsAnyPauseLongerThanExplicitTimeout() {
    ProcessRun run =
        startPausingJob(createLaunch(), "idle-timeout=500ms", "compute:2000 kernel sleep:300")
            .assertExitCode(0);

    assertThat(run.getLogLines("idle")).singleElement().asString().contains("(timeout 0.5 s)");
    assertThat(run.getLogLines("recovered"))
        .singleElement()
        .asString()
        .contains("GPU work resumed");
  }

  @Test
  void retainsRankSnapshotOnlyWhileRankMakesNoProgress() {
    LaunchBuilder rankLaunch = createLaunch().setEnv("RANK", 1).setEnv("WORLD_SIZE", 2);
    ProcessRun killedRun = startPausingJob(rankLaunch, "idle-timeout=off", "hang");
    ProcessRun healthyRun =
        startPausingJob(
            createLaunch().setEnv("RANK", 0).setEnv("WORLD_SIZE", 2),
            "idle-timeout=off",
            "sleep:3000 kernel");

    killedRun
        .waitUntil("the precautionary snapshot", () -> !killedRun.listFiles(".json").isEmpty())
        .sendSignal("KILL")
        .assertExitCode(137);
    assertThat(killedRun.listFiles(".json")).hasSize(1);
    assertThat(killedRun.getStderr().lines()).hasSize(1);
    healthyRun.assertHealthy();
  }
}
