package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Healthy jobs with unusual timing cause no incident. Most tests use much shorter timeouts than the
 * defaults.
 */
class HealthyJobIT extends ForkingTest {
  /**
   * Starts a kernel of 4.5 s. The tests stop the process for 3.5 s, so its running time stays below
   * the 2 s timeout.
   */
  private ProcessRun startWaitingJob() {
    return createAgentLaunch(KILL_OPTIONS)
        .startJob("HealthyJobs.printReadyAndSynchronize", 4500)
        .awaitStdout("ready");
  }

  private static void sleepPastTimeout() throws InterruptedException {
    Thread.sleep(3500);
  }

  @Test
  void excludesSuspensionFromTimeout() throws InterruptedException {
    ProcessRun run = startWaitingJob().sendSignal("STOP");
    sleepPastTimeout();
    run.sendSignal("CONT").assertHealthy();
  }

  @Test
  void detectsStallAfterSuspension() throws InterruptedException {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS)
            .awaitStdout("ready")
            .sendSignal("STOP");
    sleepPastTimeout();
    assertThat(run.sendSignal("CONT").assertExitCode(81).getLogLines("stall"))
        .singleElement()
        .asString()
        .contains("for 2.");
  }

  @Simulated
  @Test
  void excludesCgroupFreezeFromTimeout() throws IOException, InterruptedException {
    Path freezerV1Path = Path.of("/sys/fs/cgroup/freezer");
    Path cgroupRoot = Files.isDirectory(freezerV1Path) ? freezerV1Path : freezerV1Path.getParent();
    TestEnvironment.requireComponent(
        Files.isWritable(cgroupRoot), "a cgroup hierarchy to make a group in");
    ProcessRun run = startWaitingJob();
    Path cgroupDirectory =
        Files.createDirectory(cgroupRoot.resolve("stallwatch-test-" + run.getPid()));
    Path stateFile =
        cgroupDirectory.resolve(
            cgroupRoot.equals(freezerV1Path) ? "freezer.state" : "cgroup.freeze");
    try {
      Files.writeString(cgroupDirectory.resolve("cgroup.procs"), "" + run.getPid());
      Files.writeString(stateFile, cgroupRoot.equals(freezerV1Path) ? "FROZEN" : "1");
      sleepPastTimeout();
    } finally {
      Files.writeString(stateFile, cgroupRoot.equals(freezerV1Path) ? "THAWED" : "0");
      run.awaitExitCode();
      Files.delete(cgroupDirectory);
    }
    run.assertHealthy();
  }

  @Simulated
  @Test
  void excludesDebuggerStopFromTimeout() {
    String gdb = TestEnvironment.findProgram("gdb");
    ProcessRun debugger =
        createLaunch()
            .addWrapper(
                gdb,
                "-batch",
                "-nx",
                "-readnever",
                "-ex",
                "handle all nostop noprint pass",
                "-ex",
                "set breakpoint pending on",
                "-ex",
                "tbreak cuCtxSynchronize",
                "-ex",
                "run",
                "-ex",
                "shell sleep 3.5",
                "-ex",
                "continue",
                "--args")
            .addAgent(KILL_OPTIONS)
            .startJob("HealthyJobs.printReadyAndSynchronize", 4500);

    assertThat(debugger.awaitExitCode(Duration.ofSeconds(60))).isZero();
    assertThat(debugger.getStdout()).contains("Temporary breakpoint 1,", "done", "exited normally");
    assertThat(debugger.getLogLines("stall")).isEmpty();
  }

  @Simulated
  @Test
  void ignoresWallClockStep() {
    String preload = "LD_PRELOAD=" + TestEnvironment.getStagedPath("native/libclockstep.so");

    createAgentLaunch("timeout=10s,kill-after=0s,idle-timeout=10s")
        .addWrapper("env", preload)
        .startJob("HealthyJobs.printReadyAndSynchronize", 3000)
        .assertHealthy();
    createAgentLaunch(KILL_OPTIONS)
        .addWrapper("env", preload)
        .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS)
        .assertExitCode(81);
  }

  @Simulated
  @Test
  void ignoresLongGarbageCollections() {
    ProcessRun run =
        createAgentLaunch("timeout=200ms,kill-after=0s")
            .addJvmFlags("-XX:+UseSerialGC", "-Xmx2g", "-Xms2g")
            .startJob("HealthyJobs.triggerLongGcPauses");
    run.awaitExitCode(Duration.ofSeconds(90));

    assertThat(
            Integer.parseInt(
                run.assertHealthy().getStdout().replaceAll("(?s)longest pause (\\d+).*", "$1")))
        .isGreaterThan(200);
  }

  @Test
  void ignoresRetriedOutOfMemoryError() {
    assertThat(
            createAgentLaunch("grace=0s")
                .startJob("HealthyJobs.retryAfterOutOfMemory")
                .assertHealthy()
                .getStdout())
        .isEqualTo("2\n0\ndone\n");
  }

  @Test
  void ignoresPersistentKernelWithoutWaiter() {
    createAgentLaunch(KILL_OPTIONS)
        .startJob("HealthyJobs.runPersistentKernel", 3000)
        .assertHealthy();
  }

  @Simulated
  @Test
  void appliesSetupTimeoutToCompilation() {
    createAgentLaunch("timeout=500ms,kill-after=0s")
        .setEnv("SIM_JIT", 1500)
        .startJob("Bindings.runWithJcudaDriver", SHORT_KERNEL_MILLIS)
        .assertHealthy();

    ProcessRun stalledRun =
        createAgentLaunch("timeout.setup=500ms")
            .setEnv("SIM_JIT", 3000)
            .startJob("Bindings.runWithJcudaDriver", SHORT_KERNEL_MILLIS)
            .assertExitCode(0);
    assertThat(stalledRun.readReport("stall").at("/cause/id").asText()).isEqualTo("compiling");
  }

  /** Every CUDA runtime program receives error 4 at exit; 12345 is an undefined error code. */
  @Simulated
  @ParameterizedTest
  @ValueSource(ints = {4, 2, 12345})
  void ignoresNonFatalErrorCode(int errorCode) {
    ProcessRun run =
        createAgentLaunch("grace=0s")
            .setEnv("SIM_FAULT", errorCode)
            .startJob("Faults.continueTasksAfterFault", "trap_now", 10);

    assertThat(run.assertExitCode(0).getStderr().lines())
        .allMatch(line -> line.matches("stallwatch: (monitoring|markers disabled).*"));
    assertThat(run.listFiles(".json")).isEmpty();
  }

  @Test
  void allowsHookToWaitForLongKernel() {
    ProcessRun run =
        createAgentLaunch("timeout=1s,exit-timeout=1s")
            .startJob("Exits.exitWithSlowHook", "waits", 4000)
            .assertExitCode(3);

    assertThat(run.getStdout()).isEqualTo("counted 1\nhook ran\n");
  }

  @Simulated
  @OnBothJdks
  void preservesChainedSigtermHandler(Jdk jdk) {
    // The job installs its handler after the first stall recovers, and receives the signal during
    // the second stall.
    ProcessRun run =
        createAgentLaunch("timeout=1s").setJdk(jdk).startJob("Exits.chainSigtermHandler", 2000);
    run.waitUntil("the second stall", () -> run.getLogLines("stall").size() == 2)
        .sendSignal("TERM");

    assertThat(run.assertExitCode(143).getStdout())
        .isEqualTo("ready\napplication handler ran\nhook ran\n");
  }

  @OnBothJdks
  void preservesChildProcessBehavior(Jdk jdk) {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .setJdk(jdk)
            .startJob("HealthyJobs.runChildProcesses", SHORT_KERNEL_MILLIS)
            .assertHealthy();

    assertThat(run.getStdout()).isEqualTo("0\n6\n" + (7 << 8) + " 6\ndone\n");
    assertThat(
            createAgentLaunch(KILL_OPTIONS)
                .setJdk(jdk)
                .startJob("HealthyJobs.runChildProcesses", STALL_KERNEL_MILLIS)
                .assertExitCode(81)
                .listFiles(".rec"))
        .hasSize(1);
  }

  @Simulated
  @OnBothJdks
  void coexistsWithProfilerAndOtherAgent(Jdk jdk) {
    String[] otherAgentFlags = {
      "-javaagent:" + TestEnvironment.getStagedPath("jobs/jobs.jar"), "-XX:StartFlightRecording"
    };

    assertThat(
            createLaunch()
                .setJdk(jdk)
                .addJvmFlags(otherAgentFlags)
                .addAgent(KILL_OPTIONS + ",probes=jcuda")
                .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS)
                .assertExitCode(81)
                .getStdout())
        .contains("retransformed");
    createAgentLaunch(KILL_OPTIONS)
        .setJdk(jdk)
        .addJvmFlags(otherAgentFlags)
        .startJob("Bindings.runWithJcudaDriver", SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }
}
