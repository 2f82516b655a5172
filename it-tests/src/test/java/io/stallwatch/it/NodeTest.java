package io.stallwatch.it;

import java.nio.file.Files;
import java.nio.file.Path;

/** Base class for tests of the status, page and metrics of a node's Slurm jobs. */
abstract class NodeTest extends ForkingTest {
  /** A kernel duration for tests that observe a stalled job for minutes. */
  static final int LONG_KERNEL_MILLIS = 600_000;

  /** The mangled name of solver::relax(long long). */
  static final String RELAX_SYMBOL = "_ZN6solver5relaxEx";

  final LaunchBuilder createRankLaunch(Object jobId, int rank) {
    return createNodeLaunch().setEnv("SLURM_JOB_ID", jobId).setEnv("SLURM_PROCID", rank);
  }

  /**
   * Starts "train.py", which launches {@code kernelName} {@code launchCount} times, for {@code
   * kernelMillis} each.
   */
  static ProcessRun startTrainingJob(
      LaunchBuilder launch, String options, String kernelName, int kernelMillis, int launchCount) {
    Path script = launch.getDirectory().resolve("train.py");
    ProcessRun.callUnchecked(
        () -> Files.copy(TestEnvironment.getStagedPath("python/one_kernel.py"), script));
    return launch
        .startMonitored(
            options,
            TestEnvironment.findProgram("python3"),
            script,
            kernelName,
            kernelMillis,
            launchCount)
        .awaitStderr("stallwatch: monitoring");
  }

  static ProcessRun startStalledJob(LaunchBuilder launch, String kernelName) {
    return startTrainingJob(launch, "timeout=1s", kernelName, LONG_KERNEL_MILLIS, 1)
        .awaitStderr("next: ");
  }

  static ProcessRun startHealthyJob(LaunchBuilder launch) {
    return startTrainingJob(launch, "", "spin", SHORT_KERNEL_MILLIS, 6000);
  }

  final String getStatus(Object... flags) {
    return createNodeLaunch()
        .setEnv("JAVA_HOME", Jdk.JDK_17.getHome())
        .addWrapper(TestEnvironment.INSTALL_DIRECTORY + "/bin/stallwatch", "status")
        .startCommand(flags)
        .assertExitCode(0)
        .getStdout();
  }

  final void startGateway(String address) {
    createLaunch()
        .startCommand(
            TestEnvironment.findProgram("prometheus-pushgateway"),
            "--web.listen-address=" + address,
            "--persistence.file=")
        .waitUntil(
            "the Pushgateway",
            () -> !HttpTestClient.fetchBody("http://" + address + "/metrics").isEmpty());
  }

  final ProcessRun startCollector(int port) {
    return createNodeLaunch()
        .startStallwatch("serve", "--listen=127.0.0.1:" + port)
        .awaitStderr("exporting on");
  }
}
