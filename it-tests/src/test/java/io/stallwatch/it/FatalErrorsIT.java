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

/** Stallwatch terminates a job after a fatal GPU error, and reports the cause. */
class FatalErrorsIT extends ForkingTest {
  @ParameterizedTest
  @CsvSource({
    "JDK_17, trap_now, 719 (CUDA_ERROR_LAUNCH_FAILED)",
    "JDK_25, write_astray, 700 (CUDA_ERROR_ILLEGAL_ADDRESS)",
    "JDK_17, fail_assert, 710 (CUDA_ERROR_ASSERT)"
  })
  void shutsDownGracefullyAfterIgnoredFault(Jdk jdk, String kernel, String error) {
    ProcessRun run =
        createAgentLaunch("grace=1s")
            .setJdk(jdk)
            .startJob("Faults.faultAndContinue", kernel, "linger")
            .assertExitCode(83);

    assertThat(run.getLogLines("fatal"))
        .containsExactly(
            "stallwatch: fatal: cuCtxSynchronize returned " + error + " on thread \"main\", GPU 0");
    assertThatReport(run, "fatal").hasPendingLaunch(kernel).hasLaunchDimensions(kernel);
    assertThat(run.getStderr()).contains("cuCtxSynchronize only reported it");
    assertThat(run.getStdout()).contains("hook ran", "buffered C output");
    createAgentLaunch("grace=0s")
        .setJdk(jdk)
        .startJob("Faults.faultAndContinue", "finish", "linger")
        .assertHealthy();
  }

  /** After the failed call, the thread sleeps in application code or runs the exit handlers. */
  @Simulated
  @ParameterizedTest
  @ValueSource(strings = {"linger", "native-exit"})
  void omitsStackCapturedAfterFailedCall(String nextAction) {
    ProcessRun run =
        createAgentLaunch("grace=1s").startJob("Faults.faultAndContinue", "trap_now", nextAction);
    JsonNode thread =
        run.assertExitCode(nextAction.equals("linger") ? 83 : 1)
            .readReport("fatal")
            .at("/threads/0");

    assertThat(thread.path("role").asText()).isEqualTo("incident");
    assertThat(thread.path("stack")).isEmpty();
    assertThat(thread.path("line").isNull()).isTrue();
    assertThat(run.getStderr().lines()).noneMatch(line -> line.startsWith("      at "));
  }

  /** libgomp calls exit(1) after a trap, whereas libomptarget calls abort(). */
  @Test
  void reportsTrapUnderLibgomp() {
    TestEnvironment.getStagedPath("gcc/libregion.so");
    ProcessRun run =
        createAgentLaunch("")
            .addLibraryDirectory("gcc")
            .setEnv("SIM_REGION", -1)
            .startJob("Bindings.runWithOpenMp", -1)
            .assertExitCode(1);

    JsonNode report = run.readReport("fatal");
    assertThat(report.at("/suspects/0/kernel").asText())
        .isEqualTo("target region in solve, outlined function 0");
    assertThat(run.getStderr())
        .containsPattern("GPU 0: .+, compute capability \\d+\\.\\d; driver for CUDA \\d+\\.\\d");
  }

  @RealGpu
  @Test
  void reportsTrapUnderLibomptarget() {
    TestEnvironment.getStagedPath("clang/libregion.so");
    ProcessRun run =
        createAgentLaunch("")
            .addLibraryDirectory("clang")
            .startJob("Bindings.runWithOpenMp", -1)
            .assertExitCode(134);

    assertThat(run.readReport("fatal").at("/suspects/0/kernel").asText())
        .startsWith("target region in solve, line ");
    assertThat(run.getStderr()).contains("stallwatch: abort: ", "first fatal error: ");
  }

