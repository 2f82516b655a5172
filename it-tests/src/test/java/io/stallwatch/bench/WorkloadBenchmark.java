package io.stallwatch.bench;

import static io.stallwatch.bench.BenchmarkRunner.awaitMeasurements;
import static io.stallwatch.bench.BenchmarkRunner.formatText;
import static io.stallwatch.bench.BenchmarkRunner.printRow;

import io.stallwatch.it.LaunchBuilder;
import io.stallwatch.it.ProcessRun;
import io.stallwatch.it.TestEnvironment;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * Measures the overhead on complete workloads. Baseline, monitored and control steps alternate in
 * one process; a control step is a second baseline.
 */
record WorkloadBenchmark(BenchmarkRunner runner) {
  private static final String LAUNCH_BOUND = "launch-bound";
  private static final String GPU_BOUND = "gpu-bound";

  void measureWorkloads() {
    if (TestEnvironment.HAS_GPU) {
      measureTraining();
    }
    for (int pointCount : new int[] {1 << 16, 1 << 22}) {
      Map<String, Double> solverMeasurements =
          awaitMeasurements(
              runner.createLaunch().addAgent("").startJob("Timings.measureSolver", pointCount));
      printOverheadRow("JCuda solver, " + pointCount + " points", solverMeasurements, "solver", "");
    }
  }

  private ProcessRun startTrainingSteps(
      LaunchBuilder launch, String options, String modes, String... workloads) {
    List<Object> command =
        new ArrayList<>(
            List.of(
                "python3",
                TestEnvironment.getStagedPath("python/step_cost.py"),
                runner.getWorkDirectory().resolve("mode-lock"),
                TestEnvironment.getStagedPath("native/libmode_switch.so")));
    command.addAll(List.of(workloads));
    command.add(modes);
    return launch.startMonitored(options, command.toArray());
  }

  private void measureTraining() {
    String modes = "bare,watched,control";
    ProcessRun defaultRun =
        startTrainingSteps(
            runner.createLaunch(), "", modes + ",floor", LAUNCH_BOUND + ":300", GPU_BOUND + ":20");
    ProcessRun markersOffRun =
        startTrainingSteps(runner.createLaunch(), "markers=off", modes, LAUNCH_BOUND + ":200");
    ProcessRun allMarkersRun =
        startTrainingSteps(
            runner.createLaunch(),
            "markers=all",
            modes + ",events",
            LAUNCH_BOUND + ":40",
            GPU_BOUND + ":8");
    ProcessRun launchBlockingRun =
        startTrainingSteps(
            runner.createLaunch().setEnv("CUDA_LAUNCH_BLOCKING", 1),
            "",
            "bare",
            LAUNCH_BOUND + ":20",
            GPU_BOUND + ":8");
    Map<String, Double> allMarkersMeasurements = awaitMeasurements(allMarkersRun);
    Map<String, Double> defaultMeasurements = awaitMeasurements(defaultRun);
    Map<String, Double> launchBlockingMeasurements = awaitMeasurements(launchBlockingRun);
    for (String workload : List.of(LAUNCH_BOUND, GPU_BOUND)) {
      printOverheadRow(
          "PyTorch step, " + workload,
          defaultMeasurements,
          workload,
          formatText(
              "; floor %+.2f%%; two timing events a launch %+.1f%%; CUDA_LAUNCH_BLOCKING=1 %+.0f%%",
              defaultMeasurements.get(workload + ".floor"),
              allMarkersMeasurements.get(workload + ".events"),
              100
                  * (launchBlockingMeasurements.get(workload + ".bare")
                          / defaultMeasurements.get(workload + ".bare")
                      - 1)));
    }
    printOverheadRow(
        "PyTorch step, launch-bound, markers=off",
        awaitMeasurements(markersOffRun),
        LAUNCH_BOUND,
        "");
    printOverheadRow(
        "PyTorch step, launch-bound, markers=all", allMarkersMeasurements, LAUNCH_BOUND, "");
  }

  private static void printOverheadRow(
      String label, Map<String, Double> measurements, String keyPrefix, String comparison) {
    printRow(
        label,
        formatText(
                "bare %.2f ms; control %+.2f%%",
                measurements.get(keyPrefix + ".bare"), measurements.get(keyPrefix + ".control"))
            + comparison,
        "%+.2f%%",
        measurements.get(keyPrefix + ".watched"));
  }
}
