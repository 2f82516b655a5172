package io.stallwatch.bench;

import static io.stallwatch.bench.BenchmarkRunner.formatText;
import static io.stallwatch.bench.BenchmarkRunner.printRow;
import static io.stallwatch.bench.BenchmarkRunner.readStatusMegabytes;
import static io.stallwatch.bench.BenchmarkRunner.waitUntil;
import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.it.HttpTestClient;
import io.stallwatch.it.Jdk;
import io.stallwatch.it.LaunchBuilder;
import io.stallwatch.it.ProcessRun;
import io.stallwatch.it.TestEnvironment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;

/** Measures the agent's startup time, and its CPU and memory usage while the job is idle. */
record FootprintBenchmark(BenchmarkRunner runner) {
  private static final int STARTUP_SAMPLE_COUNT = 15;
  private static final long CALL_COUNT = 100_000_000;
  private static final long IDLE_MILLIS = 16_000;

  private static double measureJobMillis(LaunchBuilder launch, String jobName) {
    long startNanos = System.nanoTime();
    try (ProcessRun run = launch.startJob(jobName)) {
      double elapsedMillis =
          (waitUntil(() -> !run.isAlive() || run.getStdout().contains("done")) - startNanos) / 1e6;
      assertThat(run.getStdout()).as("%s", run).contains("done");
      return elapsedMillis;
    }
  }

  private String createJmxExporterFlag() {
    Path configFile =
        ProcessRun.callUnchecked(
            () -> Files.writeString(runner.getWorkDirectory().resolve("jmx.yaml"), "rules: []\n"));
    return "-javaagent:"
        + TestEnvironment.getStagedPath("jmx_prometheus_javaagent.jar")
        + "=127.0.0.1:"
        + HttpTestClient.findFreePort()
        + ":"
        + configFile;
  }

  /**
   * Measures startup time. The first JCuda call uses the simulated driver, because a real cuInit is
   * slow and has high variance.
   */
  void measureStartup() {
    for (Jdk jdk : List.of(Jdk.JDK_17, Jdk.JDK_25)) {
      for (boolean usesJcuda : new boolean[] {false, true}) {
        String jobName = usesJcuda ? "Timings.initializeDriver" : "Timings.returnImmediately";
        boolean useSimulatedDriver = usesJcuda || !TestEnvironment.HAS_GPU;
        double[][] millisByAgent = new double[3][STARTUP_SAMPLE_COUNT];
        for (int i = 0; i < STARTUP_SAMPLE_COUNT; i++) {
          millisByAgent[0][i] =
              measureJobMillis(runner.createLaunch(useSimulatedDriver).setJdk(jdk), jobName);
          millisByAgent[1][i] =
              measureJobMillis(
                  runner.createLaunch(useSimulatedDriver).setJdk(jdk).addAgent(""), jobName);
          millisByAgent[2][i] =
              measureJobMillis(
                  runner
                      .createLaunch(useSimulatedDriver)
                      .setJdk(jdk)
                      .addJvmFlags(createJmxExporterFlag()),
                  jobName);
        }
        double baselineMillis = BenchmarkRunner.computeMedian(millisByAgent[0]);
        printRow(
            "Start-up, " + (usesJcuda ? "with JCuda (simulated), " : "without JCuda, ") + jdk,
            formatText(
                "no agent %.0f ms; jmx_exporter %+.0f ms",
                baselineMillis, BenchmarkRunner.computeMedian(millisByAgent[2]) - baselineMillis),
            "%+.0f ms",
            BenchmarkRunner.computeMedian(millisByAgent[1]) - baselineMillis);
      }
    }
  }

  private static double readAgentCpuNanos(long pid) {
    return ProcessRun.callUnchecked(
        () -> {
          try (Stream<Path> taskDirectories = Files.list(Path.of("/proc/" + pid + "/task"))) {
            return taskDirectories
                .filter(task -> ProcessRun.readFile(task.resolve("comm")).startsWith("stallwatch"))
                .mapToDouble(
                    task ->
                        Double.parseDouble(
                            ProcessRun.readFile(task.resolve("schedstat")).split(" ", 2)[0]))
                .sum();
          }
        });
  }

  /**
   * Measures idle CPU and memory usage on the simulated driver, where {@code CALL_COUNT} calls take
   * seconds.
   */
  void measureIdleCost() {
    ProcessRun baselineRun =
        runner.createLaunch(true).startJob("Timings.makeManyCalls", CALL_COUNT, IDLE_MILLIS);
    ProcessRun monitoredRun =
        runner
            .createLaunch(true)
            .addAgent("")
            .startJob("Timings.makeManyCalls", CALL_COUNT, IDLE_MILLIS);
    waitUntil(
        () ->
            baselineRun.getStdout().contains("idle after")
                && monitoredRun.getStdout().contains("idle after"));
    LockSupport.parkNanos(4_000_000_000L);
    double initialCpuNanos = readAgentCpuNanos(monitoredRun.getPid());
    long startNanos = System.nanoTime();
    LockSupport.parkNanos(10_000_000_000L);
    printRow(
        "Idle agent, CPU usage (simulated)",
        "",
        "%.3f%% of a core",
        100
            * (readAgentCpuNanos(monitoredRun.getPid()) - initialCpuNanos)
            / (System.nanoTime() - startNanos));
    double initialOverheadMegabytes =
        readStatusMegabytes(monitoredRun.getPid(), "VmRSS")
            - readStatusMegabytes(baselineRun.getPid(), "VmRSS");
    waitUntil(
        () ->
            baselineRun.getStdout().lines().count() == 2
                && monitoredRun.getStdout().lines().count() == 2);
    printRow(
        "Resident memory added (simulated)",
        "",
        "%.1f MB after 10 million calls, %.1f MB after 100 million",
        initialOverheadMegabytes,
        readStatusMegabytes(monitoredRun.getPid(), "VmRSS")
            - readStatusMegabytes(baselineRun.getPid(), "VmRSS"));
  }
}