  @Simulated
  @ParameterizedTest
  @CsvSource({
    "700, 83", "702, 83", "714, 83", "721, 83", "214, 84", "220, 84", "226, 84", "810, 84",
    "911, 84"
  })
  void distinguishesProgramAndHardwareFaultsByExitCode(int error, int exitCode) {
    createAgentLaunch("grace=0s")
        .setEnv("SIM_FAULT", error)
        .startJob("Faults.faultAndContinue", "trap_now", "linger")
        .assertExitCode(exitCode);
  }

  @Simulated
  @ParameterizedTest
  @CsvSource({"return, 83", "0, 83", "halt, 83", "3, 3", "native-exit, 1"})
  void preservesNonzeroExitCodeAndReplacesZero(String exitMode, int exitCode) {
    ProcessRun run =
        createAgentLaunch("")
            .startJob("Faults.faultAndContinue", "trap_now", exitMode)
            .assertExitCode(exitCode);

    assertThat(run.getStdout()).contains("buffered C output");
    assertThat(run.getStderr()).contains("stallwatch: fatal: ", "last kernel launched: trap_now");
    assertThat(run.readSummary().exitCode()).isEqualTo(exitCode);
  }

  @Simulated
  @Test
  void doesNotTerminateWithOnFatalReport() {
    createAgentLaunch("on-fatal=report,grace=0s")
        .startJob("Faults.faultAndContinue", "trap_now", "return")
        .assertExitCode(0)
        .readReport("fatal");
    createAgentLaunch("on-fatal=report,grace=0s")
        .startJob("Faults.faultAndContinue", "trap_now", "linger")
        .awaitStderr("keeps running (on-fatal=report)")
        .assertAliveAfter(Duration.ofSeconds(1));
  }

  @Simulated
  @OnBothJdks
  void marksWorkerFailedAndTerminatesAfterGrace(Jdk jdk) {
    ProcessRun run =
        createAgentLaunch("grace=3s")
            .setJdk(jdk)
            .startJob("Faults.continueTasksAfterFault", "write_astray", 1000)
            .awaitStdout("task failed");

    assertThat(run.readSummary().state()).isEqualTo(State.FAILED);
    run.assertAliveAfter(Duration.ofSeconds(1)).assertExitCode(83);
    assertThat(run.getLogLines("fatal")).hasSize(1);
    createAgentLaunch("grace=0s")
        .setJdk(jdk)
        .startJob("Faults.continueTasksAfterFault", "finish", 5)
        .assertHealthy();
  }

  @Simulated
  @Test
  void detectsFatalErrorWithJCudaProbeOnly() {
    ProcessRun run =
        createAgentLaunch("grace=0s,probes=jcuda")
            .startJob("Faults.continueTasksAfterFault", "trap_now", 1000)
            .assertExitCode(83);

    assertThatReport(run, "fatal").hasPendingLaunch("trap_now");
  }

  @Simulated
  @Test
  void attributesFaultToLaunchesSinceLastSynchronization() {
    JsonNode report =
        createAgentLaunch("")
            .startJob("Faults.surfaceFaultInFree", "write_astray")
            .assertExitCode(83)
            .readReport("fatal");

    assertThat(report.path("call").asText()).isEqualTo("cuMemFree");
    assertThat(report.path("suspects").findValuesAsText("kernel")).endsWith("write_astray");
    assertThat(report.path("suspects").findValuesAsText("site"))
        .doesNotHaveDuplicates()
        .allMatch(site -> site.matches(".*Faults.surfaceFaultInFree\\(Faults.java:\\d+\\)"));
    createAgentLaunch("").startJob("Faults.surfaceFaultInFree", "finish").assertHealthy();
  }

  @Simulated
  @ParameterizedTest
  @CsvSource({
    "0, this GPU cannot access pageable host memory",
    "1, this GPU can access pageable host memory"
  })
  void reportsPageableMemoryAccessForIllegalAddress(int pageableAccess, String expectedDiagnosis) {
    ProcessRun run =
        createAgentLaunch("")
            .setEnv("SIM_PAGEABLE", pageableAccess)
            .startJob("Faults.faultAndContinue", "write_astray", "return")
            .assertExitCode(83);

    assertThatReport(run, "fatal")
        .hasCause("illegal-address")
        .hasPendingLaunch("write_astray")
        .hasMember("/cuda/gpus/0/pageable", pageableAccess == 1);
    assertThat(run.getStderr()).contains(expectedDiagnosis, "cuCtxSynchronize only reported it");
  }

