package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** {@code stallwatch run} monitors any command, and does not otherwise change its behavior. */
class RunCommandIT extends ForkingTest {
  private static final Duration LONG_TIMEOUT = Duration.ofMinutes(2);

  private static ProcessRun startMonitoredCommand(LaunchBuilder launch, Object... command) {
    List<Object> arguments =
        new ArrayList<>(
            List.of(
                "run",
                "--timeout.sync=2s",
                "--timeout.copy=2s",
                "--kill-after=0s",
                "--grace=2s",
                "--"));
    arguments.addAll(List.of(command));
    return launch.startStallwatch(arguments.toArray());
  }

  private static Object[] buildLinkedJobCommand(String kernel, int argument, String... exitMode) {
    List<Object> arguments =
        new ArrayList<>(
            List.of(
                TestEnvironment.getStagedPath("native/linked"),
                TestEnvironment.getStagedPath("kernels.ptx"),
                kernel,
                argument));
    arguments.addAll(List.of(exitMode));
    return arguments.toArray();
  }

  @Test
  void monitorsProgramLinkedToDriver() {
    ProcessRun stallRun =
        startMonitoredCommand(
                createLaunch(), buildLinkedJobCommand("_ZN6solver5relaxEx", STALL_KERNEL_MILLIS))
            .assertExitCode(81);
    ProcessRun faultRun =
        startMonitoredCommand(createLaunch(), buildLinkedJobCommand("write_astray", 8))
            .assertExitCode(83);

    assertThatReport(stallRun, "stall")
        .isBlockedIn("cuCtxSynchronize")
        .hasCandidate("solver::relax(long long)")
        .hasFirstLaunchDimensions(3, 32);
    assertThat(stallRun.getStderr()).doesNotContain("forcing the process", "forced to exit");
    assertThat(stallRun.readReport("stall").at("/threads/0/waiting/library").asText())
        .endsWith("/linked");
    assertThat(faultRun.readReport("fatal").at("/suspects/0/kernel").asText())
        .isEqualTo("write_astray");
    assertThat(faultRun.getStdout()).isEqualTo("result 700\n");
    assertThat(
            startMonitoredCommand(
                    createLaunch(), buildLinkedJobCommand("spin", SHORT_KERNEL_MILLIS))
                .assertHealthy()
                .getStdout())
        .isEqualTo("result 0\n");
  }

  private void assertOpenMpIsMonitored(String compiler, int faultExitCode) {
    Path program = TestEnvironment.getStagedPath(compiler + "/region");
    ProcessRun stallRun =
        startMonitoredCommand(
                createLaunch()
                    .addLibraryDirectory(compiler)
                    .setEnv("SIM_REGION", STALL_KERNEL_MILLIS),
                program,
                STALL_KERNEL_MILLIS)
            .assertExitCode(81);
    ProcessRun faultRun =
        startMonitoredCommand(
                createLaunch().addLibraryDirectory(compiler).setEnv("SIM_REGION", -1), program, -1)
            .assertExitCode(faultExitCode);

    assertThat(stallRun.getStderr()).contains(": target region in solve, ");
    assertThat(faultRun.readReport("fatal").at("/suspects/0/kernel").asText())
        .startsWith("target region in solve, ");
    assertThat(
            startMonitoredCommand(
                    createLaunch().addLibraryDirectory(compiler), program, SHORT_KERNEL_MILLIS)
                .assertHealthy()
                .getStdout())
        .isEqualTo("result 0\n");
  }

  @Test
  void monitorsGccOpenMpProgram() {
    assertOpenMpIsMonitored("gcc", 1);
  }

  @RealGpu
  @Test
  void monitorsClangOpenMpProgram() {
    assertOpenMpIsMonitored("clang", 134);
  }

  @RealGpu
  @Test
  void monitorsNvccProgram() {
    Path program = tempDirectory.resolve("runtime_job");
    assertThat(
            createLaunch()
                .startCommand(
                    TestEnvironment.findProgram("nvcc"),
                    "-arch=native",
                    TestEnvironment.getStagedPath("cuda/runtime_job.cu"),
                    "-o",
                    program)
                .awaitExitCode(LONG_TIMEOUT))
        .isZero();

    assertThat(
            startMonitoredCommand(createLaunch(), program, STALL_KERNEL_MILLIS)
                .assertExitCode(81)
                .getStderr())
        .contains(": solver::relax(long long)");
    assertThat(startMonitoredCommand(createLaunch(), program, -1).assertExitCode(83).getStderr())
        .contains("suspect: write_astray");
    assertThat(
            startMonitoredCommand(createLaunch(), program, SHORT_KERNEL_MILLIS)
                .assertHealthy()
                .getStdout())
        .isEqualTo("counted 128\n");
  }

