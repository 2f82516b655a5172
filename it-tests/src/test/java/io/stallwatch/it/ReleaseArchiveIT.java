package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/**
 * Tests the unpacked release archive as a user without Java: in a directory that only root can
 * write to, and with only the environment variables that locate the driver and the test files.
 */
class ReleaseArchiveIT extends ForkingTest {
  private static final Duration LONG_TIMEOUT = Duration.ofMinutes(2);

  private Path stallwatchPath;
  private String libraryPath;

  /** Copies the release, because another user may have no access to the checkout. */
  @BeforeEach
  void installArchive() throws IOException {
    Namespaces.requireRoot();
    Files.setPosixFilePermissions(tempDirectory, PosixFilePermissions.fromString("rwxr-xr-x"));
    createLaunch()
        .startCommand(
            "cp",
            "-r",
            TestEnvironment.getStagedPath("release"),
            TestEnvironment.getStagedPath("sim"),
            TestEnvironment.getStagedPath("nvml"),
            TestEnvironment.getStagedPath("native/spin"),
            TestEnvironment.getStagedPath("kernels.ptx"),
            tempDirectory)
        .assertExitCode(0);
    createLaunch()
        .startCommand("install", "-d", "-m1777", tempDirectory.resolve("tmp"))
        .assertExitCode(0);
    stallwatchPath = tempDirectory.resolve("release/bin/stallwatch");
    libraryPath =
        TestEnvironment.HAS_GPU
            ? System.getenv().getOrDefault("LD_LIBRARY_PATH", "")
            : tempDirectory + "/sim:" + tempDirectory + "/nvml";
  }

  private LaunchBuilder createUnprivilegedLaunch() {
    return createLaunch()
        .addShellWrapper("chown 61001 .; exec \"$@\"")
        .addWrapper("setpriv", "--reuid=61001", "--regid=61001", "--clear-groups", "env", "-i")
        .addWrapper("PATH=/nowhere", "LD_LIBRARY_PATH=" + libraryPath)
        .addWrapper(
            "STALLWATCH_DIR=" + tempDirectory + "/tmp",
            "KERNELS_PTX=" + tempDirectory + "/kernels.ptx");
  }

  private ProcessRun startSpinJob(String killAfter, int kernelMillis) {
    return createUnprivilegedLaunch()
        .startCommand(
            stallwatchPath,
            "run",
            "--timeout.sync=2s",
            "--kill-after=" + killAfter,
            "--",
            tempDirectory.resolve("spin"),
            kernelMillis);
  }

  private static void assertStallWithStack(ProcessRun run) {
    assertThat(run.assertExitCode(81).getStderr())
        .contains("stall: cuCtxSynchronize")
        .containsPattern("main .*spin\\.c:\\d+");
  }

  @Test
  void reportsStallInCProgramWithStack() {
    assertStallWithStack(startSpinJob("0s", STALL_KERNEL_MILLIS));
    assertThat(startSpinJob("0s", SHORT_KERNEL_MILLIS).assertHealthy().getStdout())
        .isEqualTo("result 0\n");
  }

  @Test
  void passesSelfTest() {
    ProcessRun selfTest = createUnprivilegedLaunch().startCommand(stallwatchPath, "drill");

    assertThat(selfTest.awaitExitCode(LONG_TIMEOUT)).as("%s", selfTest).isZero();
    assertThat(selfTest.getStdout()).endsWith("The self-test passed.\n");
  }

  @Test
  void reportsStallThroughCheckAndServe() {
    ProcessRun collector =
        createUnprivilegedLaunch().startCommand(stallwatchPath, "serve", "--listen=127.0.0.1:0");
    String address = HttpTestClient.awaitServerUrl(collector);
    assertThat(
            createUnprivilegedLaunch()
                .startCommand(stallwatchPath, "check")
                .assertExitCode(0)
                .getStdout())
        .startsWith("OK");

    startSpinJob("off", STALL_KERNEL_MILLIS).awaitStderr("stallwatch: stall");

    assertThat(
            createUnprivilegedLaunch()
                .startCommand(stallwatchPath, "check")
                .assertExitCode(1)
                .getStdout())
        .startsWith("WARNING");
    collector.waitUntil(
        "the stalled state in the metrics",
        () -> HttpTestClient.fetchBody(address + "metrics").contains("state=\"stalled\",} 1.0"));
    assertThat(HttpTestClient.fetchBody(address)).contains("spin");
  }

  @Test
  void runsWithEmptyEnvironmentAndIgnoresJavaHome() {
    createLaunch().startCommand("env", "-i", stallwatchPath, "--version").assertExitCode(0);
    createLaunch()
        .startCommand(
            "env", "-i", "JAVA_HOME=/nowhere", "JAVA_TOOL_OPTIONS=-wrong", stallwatchPath, "-V")
        .assertExitCode(0);
  }

  /**
   * The helper process writes the report for an unresponsive JVM, and this job's runtime cannot run
   * the helper.
   */
  @Simulated
  @Test
  void runsHelperOnBundledRuntimeIfJobHasNoJavaExecutable() {
    // The job's runtime has no java executable at the time of the stall, as in a jpackage image.
    Path java = Jdk.JDK_17.getHome().resolve("bin/java");
    ProcessRun run =
        createLaunch()
            .addWrapper("unshare", "--mount")
            .addJvmFlags(
                "-javaagent:" + tempDirectory + "/release/lib/stallwatch-agent.jar=" + KILL_OPTIONS)
            .startJob("Stalls.blockGcDuringCopy", STALL_KERNEL_MILLIS)
            .awaitStderr("stallwatch: monitoring");
    createLaunch()
        .startCommand(
            "nsenter", "--mount", "--target=" + run.getPid(), "mount", "--bind", "/dev/null", java)
        .assertExitCode(0);

    assertThat(run.assertExitCode(81).listFiles(".json")).hasSize(1);
  }

  /** Runs in a chroot that contains no shell, C++ library or locale. */
  @Simulated
  @Test
  void runsOnGlibc217() {
    String script =
        "set -e; cp -r %s root; mv ../release ../kernels.ptx root; cd root; ln -s lib64 lib; mkdir proc dev tmp;"
                .formatted(TestEnvironment.getStagedPath("old-glibc"))
            + "mount --rbind /proc proc; mount --rbind /dev dev;"
            + "exec env -i KERNELS_PTX=/kernels.ptx \"$@\"";

    assertStallWithStack(
        createLaunch()
            .addWrapper("unshare", "--mount")
            .addShellWrapper(script)
            .addWrapper(
                TestEnvironment.findProgram("chroot"),
                ".",
                "/release/bin/stallwatch",
                "run",
                "--dir=/tmp")
            .startCommand("--timeout=1s", "--kill-after=0s", "/spin", STALL_KERNEL_MILLIS));
  }
}
