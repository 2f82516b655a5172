package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.Layout.State;
import io.stallwatch.record.ProcessSummary.Incident;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Concurrent stalls are separate incidents if they are independent, and a single incident
 * otherwise.
 */
@Simulated
class ConcurrentStallsIT extends ForkingTest {
  private static final String TIMEOUT_OPTION = "timeout.sync=1s";

  private ProcessRun startJob(String options, String scenario, int firstMillis, int secondMillis) {
    return createLaunch()
        .startMonitored(
            options,
            TestEnvironment.getStagedPath("native/concurrent_stalls"),
            scenario,
            String.valueOf(firstMillis),
            String.valueOf(secondMillis));
  }

  private static long getStallCount(ProcessRun run) {
    return run.readSummary().counters().incidentCounts().getOrDefault(Kind.STALL, 0L);
  }

  private static List<Incident> getOpenIncidents(ProcessRun run) {
    return run.readSummary().incidents().stream().filter(incident -> !incident.isClosed()).toList();
  }

  @ParameterizedTest
  @ValueSource(strings = {"non-blocking", "blocking", "context-first"})
  void logsAndCountsEachIndependentStall(String scenario) {
    ProcessRun run =
        startJob(TIMEOUT_OPTION, scenario, STALL_KERNEL_MILLIS, STALL_KERNEL_MILLIS)
            .awaitStderr("on thread \"second\"");

    assertThat(run.getLogLines("stall")).hasSize(2);
    assertThat(getStallCount(run)).isEqualTo(2);
  }

  @Test
  void reportsNothingIfBothKernelsFinishInTime() {
    startJob(
            TIMEOUT_OPTION + ",kill-after=0s",
            "non-blocking",
            SHORT_KERNEL_MILLIS,
            SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }

  @Test
  void runsOnIncidentForEachStall() {
    ProcessRun run =
        startJob(
            TIMEOUT_OPTION + ",on-incident=echo",
            "non-blocking",
            STALL_KERNEL_MILLIS,
            STALL_KERNEL_MILLIS);

    run.waitUntil(
        "two on-incident calls",
        () -> run.getStderr().lines().filter(line -> line.matches("/.*\\.json")).count() == 2);
    assertThat(run.listFiles(".json"))
        .map(
            file ->
                ProcessRun.parseValidatedReport(ProcessRun.readFile(file)).path("thread").asText())
        .containsExactlyInAnyOrder("first", "second");
  }

  @Test
  void retainsDiagnosisOfOldestOpenStallInRecord() {
    ProcessRun run =
        startJob(TIMEOUT_OPTION, "non-blocking", STALL_KERNEL_MILLIS, STALL_KERNEL_MILLIS)
            .awaitStderr("stallwatch: stall:");

    run.waitUntil("both reports", () -> run.readSummary().lastReportedIncident() == 2);
    assertThat(getOpenIncidents(run).get(0).diagnosis()).isNotNull();
  }

  @ParameterizedTest
  @CsvSource({
    "non-blocking, 2500, 25000, first, second",
    "non-blocking, 25000, 2000, second, first",
    "blocking, 2500, 25000, first, second",
    "blocking, 25000, 2000, second, first"
  })
  void closesOnlyTheRecoveredStall(
      String scenario,
      int firstMillis,
      int secondMillis,
      String recoveredThreadName,
      String stalledThreadName) {
    ProcessRun run =
        startJob(TIMEOUT_OPTION, scenario, firstMillis, secondMillis)
            .awaitStderr("stallwatch: recovered:")
            .assertAliveAfter(Duration.ofMillis(500));

    assertThat(run.getLogLines("recovered"))
        .singleElement()
        .asString()
        .endsWith('"' + recoveredThreadName + '"');
    assertThat(run.readSummary().state()).isEqualTo(State.STALLED);
    assertThat(getOpenIncidents(run))
        .singleElement()
        .satisfies(
            incident -> assertThat(incident.message()).contains('"' + stalledThreadName + '"'));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"same-stream", "after-event", "after-legacy", "context-second", "many-waiters"})
  void countsWaitsForTheSameKernelAsOneStall(String scenario) {
    ProcessRun run =
        startJob(TIMEOUT_OPTION, scenario, STALL_KERNEL_MILLIS, STALL_KERNEL_MILLIS)
            .awaitStderr("stallwatch: stall:")
            .assertAliveAfter(Duration.ofMillis(1500));

    assertThat(getStallCount(run)).isEqualTo(1);
  }

  @Test
  void rateLimitsReportsButCountsEveryStall() {
    ProcessRun run =
        startJob(TIMEOUT_OPTION, "burst", STALL_KERNEL_MILLIS, STALL_KERNEL_MILLIS)
            .awaitStderr("stallwatch: stall:");

    run.waitUntil("21 stalls", () -> getStallCount(run) == 21);
    assertThat(run.readSummary().incidents()).filteredOn(Incident::isLogged).hasSizeLessThan(11);
    assertThat(run.getLogLines("stall")).hasSize(10);
  }
}