  @RealGpu
  @Test
  void monitorsPyTorchScript() {
    TestEnvironment.requireComponent(
        createLaunch().startCommand("python3", "-c", "import torch").awaitExitCode(LONG_TIMEOUT)
            == 0,
        "PyTorch");
    Path script = TestEnvironment.getStagedPath("python/training.py");
    ProcessRun unmonitoredRun = createLaunch().startCommand("python3", script, "healthy");
    ProcessRun healthyRun = startMonitoredCommand(createLaunch(), "python3", script, "healthy");
    ProcessRun stallRun = startMonitoredCommand(createLaunch(), "python3", script, "stall");
    ProcessRun faultRun = startMonitoredCommand(createLaunch(), "python3", script, "fault");

    assertThat(
            List.of(
                unmonitoredRun.awaitExitCode(LONG_TIMEOUT),
                stallRun.awaitExitCode(LONG_TIMEOUT),
                healthyRun.awaitExitCode(LONG_TIMEOUT)))
        .as("%s", stallRun)
        .containsExactly(0, 81, 0);
    assertThat(healthyRun.assertHealthy().getStdout())
        .startsWith("sum ")
        .isEqualTo(unmonitoredRun.getStdout());
    assertThat(stallRun.getStderr()).containsPattern("(suspect|running for).*spin_kernel");
    assertThat(faultRun.awaitExitCode(LONG_TIMEOUT)).isIn(1, 83, 134);
    assertThat(faultRun.readReport("fatal").at("/error/code").asInt()).isEqualTo(710);
    assertThat(faultRun.getStderr()).containsPattern("suspect: .*at::native");
  }

  @OnBothJdks
  void loadsAgentIntoJvm(Jdk jdk) {
    LaunchBuilder stallLaunch = createLaunch().setJdk(jdk);
    Object[] job = {
      jdk.getJavaPath(),
      "-cp",
      TestEnvironment.STAGE_DIRECTORY + "/jobs/*",
      "io.stallwatch.jobs.Main",
      "Bindings.runWithJcudaDriver",
      STALL_KERNEL_MILLIS
    };
    ProcessRun run =
        startMonitoredCommand(stallLaunch.setEnv("JAVA_TOOL_OPTIONS", "-Dkept=yes"), job)
            .assertExitCode(81);

    assertThat(run.getStderr())
        .containsOnlyOnce("stallwatch: monitoring")
        .containsOnlyOnce("Picked up JAVA_TOOL_OPTIONS: -Dkept=yes\n")
        .doesNotContain("io.stallwatch.jni");
    assertThatReport(run, "stall")
        .hasLaunchSite("io.stallwatch.jobs.Gpu.launchKernel")
        .hasStackFrames("io.stallwatch.jobs.Bindings.runWithJcudaDriver");
    assertThat(run.readSummary().counters().callCounts()).containsEntry("cuLaunchKernel", 1L);
  }

  @Simulated
  @ParameterizedTest
  @ValueSource(strings = {"exit-locked", "return-locked"})
  void detectsHungExitHandlerWithoutPriorError(String exitMode) {
    ProcessRun run =
        startMonitoredCommand(
                createLaunch().setEnv("STALLWATCH_EXIT_TIMEOUT", "1s"),
                buildLinkedJobCommand("spin", 1, exitMode))
            .assertExitCode(81);

    assertThat(run.readReport("exit").at("/cause/id").asText()).isEqualTo("exit-handler");
  }

  @Simulated
  @Test
  void detectsHungNativeExitOfJvm() {
    LaunchBuilder launch = createLaunch().setEnv("STALLWATCH_EXIT_TIMEOUT", "1s");

    assertThat(
            startMonitoredCommand(
                    launch, launch.buildJobCommand("Exits.exitNativelyHoldingMutex").toArray())
                .assertExitCode(81)
                .getLogLines("exit"))
        .hasSize(1);
  }

