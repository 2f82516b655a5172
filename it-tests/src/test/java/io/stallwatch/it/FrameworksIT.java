package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static io.stallwatch.it.SourceLocations.findLocation;
import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Reports show the host source line for hangs in real OpenMP, PyTorch and JAX programs. */
class FrameworksIT extends ForkingTest {
  private static final Duration LONG_TIMEOUT = Duration.ofSeconds(90);
  private static final String OPTIONS = "timeout=2s,timeout.setup=60s,kill-idle-after=0s";

  @Test
  void reportsSourceLineOfOpenMpWait() {
    Object program = TestEnvironment.getStagedPath("hangs/region");
    ProcessRun run =
        createLaunch()
            .addLibraryDirectory("gcc")
            .setEnv("SIM_REGION", STALL_KERNEL_MILLIS)
            .startMonitored(KILL_OPTIONS, program, STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    long regionLineNumber =
        1
            + ProcessRun.readFile(TestEnvironment.getStagedPath("hangs/region.c"))
                .lines()
                .takeWhile(line -> !line.startsWith("#pragma omp target "))
                .count();
    assertThatReport(run, "stall")
        .hasStackFrames("solve (region.c:" + regionLineNumber + ")", "main (region.c:");
    createLaunch()
        .addLibraryDirectory("gcc")
        .startMonitored(KILL_OPTIONS, program, SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }

  @RealGpu
  @ParameterizedTest
  @CsvSource({
    "torch_hangs.py, loader, child-wait, loader, sample",
    "torch_hangs.py, two-locks, blocked-lock, forwards, backwards",
    "jax_hangs.py, pipeline, no-input, pipeline, produce"
  })
  void diagnosesHostHangInFramework(
      String script, String job, String cause, String waiterLabel, String blockerLabel) {
    Object path = TestEnvironment.getStagedPath("python/" + script);
    ProcessRun hungRun = createPythonLaunch().startMonitored(OPTIONS, "python3", path, job);
    ProcessRun healthyRun =
        createPythonLaunch().startMonitored(OPTIONS, "python3", path, job, "healthy");

    assertThat(hungRun.awaitExitCode(LONG_TIMEOUT)).as("%s", hungRun).isEqualTo(81);
    assertThat(hungRun.readReport("idle").at("/cause/id").asText())
        .as("%s", hungRun)
        .isEqualTo(cause);
    assertThat(hungRun.getStderr())
        .contains(findLocation(script, waiterLabel), findLocation(script, blockerLabel));
    healthyRun.awaitExitCode(LONG_TIMEOUT);
    healthyRun.assertHealthy();
  }

  private LaunchBuilder createPythonLaunch() {
    return createLaunch().setEnv("XLA_PYTHON_CLIENT_PREALLOCATE", false);
  }
}
