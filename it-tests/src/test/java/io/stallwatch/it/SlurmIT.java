package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests the shipped examples under a real Slurm cluster. */
@Simulated
class SlurmIT extends ForkingTest {
  private SlurmCluster slurm;

  @BeforeEach
  void startCluster() throws IOException {
    slurm = new SlurmCluster(tempDirectory, tempDirectory.resolve("node"), this::createNodeLaunch);
  }

  @AfterEach
  void cancelJobs() {
    if (slurm != null) {
      slurm.cancelAllJobs();
    }
  }

  /**
   * Submits a job. {@code argumentScript} is a shell command that sets the program arguments for
   * each rank.
   */
  private String submitJob(String sizeFlag, String argumentScript) {
    String command =
        argumentScript
            + "; echo rank $SLURM_PROCID of task $SLURM_ARRAY_TASK_ID starts; exec "
            + TestEnvironment.getStagedPath("native/linked")
            + " "
            + TestEnvironment.getStagedPath("kernels.ptx")
            + " \"$@\"";
    return slurm.submitJob(
        slurm
            .createLaunch()
            .setEnv("STALLWATCH_TIMEOUT", "4s")
            .setEnv("STALLWATCH_KILL_AFTER", "0s")
            .setEnv("MOST_REQUEUES", 1),
        List.of(sizeFlag, "--output=output"),
        "sh",
        "-c",
        command,
        "sh");
  }

  private String submitJob(int rankCount, String argumentScript) {
    return submitJob("--ntasks=" + rankCount, argumentScript);
  }

  private String awaitJobTermination(String jobId) {
    return slurm.awaitJobTermination(jobId);
  }

  private String readOutput() {
    return slurm.readOutput("output");
  }

  @Test
  void commentsAndRequeuesJobWithStalledRank() {
    String jobId =
        submitJob(
            2,
            "case $SLURM_PROCID.${SLURM_RESTART_COUNT:-0} in 0.0) exec sleep 600;; 1.0) set -- spin "
                + STALL_KERNEL_MILLIS
                + ";; *) set -- spin 1;; esac");

    assertThat(awaitJobTermination(jobId))
        .as(readOutput())
        .contains(
            "JobState=COMPLETED",
            "Restarts=1",
            "Comment=rank 1: stallwatch: stall: cuCtxSynchronize has not returned");
    assertThat(readOutput()).containsOnlyOnce("exit code 81: requeueing");
    assertThat(readOutput().lines().filter("result 0"::equals)).hasSize(2);
    assertThat(readOutput())
        .containsSubsequence(
            "root cause (likely): rank 1 is stalled in an application kernel: waiting for the kernel spin",
            "job " + jobId + ", step 0: 2 ranks",
            "rank 0: no record or report",
            "requeueing");
  }

  @Test
  void commentsAndRequeuesOnlyStalledArrayTask() {
    String arrayJobId =
        submitJob(
            "--array=1-3",
            "case $SLURM_ARRAY_TASK_ID.${SLURM_RESTART_COUNT:-0} in 3.0) set -- spin "
                + STALL_KERNEL_MILLIS
                + ";; 3.1) touch requeued; set -- spin 1;;"
                + " 2.*) until [ -e requeued ]; do sleep 0.2; done; set -- spin 1;; *) set -- spin 1;; esac");

    assertThat(awaitJobTermination(arrayJobId + "_3"))
        .as(readOutput())
        .contains("JobId=" + arrayJobId + " ", "Restarts=1", "Comment=rank 0: stallwatch: stall");
    for (String task : List.of("1", "2")) {
      assertThat(awaitJobTermination(arrayJobId + "_" + task))
          .as(readOutput())
          .contains("JobState=COMPLETED", "Restarts=0")
          .doesNotContain("Comment=");
      assertThat(readOutput()).containsOnlyOnce("of task " + task + " starts");
    }
    assertThat(readOutput()).contains("job " + arrayJobId + "_3, step 0: 1 rank");
  }

  @Test
  void limitsRequeueCount() {
    assertThat(awaitJobTermination(submitJob(1, "set -- spin " + STALL_KERNEL_MILLIS)))
        .as(readOutput())
        .contains("JobState=FAILED", "Restarts=1", "ExitCode=81:0");
  }

  @Test
  void preservesFaultExitCodeWithoutRequeue() {
    String jobId = submitJob(2, "[ $SLURM_PROCID = 0 ] && exec sleep 600; set -- write_astray 8");

    assertThat(awaitJobTermination(jobId))
        .as(readOutput())
        .contains("JobState=FAILED", "Restarts=0", "ExitCode=83:0");
    assertThat(slurm.countSuccessfulRuns("epilog")).isOne();
    assertThat(slurm.getNodeState()).startsWith("idle");
  }

