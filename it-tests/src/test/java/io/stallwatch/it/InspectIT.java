package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import org.junit.jupiter.api.Test;

/**
 * Tests the inspect command and option with a script that replaces cuda-gdb. KernelAttributionIT
 * uses the real cuda-gdb.
 */
@Simulated
class InspectIT extends ForkingTest {
  /** Prints output in the format of cuda-gdb 13.0, with more blocks than the test kernels have. */
  private static final String FAKE_GDB_SCRIPT =
      """
      cat <<'END'
      Thread 1 "queues" stopped.
      @stallwatch kernels
        Kernel Parent Dev Grid Status                             SMs Mask GridDim BlockDim Invocation
      *      0      -   0    5 Active 0x0040000000000000000000000000000000 (9,1,1) (32,1,1) spin()
      @stallwatch 0
      CUDA focus unchanged.
        BlockIdx To BlockIdx Count   State
      Kernel 0
      *  (2,0,0)     (2,0,0)     1 running
         (5,0,0)     (7,0,0)     3 running
      #0  spin<<<(9,1,1),(32,1,1)>>> () at kernels.cu:9 in _Z8spin_forx inlined from kernels.cu:13
      @stallwatch 1
      Invalid coordinates requested. CUDA focus unchanged.
      No CUDA blocks.
      #0  spin<<<(9,1,1),(32,1,1)>>> () at kernels.cu:9 in _Z8spin_forx inlined from kernels.cu:13
      @stallwatch end
      [Inferior 1 (process 3235) detached]
      END
      """;

  private static final String EXPECTED_KERNEL_LINE =
      "on GPU 0: spin<<<(9,1,1),(32,1,1)>>>, 4 blocks still running: (2,0,0), (5,0,0) to (7,0,0)\n";

  private LaunchBuilder createFakeGdbLaunch(String script) throws IOException {
    Path gdb = Files.createTempDirectory(tempDirectory, "bin").resolve("cuda-gdb");
    Files.writeString(gdb, "#!/bin/sh\ntouch " + tempDirectory.resolve("attached") + "\n" + script);
    Files.setPosixFilePermissions(gdb, PosixFilePermissions.fromString("rwx------"));
    return createLaunch().setEnv("PATH", gdb.getParent() + ":" + System.getenv("PATH"));
  }

  private ProcessRun startStalledJob(LaunchBuilder launch, String options, String scenario) {
    return launch
        .startMonitored(
            options, TestEnvironment.getStagedPath("native/queues"), scenario, STALL_KERNEL_MILLIS)
        .awaitStderr("next:");
  }

  private static String getRecordDirectoryFlag(ProcessRun job) {
    return "--dir=" + job.getDirectory().resolve("records");
  }

  @Test
  void printsKernelBlocksAndSourceLine() throws IOException {
    ProcessRun job = startStalledJob(createLaunch(), "timeout=1s", "launch_graph");

    assertThat(
            createFakeGdbLaunch(FAKE_GDB_SCRIPT)
                .startStallwatch("inspect", getRecordDirectoryFlag(job), job.getPid())
                .assertExitCode(0)
                .getStdout())
        .isEqualTo(EXPECTED_KERNEL_LINE + "    at spin (kernels.cu:9)\n");
    job.assertAliveAfter(Duration.ofMillis(300));
  }

  @Test
  void addsInspectionToJvmStallReport() throws IOException {
    ProcessRun job =
        createFakeGdbLaunch(FAKE_GDB_SCRIPT)
            .addAgent(KILL_OPTIONS + ",inspect=true")
            .startJob("Stalls.waitForGraph", STALL_KERNEL_MILLIS);

    assertThat(job.assertExitCode(81).getStderr()).contains(EXPECTED_KERNEL_LINE);
    assertThat(job.readReport("stall").at("/inspection/kernels/0/blocks_running").asInt())
        .isEqualTo(4);
  }

  @Test
  void killsHungDebuggerAndResumesJob() throws IOException {
    ProcessRun job = startStalledJob(createLaunch(), "timeout=1s", "launch_graph");
    ProcessRun inspectRun =
        createFakeGdbLaunch("kill -s STOP " + job.getPid() + "; sleep 60")
            .startStallwatch("inspect", "--deadline=2s", getRecordDirectoryFlag(job), job.getPid());

    assertThat(inspectRun.assertExitCode(1).getStderr()).contains("cuda-gdb timed out after 2.0 s");
    job.assertAliveAfter(Duration.ofMillis(300));
  }

