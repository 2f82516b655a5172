package io.stallwatch.it;

import static io.stallwatch.it.MarkersIT.getCandidateNames;
import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.analysis.stream.PendingOperations;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.junit.jupiter.api.Test;

/** Runs the scenarios of MarkersIT in real PyTorch, Triton and JAX programs. */
@RealGpu
class KernelAttributionIT extends ForkingTest {
  private static final Duration LONG_TIMEOUT = Duration.ofMinutes(3);
  private static final String TIMEOUT_OPTIONS = "timeout=5s,kill-after=0s";

  /** The marker thread detects a GPU backlog within two poll intervals. */
  private static final double BACKLOG_THRESHOLD_MILLIS = 2;

  private ProcessRun startTorchJob(
      LaunchBuilder launch, String options, String scenario, long kernelMillis) {
    return launch.startMonitored(
        options,
        "python3",
        TestEnvironment.getStagedPath("python/which_kernel.py"),
        scenario,
        kernelMillis);
  }

  private static ProcessRun awaitExit(ProcessRun run) {
    run.awaitExitCode(LONG_TIMEOUT);
    return run;
  }

  @Test
  void identifiesStalledTritonKernel() {
    ProcessRun stalledRun =
        startTorchJob(createLaunch(), TIMEOUT_OPTIONS, "step", STALL_KERNEL_MILLIS);
    ProcessRun blockingRun =
        startTorchJob(
            createLaunch().setEnv("CUDA_LAUNCH_BLOCKING", 1),
            TIMEOUT_OPTIONS,
            "step",
            STALL_KERNEL_MILLIS);
    awaitExit(startTorchJob(createLaunch(), TIMEOUT_OPTIONS, "step", SHORT_KERNEL_MILLIS))
        .assertHealthy();

    for (ProcessRun run : List.of(stalledRun, blockingRun)) {
      assertThat(awaitExit(run).assertExitCode(81).getStderr())
          .containsPattern("running for .* s: guilty");
      assertThat(getCandidateNames(run.readReport("stall"))).containsExactly("guilty");
    }
  }

  @Test
  void identifiesKernelWithOutOfRangeIndex() {
    ProcessRun faultRun = startTorchJob(createLaunch(), TIMEOUT_OPTIONS, "bad-index", 1);
    awaitExit(startTorchJob(createLaunch(), TIMEOUT_OPTIONS, "bad-index", 0)).assertHealthy();

    assertThat(awaitExit(faultRun).readReport("fatal").at("/suspects/0/kernel").asText())
        .as("%s", faultRun)
        .containsPattern("indexSelect|gather");
  }

  @Test
  void identifiesKernelsInReplayedGraph() {
    ProcessRun stalledRun =
        startTorchJob(
            createLaunch(), "timeout=3s,kill-after=0s,inspect=true", "graph", STALL_KERNEL_MILLIS);
    ProcessRun faultRun = startTorchJob(createLaunch(), TIMEOUT_OPTIONS, "graph", -1);
    awaitExit(startTorchJob(createLaunch(), TIMEOUT_OPTIONS, "graph", SHORT_KERNEL_MILLIS))
        .assertHealthy();

    JsonNode report = awaitExit(stalledRun).readReport("stall");
    assertThat(getCandidateNames(report))
        .contains("guilty")
        .doesNotHaveDuplicates()
        .hasSizeBetween(3, 6);
    assertThat(getCandidateNames(awaitExit(faultRun).readReport("fatal")))
        .anyMatch(name -> name.matches(".*(indexSelect|gather).*"));
    assertThat(report.at("/inspection/kernels").findValuesAsText("name"))
        .as("%s", stalledRun)
        .containsExactly("guilty");
    assertThat(report.at("/inspection/kernels/0/stack").toString()).contains("which_kernel.py:");
  }

