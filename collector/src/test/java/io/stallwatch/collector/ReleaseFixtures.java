package io.stallwatch.collector;

import io.stallwatch.collector.node.RecordScanner;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.record.RecordDirectory;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import java.util.zip.GZIPInputStream;

/**
 * Flight records and reports that release 0.2.0 wrote on the simulated driver, and its output for
 * them. Never regenerate these files: they define what later releases must stay compatible with.
 *
 * <p>In job 4711, ranks 0 and 1 (processes 2803 and 2804) wait in a collective, and rank 2 (2805)
 * hangs on the host until it is killed. In job 4712, rank 1 (3947) has a fatal GPU error, and rank
 * 0 (3945) waits for it.
 */
public final class ReleaseFixtures {
  private static final Path FIXTURE_DIRECTORY = Path.of("src/test/resources/release-0.2.0");
  private static final Duration RETENTION = Duration.ofDays(100 * 365);

  private ReleaseFixtures() {}

  public static String readExpectedOutput(String fileName) throws IOException {
    return Files.readString(FIXTURE_DIRECTORY.resolve("expected").resolve(fileName));
  }

  /** Extracts the records into the current user's subdirectory of {@code directory}. */
  public static List<Path> extractRecords(Path directory) throws IOException {
    int uid = (Integer) Files.getAttribute(directory, "unix:uid");
    return extractFiles(
        "records", RecordDirectory.getPrimaryDirectory(directory.toFile(), uid).toPath());
  }

  public static List<Path> extractReports(Path directory) throws IOException {
    return extractFiles("reports", directory);
  }

  public static ScanResult scanRecords(Path directory) throws IOException {
    extractRecords(directory);
    return new RecordScanner(directory, RETENTION).scanRecords();
  }

  private static List<Path> extractFiles(String sourceName, Path outputDirectory)
      throws IOException {
    Files.createDirectories(outputDirectory);
    List<Path> extractedFiles = new ArrayList<>();
    try (Stream<Path> archives = Files.list(FIXTURE_DIRECTORY.resolve(sourceName))) {
      for (Path archive : archives.sorted().toList()) {
        Path file = outputDirectory.resolve(archive.getFileName().toString().replace(".gz", ""));
        try (InputStream inputStream = new GZIPInputStream(Files.newInputStream(archive))) {
          Files.copy(inputStream, file);
        }
        extractedFiles.add(file);
      }
    }
    return extractedFiles;
  }
}
