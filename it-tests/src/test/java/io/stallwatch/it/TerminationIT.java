package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.stallwatch.record.Layout.State;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Stallwatch terminates hung exits when the options permit, and does not interrupt checkpoint
 * writes.
 */
@Simulated
class TerminationIT extends ForkingTest {
  @OnBothJdks
  void reportsAndTerminatesSpinningHookAfterFault(Jdk jdk) {
    ProcessRun run =
        createAgentLaunch("exit-timeout=2s")
            .setJdk(jdk)
            .startJob("Faults.faultAndContinue", "trap_now", "hook-hangs")
            .assertExitCode(83);

    assertThat(run.getLogLines("exit")).singleElement().asString().contains("has not finished");
    assertThatReport(run, "exit")
        .hasCause("shutdown-hook")
        .wasDetectedAtTimeout(2)
        .hasMemberContaining("/cause/text", "\"spinner\"")
        .hasThreadMember("spinner", "role", "hook")
        .hasStackFrames("io.stallwatch.jobs.NativeCalls.blockForever");
  }

  @ParameterizedTest
  @ValueSource(strings = {"atexit-hangs", "native-exit-locked"})
  void terminatesHungNativeExitAfterFault(String exitMode) {
    ProcessRun run =
        createAgentLaunch("exit-timeout=2s,grace=1s")
            .startJob("Faults.faultAndContinue", "trap_now", exitMode)
            .assertExitCode(83);

    assertThat(run.getLogLines("fatal")).hasSize(1);
  }

  @Test
  void reportsSlowHookWithoutTerminatingIfNoFault() {
    ProcessRun run =
        createAgentLaunch("exit-timeout=1s")
            .startJob("Exits.exitWithSlowHook", "sleeps", 4000)
            .assertExitCode(3);

    assertThatReport(run, "exit")
        .hasCause("shutdown-hook")
        .hasMemberContaining("/cause/text", "\"slow-hook\"")
        .hasThreadMember("slow-hook", "role", "hook")
        .hasMemberContaining("/next", "allowed to finish");
    assertThat(run.getStdout()).isEqualTo("hook ran\n");
    assertThat(
            createAgentLaunch("")
                .startJob("Exits.exitWithSlowHook", "sleeps", 500)
                .assertExitCode(3)
                .getStderr()
                .lines())
        .hasSize(1);
  }

  @Test
  void terminatesHungExitHandlerOnlyWithKillAfter() {
    ProcessRun hungRun =
        createAgentLaunch("exit-timeout=1s")
            .startJob("Exits.hangInAtexitHandler")
            .awaitStderr("stallwatch: exit: ")
            .assertAliveAfter(Duration.ofSeconds(3));

    assertThat(hungRun.readSummary().state()).isEqualTo(State.EXITING);
    createAgentLaunch("exit-timeout=1s,kill-after=0s")
        .startJob("Exits.hangInAtexitHandler")
        .assertExitCode(81);
  }