  @Test
  void inspectsGraphKernelAndResumesJob() {
    LaunchBuilder launch = createNodeLaunch();
    ProcessRun job =
        launch
            .startMonitored(
                "timeout=1s",
                TestEnvironment.getStagedPath("native/queues"),
                "launch_graph",
                15_000)
            .awaitStderr("next:");

    for (int attempt = 0; attempt < 2; attempt++) {
      assertThat(
              createNodeLaunch()
                  .startStallwatch("inspect", job.getPid())
                  .assertExitCode(0)
                  .getStdout())
          .contains("spin<<<(1,1,1),(32,1,1)>>>, 1 block still running: (0,0,0)", "kernels.cu:");
    }
    assertThat(job.assertExitCode(0).getStdout()).isEqualTo("done\n");
  }

  @Test
  void identifiesStalledCustomKernelInJax() {
    Path library = tempDirectory.resolve("libspin.so");
    awaitExit(
            createLaunch()
                .addShellWrapper(
                    "nvcc -std=c++17 -w -arch=native -shared -Xcompiler -fPIC -I\"$(python3 -c 'import jax; print(jax.ffi.include_dir())')\" \"$@\"")
                .startCommand(TestEnvironment.getStagedPath("cuda/jax_spin.cu"), "-o", library))
        .assertExitCode(0);
    Path script = TestEnvironment.getStagedPath("python/jax_spin.py");
    ProcessRun stalledRun =
        createLaunch()
            .startMonitored(TIMEOUT_OPTIONS, "python3", script, library, STALL_KERNEL_MILLIS);
    awaitExit(
            createLaunch()
                .startMonitored(TIMEOUT_OPTIONS, "python3", script, library, SHORT_KERNEL_MILLIS))
        .assertHealthy();

    assertThatReport(awaitExit(stalledRun).assertExitCode(81), "stall").hasRunningKernel("spin");
  }

  @Test
  void preservesResultsOfCaptureProfilingCompilationAndNccl() {
    Path script = TestEnvironment.getStagedPath("python/same_results.py");
    ProcessRun unmonitoredRun = createLaunch().startCommand("python3", script);
    ProcessRun markerRun = createLaunch().startMonitored("markers=all", "python3", script);

    assertThat(awaitExit(markerRun).assertHealthy().getStdout())
        .contains("nccl ")
        .isEqualTo(awaitExit(unmonitoredRun).assertExitCode(0).getStdout());
  }

  @Test
  void passesComputeSanitizerWithMarkers() {
    ProcessRun run =
        createLaunch()
            .startMonitored(
                "markers=all",
                TestEnvironment.findProgram("compute-sanitizer"),
                "--error-exitcode=9",
                TestEnvironment.getStagedPath("native/probe_edge_cases"),
                "reset_primary_context",
                2);

    assertThat(awaitExit(run).assertExitCode(0).getStdout()).contains("counted 32", "0 errors");
  }

  /**
   * Also prints the distribution of candidate counts, which is most accurate when no other process
   * uses the GPU.
   */
  @Test
  void identifiesKernelInHundredRandomHangs() throws IOException {
    ProcessRun run = awaitExit(startTorchJob(createLaunch(), "", "hangs", 180)).assertHealthy();

    Map<String, Map<Integer, Integer>> distribution = new TreeMap<>();
    List<String> failures = new ArrayList<>();
    List<String> hangs = run.getStdout().lines().filter(line -> line.startsWith("hang ")).toList();
    for (String hang : hangs) {
      String[] fields = hang.split(" ", -1);
      boolean isBacklogged = Double.parseDouble(fields[3]) > BACKLOG_THRESHOLD_MILLIS;
      List<PendingLaunch> candidates =
          new PendingOperations(
                  MarkersIT.readSnapshot(run.getDirectory().resolve("hang-" + fields[1] + ".copy")))
              .resolveLaunches(null, Map.of()).stream().filter(PendingLaunch::isCandidate).toList();
      distribution
          .computeIfAbsent(
              fields[2] + (isBacklogged ? ", GPU behind" : ", GPU keeping up"),
              key -> new TreeMap<>())
          .merge(candidates.size(), 1, Integer::sum);
      if (candidates.stream().noneMatch(s -> s.kernelName().equals("guilty"))
          || candidates.size() > (isBacklogged ? 1 : 16)) {
        failures.add(hang + ": " + candidates.size() + " candidates");
      }
    }
    System.out.println("hangs by their number of candidates: " + distribution);
    assertThat(hangs).hasSize(100);
    assertThat(failures).isEmpty();
  }
}
