package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Stallwatch detects a stall through every supported binding to the driver. */
class BindingsIT extends ForkingTest {
  private LaunchBuilder createBindingLaunch(
      String binding, Jdk jdk, String options, int kernelMillis) {
    LaunchBuilder launch = createAgentLaunch(options).setJdk(jdk);
    if (binding.equals("runWithForeignApi") && jdk == Jdk.JDK_17) {
      launch.addJvmFlags(
          "--add-modules=jdk.incubator.foreign", "--enable-native-access=ALL-UNNAMED");
    }
    if (binding.equals("runWithOpenMp")) {
      TestEnvironment.getStagedPath("gcc/libregion.so");
      launch.addLibraryDirectory("gcc").setEnv("SIM_REGION", kernelMillis);
    }
    return launch;
  }

  private void assertOnlyStalledJobIsTerminated(
      Jdk jdk, String binding, String call, String kernel) {
    ProcessRun stalledRun =
        createBindingLaunch(binding, jdk, KILL_OPTIONS, STALL_KERNEL_MILLIS)
            .startJob("Bindings." + binding, STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(stalledRun.getLogLines("stall"))
        .singleElement()
        .asString()
        .contains("\"main\", GPU 0");
    assertThatReport(stalledRun, "stall").isBlockedIn(call).wasDetectedAtTimeout(2);
    assertThat(stalledRun.getStderr())
        .contains(" s: " + kernel, "at io.stallwatch.jobs.Bindings." + binding);

    assertThat(
            createBindingLaunch(binding, jdk, KILL_OPTIONS, SHORT_KERNEL_MILLIS)
                .startJob("Bindings." + binding, SHORT_KERNEL_MILLIS)
                .assertHealthy()
                .getStdout())
        .isEqualTo("done\n");
  }

  @ParameterizedTest
  @CsvSource(
      textBlock =
          """
      JDK_17, runWithJcudaDriver, cuCtxSynchronize, spin<<<(2
      JDK_25, runWithJcudaDriver, cuCtxSynchronize, spin<<<(2
      JDK_17, runWithJavacppDriver, cuCtxSynchronize, spin<<<(2
      JDK_25, runWithJavacppDriver, cuCtxSynchronize, spin<<<(2
      JDK_17, runWithForeignApi, cuCtxSynchronize, spin<<<(2
      JDK_25, runWithForeignApi, cuCtxSynchronize, spin<<<(2
      JDK_17, runWithOpenMp, cuCtxSynchronize, 'target region in solve, outlined function 0<<<('
      JDK_25, runWithOpenMp, cuCtxSynchronize, 'target region in solve, outlined function 0<<<('
      JDK_17, runWithJni, cuCtxSynchronize, spin<<<(3
      JDK_25, runWithJni, cuCtxSynchronize, spin<<<(3
      JDK_17, runWithProcAddress, cuStreamSynchronize, spin<<<(3
      JDK_25, runWithProcAddress, cuStreamSynchronize, spin<<<(3
      """)
  void detectsStallThroughDriverApi(Jdk jdk, String binding, String call, String kernel) {
    assertOnlyStalledJobIsTerminated(jdk, binding, call, kernel);
  }

  /** The CUDA runtime library initializes only on a real driver. */
  @RealGpu
  @ParameterizedTest
  @CsvSource({
    "JDK_17, runWithJcudaRuntime",
    "JDK_25, runWithJcudaRuntime",
    "JDK_17, runWithJavacppRuntime",
    "JDK_25, runWithJavacppRuntime"
  })
  void detectsStallThroughRuntimeApi(Jdk jdk, String binding) {
    assertOnlyStalledJobIsTerminated(jdk, binding, "cuCtxSynchronize", "spin");
  }

  @RealGpu
  @Test
  void reportsClangTargetRegionWithSourceLine() {
    TestEnvironment.getStagedPath("clang/libregion.so");
    JsonNode report =
        createAgentLaunch(KILL_OPTIONS)
            .addLibraryDirectory("clang")
            .startJob("Bindings.runWithOpenMp", STALL_KERNEL_MILLIS)
            .assertExitCode(81)
            .readReport("stall");

    assertThat(report.at("/suspects/0/kernel").asText())
        .matches("target region in solve, line \\d+");
    assertThat(report.at("/suspects/0/grid")).hasSize(3);
    assertThat(report.at("/threads/0/waiting/library").asText()).contains("libomptarget");
    createAgentLaunch(KILL_OPTIONS)
        .addLibraryDirectory("clang")
        .startJob("Bindings.runWithOpenMp", SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }

  @OnBothJdks
  void leavesStallUnreportedWithoutAgent(Jdk jdk) {
    ProcessRun unmonitoredRun =
        createLaunch()
            .setJdk(jdk)
            .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS)
            .awaitStdout("ready");
    createAgentLaunch(KILL_OPTIONS)
        .setJdk(jdk)
        .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS)
        .assertExitCode(81);

    assertThat(unmonitoredRun.isAlive()).isTrue();
    assertThat(unmonitoredRun.getStderr()).isEmpty();
  }