  @Test
  void extendsExitTimeoutWhileHookWritesCheckpoint() {
    ProcessRun run =
        createAgentLaunch("exit-timeout=1s,kill-after=0s")
            .startJob("Exits.exitWithSlowHook", "writes", 4000)
            .assertExitCode(3);

    assertThat(run.getStdout()).isEqualTo("checkpoint whole\nhook ran\n");
    assertThat(run.getLogLines("exit")).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(strings = {"main", "hook"})
  void waitsForCheckpointAfterFault(String writerContext) {
    assertThat(
            createAgentLaunch("grace=1s,exit-timeout=1s")
                .startJob("Faults.checkpointAfterFault", writerContext, 4000)
                .assertExitCode(83)
                .getStdout())
        .isEqualTo("checkpoint whole\n");
  }

  @ParameterizedTest
  @ValueSource(strings = {"calling", "hook"})
  void limitsEndlessCheckpointToTenExitTimeouts(String writerContext) {
    ProcessRun run =
        createAgentLaunch("grace=500ms,exit-timeout=500ms")
            .startJob("Faults.checkpointAfterFault", writerContext, 600_000)
            .assertExitCode(83);

    assertThat(run.getDirectory().resolve("checkpoint").toFile().length()).isGreaterThan(50_000);
  }

  @Test
  void doesNotDeferTerminationForStdoutWrites() {
    createAgentLaunch("grace=1s")
        .startJob("Faults.checkpointAfterFault", "stdout", 0)
        .assertExitCode(83);
  }

  /** Uses the default exit-timeout of 60 s, which exceeds the test timeout. */
  @ParameterizedTest
  @CsvSource({"JDK_17, frees", "JDK_25, frees", "JDK_17, joins", "JDK_25, joins"})
  void doesNotWaitForHooksBlockedByStall(Jdk jdk, String hookAction) {
    assertThat(
            createAgentLaunch(KILL_OPTIONS)
                .setJdk(jdk)
                .startJob("Exits.stallWithHook", hookAction)
                .assertExitCode(81)
                .getStderr())
        .contains("all remaining shutdown hooks are permanently blocked");
  }

  @ParameterizedTest
  @ValueSource(strings = {"writes", "sleeps"})
  void waitsForHooksThatMakeProgress(String hookAction) {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .startJob("Exits.stallWithHook", hookAction)
            .assertExitCode(81);

    assertThat(run.getStdout()).endsWith("hook ran\n");
    assertThat(run.getStderr()).doesNotContain("forcing the process", "forced to exit");
  }

  @ParameterizedTest
  @CsvSource({"JDK_17, G1, TERM, 143", "JDK_25, Parallel, INT, 130", "JDK_17, Z, TERM, 143"})
  void terminatesUnresponsiveJvmAfterSignal(
      Jdk jdk, String garbageCollector, String signal, int exitCode) {
    ProcessRun run =
        createAgentLaunch("timeout=1s,exit-timeout=2s")
            .setJdk(jdk)
            .addJvmFlags("-XX:+Use" + garbageCollector + "GC", "-Xmx128m")
            .startJob("Stalls.blockGcDuringCopy", STALL_KERNEL_MILLIS);

    assertThat(
            run.awaitStderr("the JVM is unresponsive")
                .sendSignal(signal)
                .assertExitCode(exitCode)
                .getLogLines("exit"))
        .singleElement()
        .asString()
        .contains("SIG" + signal + " has not terminated the job");
  }

  @Test
  void allowsSignaledJobToWaitForStalledKernel() {
    ProcessRun run =
        createAgentLaunch("timeout=1s,exit-timeout=1s")
            .startJob("Exits.stallWithHook", "joins")
            .awaitStderr("next: ")
            .sendSignal("TERM");

    run.awaitStderr("stallwatch: exit: ").assertAliveAfter(Duration.ofSeconds(3));
  }

  @Test
  void terminatesOnSigintDuringHungContextCreation() {
    ProcessRun run =
        createAgentLaunch("timeout.setup=1s,exit-timeout=2s")
            .setEnv("SIM_HANG", "cuDevicePrimaryCtxRetain")
            .setEnv("SIM_VERSION", 12040)
            .addJvmFlags(
                "-Dtoolkit=" + TestEnvironment.getStagedPath("toolkit/libcudart.so.13.1.80"))
            .startJob("Exits.hangInSetup");

    JsonNode report =
        run.awaitStderr("next: ").sendSignal("INT").assertExitCode(130).readReport("stall");
    assertThat(report.path("call").asText()).isEqualTo("cuDevicePrimaryCtxRetain");
    assertThat(report.at("/cause/text").asText())
        .matches(
            "the toolkit is newer than the driver: .*libcudart.so.13.1.80 is from CUDA 13.1, and the driver supports 12.4");
    assertThat(report.at("/cuda/libraries").toString())
        .contains("/sim/libcuda.so.1", "/toolkit/libcudart.so.13.1.80");
  }
}
