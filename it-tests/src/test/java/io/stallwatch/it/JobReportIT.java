package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests the job report, which combines the files of all ranks. The collectives are simulated. */
@Simulated
class JobReportIT extends ForkingTest {
  private static final Duration LONG_TIMEOUT = Duration.ofMinutes(1);

  /**
   * Starts a launcher and {@code worldSize} workers, which together form one task of Slurm job 7.
   */
  private ProcessRun startWorkers(String options, int worldSize, String failureMode) {
    return createLaunch()
        .setEnv("SLURM_JOB_ID", 7)
        .setEnv("SLURM_PROCID", 0)
        .startMonitored(
            options,
            TestEnvironment.getStagedPath("native/workers"),
            worldSize,
            TestEnvironment.getStagedPath("native/ranks"),
            failureMode,
            2);
  }

  private ProcessRun runFailingJob(String failureMode) {
    ProcessRun run = startWorkers("timeout=1s,kill-after=2s,grace=1s", 4, failureMode);
    assertThat(run.awaitExitCode(LONG_TIMEOUT)).as("%s", run).isOne();
    return run;
  }

  @Test
  void identifiesHostHungRankKilledWithoutIncident() {
    ProcessRun run = runFailingJob("hang");

    assertThat(run.getLogLines("stall")).hasSize(3);
    assertThat(run.getStderr())
        .contains("likely cause: this rank waits for a peer in the collective AllReduce")
        .doesNotContain("infinite loop")
        .containsPattern("stallwatch: root cause \\(certain\\): rank 2 .*read_next_batch");
    // The reports alone give the same root cause, as is required when the records are on other
    // nodes.
    run.listFiles(".rec").forEach(record -> record.toFile().delete());
    JsonNode jobReport = JobReports.loadJobReport(createLaunch(), "7", run.getDirectory());
    assertThat(JobReports.formatRootCause(jobReport)).isEqualTo("certain never-arrived [2]");
    assertThat(jobReport.at("/verdict/line").asText())
        .matches("read_next_batch \\(\\S*ranks.c:\\d+\\)");
    assertThat(JobReports.listGroups(jobReport))
        .containsExactly("[0,1,3] collective 3 AllReduce", "[2] host 3");
  }

  @ParameterizedTest
  @CsvSource({
    "other, other-collective, Broadcast (collective 4)",
    "kernel, own-kernel, kernel spin",
    "fault, faulted, error 700",
    "die, dead, no exit code"
  })
  void identifiesCulpritRankAndFailureKind(String failureMode, String kind, String text) {
    ProcessRun run = runFailingJob(failureMode);

    JsonNode rootCause =
        JobReports.loadJobReport(createLaunch(), "7", run.getDirectory()).path("verdict");
    assertThat(rootCause.path("kind").asText()).isEqualTo(kind);
    assertThat(rootCause.path("certainty").asText()).isEqualTo("certain");
    assertThat(rootCause.path("ranks")).hasToString("[2]");
    assertThat(rootCause.path("text").asText().split(";", 2)[0]).contains(text);
    assertThat(run.getStderr())
        .contains("stallwatch: root cause (certain): " + rootCause.path("text").asText());
  }

  @Test
  void createsNoFileOrMessageForHealthyJob() {
    ProcessRun run = startWorkers("timeout=10s", 4, "slow").assertExitCode(0);

    assertThat(run.getStderr().lines())
        .allMatch(line -> line.startsWith("stallwatch: monitoring "));
    assertThat(run.listFiles(".json")).isEmpty();
    assertThat(run.listFiles(".rec")).isEmpty();
  }

  @Test
  void assignsRanksToWorkersButNotLauncher() {
    ProcessRun run = startWorkers("timeout=1s,idle-timeout=1s", 4, "hang");
    run.waitUntil(
        "a report from each worker", () -> run.getStderr().split("full report in", -1).length > 4);
    JsonNode jobReport = JobReports.loadJobReport(createLaunch(), "7", run.getDirectory());

    assertThat(jobReport.path("size").asInt()).isEqualTo(4);
    assertThat(jobReport.path("groups").findValues("ranks").toString()).isEqualTo("[[0,1,3], [2]]");
    assertThat(jobReport.at("/not_ranks/0/pid").asLong()).isEqualTo(run.getPid());
    JsonNode launcherReport =
        ProcessRun.parseValidatedReport(
            createLaunch()
                .startStallwatch(
                    "report",
                    "--json",
                    "--dir",
                    run.getDirectory().resolve("records"),
                    run.getPid())
                .assertExitCode(0)
                .getStdout());
    assertThat(launcherReport.at("/job/rank").asText()).isEmpty();
    assertThat(launcherReport.path("incidents")).isEmpty();
  }

  @Test
  void includesReportsOfOtherNodes() {
    Path reportDirectory = tempDirectory.resolve("reports");
    String options = "timeout=1s,kill-after=0s,report-dir=" + reportDirectory;
    Path rankProgram = TestEnvironment.getStagedPath("native/ranks");
    Supplier<LaunchBuilder> nodeLaunchFactory =
        () -> createLaunch().setEnv("SLURM_JOB_ID", 7).setEnv("WORLD_SIZE", 3);
    nodeLaunchFactory
        .get()
        .setEnv("RANK", 2)
        .startMonitored(options, rankProgram, "hang", 2)
        .waitUntil(
            "a report with stacks",
            () ->
                reportDirectory.toFile().isDirectory()
                    && List.of(reportDirectory.toFile().list()).stream()
                        .anyMatch(name -> name.endsWith(".json")));
    ProcessRun otherNodeRun =
        nodeLaunchFactory
            .get()
            .startMonitored(
                options,
                "bash",
                "-c",
                "for r in 0 1; do RANK=$r $0 hang 2 & done; wait; exit 1",
                rankProgram);

    assertThat(otherNodeRun.assertExitCode(1).getStderr())
        .contains("root cause (certain): rank 2 did not reach the synchronization point");
  }

