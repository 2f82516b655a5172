package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * A healthy interpreter is unmodified, and a failed interpreter shuts down gracefully. The system
 * property it.python selects an interpreter other than python3.
 */
@Simulated
class PythonTerminationIT extends ForkingTest {
  private static final String CLEANUP_OUTPUT = "finally ran\natexit ran\n";
  private static final String TERMINATION_MESSAGE =
      "stallwatch.JobEnded: the job is terminated with exit code";
  private static final String ATTRIBUTION_MESSAGE =
      "stallwatch.JobEnded: Stallwatch is terminating the job with exit code 81";

  private ProcessRun runScenario(String scenario, String kernel) {
    return createLaunch()
        .setEnv("PYTHONDONTWRITEBYTECODE", 1)
        .startMonitored(
            "grace=500ms,timeout.sync=1s,kill-after=0s",
            System.getProperty("it.python", TestEnvironment.findProgram("python3").toString()),
            TestEnvironment.getStagedPath("python/termination.py"),
            scenario,
            kernel);
  }

  private static List<Long> getWorkerPids(ProcessRun run) {
    return run.getStderr()
        .lines()
        .filter(line -> line.startsWith("worker_pids"))
        .flatMap(line -> Stream.of(line.split(" ", -1)).skip(1))
        .map(Long::valueOf)
        .toList();
  }

  private static void assertWorkersExited(ProcessRun run) {
    assertThat(getWorkerPids(run))
        .isNotEmpty()
        .allSatisfy(pid -> assertThat(Path.of("/proc/" + pid)).doesNotExist());
  }

  @Test
  void leavesHealthyInterpreterUnchanged() {
    assertThat(runScenario("print_interpreter_changes", "healthy").assertHealthy().getStdout())
        .isEqualTo("changed: []\naudited: []\n" + CLEANUP_OUTPUT);
  }

  @ParameterizedTest
  @ValueSource(strings = {"call_without_builtins", "handle_sigurg", "open_busy_process_executor"})
  void letsHealthyJobFinish(String scenario) {
    assertThat(runScenario(scenario, "healthy").assertHealthy().getStdout())
        .isEqualTo(CLEANUP_OUTPUT);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "call_without_builtins",
        "handle_sigurg",
        "use_gpu_in_thread",
        "open_busy_thread_executor"
      })
  void raisesJobEndedAndRunsCleanup(String scenario) {
    ProcessRun run = runScenario(scenario, "fault").assertExitCode(83);

    assertThat(run.getStdout()).isEqualTo(CLEANUP_OUTPUT);
    assertThat(run.getStderr())
        .contains(TERMINATION_MESSAGE)
        .doesNotContain("forcing the process", "forced to exit");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "open_idle_process_executor",
        "open_busy_process_executor",
        "open_busy_pool",
        "start_child_process"
      })
  void stopsWorkerProcesses(String scenario) {
    ProcessRun run = runScenario(scenario, "fault").assertExitCode(83);

    assertThat(run.getStdout()).isEqualTo(CLEANUP_OUTPUT);
    assertThat(run.getStderr())
        .containsOnlyOnce("Traceback")
        .doesNotContain("forcing the process", "forced to exit");
    assertWorkersExited(run);
  }

  @Test
  void stopsWorkerProcessesIfJobSwallowsException() {
    ProcessRun run = runScenario("swallow_with_open_executor", "fault").assertExitCode(83);

    assertThat(run.getStdout()).isEqualTo("atexit ran\n");
    assertWorkersExited(run);
  }

  @Test
  void awaitsTaskSubmittedDuringCleanup() {
    ProcessRun run = runScenario("submit_during_cleanup", "fault").assertExitCode(83);

    assertThat(run.getDirectory().resolve("checkpoint")).hasContent("complete");
  }

  @Test
  void interruptsChildForkedByAnotherThread() {
    ProcessRun run = runScenario("fork_in_thread", "fault").assertExitCode(0);

    assertThat(run.getStdout()).contains("child exit code 83");
    assertThat(run.getStderr()).contains(TERMINATION_MESSAGE);
  }

  @Test
  void interruptsCallThatHoldsGil() {
    ProcessRun run = runScenario("stall_with_gil", "stall").assertExitCode(81);

    assertThat(run.getStdout()).isEqualTo(CLEANUP_OUTPUT);
    assertThat(run.getStderr()).contains(TERMINATION_MESSAGE);
  }

  @Test
  void namesStallwatchInTracebackOfUncaughtCudaError() {
    assertThat(runScenario("raise_cuda_error", "stall").assertExitCode(81).getStderr())
        .containsSubsequence(ATTRIBUTION_MESSAGE, "KeyError: 702");
  }

  @Test
  void namesStallwatchInLoggedCudaError() {
    ProcessRun run = runScenario("log_cuda_error", "stall").assertExitCode(81);

    assertThat(ProcessRun.readFile(run.getDirectory().resolve("job.log")))
        .containsSubsequence(ATTRIBUTION_MESSAGE, "KeyError: 702");
  }
}
