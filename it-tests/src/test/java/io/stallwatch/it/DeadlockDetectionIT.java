package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.stallwatch.record.Layout.State;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Deadlocks are detected independently of timeouts, and no other wait is reported as a deadlock.
 */
class DeadlockDetectionIT extends ForkingTest {
  private static final String NO_TIMEOUT_OPTIONS = "timeout=off,kill-after=0s";

  @ParameterizedTest
  @CsvSource({
    "JDK_17, stream, cuStreamSynchronize",
    "JDK_25, stream, cuStreamSynchronize",
    "JDK_17, context, cuCtxSynchronize",
    "JDK_25, event, cuEventSynchronize",
    "JDK_17, copy, cuMemcpyDtoH",
    "JDK_25, other-stream, cuStreamSynchronize",
    "JDK_17, legacy, cuStreamSynchronize"
  })
  void detectsCallbackBlockedOnMonitorOfWaitingThread(Jdk jdk, String waitKind, String call) {
    JsonNode report =
        createAgentLaunch(NO_TIMEOUT_OPTIONS)
            .setJdk(jdk)
            .startJob("Deadlocks.deadlockOnMonitor", waitKind)
            .assertExitCode(82)
            .readReport("deadlock");

    assertThat(report.path("deadlock")).hasSize(2);
    assertThat(report.at("/deadlock/0").asText())
        .startsWith("\"main\" waits in " + call + " for a host callback on stream ");
    assertThat(report.at("/deadlock/1").asText())
        .matches("\".+\" waits for java.lang.Object@\\w+, held by \"main\"");
    assertThat(report.at("/threads/1/stack/0").asText()).contains("enqueueLockingCallback");
  }

  @OnBothJdks
  void detectsThreeThreadCycleDuringOtherWork(Jdk jdk) {
    ProcessRun run =
        createAgentLaunch(NO_TIMEOUT_OPTIONS)
            .setJdk(jdk)
            .startJob("Deadlocks.deadlockOnReentrantLock")
            .assertExitCode(82);

    JsonNode cycle =
        assertThatReport(run, "deadlock")
            .hasMemberContaining("/summary", "3 threads")
            .getJson()
            .path("deadlock");
    assertThat(cycle).hasSize(3);
    assertThat(cycle)
        .map(JsonNode::asText)
        .anyMatch(edge -> edge.matches(".*ReentrantLock\\$NonfairSync@\\w+, held by \"logger\""))
        .anyMatch(edge -> edge.matches("\"logger\" .*java.lang.Object.*"));
  }

  @Test
  void detectsCycleThroughVirtualThread() {
    ProcessRun run =
        createAgentLaunch(NO_TIMEOUT_OPTIONS)
            .setJdk(Jdk.JDK_25)
            .startJob("Deadlocks.deadlockOnVirtualThread")
            .assertExitCode(82);

    assertThatReport(run, "deadlock").hasCause("deadlock").hasCall("cuStreamSynchronize");
    assertThat(run.readReport("deadlock").path("deadlock"))
        .map(JsonNode::asText)
        .anyMatch(edge -> edge.startsWith("\"request-42\" waits in"))
        .anyMatch(edge -> edge.contains("held by \"request-42\""));
  }

  @Test
  void reportsDeadlockOnceWithoutStallIncident() {
    ProcessRun run =
        createAgentLaunch("timeout=4s")
            .startJob("Deadlocks.deadlockOnMonitor", "stream")
            .awaitStderr("next: the job keeps running")
            .assertAliveAfter(Duration.ofSeconds(5));

    assertThat(run.readSummary().state()).isEqualTo(State.DEADLOCKED);
    assertThat(run.readSummary().incidents()).hasSize(1);
  }

  @Simulated
  @Test
  void exitsWithDeadlockCodeIfStallIsDetectedFirst() {
    createAgentLaunch("timeout.sync=200ms,kill-after=0s")
        .startJob("Deadlocks.deadlockOnMonitor", "stream")
        .assertExitCode(82);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "waitWithTimedLock",
        "waitForUnrelatedStream",
        "waitForEarlierEvent",
        "waitForReleasedLock"
      })
  void ignoresWaitsThatResembleDeadlock(String job) {
    createAgentLaunch(NO_TIMEOUT_OPTIONS).startJob("Deadlocks." + job).assertHealthy();
  }

  @Test
  void reportsBlockedCallbackAsStallCause() {
    JsonNode report =
        createAgentLaunch("timeout=1s")
            .startJob("Deadlocks.waitForReleasedLock")
            .assertExitCode(0)
            .readReport("stall");

    assertThat(report.at("/cause/id").asText()).isEqualTo("blocked-callback");
    assertThat(report.at("/cause/text").asText()).contains("held by \"holder\"");
  }

  @ParameterizedTest
  @CsvSource({
    "free, -Xmn128m, held by \"main\"",
    "full-queue, -Xmn128m, held by \"main\"",
    "full-queue, -Xmn8m, it runs on"
  })
  void reportsUnconfirmedCycleAsCallbackStall(
      String waitKind, String youngGenerationFlag, String expectedDetail) {
    JsonNode report =
        createAgentLaunch(KILL_OPTIONS)
            .addJvmFlags(youngGenerationFlag)
            .startJob("Deadlocks.deadlockOnMonitor", waitKind)
            .assertExitCode(81)
            .readReport("stall");

    assertThat(report.at("/cause/id").asText()).isEqualTo("blocked-callback");
    assertThat(report.at("/cause/text").asText()).contains("may be waiting", expectedDetail);
  }

  @Simulated
  @ParameterizedTest
  @CsvSource({
    "JDK_17, running, main",
    "JDK_25, running, main",
    "JDK_17, hook, closer",
    "JDK_25, hook, closer"
  })
  void detectsMonitorLockOrderInversion(Jdk jdk, String phase, String otherThreadName) {
    ProcessRun run =
        createAgentLaunch(NO_TIMEOUT_OPTIONS)
            .setJdk(jdk)
            .startJob("Deadlocks.deadlockOnTwoMonitors", phase)
            .assertExitCode(82);

    assertThat(run.getStderr())
        .containsPattern("\"worker\" waits for \\S+, held by \"" + otherThreadName + "\"")
        .containsPattern("\"" + otherThreadName + "\" waits for \\S+, held by \"worker\"");
  }

  @Simulated
  @Test
  void causesNoSafepointWhileJobMakesProgress() {
    String[] logFlags = {"-Xlog:safepoint:file=safepoints"};
    ProcessRun healthyRun =
        createAgentLaunch("")
            .addJvmFlags(logFlags)
            .startJob("Stalls.waitRepeatedly", 15, 100)
            .assertHealthy();
    ProcessRun deadlockedRun =
        createAgentLaunch(NO_TIMEOUT_OPTIONS)
            .addJvmFlags(logFlags)
            .startJob("Deadlocks.deadlockOnMonitor", "stream")
            .assertExitCode(82);

    assertThat(healthyRun.getDirectory().resolve("safepoints"))
        .content()
        .doesNotContain("ThreadDump", "FindDeadlocks");
    assertThat(deadlockedRun.getDirectory().resolve("safepoints")).content().contains("ThreadDump");
  }
}
