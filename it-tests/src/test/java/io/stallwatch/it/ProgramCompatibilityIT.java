package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Programs that run without {@code stallwatch run} also run under it, and are monitored where
 * possible.
 */
@Simulated
class ProgramCompatibilityIT extends ForkingTest {
  private static final Duration LONG_TIMEOUT = Duration.ofMinutes(2);
  private static final String LAUNCH_METHOD = "io.stallwatch.jobs.Gpu.launchKernel";
  private static final String SHORT_TIMEOUT_OPTIONS = "timeout=1s,kill-after=0s";

  /** Returns a command line that runs {@code command} as the child of a shell script. */
  private static Object[] wrapInScript(Object... command) {
    return Stream.concat(Stream.of("sh", "-c", "\"$@\"; exit $?", "sh"), Stream.of(command))
        .toArray();
  }

  private static Object[] buildJavaCommand(Object java, Object... flagsAndJob) {
    return Stream.concat(
            Stream.of(java, "-cp", TestEnvironment.STAGE_DIRECTORY + "/jobs/*"),
            Stream.of(flagsAndJob))
        .toArray();
  }

  private Path createRuntimeImage(String modules) {
    Path runtime = tempDirectory.resolve("runtime");
    ProcessRun jlink =
        createLaunch()
            .startCommand(
                Jdk.JDK_17.getHome().resolve("bin/jlink"),
                "-J-XX:TieredStopAtLevel=1",
                "--no-header-files",
                "--add-modules=" + modules,
                "--output=" + runtime);
    assertThat(jlink.awaitExitCode(LONG_TIMEOUT)).as("%s", jlink).isZero();
    return runtime.resolve("bin/java");
  }

  @Test
  void monitorsJavaBaseOnlyRuntimeWithoutAgent() {
    Path java = createRuntimeImage("java.base");
    String mainClass = "io.stallwatch.jobs.Main";

    createLaunch()
        .startMonitored(
            "", buildJavaCommand(java, mainClass, "Bindings.runWithJni", SHORT_KERNEL_MILLIS))
        .assertHealthy();
    ProcessRun stallRun =
        createLaunch()
            .startMonitored(
                SHORT_TIMEOUT_OPTIONS,
                buildJavaCommand(java, mainClass, "Bindings.runWithJni", STALL_KERNEL_MILLIS));
    assertThat(stallRun.assertExitCode(81).readReport("stall").at("/suspects/0/kernel").asText())
        .isEqualTo("spin");
  }

  @Test
  void loadsAgentWithoutJavaInstrumentModule() {
    Object[] job =
        buildJavaCommand(
            Jdk.JDK_17.getJavaPath(),
            "--limit-modules=java.management,java.logging",
            "io.stallwatch.jobs.Main",
            "Bindings.runWithJcudaDriver",
            STALL_KERNEL_MILLIS);

    ProcessRun run = createLaunch().startMonitored(SHORT_TIMEOUT_OPTIONS, job).assertExitCode(81);

    assertThatReport(run, "stall").hasLaunchSite(LAUNCH_METHOD);
  }

  @Test
  void monitorsJava8WithoutAgent() throws IOException {
    Files.writeString(
        tempDirectory.resolve("Old.java"),
        """
        package io.stallwatch.jobs;
        class Bindings {
          static native int runLinkedKernel(String ptx, long millis, boolean lookUp);
          public static void main(String[] words) {
            System.loadLibrary("linked");
            runLinkedKernel("spin", Long.parseLong(words[0]), false);
          }
        }
        """);
    createLaunch()
        .startCommand(
            Jdk.JDK_8.getHome().resolve("bin/javac"),
            "-d",
            tempDirectory,
            tempDirectory.resolve("Old.java"))
        .assertExitCode(0);
    String java = Jdk.JDK_8.getJavaPath();
    String mainClass = "io.stallwatch.jobs.Bindings";

    createLaunch()
        .startMonitored("", java, "-cp", tempDirectory, mainClass, SHORT_KERNEL_MILLIS)
        .assertHealthy();
    ProcessRun stallRun =
        createLaunch()
            .startMonitored(
                SHORT_TIMEOUT_OPTIONS, java, "-cp", tempDirectory, mainClass, STALL_KERNEL_MILLIS)
            .assertExitCode(81);
    assertThatReport(stallRun, "stall").hasLaunchDimensions("spin");
  }

