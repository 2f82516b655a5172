package io.stallwatch.bench;

import static io.stallwatch.bench.BenchmarkRunner.formatText;
import static io.stallwatch.bench.BenchmarkRunner.printRow;
import static io.stallwatch.bench.BenchmarkRunner.waitUntil;

import io.stallwatch.it.Jdk;
import io.stallwatch.it.ProcessRun;
import io.stallwatch.it.TestEnvironment;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * Measures the latency of detection, reporting and termination from outside the monitored process.
 */
record LatencyBenchmark(BenchmarkRunner runner) {
  private static final double TIMEOUT_NANOS = 2e9;
  private static final String TERMINATE_OPTIONS = "timeout=2s,kill-after=0s";

  /**
   * Returns two medians, in milliseconds after the timeout expires: until {@code detectionMessage}
   * is printed, and until the process exits.
   */
  private static double[] measureMillisAfterTimeout(
      int sampleCount, String detectionMessage, Supplier<ProcessRun> jobStarter) {
    List<double[]> samples =
        Stream.generate(jobStarter)
            .limit(sampleCount)
            .map(
                run -> {
                  long detectionNanos = waitUntil(() -> run.getStderr().contains(detectionMessage));
                  long exitNanos = waitUntil(() -> !run.isAlive());
                  double deadlineNanos =
                      BenchmarkRunner.parseMeasurements(run).get("start") + TIMEOUT_NANOS;
                  return new double[] {
                    (detectionNanos - deadlineNanos) / 1e6, (exitNanos - deadlineNanos) / 1e6
                  };
                })
            .toList();
    return new double[] {
      BenchmarkRunner.computeMedian(samples.stream().mapToDouble(sample -> sample[0]).toArray()),
      BenchmarkRunner.computeMedian(samples.stream().mapToDouble(sample -> sample[1]).toArray())
    };
  }

  private boolean hasPyTorch() {
    return TestEnvironment.HAS_GPU
        && runner
                .createLaunch()
                .startCommand("python3", "-c", "import torch")
                .awaitExitCode(BenchmarkRunner.JOB_TIMEOUT)
            == 0;
  }

  void measureStallLatency() {
    double[] pyTorchMillis = null;
    if (hasPyTorch()) {
      pyTorchMillis =
          measureMillisAfterTimeout(
              3,
              "Watchdog caught collective operation timeout",
              () ->
                  runner
                      .createLaunch()
                      .addShellWrapper("ulimit -c 0; exec \"$@\"")
                      .setEnv("TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC", 250)
                      .setEnv("NCCL_SOCKET_IFNAME", "lo")
                      .startCommand(
                          "python3", TestEnvironment.getStagedPath("python/nccl_watchdog.py")));
    }
    for (Jdk jdk : List.of(Jdk.JDK_17, Jdk.JDK_25)) {
      double[] stallwatchMillis =
          measureMillisAfterTimeout(
              5,
              "stallwatch: stall:",
              () ->
                  runner
                      .createLaunch()
                      .setJdk(jdk)
                      .addAgent(TERMINATE_OPTIONS)
                      .startJob("Timings.stallOnKernel", "default"));
      printRow(
          "Timeout to detection, " + jdk,
          pyTorchMillis == null ? "" : formatText("PyTorch %.0f ms", pyTorchMillis[0]),
          "%.1f ms",
          stallwatchMillis[0]);
      printRow(
          "Timeout to process exit, " + jdk,
          pyTorchMillis == null ? "" : formatText("PyTorch, tuned, %.0f ms", pyTorchMillis[1]),
          "%.0f ms",
          stallwatchMillis[1]);
    }
    double[] unresponsiveJvmMillis =
        measureMillisAfterTimeout(
            3,
            "stallwatch: stall:",
            () ->
                runner
                    .createLaunch()
                    .addAgent(TERMINATE_OPTIONS)
                    .addJvmFlags("-Xmx128m")
                    .startJob("Timings.stallOnKernel", "unresponsive"));
    printRow("Timeout to process exit, unresponsive JVM", "", "%.0f ms", unresponsiveJvmMillis[1]);
  }

  private double measureMillisBetween(
      String startMessage, String endMessage, Supplier<ProcessRun> jobStarter) {
    return BenchmarkRunner.computeMedian(
        3,
        () -> {
          try (ProcessRun run = jobStarter.get()) {
            long startNanos =
                waitUntil(
                    () ->
                        run.getStdout().contains(startMessage)
                            || run.getStderr().contains(startMessage));
            return (waitUntil(() -> run.getStderr().contains(endMessage)) - startNanos) / 1e6;
          }
        });
  }

  /** Measures the time from detection to the complete report, including the helper's startup. */
  private void measureStackReport(String jobLabel, Object... command) {
    printRow(
        "Detection to full report with stacks, " + jobLabel,
        "",
        "%.0f ms",
        measureMillisBetween(
            "stall:",
            "full report in",
            () -> runner.createLaunch().startMonitored("timeout.sync=1s", command)));
  }

  void measureReportLatency() {
    if (hasPyTorch()) {
      measureStackReport(
          "PyTorch", "python3", TestEnvironment.getStagedPath("python/training.py"), "stall");
    }
    measureStackReport(
        "a C program", TestEnvironment.getStagedPath("native/many_threads"), 0, 25_000);
    measureStackReport(
        "a C program with 2,000 threads",
        TestEnvironment.getStagedPath("native/many_threads"),
        2000,
        25_000);
    measureStackReport(
        "Python", "python3", TestEnvironment.getStagedPath("python/hangs.py"), "stall");
    printRow(
        "Callback deadlock to confirmation",
        "",
        "%.0f ms",
        measureMillisBetween(
            "waiting",
            "deadlock:",
            () ->
                runner
                    .createLaunch()
                    .addAgent("")
                    .startJob("Deadlocks.deadlockOnMonitor", "stream")));
    printRow(
        "Java deadlock to confirmation",
        "",
        "%.0f ms",
        measureMillisBetween(
            "waiting",
            "deadlock:",
            () ->
                runner
                    .createLaunch()
                    .addAgent("")
                    .startJob("Deadlocks.deadlockOnTwoMonitors", "running")));
    for (int threadCount : new int[] {0, 2000}) {
      printRow(
          "Detection to full report, " + threadCount + " more threads",
          "",
          "%.0f ms",
          measureMillisBetween(
              "stall:",
              "full report in",
              () ->
                  runner
                      .createLaunch()
                      .addAgent("timeout=2s")
                      .startJob(
                          "Stalls.waitWithLiveThreads", threadCount, threadCount / 2, 25_000)));
    }
  }
}
