package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.stallwatch.record.Layout.HeaderFields;
import io.stallwatch.record.Layout.RecordFields;
import io.stallwatch.record.Struct;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Root runs the commands on a node where other users own processes, records and directories. */
@Simulated
class MultiUserIT extends ForkingTest {
  private static final int NOBODY_UID = 65534;

  private Path recordRoot;

  @BeforeEach
  void createSharedDirectories() throws IOException {
    Namespaces.requireRoot();
    Files.setAttribute(tempDirectory, "unix:mode", 0755);
    recordRoot = createSharedDirectory("node");
  }

  private Path createSharedDirectory(String name) throws IOException {
    return Files.setAttribute(
        Files.createDirectory(tempDirectory.resolve(name)), "unix:mode", 01777);
  }

  private static Path changeOwnerToNobody(Path path) throws IOException {
    return Files.setAttribute(path, "unix:uid", NOBODY_UID, LinkOption.NOFOLLOW_LINKS);
  }

  private static ProcessRun startStalledJob(LaunchBuilder launch) {
    return launch
        .startMonitored("timeout=1s", TestEnvironment.getStagedPath("native/spin"), 120_000)
        .awaitStderr("next: ");
  }

  /** Copies the installation and a job, because other users may have no access to the checkout. */
  private ProcessRun startJobAsNobody() throws IOException {
    Path copyDirectory = createSharedDirectory("copy");
    createLaunch()
        .startCommand(
            "cp",
            "-rL",
            TestEnvironment.INSTALL_DIRECTORY,
            TestEnvironment.getStagedPath("sim"),
            TestEnvironment.getStagedPath("native/spin"),
            TestEnvironment.getStagedPath("kernels.ptx"),
            copyDirectory)
        .assertExitCode(0);
    return createNodeLaunch()
        .setEnv("LD_LIBRARY_PATH", copyDirectory.resolve("sim"))
        .setEnv("KERNELS_PTX", copyDirectory.resolve("kernels.ptx"))
        .setEnv("JAVA_HOME", Jdk.JDK_17.getHome())
        .addWrapper("setpriv", "--reuid=" + NOBODY_UID, "--regid=" + NOBODY_UID, "--clear-groups")
        .addWrapper(
            copyDirectory + "/install/bin/stallwatch",
            "run",
            "--timeout=1s",
            "--report-dir=" + copyDirectory)
        .startCommand(copyDirectory.resolve("spin"), 120_000)
        .awaitStderr("next: ");
  }

  private LaunchBuilder useCopiedInstallation() {
    return createNodeLaunch()
        .setEnv("JAVA_HOME", Jdk.JDK_17.getHome())
        .addWrapper(tempDirectory + "/copy/install/bin/stallwatch");
  }

  /** Creates a cuda-gdb that appends its uid and $SECRET to tools/log. Returns a PATH with it. */
  private String createLoggingDebugger() throws IOException {
    Path toolDirectory = createSharedDirectory("tools");
    String script =
        "#!/bin/sh\necho \"uid $(id -u)$SECRET\" >>" + toolDirectory.resolve("log") + "\n";
    Files.setAttribute(
        Files.writeString(toolDirectory.resolve("cuda-gdb"), script), "unix:mode", 0755);
    return toolDirectory + ":" + System.getenv("PATH");
  }

  /** Copies the record of {@code job} with the pid of {@code target}, for the caller to lock. */
  private static FileChannel forgeRecord(
      ProcessRun job, ProcessRun target, Path path, boolean clearStartTime) throws IOException {
    ByteBuffer bytes = ByteBuffer.wrap(Files.readAllBytes(job.awaitRecordPath()));
    Struct header = new Struct(bytes).getStruct(RecordFields.HEADER);
    header.putLong(HeaderFields.PID, target.getPid());
    if (clearStartTime) {
      header.putLong(HeaderFields.START_TICKS, 0);
    }
    return FileChannel.open(Files.write(path, bytes.array()), StandardOpenOption.WRITE);
  }