  /** Runs {@code script} with java as $0 and the job class path as $1, until it exits with 81. */
  private ProcessRun runClassArchiveScript(Jdk jdk, String script) {
    ProcessRun run =
        createLaunch()
            .startMonitored(
                SHORT_TIMEOUT_OPTIONS,
                "sh",
                "-fec",
                script,
                jdk.getJavaPath(),
                TestEnvironment.STAGE_DIRECTORY + "/jobs/*");
    assertThat(run.awaitExitCode(LONG_TIMEOUT)).as("%s", run).isEqualTo(81);
    return run;
  }

  private static final String JOB_ARGUMENTS =
      " -cp $1 io.stallwatch.jobs.Main Bindings.runWithJcudaDriver ";

  @OnBothJdks
  void supportsCreatingAndUsingClassArchive(Jdk jdk) {
    String script =
        "echo java/lang/Object >list; $0 -Xshare:dump -XX:SharedClassListFile=list -XX:SharedArchiveFile=base.jsa;"
            + ("$0 -XX:ArchiveClassesAtExit=top.jsa" + JOB_ARGUMENTS + "1;")
            + "if grep -q io/stallwatch/agent top.jsa; then exit 1; fi;"
            + ("$0 -Xshare:on -XX:SharedArchiveFile=top.jsa" + JOB_ARGUMENTS + STALL_KERNEL_MILLIS);

    assertThatReport(runClassArchiveScript(jdk, script), "stall").hasLaunchSite(LAUNCH_METHOD);
  }

  @Test
  void supportsAotCacheCreatedWithoutAgent() {
    String script =
        ("LD_PRELOAD= $0 -XX:AOTCacheOutput=job.aot" + JOB_ARGUMENTS + "1;")
            + ("$0 -XX:AOTMode=on -XX:AOTCache=job.aot" + JOB_ARGUMENTS + STALL_KERNEL_MILLIS);

    assertThatReport(runClassArchiveScript(Jdk.JDK_25, script), "stall")
        .hasStackFrames("io.stallwatch.jobs.Bindings.runWithJcudaDriver");
  }