  @Test
  void logsCorruptReportAndCountsRankAsMissing() throws IOException {
    ProcessRun run = runFailingJob("other");
    run.listFiles(".rec").forEach(record -> record.toFile().delete());
    for (Path file : run.listFiles(".json")) {
      String text = ProcessRun.readFile(file);
      if (text.contains("\"RANK\": \"2\"")) {
        Files.writeString(file, text.substring(0, 500));
      }
    }
    ProcessRun report =
        createLaunch()
            .startStallwatch("report", "--json", "--job=7", run.getDirectory())
            .assertExitCode(0);

    assertThat(report.getStderr())
        .containsPattern("cannot read \\S+json: it is not a Stallwatch report");
    JsonNode jobReport = ProcessRun.parseJson(report.getStdout()).at("/accounts/0");
    assertThat(JobReports.formatRootCause(jobReport)).isEqualTo("likely dead [2]");
    assertThat(jobReport.path("missing")).hasToString("[2]");
  }

  @Test
  void printsJobReportAfterMpirunExits() {
    ProcessRun run =
        createLaunch()
            .setEnv("OMPI_ALLOW_RUN_AS_ROOT", 1)
            .setEnv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", 1)
            // mpirun listens on every interface, so it runs in a network namespace that has only
            // loopback.
            .addWrapper("unshare", "--map-root-user", "--net")
            .addShellWrapper("ip link set lo up && exec \"$@\"")
            .setEnv("OMPI_MCA_btl", "self,vader")
            .setEnv("OMPI_MCA_pml", "ob1")
            .startMonitored(
                "timeout=1s,kill-idle-after=0s",
                TestEnvironment.findProgram("mpirun"),
                "--oversubscribe",
                "-n",
                3,
                TestEnvironment.getStagedPath("native/mpi-ranks"),
                "hang",
                1);

    assertThat(run.awaitExitCode(LONG_TIMEOUT)).isEqualTo(81);
    assertThat(run.getStderr())
        .containsPattern(
            "root cause \\(certain\\): rank 1 did not reach the synchronization point: .*read_next_batch.*; ranks 0,2 are blocked in MPI_Allreduce");
  }

  @Test
  void reportsAllOfManyStalledRanksAndRetainsRecords() {
    ProcessRun run = startWorkers("timeout=2s,kill-after=2s", 64, "hang");
    assertThat(run.awaitExitCode(LONG_TIMEOUT)).isOne();
    Path recordDirectory = run.getDirectory().resolve("records");
    createLaunch()
        .setEnv("STALLWATCH_DIR", recordDirectory)
        .startMonitored("", TestEnvironment.getStagedPath("native/spin"), 1)
        .assertExitCode(0);
    assertThat(JobReports.loadJobReport(createLaunch(), "7", recordDirectory).path("missing"))
        .isEmpty();

    run.listFiles(".rec").stream()
        .filter(file -> file.startsWith(recordDirectory))
        .forEach(file -> file.toFile().delete());
    JsonNode jobReport = JobReports.loadJobReport(createLaunch(), "7", run.getDirectory());
    assertThat(jobReport.path("missing")).isEmpty();
    assertThat(JobReports.formatRootCause(jobReport)).isEqualTo("certain never-arrived [2]");
  }

  @Test
  void reportsJavaRanksFromRecordsAndExcludesOtherJobs() {
    createRankLaunch(7, 2)
        .startJob("Faults.faultAndContinue", "write_astray", "return")
        .assertExitCode(83);
    List<ProcessRun> stalledRuns =
        IntStream.of(0, 1, 3)
            .mapToObj(
                rank ->
                    createRankLaunch(7, rank)
                        .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS))
            .toList();
    createRankLaunch(8, 0)
        .startJob("Faults.faultAndContinue", "trap_now", "return")
        .assertExitCode(83);
    stalledRuns.forEach(run -> run.assertExitCode(81));

    JsonNode jobReport = JobReports.loadJobReport(createNodeLaunch(), "7");
    assertThat(JobReports.formatRootCause(jobReport)).isEqualTo("likely faulted [2]");
    assertThat(jobReport.path("size").asInt()).isEqualTo(4);
    assertThat(JobReports.listGroups(jobReport))
        .satisfiesExactly(
            group -> assertThat(group).isEqualTo("[0,1,3] own-kernel 0 spin"),
            group -> assertThat(group).startsWith("[2] faulted 0 error 700"));
    assertThat(
            createLaunch()
                .startStallwatch("report", "--job=9", tempDirectory)
                .assertExitCode(1)
                .getStderr())
        .contains("belongs to job 9; valid values for --job: 7, 8, all");
    LaunchBuilder requeuedLaunch =
        createNodeLaunch().setEnv("SLURM_JOB_ID", 7).setEnv("SLURM_RESTART_COUNT", 1);
    assertThat(
            requeuedLaunch
                .startStallwatch("report", "--job=7", "--last")
                .assertExitCode(1)
                .getStderr())
        .contains("belongs to job 7 since its latest restart");
  }

  private LaunchBuilder createRankLaunch(int jobId, int rank) {
    return createNodeLaunch()
        .addAgent(KILL_OPTIONS)
        .setEnv("SLURM_JOB_ID", jobId)
        .setEnv("SLURM_PROCID", rank);
  }
}