  @Simulated
  @Test
  void replacesZeroExitCodeWithZeroGrace() {
    // Without a record, termination does not wait for a report, so it races with the job's exit.
    for (int i = 0; i < 10; i++) {
      createLaunch()
          .addWrapper(
              TestEnvironment.INSTALL_DIRECTORY + "/bin/stallwatch",
              "run",
              "--grace=0s",
              "--dir=/proc/none")
          .startCommand(buildLinkedJobCommand("trap_now", 0))
          .assertExitCode(83);
    }
  }

  @Simulated
  @Test
  void reportsAbortBeforeProcessExits() {
    assertThat(
            startMonitoredCommand(createLaunch(), buildLinkedJobCommand("trap_now", 0, "abort"))
                .assertExitCode(134)
                .readReport("abort")
                .at("/error/code")
                .asInt())
        .isEqualTo(719);
  }

  @Simulated
  @Test
  void monitorsOnlyChildrenThatUseGpu() {
    Object[] job = buildLinkedJobCommand("spin", STALL_KERNEL_MILLIS);
    ProcessRun run =
        startMonitoredCommand(
                createLaunch(),
                "sh",
                "-c",
                "ls /proc/self/task | wc -l; \"$0\" \"$1\" spin "
                    + STALL_KERNEL_MILLIS
                    + "; echo $?",
                job[0],
                job[1])
            .assertExitCode(0);

    assertThat(run.getStdout()).isEqualTo("1\n81\n");
    assertThat(run.getStderr()).containsOnlyOnce("stallwatch: monitoring");
  }

  /**
   * A script that prints its process state for comparison. It omits signals above 28, which the C
   * library may change.
   */
  private static final String PRINT_PROCESS_STATE_SCRIPT =
      "ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/$$/status | cut -c1-7,18-; umask; grep -ac BASH_FUNC_f /proc/$$/environ; echo $home; cat <&7; printf '[%s]' \"$@\" \"$ODD\" | od -c; exit 42";

  @Simulated
  @OnBothJdks
  void preservesDescriptorsSignalsArgumentsAndExitCode(Jdk jdk) {
    String setupScript =
        "exec 7< <(echo from the launcher); export ODD=$'\\xff=' home=mine; f() { :; }; export -f f; trap '' HUP; exec \"$@\" $'\\xfe' '' @file --help '*'";
    ProcessRun unmonitoredRun =
        createLaunch()
            .addShellWrapper(setupScript)
            .startCommand("sh", "-c", PRINT_PROCESS_STATE_SCRIPT, "sh")
            .assertExitCode(42);
    ProcessRun installedRun =
        createLaunch()
            .setJdk(jdk)
            .addShellWrapper(setupScript)
            .startStallwatch("run", "--", "sh", "-c", PRINT_PROCESS_STATE_SCRIPT, "sh")
            .assertExitCode(42);
    ProcessRun jarRun =
        createLaunch()
            .setJdk(jdk)
            .addShellWrapper(setupScript)
            .startStallwatchJar("run", "sh", "-c", PRINT_PROCESS_STATE_SCRIPT, "sh")
            .assertExitCode(42);

    assertThat(List.of(installedRun.getStdout(), jarRun.getStdout()))
        .containsOnly(unmonitoredRun.getStdout());
    assertThat(unmonitoredRun.getStdout()).contains("from the launcher", "376", "377");
    assertThat(installedRun.getStderr() + jarRun.getStderr()).isEmpty();
  }

  @Simulated
  @ParameterizedTest
  @ValueSource(strings = {"USR1", "USR2"})
  void preservesPidAndSignalDelivery(String signal) {
    ProcessRun run =
        startMonitoredCommand(
                createLaunch(),
                "sh",
                "-c",
                "trap 'exit 9' " + signal + "; echo $$ ready; while :; do sleep 0.1; done")
            .awaitStdout("ready");

    assertThat(run.sendSignal(signal).assertExitCode(9).getStdout())
        .isEqualTo(run.getPid() + " ready\n");
  }

  @Simulated
  @Test
  void preservesExistingPreload() {
    Path preloadLibrary = TestEnvironment.getStagedPath("native/libnative_calls.so");

    assertThat(
            startMonitoredCommand(
                    createLaunch().setEnv("LD_PRELOAD", preloadLibrary), "printenv", "LD_PRELOAD")
                .assertExitCode(0)
                .getStdout())
        .startsWith(preloadLibrary + " ")
        .contains("libstallwatch");
  }

