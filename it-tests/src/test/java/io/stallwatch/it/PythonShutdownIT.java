package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.record.Layout.Action;
import io.stallwatch.record.Layout.Reason;
import io.stallwatch.record.ProcessSummary;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Stallwatch terminates a Python job by raising an exception, and does not terminate an interactive
 * interpreter.
 */
@Simulated
class PythonShutdownIT extends ForkingTest {
  private static final String TIMEOUT_OPTIONS = "grace=500ms,timeout.sync=1s,kill-after=0s";
  private static final String EXPECTED_ROWS = "row\n".repeat(100);
  private static final String FAULT_SCRIPT =
      "import endings; endings.run_kernel(b'write_astray', 8)";

  private ProcessRun startScript(String options, String failureMode, String scenario) {
    return createLaunch()
        .startMonitored(
            options,
            TestEnvironment.findProgram("python3"),
            TestEnvironment.getStagedPath("python/endings.py"),
            failureMode,
            scenario);
  }

  private LaunchBuilder createPythonLaunch() {
    return createLaunch()
        .setEnv("PYTHONPATH", TestEnvironment.getStagedPath("python"))
        .setEnv("PYTHONDONTWRITEBYTECODE", 1);
  }

  @ParameterizedTest
  @CsvSource({
    "fault, main, 83, stallwatch.JobEnded: the job is terminated with exit code 83",
    "stall, main, 81, stallwatch.JobEnded: the job is terminated with exit code 81",
    "stall, checks, 81, KeyError: 702",
    "stall, aborts, 81, stallwatch.JobEnded",
    "fault, thread, 83, Traceback",
    "stall, thread, 81, Traceback"
  })
  void flushesFilesAndRunsCleanup(
      String failureMode, String scenario, int expectedExitCode, String expectedException) {
    ProcessRun run =
        startScript(TIMEOUT_OPTIONS, failureMode, scenario).assertExitCode(expectedExitCode);

    assertThat(ProcessRun.readFile(run.getDirectory().resolve("rows"))).isEqualTo(EXPECTED_ROWS);
    assertThat(run.getStdout()).isEqualTo("finally ran\natexit ran\n");
    assertThat(run.getStderr())
        .contains("Traceback", "endings.py\", line", expectedException)
        .doesNotContain(
            "exit-timeout"); // an interrupted call may still hold resources, which can require a
    // forced exit
  }

  @Test
  void raisesExceptionOnHostHangAndAllowsGpuCleanup() {
    ProcessRun run =
        startScript("idle-timeout=1s,kill-idle-after=0s", "rests", "main").assertExitCode(81);

    assertThat(run.getStdout()).isEqualTo("finally ran\natexit ran\n");
    assertThat(run.getStderr()).contains("(kill-idle-after)", "stallwatch.JobEnded");
  }

  @Test
  void terminatesAndFlushesFilesIfExceptionIsSwallowed() {
    ProcessRun run = startScript(TIMEOUT_OPTIONS, "fault", "swallows").assertExitCode(83);

    assertThat(ProcessRun.readFile(run.getDirectory().resolve("rows"))).isEqualTo(EXPECTED_ROWS);
    assertThat(run.getStdout()).isEqualTo("atexit ran\n");
  }

  @Test
  void exitsWithStallCodeIfAbortHoldsGil() {
    ProcessRun run = startScript(TIMEOUT_OPTIONS, "stall", "aborts-locked").assertExitCode(81);

    assertThat(ProcessRun.readFile(run.getDirectory().resolve("rows"))).isEqualTo(EXPECTED_ROWS);
  }

  @Test
  void preservesHealthyJobBehavior() {
    assertThat(startScript(TIMEOUT_OPTIONS, "none", "main").assertHealthy().getStdout())
        .isEqualTo("finally ran\natexit ran\n");
  }

  /** The Jupyter server passes its PID to each notebook kernel in JPY_PARENT_PID. */
  private ProcessRun startNotebookKernel(String options) {
    String serverScript = "JPY_PARENT_PID=$$ \"$0\" -c \"$1; input()\" <&3 3<&-; exit $?";
    return createPythonLaunch()
        .startMonitored(
            options,
            "sh",
            "-c",
            "exec 3<&0; " + serverScript,
            TestEnvironment.findProgram("python3"),
            FAULT_SCRIPT);
  }

  @Test
  void reportsButDoesNotTerminateNotebookKernel() {
    ProcessRun run =
        startNotebookKernel("grace=0s")
            .awaitStderr("next: ")
            .assertAliveAfter(Duration.ofSeconds(2));

    ProcessSummary summary = run.readSummary();
    assertThat(summary.decision().action()).isEqualTo(Action.NONE);
    assertThat(summary.decision().reason()).isEqualTo(Reason.INTERACTIVE);
    assertThat(summary.terminationExitCode()).isZero();
    assertThatReport(run, "fatal").hasMemberContaining("/next", "interactive");
    startNotebookKernel("grace=0s,on-fatal=exit").assertExitCode(83);
  }

  @Test
  void reportsButDoesNotTerminateRepl() {
    String terminalInput =
        FAULT_SCRIPT + "\nimport time; time.sleep(4); print('result', 6 * 7)\nexit()\n";
    ProcessRun run =
        createPythonLaunch()
            .setEnv("TYPED", terminalInput)
            .setEnv("PYTHON_BASIC_REPL", 1)
            .addShellWrapper("printf %s \"$TYPED\" | \"$@\"")
            .startMonitored(
                "grace=0s",
                TestEnvironment.findProgram("script"),
                "-qec",
                TestEnvironment.findProgram("python3"),
                "/dev/null");

    assertThat(run.assertExitCode(0).getStdout()).contains("stallwatch: fatal: ", "result 42");
  }

  @Test
  void closesPoolAfterWorkerIsTerminated() {
    String poolScript =
        """
        import endings, multiprocessing, time
        with multiprocessing.Pool(1) as pool:
          print(pool.apply(endings.run_kernel, (b'write_astray', 8)))
          time.sleep(5)
          print(pool.apply(endings.run_kernel, (b'spin', 1)))
        """;
    ProcessRun run =
        createPythonLaunch()
            .startMonitored(
                "grace=500ms", TestEnvironment.findProgram("python3"), "-c", poolScript);

    assertThat(run.assertExitCode(0).getStdout()).startsWith("700\n").hasLineCount(2);
  }
}