  @Simulated
  @Test
  void countsRepeatedStickyErrorsWithoutLogging() {
    ProcessRun run =
        createAgentLaunch("grace=2s")
            .startJob("Faults.repeatStickyError", "write_astray")
            .assertExitCode(83);

    assertThat(run.getLogLines("fatal")).hasSize(1);
    assertThatReport(run, "fatal")
        .hasCall("cuModuleLoadData")
        .hasErrorCode(700)
        .hasPendingLaunch("write_astray");
    assertThat(run.getStderr()).contains("cuModuleLoadData only reported it");
    assertThat(run.readSummary().counters().repeatedErrorCount()).isEqualTo(5);
  }

  @Simulated
  @Test
  void terminatesAfterFaultDuringHungWait() {
    ProcessRun run =
        createAgentLaunch("exit-timeout=2s")
            .setEnv("SIM_HANG", "cuStreamSynchronize")
            .startJob("Faults.faultDuringOtherWait", "write_astray")
            .assertExitCode(83);

    assertThat(run.getLogLines("fatal")).hasSize(1);
    createAgentLaunch("exit-timeout=2s")
        .startJob("Faults.faultDuringOtherWait", "finish")
        .assertHealthy();
  }

  @Test
  void logsRejectedLaunchOnce() {
    ProcessRun run =
        createAgentLaunch("grace=0s")
            .startJob("Faults.launchWithBlockSize", 2048)
            .assertExitCode(0);

    assertThat(run.getLogLines("refused"))
        .singleElement()
        .asString()
        .contains(
            "kernel finish<<<(1,1,1),(2048,1,1)>>> was not launched",
            "returned 1 (CUDA_ERROR_INVALID_VALUE)",
            "driver message: One or more of block dimensions");
    assertThat(run.getStdout()).isEqualTo("done\n");
    createAgentLaunch("").startJob("Faults.launchWithBlockSize", 256).assertHealthy();
  }

  @ParameterizedTest
  @CsvSource({"1, jcuda+driver", "100, jcuda+driver", "1, driver", "100, driver"})
  void logsMissingContextOnce(int callCount, String probes) {
    ProcessRun run =
        createAgentLaunch("grace=0s,probes=" + probes)
            .startJob("Faults.allocateWithoutContext", callCount)
            .assertExitCode(0);

    assertThat(run.getLogLines("no context"))
        .singleElement()
        .asString()
        .contains("cuMemAlloc returned 201", "\"pool-worker\"", "cuCtxSetCurrent");
  }

  @Test
  void reportsFailedLookupOnNativeExit() {
    ProcessRun run =
        createAgentLaunch("").startJob("Faults.exitAfterLookup", "missing_entry").assertExitCode(1);

    assertThat(run.getStderr())
        .contains("cuModuleGetFunction returned 500 (CUDA_ERROR_NOT_FOUND) for \"missing_entry\"")
        .containsPattern("GPU 0: .+, compute capability \\d+\\.\\d; driver for CUDA \\d+\\.\\d");
    createAgentLaunch("").startJob("Faults.exitAfterLookup", "spin").assertHealthy();
  }

  @Simulated
  @ParameterizedTest
  @ValueSource(strings = {"jcuda+driver", "jcuda"})
  void reportsCurrentNameOfRenamedThread(String probes) {
    String name = "worker for task 1.0 in stage 7";

    assertThat(
            createAgentLaunch("probes=" + probes)
                .startJob("Faults.faultOnRenamedThread", name)
                .assertExitCode(83)
                .getLogLines("fatal"))
        .singleElement()
        .asString()
        .contains("on thread \"" + name + "\"");
  }
}
