package io.stallwatch.collector.commands;

import static io.stallwatch.collector.GoldenFiles.assertMatchesGolden;

import io.stallwatch.collector.MonitoredProcessBuilder;
import io.stallwatch.collector.ReleaseFixtures;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.collector.page.StatusTable;
import io.stallwatch.collector.ranks.JobReportFormatter;
import io.stallwatch.collector.ranks.JobReportLoader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import picocli.CommandLine;

/** Pins the text that the commands print, so that integration tests can assert on JSON ids. */
class GoldenTextTest {
  /** A few minutes after the jobs of the stored fixtures terminated. */
  private static final Instant SCAN_TIME = Instant.parse("2027-01-08T11:12:00Z");

  @TempDir Path directory;

  @Test
  void formatsJobReportAsInGoldenFile() throws IOException {
    List<Path> files = new ArrayList<>(ReleaseFixtures.extractRecords(directory));
    files.addAll(ReleaseFixtures.extractReports(directory));

    String text =
        JobReportFormatter.formatReports(
            JobReportLoader.loadReports(
                files,
                variables -> true,
                null,
                (file, error) -> {
                  throw new UncheckedIOException(file.toString(), error);
                }));

    assertMatchesGolden("job-report.txt", text);
  }

  @Test
  void formatsStatusAsInGoldenFile() throws IOException {
    ScanResult storedScan = ReleaseFixtures.scanRecords(directory);
    List<MonitoredProcess> processes =
        List.of(
            createProcess(storedScan, 2803).setLiveState("stalled").buildProcess(),
            createProcess(storedScan, 2804).setLiveState("stalled").buildProcess(),
            createProcess(storedScan, 2805).setLiveState("running").buildProcess(),
            createProcess(storedScan, 3945).buildProcess(),
            createProcess(storedScan, 3947).buildProcess());
    Map<String, Integer> skippedCounts =
        ScanResult.SKIP_REASONS.stream()
            .collect(Collectors.toMap(reason -> reason, reason -> 1, Integer::sum, TreeMap::new));

    assertMatchesGolden(
        "status.txt",
        StatusTable.formatStatus(
            new ScanResult(SCAN_TIME, Path.of("/records"), processes, skippedCounts)));
  }

  @Test
  void formatsHelpAsInGoldenFile() throws IOException {
    String text =
        String.join(
            "\n",
            formatHelp("serve", new ServeCommand()),
            formatHelp("status", new StatusCommand()),
            formatHelp("report", new ReportCommand()),
            formatHelp("inspect", new InspectCommand()),
            formatHelp("check", new CheckCommand()),
            formatHelp("run", RunCommand.createCommandSpec()),
            formatHelp("drill", new SelfTestCommand()));

    assertMatchesGolden("help.txt", text);
  }

  private static MonitoredProcessBuilder createProcess(ScanResult scan, int pid) {
    return new MonitoredProcessBuilder(scan, pid).setUser("alice");
  }

  private static String formatHelp(String commandName, Object command) {
    return new CommandLine(command)
        .setCommandName("stallwatch " + commandName)
        .getUsageMessage(CommandLine.Help.Ansi.OFF);
  }
}
