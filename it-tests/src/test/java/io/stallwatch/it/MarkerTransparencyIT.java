package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Markers add no dependency between streams, and have the same lifetime as their context. */
class MarkerTransparencyIT extends ForkingTest {
  @ParameterizedTest
  @ValueSource(strings = {"legacy", "blocking"})
  void preservesOverlapAroundEmptyOperations(String streamKind) {
    Path job = TestEnvironment.getStagedPath("native/empty_operations");
    ProcessRun unmonitored = createLaunch().startCommand(job, streamKind);
    ProcessRun monitored = createLaunch().startMonitored("", job, streamKind);
    // Each of the job's 13 cases creates a context, which takes up to a second on a GPU.
    unmonitored.awaitExitCode(Duration.ofMinutes(2));
    monitored.awaitExitCode(Duration.ofMinutes(2));

    assertThat(unmonitored.assertExitCode(0).getStdout())
        .contains("copy_linear returned 0: overlaps", "record_event returned 0: serialized");
    assertThat(monitored.assertExitCode(0).getStdout()).isEqualTo(unmonitored.getStdout());
    assertThat(monitored.getStderr())
        .contains("stallwatch: monitoring ")
        .doesNotContain("markers disabled");
  }

  /** Three consecutive copies exceed the timeout, so every copy function must record markers. */
  @Simulated
  @Test
  void tracksProgressOfNonEmptyCopiesOnBlockingStream() {
    createLaunch()
        .setEnv("SIM_COPY_MS", 300)
        .startMonitored(
            "timeout=700ms,kill-after=0s",
            TestEnvironment.getStagedPath("native/empty_operations"),
            "copies",
            2)
        .assertHealthy();
  }

  private ProcessRun startLifetimeCase(String options, String scenario, int kernelMillis) {
    return createLaunch()
        .startMonitored(
            options,
            TestEnvironment.getStagedPath("native/context_lifetimes"),
            scenario,
            kernelMillis);
  }

  /** The queue takes 3 s, and advances every 150 ms. */
  @ParameterizedTest
  @ValueSource(
      strings = {
        "release_extra_reference",
        "release_unused_primary_context",
        "use_green_stream",
        "destroy_unused_green_context"
      })
  void preservesMarkersOfLiveContext(String scenario) {
    startLifetimeCase(KILL_OPTIONS, scenario, 150).assertHealthy();
  }

  @ParameterizedTest
  @ValueSource(strings = {"release_extra_reference", "use_green_stream"})
  void identifiesStalledKernelOfLiveContext(String scenario) {
    ProcessRun run =
        startLifetimeCase(KILL_OPTIONS, scenario, STALL_KERNEL_MILLIS).assertExitCode(81);

    assertThat(run.readReport("stall").at("/suspects/0/kernel").asText()).isEqualTo("spin");
    assertThat(run.readReport("stall").at("/suspects/0/running").asBoolean()).isTrue();
  }

  /** The simulated driver aborts on the use of a destroyed event; a real one fails or crashes. */
  @ParameterizedTest
  @ValueSource(
      strings = {
        "release_last_reference",
        "destroy_used_green_context",
        "destroy_last_green_context"
      })
  void destroysMarkersBeforeTheirContext(String scenario) {
    startLifetimeCase("markers=all", scenario, 2).assertHealthy();
  }
}
