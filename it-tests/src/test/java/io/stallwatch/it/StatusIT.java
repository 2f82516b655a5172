package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;

/**
 * Tests what the commands report about a node's processes, and about records that they cannot read.
 */
@Simulated
class StatusIT extends NodeTest {
  private StatusJson readStatus() {
    return StatusJson.readStatus(createNodeLaunch());
  }

  private String readJobState(String jobId) {
    return readStatus().findByJobId(jobId).path("state").asText();
  }

  @Test
  void showsCauseKernelAndScriptOfStall() {
    ProcessRun controlJob = startHealthyJob(createRankLaunch(4700, 0));
    ProcessRun job = startStalledJob(createRankLaunch(4711, 2), RELAX_SYMBOL);

    String table = getStatus();
    assertThat(table)
        .containsPattern(
            "stalled +\\S+ +4711 +2 +"
                + job.getPid()
                + " +train.py +51515151 +(now|\\d+ s ago) +.* for \\d+ s")
        .containsPattern("running +\\S+ +4700 +0 +" + controlJob.getPid())
        .containsPattern("\njob 4711 of \\S+, rank 2: stalled for \\d+ s\n  likely cause: \\w")
        .containsPattern("kernel: solver::relax\n")
        .doesNotContain("_ZN6", "job 4700");
    JsonNode processes = readStatus().document().path("processes");
    String causeText = processes.at("/0/trouble/cause/text").asText();
    assertThat(table).contains("likely cause: " + causeText);
    assertThat(processes.findValuesAsText("state")).containsExactly("stalled", "running");
    assertThat(processes.at("/0/incidents/0/kind").asText()).isEqualTo("stall");
    assertThat(processes.at("/0/trouble/cause/id").asText()).isEqualTo("kernel-running");
    assertThat(processes.at("/0/last_kernel").asText()).isEqualTo("solver::relax");
    assertThat(processes.at("/1/trouble").isNull()).isTrue();
    assertThat(
            HttpTestClient.fetchBody(HttpTestClient.awaitServerUrl(startCollector(0)) + "metrics")
                .lines()
                .filter(line -> line.startsWith("stallwatch_process_cause")))
        .singleElement()
        .asString()
        .contains("hpc_job=\"4711\"", "cause=\"kernel-running\",why=\"" + causeText);

    ProcessRun watchRun =
        createNodeLaunch().startStallwatch("status", "--watch").awaitStdout("stalled");
    job.sendSignal("KILL");
    watchRun.awaitStdout("vanished");
  }

  @Test
  void showsHostHangCauseAndPassesLivenessProbe() {
    ProcessRun job =
        createRankLaunch(1, 0)
            .startMonitored(
                "timeout=400ms", TestEnvironment.getStagedPath("native/host_phases"), "hang");
    job.waitUntil(
        "the incident report", SlurmCluster.LONG_TIMEOUT, () -> job.getStderr().contains("next: "));
    JsonNode cause = job.readReport("idle").path("cause");
    JsonNode process = readStatus().findByPid(job.getPid());
    assertThat(process.path("state").asText()).isEqualTo("idle");
    assertThat(process.at("/trouble/cause")).isEqualTo(cause);

    assertThat(getStatus())
        .contains(
            "host hang for",
            "likely cause: " + cause.path("text").asText(),
            "to do: " + cause.path("advice").asText())
        .doesNotContain("host_phases.c");
    assertThat(
            HttpTestClient.fetchBody(HttpTestClient.awaitServerUrl(startCollector(0)) + "metrics"))
        .contains("state=\"idle\",} 1.0", "cause=\"" + cause.path("id").asText());
    assertThat(createNodeLaunch().startStallwatch("check").assertExitCode(1).getStdout())
        .contains(cause.path("text").asText());
    createNodeLaunch().startStallwatch("check", "--pid=" + job.getPid()).assertExitCode(0);
  }

  @Test
  void showsRunningKernelInsteadOfLastQueued() {
    createRankLaunch(1, 0)
        .addAgent("timeout=1s")
        .startJob("Stalls.runSolver", "solver", LONG_KERNEL_MILLIS)
        .awaitStderr("next: ");
    ProcessRun persistentKernelJob =
        createRankLaunch(2, 0)
            .addAgent("")
            .startJob("HealthyJobs.runPersistentKernel", LONG_KERNEL_MILLIS);
    startStalledJob(createRankLaunch(3, 0), "ncclDevKernel_AllReduce");

    persistentKernelJob.waitUntil(
        "the kernel name in the status",
        SlurmCluster.LONG_TIMEOUT,
        () -> readStatus().findByJobId(2).path("running_kernel").asText().equals("spin"));

    StatusJson json = readStatus();
    assertThat(json.findByJobId(1).at("/trouble/kernels")).hasToString("[\"solver::relax\"]");
    assertThat(json.findByJobId(1).at("/trouble/running").asBoolean()).isTrue();
    assertThat(json.findByJobId(2).path("state").asText()).isEqualTo("running");
    assertThat(json.findByJobId(3).at("/trouble/cause/id").asText()).isEqualTo("peer-wait");
    assertThat(getStatus())
        .contains(
            "running spin for ",
            "  kernel: solver::relax\n",
            "rank 0: waiting for a peer",
            "job report: stallwatch report")
        .doesNotContain("finish", "prepare");
    assertThat(
            HttpTestClient.fetchBody(HttpTestClient.awaitServerUrl(startCollector(0)) + "metrics"))
        .containsPattern("hpc_job=\"1\".*cause=\"kernel-running\".*kernel=\"solver::relax\"")
        .containsPattern("hpc_job=\"3\".*cause=\"peer-wait\"");
  }