  private void assertRecordIsNotMatched(ProcessRun target, Path record) throws IOException {
    createNodeLaunch().startStallwatch("check", "--pid=" + target.getPid()).assertExitCode(0);
    createNodeLaunch()
        .setEnv("PATH", createLoggingDebugger())
        .startStallwatch("inspect", target.getPid())
        .assertExitCode(1);
    assertThat(tempDirectory.resolve("tools/log")).doesNotExist();
    assertThat(
            createNodeLaunch()
                .startStallwatch("report", "--json", record)
                .assertExitCode(0)
                .getStdout())
        .contains("thread states and libraries: the process has exited");
  }

  @Test
  void rejectsRecordOfDifferentOwner() throws IOException {
    ProcessRun job = startStalledJob(createLaunch());
    ProcessRun target = createLaunch().startCommand("sleep", 120);
    Path directory =
        changeOwnerToNobody(Files.createDirectory(recordRoot.resolve("stallwatch-" + NOBODY_UID)));
    Path record = directory.resolve("forged.rec");
    try (FileChannel channel = forgeRecord(job, target, record, true)) {
      channel.lock();
      changeOwnerToNobody(record);
      assertRecordIsNotMatched(target, record);
    }
  }

  @Test
  void rejectsRecordWithDifferentStartTime() throws IOException {
    ProcessRun job = startStalledJob(createLaunch());
    ProcessRun target = createLaunch().startCommand("sleep", 120);
    Path record = Files.createDirectory(recordRoot.resolve("stallwatch-0")).resolve("stale.rec");
    try (FileChannel channel = forgeRecord(job, target, record, false)) {
      channel.lock();
      assertRecordIsNotMatched(target, record);
    }
  }

  @Test
  void runsDebuggerAsProcessOwner() throws IOException {
    ProcessRun job = startJobAsNobody();

    useCopiedInstallation()
        .setEnv("PATH", createLoggingDebugger())
        .setEnv("SECRET", "-of-root")
        .startCommand("inspect", job.getPid())
        .assertExitCode(1);
    assertThat(tempDirectory.resolve("tools/log")).hasContent("uid " + NOBODY_UID);
  }

  @Test
  void capturesStacksAsProcessOwner() throws IOException {
    ProcessRun job = startJobAsNobody();

    ProcessRun report =
        useCopiedInstallation().startCommand("report", "--json", job.getPid()).assertExitCode(0);
    assertThat(report.getStderr()).isEmpty();
    assertThat(ProcessRun.parseValidatedReport(report.getStdout()).toString())
        .doesNotContain("the process belongs to another user");
  }

  @Test
  void separatesJobsOfDifferentOwners() throws IOException {
    Path reportDirectory = createSharedDirectory("reports");
    for (int rank = 0; rank < 2; rank++) {
      ProcessRun job =
          startStalledJob(
              createLaunch()
                  .setEnv("SLURM_JOB_ID", 7)
                  .setEnv("SLURM_STEP_ID", 0)
                  .setEnv("SLURM_STEP_NUM_TASKS", 2)
                  .setEnv("SLURM_PROCID", rank));
      Files.copy(job.awaitRecordPath(), reportDirectory.resolve(rank + ".rec"));
    }
    JobReports.loadJobReport(createLaunch(), "7", reportDirectory);
    changeOwnerToNobody(reportDirectory.resolve("1.rec"));

    JsonNode jobReports =
        ProcessRun.parseJson(
            createLaunch()
                .startStallwatch("report", "--json", "--job=7", reportDirectory)
                .assertExitCode(0)
                .getStdout());
    assertThat(jobReports.findValuesAsText("owner")).containsExactly("nobody", "root");
    assertThat(jobReports.findValues("missing")).map(String::valueOf).containsExactly("[0]", "[1]");
    ProcessRun lastReportRun =
        createLaunch()
            .startStallwatch("report", "--json", "--job=7", "--last", reportDirectory)
            .assertExitCode(0);
    assertThat(ProcessRun.parseJson(lastReportRun.getStdout()).findValuesAsText("owner"))
        .containsExactly("root");
  }

