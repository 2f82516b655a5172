package io.stallwatch.collector.node;

import io.stallwatch.record.RecordDirectory;
import io.stallwatch.text.Text;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The result of one scan of {@code baseDirectory}.
 *
 * @param skippedCounts the number of skipped files and directories for each reason in SKIP_REASONS
 */
public record ScanResult(
    Instant time,
    Path baseDirectory,
    List<MonitoredProcess> processes,
    Map<String, Integer> skippedCounts) {
  public static final List<String> SKIP_REASONS =
      List.of(
          "incomplete",
          "corrupt",
          "newer_version",
          "not_a_file",
          "unreadable",
          "too_many",
          "too_slow",
          "no_folder",
          "no_permission");

  public ScanResult withContents(
      List<MonitoredProcess> processes, Map<String, Integer> skippedCounts) {
    return new ScanResult(time, baseDirectory, processes, skippedCounts);
  }

  /** Returns one warning for each reason that this scan is incomplete, with the remedy. */
  public List<String> formatSkipWarnings() {
    List<String> warnings = new ArrayList<>();
    skippedCounts.forEach((reason, count) -> warnings.add(formatSkipWarnings(reason, count)));
    if (RecordDirectory.getPrimaryName(String.valueOf(baseDirectory.getFileName()))
        .matches(RecordDirectory.DIRECTORY_PREFIX + "\\d+")) {
      warnings.add(
          baseDirectory
              + " has the name of a per-user directory: set --dir to its parent directory");
    }
    return warnings;
  }

  public String formatSkipWarnings(String reason, int count) {
    String fileCountText = Text.formatCount(count, "file was", "files were") + " skipped";
    String directoryCountText = Text.formatCount(count, "directory", "directories");
    return switch (reason) {
      case "no_folder" ->
          "directory "
              + baseDirectory
              + " does not exist: --dir is wrong, or no job has used it yet";
      case "no_permission" ->
          "no permission to read the records in "
              + directoryCountText
              + ": run as root to read all users' records";
      case "incomplete" -> fileCountText + " as truncated or still being created";
      case "corrupt" -> fileCountText + " as corrupt";
      case "newer_version" ->
          fileCountText + " as written by a newer Stallwatch version: upgrade this installation";
      case "not_a_file" ->
          fileCountText + " as a symbolic link, a special file or a misnamed directory";
      case "too_many" -> "a user has too many records, and some were skipped";
      case "too_slow" -> "reading " + directoryCountText + " timed out";
      default -> fileCountText + " as unreadable";
    };
  }

  /** Returns the record that the live {@code process} writes. */
  public Optional<MonitoredProcess> findRecord(LocalProcess process) {
    return processes.stream().filter(process::isWriterOf).findFirst();
  }

  /**
   * Describes why {@code pid} has no record. {@code process} is null if no such process is running.
   */
  public String describeMissingRecord(String pid, @Nullable LocalProcess process) {
    return "no flight record of process "
        + pid
        + " in "
        + baseDirectory
        + ": "
        + (process == null
            ? "no such process is running, and a process that exits normally leaves no record"
            : "it " + MonitoringStatus.classifyProcess(process, baseDirectory).description())
        + formatSkipWarnings().stream().map("; "::concat).collect(Collectors.joining());
  }

  /**
   * Returns true if {@code recordedProcess} is stale or forged. The caller has already found that
   * {@code process} does not match that record.
   */
  private static boolean isStaleOrForged(MonitoredProcess recordedProcess, LocalProcess process) {
    return recordedProcess.isAlive()
        && process.isInNamespace(recordedProcess.summary().identity())
        && !process.hasMapping(
            " "
                + recordedProcess
                    .recordPath()
                    .toAbsolutePath()); // if mapped, only the owner has changed
  }

  /**
   * Returns the process that {@code id} identifies: either a pid or a {@link
   * MonitoredProcess#getUniqueId()}.
   */
  public MonitoredProcess findProcess(String id) throws IOException {
    LocalProcess localProcess =
        id.contains("-") ? null : LocalProcess.findByPid(Long.parseLong(id)).orElse(null);
    MonitoredProcess recordedProcess =
        localProcess == null ? null : findRecord(localProcess).orElse(null);
    if (recordedProcess != null) {
      return recordedProcess;
    }
    List<MonitoredProcess> matches =
        processes.stream()
            .filter(p -> id.equals(p.getUniqueId()) || id.equals("" + p.getPid()))
            .filter(p -> localProcess == null || !isStaleOrForged(p, localProcess))
            .toList();
    if (matches.stream().filter(MonitoredProcess::isAlive).count() > 1) {
      throw new IOException(
          "several containers have a process "
              + id
              + "; specify one of "
              + matches.stream()
                  .limit(16)
                  .map(MonitoredProcess::getUniqueId)
                  .collect(Collectors.joining(", ")));
    }
    return matches.stream()
        .max(
            Comparator.comparing(MonitoredProcess::isAlive)
                .thenComparing(MonitoredProcess::getLastHeartbeatTime))
        .orElseThrow(() -> new IOException(describeMissingRecord(id, localProcess)));
  }
}
