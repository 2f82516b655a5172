package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Isolated;

/**
 * Runs real Open MPI under real Slurm, on two nodes that share only the job's working directory.
 * The class runs alone, because waiting ranks spin in sessions of their own, and the scheduler
 * gives each session as much CPU time as all other tests together.
 */
@Simulated
@Isolated
class MpiIT extends ForkingTest {
  private SlurmCluster slurm;

  @BeforeEach
  void startCluster() throws IOException {
    slurm = new SlurmCluster(tempDirectory, tempDirectory.resolve("nodes"), this::createLaunch, 2);
  }

  @AfterEach
  void cancelJobs() {
    if (slurm != null) {
      slurm.cancelAllJobs();
    }
  }

  /**
   * The ranks use libfabric's TCP provider, because Open MPI's TCP transport listens on every
   * interface.
   */
  private LaunchBuilder createLoopbackLaunch() {
    return slurm
        .createLaunch()
        .setEnv("SLURM_MPI_TYPE", "pmix")
        .setEnv("SLURM_PMIX_DIRECT_CONN", "false")
        .setEnv("OMPI_MCA_pml", "cm")
        .setEnv("OMPI_MCA_mtl", "ofi")
        .setEnv("OMPI_MCA_btl", "self")
        .setEnv("OMPI_MCA_osc", "^ucx")
        .setEnv("OMPI_MCA_mtl_ofi_provider_include", "tcp")
        .setEnv("FI_PROVIDER", "tcp;ofi_rxm")
        .setEnv("FI_TCP_IFACE", "lo")
        .setEnv("OMPI_MCA_mpi_yield_when_idle", 1);
  }

  /**
   * Submits a job of four ranks, in which rank 2, on the second node, fails as {@code failureMode}
   * specifies.
   */
  private String submitJob(LaunchBuilder launch, String failureMode) {
    return slurm.submitJob(
        launch.setEnv("STALLWATCH_TIMEOUT", "1s").setEnv("MOST_REQUEUES", 0),
        List.of("--nodes=2", "--ntasks-per-node=2", "--output=output"),
        TestEnvironment.getStagedPath("native/mpi-ranks"),
        failureMode,
        2);
  }

  /** Runs a job until it is terminated, and returns the job report built from its saved reports. */
  private JsonNode runAndGetJobReport(String failureMode) {
    String jobId =
        submitJob(
            createLoopbackLaunch()
                .setEnv("STALLWATCH_KILL_IDLE_AFTER", "0s")
                .setEnv("STALLWATCH_KILL_AFTER", "5s"),
            failureMode);
    assertThat(slurm.awaitJobTermination(jobId)).as(readOutput()).contains("JobState=FAILED");
    assertThat(readOutput()).containsOnlyOnce("root cause (");
    return JobReports.loadJobReport(
        createLaunch().setEnv("STALLWATCH_REPORT_DIR", tempDirectory), jobId);
  }

  /** Checks the ids of the root cause, and that the batch script printed the same root cause. */
  private void assertRootCause(JsonNode jobReport, String expectedPattern) {
    assertThat(JobReports.formatRootCause(jobReport))
        .as(readOutput())
        .matches(expectedPattern + " \\[2]");
    assertThat(readOutput())
        .contains(
            "root cause (%s): %s\n"
                .formatted(
                    jobReport.at("/verdict/certainty").asText(),
                    jobReport.at("/verdict/text").asText()));
  }

  private String readOutput() {
    return slurm.readOutput("output");
  }

  @Test
  void identifiesHostHungRankWithSourceLine() {
    JsonNode jobReport = runAndGetJobReport("hang");

    assertRootCause(jobReport, "certain never-arrived");
    assertThat(jobReport.at("/verdict/line").asText())
        .matches("read_next_batch \\(\\S*ranks.c:\\d+\\)");
    assertThat(JobReports.listGroups(jobReport))
        .containsExactly("[0,1,3] peer-call 0 MPI_Allreduce", "[2] host 0");
    for (String node : List.of("n1", "n2")) {
      assertThat(tempDirectory.resolve("nodes/" + node))
          .isDirectoryRecursivelyContaining("glob:**.rec");
    }
  }

  @Test
  void identifiesRankInDifferentCollective() {
    JsonNode jobReport = runAndGetJobReport("other");

    assertRootCause(jobReport, "likely other-collective");
    assertThat(JobReports.listGroups(jobReport))
        .containsExactly("[0,1,3] peer-call 0 MPI_Allreduce", "[2] peer-call 0 MPI_Barrier");
  }

  /** The certainty is "likely" if Slurm kills a waiting rank before its stack is captured. */
  @Test
  void identifiesRankWithStalledKernel() {
    JsonNode jobReport = runAndGetJobReport("kernel");

    assertRootCause(jobReport, "(certain|likely) own-kernel");
    assertThat(JobReports.listGroups(jobReport)).contains("[2] own-kernel 0 spin");
  }

  @Test
  void identifiesKilledRank() {
    runAndGetJobReport("die");

    // Only the batch script knows the exit code, which it passes with --ended-first.
    assertThat(readOutput()).contains("root cause (likely): rank 2 terminated with exit code 137");
  }

  @Test
  void printsJobReportIfHungJobIsCanceled() {
    String jobId = submitJob(createLoopbackLaunch(), "hang");
    slurm.waitUntil("all four reports", () -> readOutput().split("full report in", -1).length > 4);
    slurm.runCommand("scancel", jobId);

    assertThat(slurm.awaitJobTermination(jobId)).contains("JobState=CANCELLED", "Restarts=0");
    assertThat(readOutput())
        .contains(
            "this rank waits for a peer in MPI_Allreduce",
            "root cause (certain): rank 2 did not reach the synchronization point");
  }

  @Test
  void createsNoFileOrMessageForSlowRank() {
    String jobId = submitJob(createLoopbackLaunch(), "slow");

    assertThat(slurm.awaitJobTermination(jobId)).as(readOutput()).contains("JobState=COMPLETED");
    assertThat(readOutput().lines().filter(line -> !line.startsWith("stallwatch: monitoring ")))
        .hasSize(8)
        .containsOnly("ready", "done");
    assertThat(tempDirectory).isDirectoryNotContaining("glob:**/stallwatch-*");
    for (String node : List.of("n1", "n2")) {
      assertThat(tempDirectory.resolve("nodes/" + node).toFile().listFiles())
          .singleElement()
          .satisfies(recordDirectory -> assertThat(recordDirectory).isEmptyDirectory());
    }
  }
}