  /**
   * Runs inspect with a GDB that sets a breakpoint in code that the watchdog executes, and then
   * stops itself.
   */
  private ProcessRun inspectWithHungGdb(ProcessRun job, String gdbArguments) throws IOException {
    String script =
        """
        %s -q -nx -batch -readnever -p %d -ex 'set breakpoint always-inserted on' \
          -ex 'break *syscall' %s -ex 'shell touch %s; kill -s STOP $PPID'
        """
            .formatted(
                TestEnvironment.findProgram("gdb"),
                job.getPid(),
                gdbArguments,
                tempDirectory.resolve("hung"));
    ProcessRun inspectRun =
        createFakeGdbLaunch(script)
            .startStallwatch("inspect", "--deadline=4s", getRecordDirectoryFlag(job), job.getPid());
    inspectRun.assertExitCode(1);
    assertThat(tempDirectory.resolve("hung")).exists();
    return inspectRun;
  }

  @Test
  void removesBreakpointsBeforeKillingHungDebugger() throws IOException {
    ProcessRun job = startStalledJob(createLaunch(), "timeout=1s", "launch_graph");

    assertThat(inspectWithHungGdb(job, "").getStderr()).doesNotContain("stays attached");
    job.assertAliveAfter(Duration.ofMillis(500));
  }

  @Test
  void letsHungDebuggerDetachIfThreadIsTrapped() throws IOException {
    ProcessRun job = startStalledJob(createLaunch(), "timeout=1s", "launch_graph");

    inspectWithHungGdb(job, "-ex 'continue &'");
    job.assertAliveAfter(Duration.ofMillis(500));
  }

  @Test
  void doesNotAttachWhileThreadIsBlockedInLaunch() throws IOException {
    ProcessRun job =
        startStalledJob(
            createLaunch().setEnv("CUDA_LAUNCH_BLOCKING", 1), "timeout=1s", "fill_deep_queue");

    assertThat(
            createFakeGdbLaunch(FAKE_GDB_SCRIPT)
                .startStallwatch("inspect", getRecordDirectoryFlag(job), job.getPid())
                .assertExitCode(1)
                .getStderr())
        .contains("is blocked inside cuLaunchKernel, and attaching would keep the job stopped");
    assertThat(tempDirectory.resolve("attached")).doesNotExist();
  }

  /**
   * Under cuda-gdb, cuCheckpointProcessGetState fails, and a failed call during an attach can hang
   * the job.
   */
  @Test
  void skipsCheckpointStateQueryUnderDebugger() {
    String script =
        "gdb -batch -nx -readnever -ex 'set breakpoint pending on' -ex 'break cuCheckpointProcessGetState'"
            + " -ex run --args \"$@\"";
    ProcessRun debugger =
        createLaunch()
            .addShellWrapper(script)
            .startMonitored(
                "timeout=1s", TestEnvironment.getStagedPath("native/queues"), "launch_graph", 2500);

    assertThat(debugger.assertExitCode(0).getStdout()).contains("exited normally");
    assertThat(debugger.getLogLines("stall")).hasSize(1);
  }

  @Test
  void reportsCauseOfInspectionFailure() throws IOException {
    ProcessRun job = startStalledJob(createLaunch(), "timeout=1s", "launch_graph");
    String permissionDeniedScript =
        "echo 'ptrace: Operation not permitted.'; printf '@stallwatch kernels\\nNo CUDA kernels.\\n@stallwatch 0\\n'";

    assertThat(
            createFakeGdbLaunch(permissionDeniedScript)
                .startStallwatch("inspect", getRecordDirectoryFlag(job), job.getPid())
                .assertExitCode(1)
                .getStderr())
        .contains("cuda-gdb reported: ptrace: Operation not permitted.");
    assertThat(
            createLaunch()
                .setEnv("PATH", "/usr/bin:/bin")
                .setEnv("CUDA_HOME", tempDirectory)
                .startStallwatch("inspect", getRecordDirectoryFlag(job), job.getPid())
                .assertExitCode(1)
                .getStderr())
        .contains("cuda-gdb is not on the PATH");
    assertThat(createLaunch().startStallwatch("inspect", 1).assertExitCode(1).getStderr())
        .contains("no flight record of process 1 in ");
  }
}
