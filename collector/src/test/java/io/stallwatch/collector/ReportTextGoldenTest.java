package io.stallwatch.collector;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.evidence.Evidence;
import io.stallwatch.format.ReportFormatter;
import io.stallwatch.record.RecordSource;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.SnapshotReader;
import io.stallwatch.report.Report;
import io.stallwatch.report.ReportFactory;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Compares text reports of stored flight records with golden files. Incident summaries come from
 * the records, so they have the wording of release 0.2.0. To rewrite the golden files after an
 * intended change, run the test with -Dgolden.update=true and review the diff.
 */
class ReportTextGoldenTest {
  private static final Path GOLDEN_DIRECTORY = Path.of("src/test/resources/report-text");

  @TempDir Path recordDirectory;

  @ParameterizedTest
  @CsvSource({"stall, 2803", "fatal-error, 3947", "host-hang, 2805"})
  void formatsFullReport(String scenario, int pid) throws IOException {
    assertMatchesGoldenFile(ReportFormatter.formatFull(createReport(pid)), scenario + "-full.txt");
  }

  @ParameterizedTest
  @CsvSource({"stall, 2803", "fatal-error, 3947", "host-hang, 2805"})
  void formatsBriefReport(String scenario, int pid) throws IOException {
    String text =
        ReportFormatter.formatBrief(createReport(pid), List.of(), "full report in report.txt");

    assertMatchesGoldenFile(text, scenario + "-brief.txt");
  }

  private Report createReport(int pid) throws IOException {
    Path recordFile =
        ReleaseFixtures.extractRecords(recordDirectory).stream()
            .filter(file -> file.getFileName().toString().contains("-" + pid + "-"))
            .findFirst()
            .orElseThrow();
    Snapshot snapshot =
        SnapshotReader.readSnapshot(
            RecordSource.createFrom(ByteBuffer.wrap(Files.readAllBytes(recordFile))));
    return ReportFactory.createReport(
        snapshot, Evidence.EMPTY, snapshot.summary().incidents().get(0), true);
  }

  private static void assertMatchesGoldenFile(String text, String fileName) throws IOException {
    Path goldenFile = GOLDEN_DIRECTORY.resolve(fileName);
    if (Boolean.getBoolean("golden.update")) {
      Files.writeString(goldenFile, text);
    }
    assertThat(text).isEqualTo(Files.readString(goldenFile));
  }
}
