package io.stallwatch.bench;

import io.stallwatch.it.LaunchBuilder;
import io.stallwatch.it.ProcessRun;
import io.stallwatch.it.TestEnvironment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.locks.LockSupport;
import java.util.function.DoubleSupplier;
import java.util.stream.DoubleStream;

/** Runs the benchmarks named in the arguments, or all benchmarks, and prints a Markdown table. */
public final class BenchmarkRunner {
  static final Duration JOB_TIMEOUT = Duration.ofMinutes(5);

  private final Path workDirectory =
      ProcessRun.callUnchecked(() -> Files.createTempDirectory("stallwatch-bench"));
  private final List<ProcessRun> activeRuns = new ArrayList<>();
  private int launchCount;

  private BenchmarkRunner() {}

  public static void main(String[] benchmarkNames) throws Exception {
    BenchmarkRunner runner = new BenchmarkRunner();
    Map<String, Runnable> benchmarksByName = new LinkedHashMap<>();
    benchmarksByName.put("calls", new OverheadBenchmark(runner)::measureCallOverhead);
    benchmarksByName.put("loops", new OverheadBenchmark(runner)::measureLoopOverhead);
    benchmarksByName.put("jobs", new WorkloadBenchmark(runner)::measureWorkloads);
    benchmarksByName.put("latency", new LatencyBenchmark(runner)::measureStallLatency);
    benchmarksByName.put("reports", new LatencyBenchmark(runner)::measureReportLatency);
    benchmarksByName.put("start", new FootprintBenchmark(runner)::measureStartup);
    benchmarksByName.put("idle", new FootprintBenchmark(runner)::measureIdleCost);
    benchmarksByName.put("collector", new CollectorBenchmark(runner)::measureScrapes);
    benchmarksByName.put("commands", new CollectorBenchmark(runner)::measureCommands);
    benchmarksByName.put("ranks", new MultiRankBenchmark(runner)::measureConcurrentStalls);
    benchmarksByName.put("account", new MultiRankBenchmark(runner)::measureJobReport);
    System.out.println(
        TestEnvironment.HAS_GPU
            ? "On the real driver, except for rows marked as simulated."
            : "On the SIMULATED driver.");
    System.out.println("| What | Measured | Beside |\n|---|---|---|");
    try {
      for (String name :
          benchmarkNames.length == 0 ? benchmarksByName.keySet() : List.of(benchmarkNames)) {
        benchmarksByName
            .getOrDefault(
                name,
                () -> {
                  throw new IllegalArgumentException(
                      "no benchmark " + name + "; there are " + benchmarksByName.keySet());
                })
            .run();
        runner.terminateAllRuns();
      }
    } finally {
      runner.terminateAllRuns();
      new ProcessBuilder("rm", "-rf", runner.workDirectory.toString()).start().waitFor();
    }
  }

  void terminateAllRuns() {
    activeRuns.forEach(ProcessRun::close);
    activeRuns.clear();
  }

  LaunchBuilder createLaunch() {
    return createLaunch(!TestEnvironment.HAS_GPU);
  }

  /** Creates a launch with all JIT tiers enabled; the integration tests restrict the tiers. */
  LaunchBuilder createLaunch(boolean useSimulatedDriver) {
    return new LaunchBuilder(
            workDirectory.resolve("run-" + ++launchCount), useSimulatedDriver, activeRuns::add)
        .addJvmFlags("-XX:TieredStopAtLevel=4");
  }

  Path getWorkDirectory() {
    return workDirectory;
  }

  static void printRow(String label, String comparison, String format, Object... values) {
    System.out.println(
        "| " + label + " | " + formatText(format, values) + " | " + comparison + " |");
  }

  @SuppressWarnings("AnnotateFormatMethod")
  static String formatText(String format, Object... values) {
    return String.format(Locale.ROOT, format, values);
  }

  /** Waits until {@code run} exits with code 0, and returns its "name=value" lines as a map. */
  static Map<String, Double> awaitMeasurements(ProcessRun run) {
    run.awaitExitCode(JOB_TIMEOUT);
    return parseMeasurements(run.assertExitCode(0));
  }

  static Map<String, Double> parseMeasurements(ProcessRun run) {
    Map<String, Double> measurements = new LinkedHashMap<>();
    run.getStdout()
        .lines()
        .filter(line -> line.matches("[\\w.-]+=[-\\d.E]+"))
        .map(line -> line.split("=", 2))
        .forEach(
            nameAndValue -> measurements.put(nameAndValue[0], Double.valueOf(nameAndValue[1])));
    return measurements;
  }

  static double computeMedian(double... values) {
    double[] sortedValues = values.clone();
    Arrays.sort(sortedValues);
    return sortedValues[sortedValues.length / 2];
  }

  static double computeMedian(int sampleCount, DoubleSupplier measurement) {
    return computeMedian(DoubleStream.generate(measurement).limit(sampleCount).toArray());
  }

  /**
   * Polls {@code condition} every 0.2 ms, and returns the {@link System#nanoTime} at which the
   * condition became true.
   */
  static long waitUntil(Callable<Boolean> condition) {
    long deadlineNanos = System.nanoTime() + JOB_TIMEOUT.toNanos() / 5;
    while (!ProcessRun.callUnchecked(condition)) {
      if (System.nanoTime() > deadlineNanos) {
        throw new IllegalStateException("timed out waiting for the benchmark's condition");
      }
      LockSupport.parkNanos(200_000);
    }
    return System.nanoTime();
  }

  /** Returns the field {@code fieldName} of /proc/PID/status, in megabytes. */
  static double readStatusMegabytes(long pid, String fieldName) {
    return Double.parseDouble(
            ProcessRun.readFile(Path.of("/proc/" + pid + "/status"))
                .replaceAll("(?s).*" + fieldName + ":\\s*(\\d+) kB.*", "$1"))
        * 1024
        / 1e6;
  }
}