  @Test
  void loadsAgentOnceIfJavaagentFlagIsAlsoSet() {
    LaunchBuilder launch = createLaunch().addAgent("timeout=1s");
    ProcessRun run =
        launch.startMonitored(
            "timeout=1h,kill-after=0s",
            launch.buildJobCommand("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS).toArray());

    assertThat(run.assertExitCode(81).getStderr()).containsOnlyOnce("stallwatch: monitoring");
    assertThatReport(run, "stall").hasLaunchSite(LAUNCH_METHOD);
  }

  @ParameterizedTest
  @ValueSource(strings = {"address", "thread", "undefined"})
  void monitorsSanitizerBuild(String sanitizer) {
    Path program = TestEnvironment.getStagedPath("builds/" + sanitizer);
    // The simulated driver frees no handle, and TSan cannot start with high-entropy address
    // randomization.
    String setupScript = "ASAN_OPTIONS=detect_leaks=0 exec setarch -R \"$@\"";

    ProcessRun healthyRun =
        createLaunch()
            .addShellWrapper(setupScript)
            .startMonitored("", program, SHORT_KERNEL_MILLIS)
            .assertHealthy();
    ProcessRun stallRun =
        createLaunch()
            .addShellWrapper(setupScript)
            .startMonitored(SHORT_TIMEOUT_OPTIONS, wrapInScript(program, STALL_KERNEL_MILLIS))
            .assertExitCode(81);

    assertThat(healthyRun.getStderr()).hasLineCount(1);
    assertThatReport(stallRun, "stall").hasLaunchDimensions("spin");
    assertThat(stallRun.getStderr()).doesNotContain("Sanitizer");
  }

  @Test
  void runsMuslProgramAndMonitorsItsChild() {
    Path musl = TestEnvironment.getStagedPath("builds/musl");
    ProcessRun muslRun = createLaunch().startMonitored("", musl).assertExitCode(3);

    assertThat(muslRun.getStdout() + muslRun.getStderr()).isEqualTo("errno 0\n");
    createLaunch()
        .startMonitored(
            SHORT_TIMEOUT_OPTIONS,
            wrapInScript(musl, TestEnvironment.getStagedPath("native/spin"), STALL_KERNEL_MILLIS))
        .assertExitCode(81);
  }

  @Test
  void reportsStallUnderAddressSpaceLimit() {
    ProcessRun run =
        createLaunch()
            .addShellWrapper("ulimit -v 2000000; exec \"$@\"")
            .startMonitored(
                SHORT_TIMEOUT_OPTIONS,
                TestEnvironment.getStagedPath("native/spin"),
                STALL_KERNEL_MILLIS);

    assertThat(run.assertExitCode(81).readReport("stall").at("/suspects/0/kernel").asText())
        .isEqualTo("spin");
  }

  @ParameterizedTest
  @ValueSource(strings = {"ulimit -v 100000", "JAVA_HOME=/nowhere"})
  void runsCommandUnmonitoredIfJvmCannotStart(String setupCommand) {
    ProcessRun run =
        createLaunch()
            .addShellWrapper(setupCommand + "; exec \"$@\"")
            .startStallwatch("run", "--timeout", "5s", "--", "sh", "-c", "ls; exit 7");

    assertThat(run.assertExitCode(7).getStdout()).isEqualTo("stderr\nstdout\n");
    assertThat(run.getStderr())
        .startsWith("stallwatch: not monitoring this job: cannot start a JVM on this node")
        .hasLineCount(1);
  }

  @Test
  void monitorsJobInDeletedWorkingDirectory() {
    createLaunch()
        .addShellWrapper("mkdir gone; cd gone; rmdir ../gone; exec \"$@\"")
        .startMonitored("", TestEnvironment.getStagedPath("native/spin"), SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }

  @Test
  void preservesIgnoredAndBlockedSignals() {
    String[] envCommand = {
      "env", "--ignore-signal=PIPE,USR2,QUIT,XFSZ,CHLD", "--block-signal=CHLD,TERM"
    };
    Object[] printSignalsCommand = {
      "grep", "-E", "^(Sig(Blk|Ign|Pnd)|ShdPnd)", "/proc/self/status"
    };

    assertThat(
            createLaunch()
                .addWrapper(envCommand)
                .startMonitored("", printSignalsCommand)
                .assertExitCode(0)
                .getStdout())
        .isEqualTo(
            createLaunch()
                .addWrapper(envCommand)
                .startCommand(printSignalsCommand)
                .assertExitCode(0)
                .getStdout())
        .hasLineCount(4);
  }

  @Test
  void addsOnlyStallwatchEnvironmentVariables() {
    List<String> expectedVariables =
        List.of("PS1=>", "IFS=x", "odd-name=1", "JAVA_HOME=" + Jdk.JDK_17.getHome());
    LaunchBuilder launch =
        createLaunch().addWrapper("env", "-i").addWrapper(expectedVariables.toArray(String[]::new));

    assertThat(launch.startMonitored("", "/usr/bin/env").assertExitCode(0).getStdout().lines())
        .filteredOn(line -> !line.matches("(_STALLWATCH_|LD_PRELOAD=).*"))
        .isEqualTo(expectedVariables);
  }

  @ParameterizedTest
  @EnumSource(Jdk.class)
  void preservesJavaVersionOutput(Jdk jdk) {
    ProcessRun run =
        createLaunch().startMonitored("", "sh", "-c", "$0 -version 2>&1", jdk.getJavaPath());

    assertThat(run.assertExitCode(0).getStdout()).startsWith("openjdk version").hasLineCount(3);
  }
}
