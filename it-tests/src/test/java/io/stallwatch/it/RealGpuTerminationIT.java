package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.record.Layout.State;
import java.io.IOException;
import java.nio.file.Files;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * On the real driver, a failed PyTorch job is terminated gracefully, and a job under the CUDA
 * checkpoint lock is not terminated.
 */
@RealGpu
class RealGpuTerminationIT extends ForkingTest {
  private static final Duration LONG_TIMEOUT = Duration.ofMinutes(2);

  @ParameterizedTest
  @CsvSource({"fault, 83", "stall, 81", "backward, 81", "healthy, 0"})
  void flushesFilesAndRunsCleanupInPyTorchScript(String failureMode, int expectedExitCode) {
    ProcessRun run =
        createLaunch()
            .startMonitored(
                "grace=1s,timeout.sync=3s,timeout.copy=3s,timeout.launch=5s,kill-after=0s",
                "python3",
                TestEnvironment.getStagedPath("python/torch_endings.py"),
                failureMode);

    assertThat(run.awaitExitCode(LONG_TIMEOUT)).as("%s", run).isEqualTo(expectedExitCode);
    assertThat(ProcessRun.readFile(run.getDirectory().resolve("rows")))
        .isEqualTo("row\n".repeat(100));
    assertThat(run.getStdout()).as("%s", run).isEqualTo("finally ran\natexit ran\n");
    assertThat(run.getStderr().contains("Traceback"))
        .as("%s", run)
        .isEqualTo(expectedExitCode != 0);
  }

  private void runCheckpointAction(ProcessRun job, String action) {
    createLaunch()
        .startCommand(
            "python3",
            TestEnvironment.getStagedPath("python/checkpoint_lock.py"),
            job.getPid(),
            action)
        .assertExitCode(0);
  }

  @Test
  void treatsCheckpointLockAsSuspension() throws IOException {
    ProcessRun run =
        createLaunch()
            .startMonitored(
                "timeout=4s,timeout.setup=4s,kill-after=0s",
                TestEnvironment.getStagedPath("native/process_edge_cases"),
                "run_step_loop")
            .awaitStdout("step");

    runCheckpointAction(run, "Lock");
    run.waitUntil("the suspended state", () -> run.readSummary().state() == State.SUSPENDED)
        .assertAliveAfter(Duration.ofSeconds(4));
    runCheckpointAction(run, "Unlock");
    Files.createFile(run.getDirectory().resolve("go"));
    run.assertHealthy();
  }
}
