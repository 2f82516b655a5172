package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Tests which processes may trace a job while its helper runs, and which processes can block the
 * helper.
 */
@Simulated
class HelperAccessIT extends ForkingTest {
  private static final long ANY_PTRACER = -1;

  /** Binds the abstract socket names that release 0.2.0 used as permits for a record directory. */
  private static final String BIND_SOCKETS_SCRIPT =
      """
      import functools, signal, socket, sys
      digest = functools.reduce(lambda total, byte: (total * 31 + byte) % 2**64, sys.argv[1].encode(), 0)
      sockets = [socket.socket(socket.AF_UNIX) for _ in range(3)]
      for index, holder in enumerate(sockets):
          holder.bind(f"\\0stallwatch-helper-{digest:x}-{index}".ljust(108, "\\0"))
      print("ready", flush=True)
      signal.pause()
      """;

  private static final String LOCK_PERMITS_SCRIPT =
      """
      import fcntl, os, signal, sys
      fcntl.lockf(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_SH, 3)
      print("ready", flush=True)
      signal.pause()
      """;

  /** Runs a rank under a simulation of Yama until its helper has written a stall report. */
  private ProcessRun runStalledRank(String mode) {
    return createLaunch()
        .setEnv("LD_PRELOAD", TestEnvironment.getStagedPath("native/libyama.so"))
        .setEnv("RANK", 0)
        .setEnv("WORLD_SIZE", 2)
        .startMonitored(
            "timeout=500ms,kill-after=0s",
            TestEnvironment.getStagedPath("native/sets_ptracer"),
            mode)
        .awaitStderr("full report in")
        .assertExitCode(81);
  }

  private static List<Long> getPtracerValues(ProcessRun run) {
    return run.getStdout().lines().map(line -> Long.valueOf(line.replace("ptracer ", ""))).toList();
  }

  @ParameterizedTest
  @ValueSource(strings = {"none", "subreaper"})
  void setsPtracerToProcessThatExitsWithHelper(String mode) {
    ProcessRun run = runStalledRank(mode);

    assertThat(getPtracerValues(run))
        .isNotEmpty()
        .doesNotContain(ANY_PTRACER, 0L, run.getPid(), ProcessHandle.current().pid());
  }

  @Test
  void preservesAnyPtracerSetByRawSystemCall() {
    assertThat(getPtracerValues(runStalledRank("any"))).containsExactly(ANY_PTRACER);
  }

  @Test
  void preservesPtracerSetByJob() {
    // The Yama simulation intercepts only syscall(), so it prints nothing for the job's prctl()
    // call.
    assertThat(getPtracerValues(runStalledRank("parent"))).isEmpty();
  }

  private static Path createRecordDirectory(LaunchBuilder launch) throws IOException {
    Path directory =
        launch
            .getDirectory()
            .resolve("records/stallwatch-" + Files.getAttribute(launch.getDirectory(), "unix:uid"));
    Files.createDirectories(directory);
    return Files.setPosixFilePermissions(directory, PosixFilePermissions.fromString("rwx------"));
  }

  private static ProcessRun startStalledJob(LaunchBuilder launch) {
    return launch
        .startMonitored(
            "timeout=500ms", TestEnvironment.getStagedPath("native/spin"), STALL_KERNEL_MILLIS)
        .awaitStderr("stallwatch: stall:");
  }

  @Test
  void runsHelperDespiteBoundAbstractSockets() throws IOException {
    LaunchBuilder jobLaunch = createLaunch();
    createLaunch()
        .startCommand(
            TestEnvironment.findProgram("python3"),
            "-c",
            BIND_SOCKETS_SCRIPT,
            createRecordDirectory(jobLaunch))
        .awaitStdout("ready");

    ProcessRun job = startStalledJob(jobLaunch).awaitStderr("full report in");

    assertThat(job.readReport("stall").at("/suspects/0/kernel").asText()).isEqualTo("spin");
  }

  @Test
  void delaysHelperWhileSameUserHoldsAllPermits() throws IOException {
    LaunchBuilder jobLaunch = createLaunch();
    ProcessRun lockHolder =
        createLaunch()
            .startCommand(
                TestEnvironment.findProgram("python3"),
                "-c",
                LOCK_PERMITS_SCRIPT,
                createRecordDirectory(jobLaunch))
            .awaitStdout("ready");

    ProcessRun job = startStalledJob(jobLaunch).assertAliveAfter(Duration.ofSeconds(2));
    assertThat(job.getStderr()).doesNotContain("full report in");

    lockHolder.sendSignal("TERM");
    job.awaitStderr("full report in");
  }
}