  /** With --exclusive, a step that does not request its CPUs gets all 8 of the node. */
  @Test
  void passesCpusPerTaskToTheStep() {
    String jobId =
        slurm.submitJob(
            slurm.createLaunch(),
            List.of("--exclusive", "--ntasks=1", "--cpus-per-task=3", "--output=output"),
            "printenv",
            "SLURM_CPUS_ON_NODE");

    assertThat(awaitJobTermination(jobId)).as(readOutput()).contains("JobState=COMPLETED");
    assertThat(readOutput()).isEqualTo("3\n");
  }

  /**
   * A rank that is killed by SIGKILL writes no report, so only the step that saves flight records
   * can produce its report.
   */
  @ParameterizedTest
  @ValueSource(
      strings = {
        "--gpus=1 --ntasks-per-gpu=2 --mem-per-gpu=100",
        "--ntasks=2 --gpus-per-task=1 --cpus-per-task=2"
      })
  void savesFlightRecordsOfAJobThatRequestsGpus(String gpuOptions) {
    List<String> options = new ArrayList<>(List.of(gpuOptions.split(" ", -1)));
    options.add("--output=output");
    String jobId =
        slurm.submitJob(slurm.createLaunch(), options, "sh", "-c", createKilledProcessScript());

    assertThat(awaitJobTermination(jobId)).as(readOutput()).contains("JobState=FAILED");
    assertThat(tempDirectory.toFile().list())
        .as(readOutput())
        .anyMatch(name -> name.endsWith(".json"));
  }

  @Test
  void reportsNoMissingRanksForAProcessOfTheBatchScript() {
    String jobId =
        slurm
            .createLaunch()
            .startCommand(
                "sbatch",
                "--parsable",
                "--chdir=" + tempDirectory,
                "--output=output",
                "--ntasks=4",
                "--wrap=stallwatch run --timeout=1s --kill-after=0s -- " + createSpinCommand())
            .assertExitCode(0)
            .getStdout()
            .strip();
    assertThat(awaitJobTermination(jobId)).as(readOutput()).contains("ExitCode=81:0");

    JsonNode jobReport =
        ProcessRun.parseJson(
            createLaunch()
                .startStallwatch("report", "--json", "--job=" + jobId, tempDirectory)
                .assertExitCode(0)
                .getStdout());
    assertThat(jobReport.at("/accounts/0/size").asInt()).as("%s", jobReport).isOne();
  }

  private static String createSpinCommand() {
    return TestEnvironment.getStagedPath("native/linked")
        + " "
        + TestEnvironment.getStagedPath("kernels.ptx")
        + " spin "
        + STALL_KERNEL_MILLIS;
  }

  /**
   * Returns a shell script that kills its GPU process after the process has created its flight
   * record.
   */
  private String createKilledProcessScript() {
    return createSpinCommand()
        + " & until grep -qs \"SLURM_PROCID=$SLURM_PROCID\" "
        + tempDirectory
        + "/node/*/*; do sleep 0.1; done; sleep 0.2; kill -KILL $!; wait $!";
  }

  @Test
  void excludesSlurmSuspensionFromTimeout() throws InterruptedException {
    String jobId = submitJob(1, "set -- spin 9000");
    slurm.waitUntil("the first GPU call", () -> readOutput().contains("stallwatch: monitoring"));
    slurm.runCommand("scontrol", "suspend", jobId);
    assertThat(slurm.describeJob(jobId)).contains("JobState=SUSPENDED");
    Thread.sleep(9000);
    slurm.runCommand("scontrol", "resume", jobId);

    assertThat(awaitJobTermination(jobId))
        .as(readOutput())
        .contains("JobState=COMPLETED", "Restarts=0");
    assertThat(readOutput()).doesNotContain("stallwatch: stall");
  }

  @Test
  void drainsNodeOnNvmlFaultButNotOnRecordedFault() throws IOException {
    createNodeLaunch()
        .addAgent("on-fatal=report")
        .setEnv("SIM_FAULT", 214)
        .startJob("Faults.faultAndContinue", "trap_now", "linger")
        .awaitStderr("next: ");
    long initialCheckCount = slurm.countSuccessfulRuns("health-check");
    slurm.waitUntil(
        "two more health checks",
        () -> slurm.countSuccessfulRuns("health-check") >= initialCheckCount + 2);
    assertThat(slurm.getNodeState()).startsWith("idle");

    Files.writeString(tempDirectory.resolve("nvml"), "ecc");
    slurm.waitUntil(
        "the drained node state",
        () ->
            slurm
                .getNodeState()
                .equals("drained stallwatch: GPU 0 has had uncorrectable ECC errors"));
  }
}
