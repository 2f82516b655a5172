package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.junit.jupiter.api.Test;

/**
 * The agent does not change the behavior of a healthy job, and an internal agent error does not
 * stop the job.
 */
class AgentTransparencyIT extends ForkingTest {
  @OnBothJdks
  void preservesOutputAndExitCode(Jdk jdk) {
    ProcessRun unmonitoredRun =
        createLaunch().setJdk(jdk).startJob("HealthyJobs.countOnGpu", 4, 2000).assertExitCode(5);
    ProcessRun monitoredRun =
        createAgentLaunch("")
            .setJdk(jdk)
            .startJob("HealthyJobs.countOnGpu", 4, 2000)
            .assertExitCode(5);

    assertThat(monitoredRun.getStdout())
        .isEqualTo("counted 8000\n")
        .isEqualTo(unmonitoredRun.getStdout());
    assertThat(monitoredRun.getStderr().lines())
        .singleElement()
        .asString()
        .startsWith("stallwatch: monitoring ");
    assertThat(monitoredRun.listFiles(".rec")).isEmpty();
  }

  @Simulated
  @OnBothJdks
  void addsNoThreadToJobThreadGroup(Jdk jdk) {
    assertThat(
            createAgentLaunch("")
                .setJdk(jdk)
                .startJob("HealthyJobs.printThreadCount")
                .assertHealthy()
                .getStdout())
        .isEqualTo("1\ndone\n");
  }

  @Test
  void preservesJCudaExceptionAndClosesCall() {
    ProcessRun unmonitoredRun =
        createLaunch().startJob("HealthyJobs.throwInJcuda", 0).assertExitCode(0);

    assertThat(
            createAgentLaunch("timeout.sync=500ms,probes=jcuda")
                .startJob("HealthyJobs.throwInJcuda", 1500)
                .assertHealthy()
                .getStdout())
        .contains("cuEventSynchronizeNative")
        .isEqualTo(unmonitoredRun.getStdout());
  }

  @OnBothJdks
  void createsNoOutputThreadOrFileWithoutGpuUse(Jdk jdk) {
    ProcessRun runWithDriver =
        createAgentLaunch("").setJdk(jdk).startJob("HealthyJobs.runWithoutGpu");
    ProcessRun runWithoutDriver =
        createAgentLaunch("")
            .setJdk(jdk)
            .setEnv("LD_LIBRARY_PATH", "")
            .startJob("HealthyJobs.runWithoutGpu");

    for (ProcessRun run : List.of(runWithDriver, runWithoutDriver)) {
      assertThat(run.assertExitCode(0).getStdout()).isEqualTo("CustomLogManager\nThread-0\ndone\n");
      assertThat(run.getStderr()).isEmpty();
      assertThat(run.getDirectory().resolve("records")).doesNotExist();
    }
  }

  @Simulated
  @Test
  void holdsNoSocketOrRecordDescriptor() throws IOException {
    ProcessRun run =
        createAgentLaunch("")
            .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS)
            .awaitStdout("ready");

