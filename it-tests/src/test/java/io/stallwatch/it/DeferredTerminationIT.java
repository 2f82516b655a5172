package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Termination is deferred while a job writes a checkpoint or computes; any other failed job is
 * terminated on time.
 */
@Simulated
class DeferredTerminationIT extends ForkingTest {
  private static final int APPLICATION_EXIT_CODE = 20;

  private ProcessRun startScenario(String options, String failureMode, String scenario) {
    return createLaunch()
        .startMonitored(
            options, TestEnvironment.getStagedPath("native/after_incident"), failureMode, scenario);
  }

  /** The checkpoint takes much longer than ten times exit-timeout. */
  @ParameterizedTest
  @ValueSource(
      strings = {
        "small-files",
        "in-place",
        "pipe",
        "mapping",
        "socket",
        "one-send",
        "child",
        "slowly"
      })
  void waitsForCheckpointAfterFatalError(String scenario) {
    ProcessRun run =
        startScenario("grace=1s,exit-timeout=100ms", "fault", scenario).awaitStdout("saved\n");

    assertThat(run.readSummary().terminationExitCode()).as("%s", run).isZero();
  }

  @Test
  void reportsButDoesNotTerminateCpuFallback() {
    ProcessRun run =
        startScenario("grace=500ms", "fault", "computes").assertExitCode(APPLICATION_EXIT_CODE);

    assertThat(run.getStdout()).isEqualTo("computed 1\natexit ran\n");
    assertThat(run.readReport("fatal").path("next").asText())
        .contains("later if it is writing data or computing");
  }

  @Test
  void terminatesServerWithRepeatedGpuFailuresAfterGrace() {
    ProcessRun run = startScenario("grace=1s", "fault", "serves-on-gpu").assertExitCode(83);

    assertThat(run.getStdout()).isEqualTo("atexit ran\n");
  }

  /**
   * A job that continues to make GPU calls is limited to ten times exit-timeout, which is 1 s here.
   */
  @ParameterizedTest
  @ValueSource(strings = {"serves-and-frees", "serves-after-retries"})
  void doesNotTerminateAServerThatHasFallenBackToTheCpu(String scenario) {
    ProcessRun run =
        startScenario("grace=2s,exit-timeout=100ms", "fault", scenario).awaitStdout("served\n");

    assertThat(run.readSummary().terminationExitCode()).as("%s", run).isZero();
  }

  @ParameterizedTest
  @CsvSource({"serves-and-frees, served, computing on the CPU", "slowly, saved, writing data"})
  void logsDeferralReasonOnce(String scenario, String lastOutput, String reason) {
    ProcessRun run = startScenario("grace=500ms", "fault", scenario).awaitStdout(lastOutput);

    assertThat(run.getLogLines("deferred")).singleElement().asString().endsWith(reason);
  }

  @Test
  void passesLivenessProbeWhileTerminationIsDeferred() {
    ProcessRun computingRun =
        startScenario("grace=500ms", "fault", "computes-indefinitely")
            .awaitStderr("next: ")
            .assertAliveAfter(Duration.ofSeconds(1));

    assertThat(runLivenessProbe(computingRun).assertExitCode(0).getStdout())
        .contains("had a fatal GPU error; termination is deferred");
    runLivenessProbe(startScenario("grace=10m", "fault", "sleeps").awaitStderr("next: "))
        .assertExitCode(1);
  }

  private ProcessRun runLivenessProbe(ProcessRun job) {
    return createLaunch()
        .startStallwatch(
            "check", "--dir=" + job.getDirectory().resolve("records"), "--pid=" + job.getPid());
  }

  /** Uses the default exit-timeout of 60 s, which exceeds the test timeout. */
  @ParameterizedTest
  @ValueSource(strings = {"sleeps", "retries", "spins", "logs", "reads-stdin"})
  void shutsDownGracefullyWithoutProgressAfterFatalError(String scenario) {
    ProcessRun run = startScenario("grace=1s", "fault", scenario).assertExitCode(83);

    assertThat(run.getStdout()).isEqualTo("atexit ran\n");
    assertThat(run.getStderr()).doesNotContain("forcing the process", "forced to exit");
  }

  @ParameterizedTest
  @ValueSource(strings = {"default", "mapping", "one-send"})
  void defersKillAfterDuringCheckpoint(String scenario) {
    ProcessRun run =
        startScenario("timeout=1s,kill-after=0s,exit-timeout=2s", "stall", scenario)
            .assertExitCode(81);

    assertThat(run.getStdout()).isEqualTo("saved\natexit ran\n");
  }

  @ParameterizedTest
  @ValueSource(strings = {"logs", "spins"})
  void doesNotDeferKillAfterForLoggingOrSpinning(String scenario) {
    ProcessRun run =
        startScenario("timeout=1s,kill-after=0s", "stall", scenario).assertExitCode(81);

    assertThatReport(run, "stall").hasMemberContaining("/next", "will be terminated now");
  }

  @Test
  void reportsFatalErrorDespiteImmediateExit() {
    ProcessRun run = startScenario("", "fault", "exits-with-zero").assertExitCode(83);

    assertThat(run.getLogLines("fatal")).hasSize(1);
    assertThat(run.readReport("fatal").at("/error/code").asInt()).isEqualTo(700);
    createAgentLaunch("")
        .startJob("Faults.faultAndContinue", "trap_now", "_exit")
        .assertExitCode(83)
        .readReport("fatal");
  }

  @Test
  void reportsTerminationForStallAfterFatalError() {
    ProcessRun run =
        createAgentLaunch("on-fatal=report,timeout=3s,kill-after=0s")
            .setEnv("SIM_HANG", "cuStreamSynchronize")
            .startJob("Faults.synchronizeAfterFault", "write_astray")
            .assertExitCode(81);

    assertThat(run.readReport("stall").path("next").asText())
        .isEqualTo("the job will be terminated now with exit code 81");
  }

  @Test
  void reportsThatHungExitIsNotTerminated() {
    ProcessRun run =
        createAgentLaunch("exit-timeout=1s")
            .startJob("Exits.hangInAtexitHandler")
            .awaitStderr("next: ");

    assertThat(run.assertAliveAfter(Duration.ofSeconds(1)).readReport("exit").path("next").asText())
        .isEqualTo("the exit is allowed to finish (kill-after=off)");
  }
}
