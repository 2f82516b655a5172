package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * On abort(), Stallwatch reports the GPU state, and the process then terminates as it would without
 * Stallwatch.
 */
@Simulated
class AbortReportingIT extends ForkingTest {
  @ParameterizedTest
  @ValueSource(strings = {"none", "handles", "ignores"})
  void reportsGpuStateAndContinuesAbort(String handler) {
    ProcessRun run =
        createAgentLaunch("")
            .startJob("Faults.abortAfterFault", handler, "trap_now")
            .assertExitCode(134);

    assertThat(run.getStderr())
        .contains(
"""
stallwatch: abort: abort() was called outside any GPU call
  last failed call: cuCtxSynchronize returned 719 (CUDA_ERROR_LAUNCH_FAILED)
  first fatal error: cuCtxSynchronize returned 719 (CUDA_ERROR_LAUNCH_FAILED) on thread "main", GPU 0
  last kernel launched: trap_now
""");
    assertThat(run.getStdout()).isEqualTo(handler.equals("handles") ? "handled\n" : "");
    assertThat(run.readReport("abort").at("/error/code").asInt()).isEqualTo(719);
  }

  @OnBothJdks
  void terminatesHungAbortHandler(Jdk jdk) {
    ProcessRun run =
        createAgentLaunch("exit-timeout=2s,grace=0s,on-fatal=report")
            .setJdk(jdk)
            .startJob("Faults.abortAfterFault", "hangs", "trap_now")
            .assertExitCode(134);

    assertThat(run.getStderr()).contains("abort() has not finished within exit-timeout");
    assertThat(run.readSummary().findFatalIncident().error().code()).isEqualTo(719);
    createAgentLaunch("exit-timeout=1s")
        .setJdk(jdk)
        .startJob("Faults.abortAfterFault", "hangs", "finish")
        .assertHealthy();
  }

  @ParameterizedTest
  @ValueSource(strings = {"handles", "ignores"})
  void ignoresExternalSigabrtThatJobSurvives(String handler) {
    createAgentLaunch("exit-timeout=1s")
        .startJob("Faults.abortAfterFault", handler, "finish")
        .awaitStdout("ready")
        .sendSignal("ABRT")
        .assertHealthy();
  }

  @Test
  void reportsSymbolOfFailedLookupOnAbort() {
    ProcessRun run =
        createAgentLaunch("")
            .startJob("Faults.abortAfterLookup", "missing_entry")
            .assertExitCode(134);

    assertThat(run.getStderr())
        .contains(
            "last failed call: cuModuleGetFunction returned 500 (CUDA_ERROR_NOT_FOUND) for \"missing_entry\"; driver message: Named symbol not found");
    assertThat(run.readReport("abort").at("/cuda/last_failure/subject").asText())
        .isEqualTo("missing_entry");
    createAgentLaunch("").startJob("Faults.abortAfterLookup", "spin").assertHealthy();
  }

  @Test
  void reportsCauseOfModuleLoadFailureOnAbort() {
    ProcessRun missingBinaryRun =
        createAgentLaunch("")
            .setEnv("SIM_LOAD", 209)
            .startJob("Faults.abortAfterLookup", "spin")
            .assertExitCode(134);
    ProcessRun newerToolkitRun =
        createAgentLaunch("")
            .setEnv("SIM_LOAD", 222)
            .startJob("Faults.abortAfterLookup", "spin")
            .assertExitCode(134);

    assertThatReport(missingBinaryRun, "abort").hasCause("no-code-for-gpu");
    assertThat(missingBinaryRun.getStderr()).contains("(compute capability 9.0)");
    assertThat(missingBinaryRun.readReport("abort").at("/cuda/driver_log/0").asText())
        .startsWith("No device code available");
    assertThatReport(newerToolkitRun, "abort").hasCause("toolkit-mismatch");
  }

  @OnBothJdks
  void reportsDriverCrashAndPreservesJvmErrorLog(Jdk jdk) {
    ProcessRun run =
        createAgentLaunch("")
            .setJdk(jdk)
            .addShellWrapper("ulimit -c 0; exec \"$@\"")
            .setEnv("SIM_CRASH", "cuLaunchKernel")
            .startJob("Bindings.runWithJcudaDriver", SHORT_KERNEL_MILLIS)
            .assertExitCode(134);

    assertThat(run.getStdout()).doesNotContain("also had an error");
    assertThat(run.readReport("abort").at("/threads/0/waiting/library").asText())
        .contains("libJCudaDriver");
    assertThat(ProcessRun.readFile(run.listFiles(".log").get(0)))
        .contains("SIGSEGV", "libcuda.so.1")
        .endsWith("END.\n");
    assertThat(run.getLogLines("abort"))
        .containsExactly(
            "stallwatch: abort: SIGSEGV in libcuda.so.1 during cuLaunchKernel of kernel spin on thread \"main\", GPU 0");
  }

  @Test
  void writesCompleteCoreDump() throws IOException {
    TestEnvironment.requireComponent(
        Files.readString(Path.of("/proc/sys/kernel/core_pattern")).strip().matches("core[^/]*"),
        "core dumps in the working directory");
    ProcessRun run =
        createAgentLaunch("exit-timeout=100ms,grace=0s,on-fatal=report")
            .addShellWrapper("ulimit -c unlimited; exec \"$@\"")
            .addJvmFlags("-Xmx32m", "-XX:+UseSerialGC")
            .startJob("Faults.abortAfterFault", "none", "trap_now");
    assertThat(run.awaitExitCode(Duration.ofSeconds(60))).isEqualTo(134);

    Path coreFile =
        run.listFiles("").stream()
            .filter(file -> file.getFileName().toString().startsWith("core"))
            .findFirst()
            .orElseThrow();
    try (FileChannel file = FileChannel.open(coreFile)) {
      ByteBuffer elf =
          file.map(FileChannel.MapMode.READ_ONLY, 0, 1 << 20).order(ByteOrder.LITTLE_ENDIAN);
      int lastSegmentOffset = (int) elf.getLong(32) + (elf.getShort(56) - 1) * elf.getShort(54);
      assertThat(file.size())
          .isGreaterThanOrEqualTo(
              elf.getLong(lastSegmentOffset + 8) + elf.getLong(lastSegmentOffset + 32));
    }
  }
}
