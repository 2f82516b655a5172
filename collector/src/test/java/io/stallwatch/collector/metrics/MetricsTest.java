package io.stallwatch.collector.metrics;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.collector.MonitoredProcessBuilder;
import io.stallwatch.collector.ReleaseFixtures;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.record.RecordException.Reason;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests the metrics that are exported for stored flight records. */
class MetricsTest {
  private static ScanResult scan;

  @BeforeAll
  static void scanRecords(@TempDir Path directory) throws IOException {
    scan = ReleaseFixtures.scanRecords(directory);
  }

  /** The expected file omits HELP lines, and the series of processes 2804 and 3945. */
  @Test
  void exportsEveryReleasedSeries() throws IOException {
    assertThat(scrapeMetrics(scan).stream().map(MetricsTest::removeUnpinnedValues))
        .containsAll(
            ReleaseFixtures.readExpectedOutput("metrics.txt")
                .lines()
                .map(MetricsTest::removeUnpinnedValues)
                .toList());
  }

  @Test
  void exportsStateCauseAndStartTimeOfStalledProcess() {
    List<String> lines = scrapeProcesses(createProcess().setLiveState("stalled").buildProcess());

    assertThat(selectSamples(lines, "stallwatch_process_state"))
        .filteredOn(line -> line.endsWith(" 1.0"))
        .singleElement()
        .asString()
        .contains("state=\"stalled\"");
    assertThat(selectSamples(lines, "stallwatch_process_cause"))
        .singleElement()
        .asString()
        .contains("cause=\"peer-wait\"", "kernel=\"ncclDevKernel_AllReduce\"");
    assertThat(lines).contains("# TYPE stallwatch_trouble_start_timestamp_seconds gauge");
    assertThat(selectSamples(lines, "stallwatch_process_exit_code")).isEmpty();
  }

  @Test
  void exportsNoCauseForHealthyProcess() {
    List<String> lines = scrapeProcesses(createProcess().setLiveState("running").buildProcess());

    assertThat(selectSamples(lines, "stallwatch_process_gpu"))
        .singleElement()
        .asString()
        .endsWith(" 1.0");
    assertThat(selectSamples(lines, "stallwatch_process_cause")).isEmpty();
    assertThat(selectSamples(lines, "stallwatch_trouble_start_timestamp_seconds")).isEmpty();
  }

  @Test
  void exportsDuplicateRecordOnce() {
    MonitoredProcess process = createProcess().buildProcess();

    assertThat(selectSamples(scrapeProcesses(process, process), "stallwatch_process_state"))
        .hasSize(MonitoredProcess.STATES.size())
        .doesNotHaveDuplicates();
  }

  @Test
  void escapesLabelInjectionInJobId() {
    List<String> lines =
        scrapeProcesses(
            createProcess().setJob("7\",x=\"y\"} 1\ninjected 1", "solver").buildProcess());

    assertThat(lines).allMatch(line -> line.startsWith("stallwatch_") || line.startsWith("# "));
    assertThat(selectSamples(lines, "stallwatch_process_info"))
        .singleElement()
        .asString()
        .contains("hpc_job=\"7\\\",x=\\\"y\\\"} 1");
  }

  @Test
  void truncatesLongJobId() {
    List<String> lines =
        scrapeProcesses(createProcess().setJob("7".repeat(4000), "").buildProcess());

    assertThat(selectSamples(lines, "stallwatch_process_info"))
        .singleElement()
        .asString()
        .contains("7".repeat(60))
        .doesNotContain("7".repeat(81));
  }

  @Test
  void appliesQuotaPerUser() {
    List<MonitoredProcess> processes =
        Stream.concat(
                Collections.nCopies(5000, createProcess().setUser("alice").buildProcess()).stream(),
                Stream.of(createProcess().setUser("bob").buildProcess()))
            .toList();
    List<String> lines = scrapeMetrics(scan.withContents(processes, Map.of()));

    assertThat(lines).anyMatch(line -> line.contains("user=\"bob\""));
    assertThat(selectSamples(lines, "stallwatch_collector_skipped_records"))
        .filteredOn(line -> !line.endsWith(" 0.0"))
        .singleElement()
        .asString()
        .contains("reason=\"too_many\"");
  }

  @Test
  void preservesSkipReasonLabels() {
    assertThat(Reason.INCOMPLETE.getExternalName()).isEqualTo("incomplete");
    assertThat(Reason.CORRUPT.getExternalName()).isEqualTo("corrupt");
    assertThat(Reason.NEWER_VERSION.getExternalName()).isEqualTo("newer_version");
    assertThat(Reason.NOT_A_FILE.getExternalName()).isEqualTo("not_a_file");
    assertThat(Reason.UNREADABLE.getExternalName()).isEqualTo("unreadable");
    assertThat(Reason.values())
        .extracting(Reason::getExternalName)
        .isSubsetOf(ScanResult.SKIP_REASONS);
  }

  private static MonitoredProcessBuilder createProcess() {
    return new MonitoredProcessBuilder(scan, 2803);
  }

  private static List<String> scrapeProcesses(MonitoredProcess... processes) {
    return scrapeMetrics(scan.withContents(List.of(processes), Map.of()));
  }

  private static List<String> scrapeMetrics(ScanResult inputScan) {
    Metrics metrics = new Metrics(() -> inputScan, "0.2.0");
    metrics.refreshScan();
    return new String(metrics.formatScrape(), UTF_8).lines().toList();
  }

  private static List<String> selectSamples(List<String> lines, String metricName) {
    return lines.stream().filter(line -> line.startsWith(metricName + "{")).toList();
  }

  /**
   * Removes the values that may vary: the cause text, the owner of the extracted files, and the
   * scan's time and duration.
   */
  private static String removeUnpinnedValues(String line) {
    return line.replaceAll("\\b(user|why)=\"(\\\\.|[^\"])*\"", "$1=\"\"")
        .replaceFirst("^(stallwatch_collector_\\w*scan\\w*) .*", "$1");
  }
}