  @Test
  void monitorsUserWhoseDirectoryNameIsTaken() throws IOException {
    Path occupiedDirectory =
        changeOwnerToNobody(Files.createDirectory(recordRoot.resolve("stallwatch-0")));
    changeOwnerToNobody(Files.createDirectory(recordRoot.resolve("stallwatch-0.AAAAAA")));
    List<ProcessRun> jobs =
        List.of(
            startStalledJob(createNodeLaunch().setEnv("SLURM_JOB_ID", 7)),
            startStalledJob(createNodeLaunch()));

    createNodeLaunch().startStallwatch("check", "--pid=" + jobs.get(0).getPid()).assertExitCode(1);
    createNodeLaunch().startStallwatch("report", "--job=7").assertExitCode(0);
    assertThat(jobs.get(1).awaitRecordPath()).hasParent(jobs.get(0).awaitRecordPath().getParent());
    assertThat(occupiedDirectory).isEmptyDirectory();
  }

  @Test
  void monitorsUserWhoseCacheDirectoryNamesAreTaken() throws IOException {
    changeOwnerToNobody(Files.createDirectory(recordRoot.resolve(".stallwatch-kit-0")));
    // In this test, every candidate directory for the cache is recordRoot.
    ProcessRun job =
        Namespaces.applyMounts(createNodeLaunch(), "mount --bind " + recordRoot + " /var/tmp")
            .addWrapper(
                Jdk.JDK_17.getJavaPath(),
                "-Djava.io.tmpdir=" + recordRoot,
                "-Duser.home=" + recordRoot)
            .addWrapper(
                "-jar", TestEnvironment.INSTALL_DIRECTORY + "/lib/stallwatch.jar", "run", "--")
            .startCommand(TestEnvironment.getStagedPath("native/spin"), SHORT_KERNEL_MILLIS);

    assertThat(job.assertExitCode(0).getStderr()).contains("stallwatch: monitoring");
  }

  @Test
  void prunesRecordsInAlternateDirectory() throws IOException {
    Path alternateDirectory = Files.createDirectory(recordRoot.resolve("stallwatch-0.AAAAAA"));
    Path expiredRecord = Files.createFile(alternateDirectory.resolve("expired.rec"));
    assertThat(expiredRecord.toFile().setLastModified(1000)).isTrue();

    createNodeLaunch().startMonitored("", "true").assertExitCode(0);
    assertThat(expiredRecord).doesNotExist();
  }

  private ProcessRun exportTextfile(Path file) {
    return createNodeLaunch()
        .startStallwatch("serve", "--listen=127.0.0.1:0", "--textfile=" + file);
  }

  @Test
  void rejectsTextfileSymlinkOwnedByOtherUser() throws IOException {
    Path target = Files.createDirectory(tempDirectory.resolve("target"));
    Path exporterHome =
        changeOwnerToNobody(Files.createDirectory(tempDirectory.resolve("exporter")));
    Path link =
        changeOwnerToNobody(Files.createSymbolicLink(exporterHome.resolve("textfile"), target));

    ProcessRun server = exportTextfile(link.resolve("stallwatch.prom"));
    server.waitUntil(
        "the first textfile write",
        () ->
            server.getStderr().contains("--textfile")
                || Files.exists(link.resolve("stallwatch.prom")));
    assertThat(target).isEmptyDirectory();
    assertThat(server.getStderr()).contains("link that another user controls");
  }

  @Test
  void followsTextfileSymlinkOwnedByRoot() throws IOException {
    Path target = Files.createDirectory(tempDirectory.resolve("target"));
    Path link =
        Files.createSymbolicLink(tempDirectory.resolve("textfile"), Path.of("node/../target"));

    exportTextfile(link.resolve("stallwatch.prom"))
        .waitUntil(
            "the textfile in the link target",
            () -> Files.exists(target.resolve("stallwatch.prom")));
  }
}
