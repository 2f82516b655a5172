package io.stallwatch.bench;

import static io.stallwatch.bench.BenchmarkRunner.awaitMeasurements;
import static io.stallwatch.bench.BenchmarkRunner.formatText;
import static io.stallwatch.bench.BenchmarkRunner.printRow;

import io.stallwatch.it.Jdk;
import io.stallwatch.it.ProcessRun;
import io.stallwatch.it.TestEnvironment;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Measures the overhead per call with markers disabled, and the overhead of loops with markers
 * enabled.
 */
record OverheadBenchmark(BenchmarkRunner runner) {
  private static final int THREAD_COUNT = Math.min(16, Runtime.getRuntime().availableProcessors());
  private static final int RUN_PAIR_COUNT = 9;
  private static final int PROCESS_COUNT = 3;

  /**
   * Returns the median of each measurement over {@code PROCESS_COUNT} processes, because memory
   * layout changes the results by nanoseconds.
   */
  private static Map<String, Double> measureAcrossProcesses(Supplier<ProcessRun> jobStarter) {
    List<Map<String, Double>> measurementsByRun =
        Stream.generate(jobStarter)
            .limit(PROCESS_COUNT)
            .map(BenchmarkRunner::awaitMeasurements)
            .toList();
    return measurementsByRun.get(0).keySet().stream()
        .collect(
            Collectors.toMap(
                name -> name,
                name ->
                    BenchmarkRunner.computeMedian(
                        measurementsByRun.stream().mapToDouble(run -> run.get(name)).toArray()),
                (a, b) -> a,
                LinkedHashMap::new));
  }

  private Map<String, Double> measureDriverCalls(boolean useSimulatedDriver) {
    String preloadVariable =
        "LD_PRELOAD=" + TestEnvironment.getStagedPath("native/libcall_timer.so");
    return measureAcrossProcesses(
        () ->
            runner
                .createLaunch(useSimulatedDriver)
                .addAgent("markers=off")
                .addWrapper("env", preloadVariable)
                .startJob(
                    "Timings.measureDriverCalls",
                    THREAD_COUNT,
                    useSimulatedDriver ? "none" : "cupti"));
  }

  void measureCallOverhead() {
    Map<String, Double> driverNanos = measureDriverCalls(!TestEnvironment.HAS_GPU);
    for (String callName :
        driverNanos.keySet().stream()
            .filter(name -> !name.endsWith(".added") && driverNanos.containsKey("floor-" + name))
            .toList()) {
      Double cuptiNanos =
          driverNanos.get(
              callName.equals("stream-wait") ? "cupti.added" : "cupti-" + callName + ".added");
      printRow(
          "Driver call: " + callName,
          formatText(
                  "bare %.0f ns; floor %+.1f ns",
                  driverNanos.get(callName), driverNanos.get("floor-" + callName + ".added"))
              + (cuptiNanos == null ? "" : formatText("; CUPTI callback %+.0f ns", cuptiNanos)),
          "%+.1f ns",
          driverNanos.get(callName + ".added"));
    }
    String eventPairComparison =
        TestEnvironment.HAS_GPU
            ? formatText(
                "two timing events %+.0f ns",
                awaitMeasurements(runner.createLaunch().startJob("Timings.measureEventPairs"))
                    .get("events.added"))
            : "";
    for (Jdk jdk : List.of(Jdk.JDK_17, Jdk.JDK_25)) {
      Map<String, Double> jcudaMeasurements =
          measureAcrossProcesses(
              () ->
                  runner
                      .createLaunch()
                      .setJdk(jdk)
                      .addAgent("markers=off")
                      .startJob("Timings.measureJcudaCalls", 1));
      printRow(
          "JCuda wait, both probes, " + jdk,
          "",
          "%+.1f ns, %.2f bytes allocated",
          jcudaMeasurements.get("wait.added") + driverNanos.get("stream-wait.added"),
          jcudaMeasurements.get("bytes"));
      printRow(
          "JCuda launch, both probes, " + jdk,
          eventPairComparison,
          "%+.1f ns",
          jcudaMeasurements.get("launch.added") + driverNanos.get("launch.added"));
    }
    if (TestEnvironment.HAS_GPU) {
      printRow(
          "Driver wait from " + THREAD_COUNT + " threads",
          formatText("bare %.0f ns", driverNanos.get("threads")),
          "%+.1f ns",
          driverNanos.get("threads.added"));
    }
    // Lock contention in the real driver would mask contention between threads in the probes.
    Map<String, Double> simulatedNanos =
        TestEnvironment.HAS_GPU ? measureDriverCalls(true) : driverNanos;
    Map<String, Double> jcudaMeasurements =
        measureAcrossProcesses(
            () ->
                runner
                    .createLaunch(true)
                    .addAgent("markers=off")
                    .startJob("Timings.measureJcudaCalls", THREAD_COUNT));
    printRow(
        "Driver wait from " + THREAD_COUNT + " threads, simulated",
        formatText("one thread %+.1f ns", simulatedNanos.get("stream-wait.added")),
        "%+.1f ns",
        simulatedNanos.get("threads.added"));
    printRow(
        "JCuda wait from " + THREAD_COUNT + " threads, simulated",
        formatText(
            "one thread %+.1f ns",
            jcudaMeasurements.get("wait.added") + simulatedNanos.get("stream-wait.added")),
        "%+.1f ns",
        jcudaMeasurements.get("threads.added") + simulatedNanos.get("threads.added"));
  }

  /**
   * Alternates baseline and monitored JVMs, so the results include the variance between JVM
   * processes.
   */
  void measureLoopOverhead() {
    List<Map<String, Double>> baselineRuns = new ArrayList<>();
    List<Map<String, Double>> monitoredRuns = new ArrayList<>();
    for (int pairIndex = 0; pairIndex < RUN_PAIR_COUNT; pairIndex++) {
      baselineRuns.add(
          awaitMeasurements(
              runner
                  .createLaunch()
                  .setJdk(Jdk.JDK_25)
                  .startJob("Timings.measureLoops", TestEnvironment.HAS_GPU)));
      monitoredRuns.add(
          awaitMeasurements(
              runner
                  .createLaunch()
                  .setJdk(Jdk.JDK_25)
                  .addAgent("")
                  .startJob("Timings.measureLoops", TestEnvironment.HAS_GPU)));
    }
    for (String loopName :
        List.of(
            "launches", "copies", "jcuda", "runtime", "javacpp", "foreign", "threads", "virtual")) {
      if (baselineRuns.get(0).containsKey(loopName)) {
        double[] baselineSamples =
            baselineRuns.stream().mapToDouble(run -> run.get(loopName)).sorted().toArray();
        double baselineNanos = BenchmarkRunner.computeMedian(baselineSamples);
        double overheadNanos =
            BenchmarkRunner.computeMedian(
                    monitoredRuns.stream().mapToDouble(run -> run.get(loopName)).toArray())
                - baselineNanos;
        printRow(
            "Loop: " + loopName,
            formatText(
                "no agent %.0f ns (%.0f to %.0f)",
                baselineNanos, baselineSamples[0], baselineSamples[RUN_PAIR_COUNT - 1]),
            "%+.0f ns, %+.1f%%",
            overheadNanos,
            100 * overheadNanos / baselineNanos);
      }
    }
  }
}
