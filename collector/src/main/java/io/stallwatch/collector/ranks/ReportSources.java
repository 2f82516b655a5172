package io.stallwatch.collector.ranks;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.capture.EvidenceCollector;
import io.stallwatch.collector.node.LocalProcess;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.RecordFile;
import io.stallwatch.collector.node.RecordOrigin;
import io.stallwatch.collector.node.Users;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.format.Json;
import io.stallwatch.procfs.LinuxProcess;
import io.stallwatch.record.ProcessSummary.Identity;
import io.stallwatch.record.RecordDirectory;
import io.stallwatch.record.Snapshot;
import io.stallwatch.report.Report;
import io.stallwatch.report.ReportFactory;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.Reader;
import java.nio.file.FileVisitResult;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.SimpleFileVisitor;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.TreeSet;

/** Finds flight records and JSON reports, and reads either as a report. */
public final class ReportSources {
  private static final int MAX_SEARCH_DEPTH = 4;
  private static final int MAX_JSON_BYTES = 64 << 20;

  private ReportSources() {}

  public static boolean isJson(Path file) {
    return file.toString().toLowerCase(Locale.ROOT).endsWith(".json");
  }

  /**
   * Returns {@code path} if it is a file, and otherwise the records and reports below it. The
   * search does not follow symbolic links, and skips unreadable entries.
   */
  public static List<Path> listFilesRecursively(Path path) throws IOException {
    if (!Files.exists(path)) {
      throw new NoSuchFileException(path.toString(), null, "no such file or directory");
    }
    if (!Files.isDirectory(path)) {
      return List.of(path.toRealPath());
    }
    return findSourceFiles(path, MAX_SEARCH_DEPTH);
  }

  /** Returns the current user's record directories: {@code primaryDirectory} and its alternates. */
  public static List<Path> listRecordDirectories(File primaryDirectory) throws IOException {
    return RecordDirectory.listOwnedDirectories(primaryDirectory, Users.getCurrentUserId()).stream()
        .map(File::toPath)
        .toList();
  }

  /**
   * Returns the records and reports in {@code directories}, without searching subdirectories.
   * Missing directories are skipped.
   */
  public static List<Path> listFilesInDirectories(List<Path> directories) throws IOException {
    Set<Path> files = new TreeSet<>();
    for (Path directory : directories) {
      files.addAll(Files.isDirectory(directory) ? findSourceFiles(directory, 1) : List.of());
    }
    return List.copyOf(files);
  }

  private static List<Path> findSourceFiles(Path path, int maxDepth) throws IOException {
    List<Path> files = new ArrayList<>();
    Files.walkFileTree(
        path.toRealPath(),
        Set.of(),
        maxDepth,
        new SimpleFileVisitor<>() {
          @Override
          public FileVisitResult visitFile(Path file, BasicFileAttributes attributes) {
            String fileName = String.valueOf(file.getFileName());
            if (fileName.endsWith(RecordDirectory.FILE_SUFFIX)
                || (fileName.startsWith(RecordDirectory.DIRECTORY_PREFIX) && isJson(file))) {
              files.add(file);
            }
            return FileVisitResult.CONTINUE;
          }

          @Override
          public FileVisitResult visitFileFailed(Path file, IOException e) {
            return FileVisitResult.CONTINUE;
          }
        });
    files.sort(null);
    return files;
  }

  /**
   * Reads {@code file} as a report. If {@code includesAllEvidence} is true, also collects evidence
   * from a live process and reads all threads of a JSON report.
   */
  public static Report readReport(Path file, boolean includesAllEvidence) throws IOException {
    if (!isJson(file)) {
      try (RecordFile recordFile = RecordFile.openRecord(file)) {
        return createReport(recordFile, includesAllEvidence);
      }
    }
    if (!Files.isRegularFile(file, LinkOption.NOFOLLOW_LINKS)
        || Files.size(file) > MAX_JSON_BYTES) {
      throw new IOException("it is not a regular file of at most 64 MiB");
    }
    try (InputStream inputStream = Files.newInputStream(file, LinkOption.NOFOLLOW_LINKS)) {
      Reader reader = new InputStreamReader(inputStream, UTF_8);
      return includesAllEvidence ? Json.readReport(reader) : Json.readAbridgedReport(reader);
    }
  }

  /**
   * Creates a report on the primary incident of {@code recordFile}, with evidence from the live
   * process if {@code includesAllEvidence} is true.
   */
  private static Report createReport(RecordFile recordFile, boolean includesAllEvidence)
      throws IOException {
    boolean isWriterAlive = recordFile.isAlive();
    Snapshot snapshot = recordFile.readSnapshot();
    Evidence evidence = Evidence.EMPTY;
    if (includesAllEvidence) {
      Identity identity = snapshot.summary().identity();
      RecordOrigin origin = recordFile.readOrigin();
      LocalProcess writer =
          isWriterAlive ? LocalProcess.findWriter(identity, origin).orElse(null) : null;
      boolean isOwnedByCurrentUser =
          origin.owner().equals(Users.getCurrentUser())
              && (writer == null || writer.isOwnedByCurrentUser());
      evidence =
          EvidenceCollector.collectEvidence(
              snapshot,
              writer == null ? null : LinuxProcess.fromIdentity(identity),
              null,
              isOwnedByCurrentUser);
    }
    return ReportFactory.createReport(
        snapshot,
        evidence,
        MonitoredProcess.findPrimaryIncident(snapshot.summary()),
        isWriterAlive);
  }
}
