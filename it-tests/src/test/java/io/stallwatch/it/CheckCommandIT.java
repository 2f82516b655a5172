package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The check command reports a node as critical only on evidence from NVML. */
class CheckCommandIT extends ForkingTest {
  @BeforeEach
  void createRecordDirectory() throws IOException {
    Files.createDirectory(tempDirectory.resolve("node"));
  }

  private ProcessRun runCheck(String nvmlState, Object... arguments) {
    return runCheck(createNodeLaunch(), nvmlState, arguments);
  }

  private ProcessRun runCheck(LaunchBuilder launch, String nvmlState, Object... arguments) {
    return launch
        .addLibraryDirectory("nvml")
        .setEnv("SIM_NVML", nvmlState)
        .addWrapper(TestEnvironment.INSTALL_DIRECTORY + "/bin/stallwatch", "check")
        .startCommand(arguments);
  }

  @Simulated
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      fine                  | 0 | OK: 0 monitored processes, 1 healthy GPU
      ecc                   | 2 | CRITICAL: GPU 0 has had uncorrectable ECC errors
      remap                 | 0 | OK: 0 monitored processes, 1 healthy GPU; GPU 0 will remap a memory row at its next reset
      ecc remap action=0    | 0 | OK: 0 monitored processes, 1 healthy GPU; GPU 0 will remap a memory row at its next reset
      no-spare-row action=0 | 2 | CRITICAL: GPU 0 has failed to remap a memory row
      action=1              | 2 | CRITICAL: GPU 0 needs a reset
      action=2              | 2 | CRITICAL: GPU 0 needs a node reboot
      action=3              | 2 | CRITICAL: GPU 0 needs its peer-to-peer traffic drained
      remap action=4        | 2 | CRITICAL: GPU 0 needs a reset after its jobs have exited
      lost                  | 2 | CRITICAL: GPU 0 has fallen off the bus
      handle=999            | 2 | CRITICAL: GPU 0 is unresponsive (NVML error 999)
      handle=8              | 2 | CRITICAL: GPU 0 has insufficient power
      handle=11             | 2 | CRITICAL: GPU 0 has an interrupt (IRQ) error
      handle=4              | 3 | UNKNOWN: NVML: nvmlDeviceGetHandleByIndex_v2 returned 4
      no-driver             | 3 | UNKNOWN: NVML: nvmlInit_v2 returned 9
      """)
  void mapsNvmlStateToNodeStatus(String state, int exitCode, String expectedLine) {
    assertThat(runCheck(state).assertExitCode(exitCode).getStdout()).isEqualTo(expectedLine + "\n");
  }

  /** Runs check with two GPUs in /proc/driver, of which the simulated NVML lists only the first. */
  private ProcessRun runCheckWithMissingGpu(String deviceFiles, String excluded) {
    String script =
        """
        mount -t tmpfs none /proc/driver
        for minor in 0 1; do
          gpu=/proc/driver/nvidia/gpus/0000:c$minor:00.0; mkdir -p $gpu
          printf 'Model: \\t\\t simulated\\nDevice Minor: \\t %%d\\nGPU Excluded:\\t %s\\n' $minor >$gpu/information
        done
        mkdir dev; cd dev; touch null urandom random %s
        for name in null urandom random; do mount --bind /dev/$name $name; done
        mount --rbind . /dev\
        """;
    return runCheck(
        Namespaces.applyMounts(createNodeLaunch(), script.formatted(excluded, deviceFiles)),
        "fine");
  }

  @Simulated
  @Test
  void detectsMissingGpuUnlessExcluded() {
    assertThat(runCheckWithMissingGpu("nvidia0 nvidia1", "No").assertExitCode(2).getStdout())
        .isEqualTo("CRITICAL: NVML detects 1 of the driver's 2 GPUs: 0000:c1:00.0 missing\n");
    runCheckWithMissingGpu("nvidia0", "No").assertExitCode(0);
    runCheckWithMissingGpu("nvidia0 nvidia1", "Yes").assertExitCode(0);

    assertThat(runCheck("fine", "--gpus=8").assertExitCode(2).getStdout())
        .isEqualTo("CRITICAL: NVML detects 1 of 8 GPUs\n");
    runCheck("fine", "--gpus=1").assertExitCode(0);
  }

  @RealGpu
  @Test
  void readsRealNvml() {
    assertThat(createNodeLaunch().startStallwatch("check").assertExitCode(0).getStdout())
        .matches("OK: 0 monitored processes, [1-9]\\d* healthy GPUs?(; .* next reset)?\n");
  }

  @Simulated
  @Test
  void returnsUnknownForNvmlTimeoutOrInvalidFlag() {
    assertThat(runCheck("hangs", "--deadline=1s").assertExitCode(3).getStdout())
        .isEqualTo("UNKNOWN: NVML: timed out\n");
    runCheck("fine", "--drian").assertExitCode(3);
  }

  @Simulated
  @Test
  void attributesHardwareErrorInRecordToJobOnly() {
    ProcessRun healthyRun =
        createNodeLaunch()
            .addAgent("")
            .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS)
            .awaitStdout("ready");
    ProcessRun failedRun =
        createNodeLaunch()
            .addAgent("on-fatal=report")
            .setEnv("SIM_FAULT", 214)
            .startJob("Faults.faultAndContinue", "trap_now", "linger")
            .awaitStderr("next: ");

    assertThat(runCheck("fine", "--drain").assertExitCode(1).getStdout())
        .startsWith("WARNING: process " + failedRun.getPid())
        .contains(" is failed: a fault of the GPU or the node");
    runCheck("ecc", "--pid=" + failedRun.getPid()).assertExitCode(1);
    assertThat(runCheck("ecc", "--pid=" + healthyRun.getPid()).assertExitCode(0).getStdout())
        .endsWith(" is running\n");
    assertThat(
            runCheck("fine", "--pid=" + ProcessHandle.current().pid())
                .assertExitCode(0)
                .getStdout())
        .endsWith(" is not using a GPU\n");
    failedRun.sendSignal("KILL").assertExitCode(137);
    runCheck("fine").assertExitCode(0);
  }
}