  @Simulated
  @Test
  void runsJvmUnmonitoredIfRuntimeFilesAreMissing() {
    LaunchBuilder launch = createLaunch();
    List<Object> command =
        new ArrayList<>(
            List.of(
                "run",
                "sh",
                "-c",
                "rm \"$_STALLWATCH_CORE\" \"$_STALLWATCH_AGENT\"; exec \"$@\"",
                "sh"));
    command.addAll(launch.buildJobCommand("Bindings.runWithJcudaDriver", SHORT_KERNEL_MILLIS));

    ProcessRun run = startWithPrivateFileCache(launch, command.toArray()).assertExitCode(0);

    assertThat(run.getStdout()).isEqualTo("done\n");
    assertThat(run.getStderr()).doesNotContain("stallwatch:");
  }

  @Simulated
  @Test
  void logsMissingSettingsFileOnce() {
    ProcessRun run =
        startWithPrivateFileCache(
                createLaunch(),
                "run",
                "sh",
                "-c",
                "rm \"$_STALLWATCH_SETTINGS\"; bash -c '/bin/true; /bin/echo ran'")
            .assertExitCode(0);

    assertThat(run.getStdout()).isEqualTo("ran\n");
    assertThat(run.getStderr())
        .containsOnlyOnce("stallwatch: not monitoring programs without a JVM");
  }

  /**
   * Starts stallwatch with a private runtime file cache, so that the test can delete the extracted
   * files.
   */
  private static ProcessRun startWithPrivateFileCache(LaunchBuilder launch, Object... arguments) {
    return launch
        .setEnv("JDK_JAVA_OPTIONS", "-Djava.io.tmpdir=" + launch.getDirectory())
        .startStallwatchJar(arguments);
  }

  @Simulated
  @Test
  void servesMetricsAfterJobExits() throws IOException {
    List<Object> arguments =
        new ArrayList<>(
            List.of("run", "--listen=127.0.0.1:0", "--timeout=1s", "--kill-after=2s", "--"));
    arguments.addAll(List.of(buildLinkedJobCommand("spin", STALL_KERNEL_MILLIS)));
    ProcessRun run = createLaunch().startStallwatch(arguments.toArray());
    String metrics = HttpTestClient.awaitServerUrl(run) + "metrics";
    try {
      run.waitUntil(
          "the stalled state in the metrics",
          () -> HttpTestClient.fetchBody(metrics).contains("state=\"stalled\",} 1.0"));
      run.assertExitCode(81)
          .waitUntil(
              "the exit code",
              () ->
                  HttpTestClient.fetchBody(metrics)
                      .matches("(?s).*stallwatch_process_exit_code[^\n]*} 81.0.*"));
    } finally {
      ProcessHandle.allProcesses()
          .filter(p -> p.info().commandLine().orElse("").contains("--run=" + run.getPid() + "-"))
          .forEach(ProcessHandle::destroyForcibly);
    }
  }

  @Simulated
  @Test
  void printsOneLineAndShellExitCodeForUsageErrors() {
    assertThat(
            createLaunch()
                .startStallwatch("run", "--kill-afer=0s", "--", "true")
                .assertExitCode(2)
                .getStderr())
        .isEqualTo("stallwatch: unknown option \"kill-afer\"; did you mean kill-after?\n");
    assertThat(
            createLaunch()
                .startStallwatch("run", "--timeout", "5", "true")
                .assertExitCode(2)
                .getStderr())
        .contains("the duration has no unit");
    assertThat(createLaunch().startStallwatch("run", "--").assertExitCode(2).getStderr())
        .contains("no command");
    assertThat(
            createLaunch()
                .startStallwatch("run", "no-such-command")
                .assertExitCode(127)
                .getStderr())
        .isEqualTo("stallwatch: no-such-command: command not found\n");
  }

  @Test
  void passesSelfTest() {
    ProcessRun selfTest = createLaunch().startStallwatch("drill", "--fault");

    assertThat(selfTest.awaitExitCode(LONG_TIMEOUT)).as("%s", selfTest).isZero();
    assertThat(selfTest.getStdout().lines().filter(line -> line.endsWith(" ok"))).hasSize(6);
    assertThat(selfTest.listFiles(".rec")).isEmpty();
  }

  @Simulated
  @Test
  void failsSelfTestOnGpuError() {
    assertThat(
            createLaunch()
                .setEnv("SIM_LOAD", 209)
                .startStallwatch("drill")
                .assertExitCode(1)
                .getStdout())
        .contains("cuModuleLoadData returned 209", "The self-test FAILED.");
  }
}