  @OnBothJdks
  void detectsDriverStallWithJCudaProbeOnly(Jdk jdk) {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS + ",probes=jcuda")
            .setJdk(jdk)
            .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThatReport(run, "stall")
        .isBlockedIn("cuCtxSynchronize")
        .hasPendingLaunch("spin")
        .hasMember("/suspects/0/stream", 0)
        .hasLaunchSite("io.stallwatch.jobs.Gpu.launchKernel");
    createAgentLaunch(KILL_OPTIONS + ",probes=jcuda")
        .setJdk(jdk)
        .startJob("Bindings.runWithJcudaDriver", SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }

  @RealGpu
  @OnBothJdks
  void detectsRuntimeStallWithJCudaProbeOnly(Jdk jdk) {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS + ",probes=jcuda")
            .setJdk(jdk)
            .startJob("Bindings.runWithJcudaRuntime", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThatReport(run, "stall").isBlockedIn("cudaDeviceSynchronize");
  }

  @RealGpu
  @Test
  void appliesRuntimeCallTimeoutToNestedDriverCall() {
    assertThat(
            createAgentLaunch("timeout.cudaDeviceSynchronize=1s,kill-after=0s")
                .startJob("Bindings.runWithJcudaRuntime", STALL_KERNEL_MILLIS)
                .assertExitCode(81)
                .getLogLines("stall"))
        .singleElement()
        .asString()
        .contains("(timeout 1 s)", "inside cudaDeviceSynchronize");
  }

  @Simulated
  @Test
  void instrumentsRuntimeApi() {
    assertThat(
            createAgentLaunch("")
                .startJob("HealthyJobs.callRuntimeApi")
                .awaitStdout("ready")
                .readSummary()
                .counters()
                .callCounts())
        .containsEntry("cudaMalloc", 1L);
  }

  @Simulated
  @Test
  void ignoresOtherBindingsWithJCudaProbeOnly() {
    assertThat(
            createAgentLaunch("timeout=200ms,kill-after=0s,probes=jcuda")
                .startJob("Bindings.runWithJni", 1000)
                .assertExitCode(0)
                .getStderr())
        .isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"JDK_17, jcuda+driver", "JDK_25, jcuda+driver", "JDK_17, jcuda", "JDK_17, driver"})
  void countsEachCallOnce(Jdk jdk, String probes) {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS + ",probes=" + probes)
            .setJdk(jdk)
            .startJob("Stalls.runSolver", "solver", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.readSummary().counters().callCounts())
        .isEqualTo(
            Map.of(
                "cuInit",
                1L,
                "cuDevicePrimaryCtxRetain",
                1L,
                "cuModuleLoadData",
                1L,
                "cuMemAlloc",
                1L,
                "cuMemcpyHtoD",
                1L,
                "cuModuleGetFunction",
                5L,
                "cuLaunchKernel",
                3L,
                "cuCtxSynchronize",
                1L));
  }

  @OnBothJdks
  void instrumentsJCudaInIsolatedClassLoader(Jdk jdk) {
    createAgentLaunch(KILL_OPTIONS + ",probes=jcuda")
        .setJdk(jdk)
        .startJob("Bindings.runInIsolatedClassLoader", STALL_KERNEL_MILLIS)
        .assertExitCode(81);
    createAgentLaunch(KILL_OPTIONS)
        .setJdk(jdk)
        .startJob("Bindings.runInIsolatedClassLoader", SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }

  @Test
  void monitorsLibraryLoadedBeforeAgent() {
    createAgentLaunch(KILL_OPTIONS)
        .addWrapper("env", "LD_PRELOAD=" + TestEnvironment.getStagedPath("native/liblinked.so"))
        .startJob("Bindings.runWithJni", STALL_KERNEL_MILLIS)
        .assertExitCode(81);
  }

  @Simulated
  @Test
  void preservesDriverBundledWithLibrary() {
    ProcessRun run =
        createAgentLaunch("timeout=1s")
            .startJob("Bindings.runWithLibrary", "bundled-driver", STALL_KERNEL_MILLIS)
            .awaitStderr("next: ");

    assertThat(run.getStderr())
        .contains(
            "the job loaded its own driver library",
            "sim-bundled/libcuda.so.1",
            "calls bound earlier may not be monitored");
    assertThat(run.getLogLines("stall")).hasSize(1);
    run.assertAliveAfter(Duration.ofMillis(300));
    createAgentLaunch(KILL_OPTIONS)
        .startJob("Bindings.runWithLibrary", "bundled-driver", SHORT_KERNEL_MILLIS)
        .assertExitCode(0);
  }
}