    try (Stream<Path> descriptors = Files.list(Path.of("/proc/" + run.getPid() + "/fd"))) {
      assertThat(
              descriptors.map(
                  link -> ProcessRun.callUnchecked(() -> Files.readSymbolicLink(link)).toString()))
          .isNotEmpty()
          .noneMatch(target -> target.contains("socket:") || target.endsWith(".rec"));
    }
  }

  @Simulated
  @Test
  void packagesOnlyStallwatchEntriesInJar() throws IOException {
    try (ZipFile jar = new ZipFile(TestEnvironment.AGENT_JAR.toFile())) {
      assertThat(jar.stream().filter(entry -> !entry.isDirectory()).map(ZipEntry::getName))
          .contains("io/stallwatch/Premain.class")
          .allMatch(
              name ->
                  name.startsWith("io/stallwatch/")
                      || name.startsWith("META-INF/stallwatch/")
                      || name.equals("META-INF/MANIFEST.MF"))
          .noneMatch(name -> name.contains("libcuda"));
    }
  }

  @Simulated
  @OnBothJdks
  void preservesJdkToolBehavior(Jdk jdk) throws IOException {
    Path source = Files.writeString(tempDirectory.resolve("Hello.java"), "class Hello {}");
    String options =
        "-javaagent:" + TestEnvironment.AGENT_JAR + " --enable-native-access=ALL-UNNAMED";
    ProcessRun javac =
        createLaunch()
            .setEnv("JAVA_TOOL_OPTIONS", options)
            .startCommand(jdk.getHome().resolve("bin/javac"), source)
            .assertExitCode(0);

    assertThat(javac.getStderr().lines())
        .containsExactly("Picked up JAVA_TOOL_OPTIONS: " + options);
    assertThat(tempDirectory.resolve("Hello.class")).exists();
  }

  @OnBothJdks
  void loadsDuplicateAgentOnceWithLastOptions(Jdk jdk) {
    ProcessRun run =
        createAgentLaunch("timeout=1h,kill-after=0s")
            .addAgent("timeout=2s")
            .setJdk(jdk)
            .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.getStderr())
        .containsOnlyOnce("stallwatch: monitoring")
        .containsOnlyOnce("stallwatch: stall");
    assertThat(run.readSummary().counters().callCounts()).containsEntry("cuLaunchKernel", 1L);
    createAgentLaunch("")
        .addAgent("")
        .setJdk(jdk)
        .startJob("Bindings.runWithJcudaDriver", SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }

  @Simulated
  @Test
  void logsOneLineAndContinuesOnUnsupportedJvm() throws IOException {
    Path source =
        Files.writeString(
            tempDirectory.resolve("Old.java"),
            "class Old { public static void main(String[] a) { System.exit(7); } }");
    createLaunch()
        .startCommand(Jdk.JDK_17.getHome().resolve("bin/javac"), "--release", 8, source)
        .assertExitCode(0);
    ProcessRun run =
        createLaunch()
            .startCommand(
                Jdk.JDK_8.getJavaPath(),
                "-javaagent:" + TestEnvironment.AGENT_JAR,
                "-cp",
                tempDirectory,
                "Old")
            .assertExitCode(7);

    assertThat(run.getStderr().lines())
        .singleElement()
        .asString()
        .startsWith("stallwatch: not monitoring this job")
        .endsWith("use Java 17 or later");
  }

  @Simulated
  @Test
  void exitsBeforeMainOnUnknownOption() {
    ProcessRun run =
        createAgentLaunch("timeuot=5s").startJob("HealthyJobs.runWithoutGpu").assertExitCode(2);

    assertThat(run.getStderr())
        .isEqualTo("stallwatch: unknown option \"timeuot\"; did you mean timeout?\n");
    assertThat(run.getStdout()).isEmpty();
  }

  @Simulated
  @Test
  void mergesOptionsFromFlagEnvironmentAndFile() throws IOException {
    Path config =
        Files.writeString(
            tempDirectory.resolve("site.properties"),
            "timeout = 1h\r\nkill-after = 1h\r\n\r\nprobes = driver\r\n");
    ProcessRun run =
        createAgentLaunch("timeout=1s")
            .setEnv("STALLWATCH_CONFIG", config)
            .setEnv("STALLWATCH_TIMEOUT", "2h")
            .setEnv("STALLWATCH_KILL_AFTER", "0s")
            .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS);

    assertThat(run.assertExitCode(81).getStderr())
        .contains("(timeout=1s, kill-after=0s, on-fatal=exit, probes=driver)");
  }

  @Simulated
  @Test
  void createsPrivateRecordDirectoryAndRejectsSymlink() throws IOException {
    ProcessRun firstRun =
        createAgentLaunch("")
            .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS)
            .awaitStdout("ready");
    Path userDirectory = firstRun.listFiles(".rec").get(0).getParent();
    assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(userDirectory)))
        .isEqualTo("rwx------");

    Path linkTarget = Files.createDirectory(tempDirectory.resolve("elsewhere"));
    Files.createSymbolicLink(tempDirectory.resolve(userDirectory.getFileName()), linkTarget);
    ProcessRun secondRun =
        createAgentLaunch(KILL_OPTIONS + ",dir=" + tempDirectory)
            .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(secondRun.getStderr()).contains("no flight record in", "(it is a symbolic link)");
    assertThatReport(secondRun, "stall").hasCandidate("spin");
    assertThat(linkTarget).isEmptyDirectory();
  }

  @Simulated
  @Test
  void retainsOnlyNewestRecordsOfKilledJobs() throws IOException {
    ProcessRun killedRun =
        createAgentLaunch("dir=" + tempDirectory)
            .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS)
            .awaitStdout("ready");
    ProcessRun liveRun =
        createAgentLaunch("dir=" + tempDirectory)
            .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS)
            .awaitStdout("ready");
    killedRun.sendSignal("KILL").assertExitCode(137);
    Path record = killedRun.awaitRecordPath();
    for (int i = 0; i < 12; i++) {
      Files.copy(record, record.resolveSibling("stallwatch-copy-" + i + ".rec"));
    }
    createAgentLaunch("dir=" + tempDirectory)
        .startJob("HealthyJobs.runWithoutGpu")
        .assertExitCode(0);

    assertThat(record.getParent().toFile().list()).hasSize(8 + 1);
    assertThat(liveRun.awaitRecordPath()).exists();
    assertThat(record).doesNotExist();
  }

  @Simulated
  @Test
  void disablesMonitoringIfThreadCreationFails() {
    // The simulated driver starts threads only for a kernel launch.
    ProcessRun run = createAgentLaunch("").startJob("HealthyJobs.runWithoutThreadCreation");

    assertThat(run.awaitExitCode(Duration.ofSeconds(30))).isZero();
    assertThat(run.getStdout()).contains("counted 0");
    assertThat(run.getStderr())
        .containsOnlyOnce("stallwatch: not monitoring this job: cannot create a thread");
  }
}