  @Test
  void showsCrashSignalAndLibrary() {
    createRankLaunch(1, 0)
        .setEnv("SIM_CRASH", "cuCtxSynchronize")
        .startMonitored("", TestEnvironment.getStagedPath("native/spin"), 1)
        .assertExitCode(139);

    assertThat(readStatus().findByJobId(1).at("/trouble/cause/id").asText()).isEqualTo("crash");
    assertThat(getStatus())
        .contains("crashed (139)", "SIGSEGV in libcuda.so.1")
        .doesNotContain("/libcuda");
  }

  @Test
  void showsSlurmSuspensionAsHealthy() throws IOException {
    SlurmCluster slurm =
        new SlurmCluster(tempDirectory, tempDirectory.resolve("node"), this::createNodeLaunch);
    try {
      String command =
          "stallwatch run --timeout=10m -- "
              + TestEnvironment.getStagedPath("native/spin")
              + " "
              + LONG_KERNEL_MILLIS;
      String jobId =
          slurm.runCommand("sbatch", "--parsable", "--chdir=" + tempDirectory, "--wrap=" + command);
      slurm.waitUntil("the running state", () -> readJobState(jobId).equals("running"));

      slurm.runCommand("scontrol", "suspend", jobId);
      slurm.waitUntil("the suspended state", () -> readJobState(jobId).equals("suspended"));
      assertThat(getStatus()).containsPattern("\nsuspended .* suspended for \\d+ s\n$");
      createNodeLaunch().startStallwatch("check").assertExitCode(0);
      slurm.runCommand("scontrol", "resume", jobId);
      slurm.waitUntil("the running state", () -> readJobState(jobId).equals("running"));
    } finally {
      slurm.cancelAllJobs();
    }
  }

  @Test
  void reportsInvalidRecordDirectory() {
    Path missingDirectory =
        startHealthyJob(createNodeLaunch()).getDirectory().resolveSibling("nodes");

    StatusJson missingDirectoryStatus =
        StatusJson.readStatus(createLaunch().setEnv("STALLWATCH_DIR", missingDirectory));
    assertThat(missingDirectoryStatus.getSkippedCount("no_folder")).isOne();
    assertThat(getStatus("--dir=" + missingDirectory))
        .contains("Warning: directory " + missingDirectory + " does not exist");
    assertThat(getStatus("--dir=" + tempDirectory))
        .isEqualTo("No monitored processes in " + tempDirectory + ".\n");
    assertThat(getStatus("--dir=" + tempDirectory.resolve("node/stallwatch-0")))
        .contains("set --dir to its parent directory");
    assertThat(getStatus()).contains("running").doesNotContain("Warning:");
  }

  @Test
  void printsCommandsThatWorkForRootOnOtherUsersJob() throws IOException {
    Namespaces.requireRoot();
    startStalledJob(createRankLaunch(7, 0), "ncclDevKernel_AllReduce");
    startStalledJob(createRankLaunch(7, 1), RELAX_SYMBOL);
    Path otherUserDirectory =
        Files.move(
            tempDirectory.resolve("node/stallwatch-0"),
            tempDirectory.resolve("node/stallwatch-65534"));
    createLaunch().startCommand("chown", "-R", 65534, otherUserDirectory).assertExitCode(0);

    List<String> commands =
        getStatus()
            .lines()
            .filter(line -> line.matches("  (report|job report): .*"))
            .map(line -> line.split(": ", 2)[1])
            .toList();
    assertThat(commands).hasSize(3);
    for (String command : commands) {
      ProcessRun run =
          createLaunch()
              .setEnv("PATH", TestEnvironment.INSTALL_DIRECTORY + "/bin:" + System.getenv("PATH"))
              .startCommand("sh", "-c", command);
      assertThat(run.assertExitCode(0).getStdout()).containsPattern("relax|AllReduce");
    }
  }

  private LaunchBuilder createUnprivilegedLaunch() {
    return Namespaces.restrictCapabilities(createNodeLaunch(), "-dac_override");
  }

  @Test
  void reportsUnreadableRecordsOfOtherUser() throws IOException {
    Namespaces.requireRoot();
    Path otherUserDirectory =
        Files.createDirectories(tempDirectory.resolve("node/stallwatch-65534"));
    Files.setAttribute(
        Files.setAttribute(otherUserDirectory, "unix:uid", 65534), "unix:mode", 0700);
    String expectedMessage = "o permission to read the records in 1 directory: run as root";

    assertThat(createUnprivilegedLaunch().startStallwatch("status").assertExitCode(0).getStdout())
        .contains(expectedMessage);
    assertThat(createUnprivilegedLaunch().startStallwatch("check").assertExitCode(3).getStdout())
        .contains(expectedMessage);
    String server =
        HttpTestClient.awaitServerUrl(
            createUnprivilegedLaunch()
                .startStallwatch("serve", "--listen=:0")
                .awaitStderr(expectedMessage));
    assertThat(HttpTestClient.fetchBody(server))
        .contains(expectedMessage)
        .doesNotContain("No monitored jobs", "No unhealthy jobs");
    assertThat(HttpTestClient.fetchBody(server + "metrics"))
        .contains("reason=\"no_permission\",} 1.0");
    assertThat(StatusJson.readStatus(createUnprivilegedLaunch()).getSkippedCount("no_permission"))
        .isOne();
    assertThat(readStatus().document().path("skipped")).isEmpty();
  }
}
