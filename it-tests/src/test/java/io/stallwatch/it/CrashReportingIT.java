package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.record.ProcessSummary.Incident;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * On a crash, Stallwatch reports the GPU state, and the process then terminates as it would without
 * Stallwatch.
 */
@Simulated
class CrashReportingIT extends ForkingTest {
  private ProcessRun startCrashJob(LaunchBuilder launch, String scenario) {
    return launch
        .addShellWrapper("ulimit -c 0; exec \"$@\"")
        .startMonitored("", TestEnvironment.getStagedPath("native/crashes"), scenario);
  }

  @Test
  void reportsSignalLibraryAndCallOfDriverCrash() {
    ProcessRun run =
        startCrashJob(createLaunch().setEnv("SIM_CRASH", "cuLaunchKernel"), "").assertExitCode(139);

    assertThat(run.getLogLines("abort"))
        .singleElement()
        .asString()
        .startsWith("stallwatch: abort: SIGSEGV in libcuda.so.1 ")
        .contains("cuLaunchKernel", "kernel spin");
    assertThatReport(run, "abort").hasCause("crash").hasCall("cuLaunchKernel");
    assertThat(run.readSummary().exitCode()).isEqualTo(139);
  }

  @ParameterizedTest
  @CsvSource({
    "unhandled, 139, SIGSEGV in crashes",
    "illegal, 132, SIGILL in crashes",
    "reraises, 139, SIGSEGV was raised by the job's own handler"
  })
  void omitsHandledErrorFromHostCrashReport(
      String scenario, int expectedExitCode, String expectedLine) {
    ProcessRun run = startCrashJob(createLaunch(), scenario).assertExitCode(expectedExitCode);

    assertThat(run.getLogLines("abort"))
        .singleElement()
        .asString()
        .startsWith("stallwatch: abort: " + expectedLine + " outside");
    assertThat(run.getStderr()).doesNotContain("cuMemAlloc");
    assertThatReport(run, "abort")
        .hasCall("")
        .hasMemberContaining("/next", "exit code " + expectedExitCode);
  }

  @ParameterizedTest
  @ValueSource(strings = {"recovers", "recovers-later"})
  void ignoresSignalHandledByRuntime(String scenario) {
    startCrashJob(createLaunch(), scenario).assertHealthy();
  }

  @OnBothJdks
  void reportsJvmCrashWithoutCoreDump(Jdk jdk) {
    LaunchBuilder launch =
        createLaunch()
            .setJdk(jdk)
            .setEnv("SIM_CRASH", "cuLaunchKernel")
            .addJvmFlags("-XX:-CreateCoredumpOnCrash", "-XX:ErrorFile=crash-%p.log");
    ProcessRun run =
        launch
            .startMonitored(
                "",
                launch
                    .buildJobCommand("Bindings.runWithJcudaDriver", SHORT_KERNEL_MILLIS)
                    .toArray())
            .assertExitCode(1);

    assertThat(run.getLogLines("abort"))
        .singleElement()
        .asString()
        .contains("SIGSEGV in libcuda.so.1", "cuLaunchKernel");
    assertThat(run.readSummary().incidents())
        .singleElement()
        .extracting(Incident::callName)
        .isEqualTo("cuLaunchKernel");
  }
}
