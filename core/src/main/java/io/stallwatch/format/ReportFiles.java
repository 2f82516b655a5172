package io.stallwatch.format;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.report.Report;
import io.stallwatch.text.FileNames;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SeekableByteChannel;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Writes a report as a text file and a JSON file that only the owner can read. An incident's report
 * never overwrites a file.
 */
public final class ReportFiles {
  private static final String PRECAUTIONARY_LABEL = "kept-";
  private static final long CONCURRENT_WRITER_TIMEOUT_MILLIS = 700;

  /**
   * The contents of a report's files. Serialization is separate from writing, because only writing
   * can block.
   */
  public static final class SerializedReport {
    private final String fileNamePrefix;
    private final byte[] textBytes;
    private final byte[] jsonBytes;

    public SerializedReport(Report report) {
      fileNamePrefix = getFileNamePrefix(report);
      textBytes = ReportFormatter.formatFull(report).getBytes(UTF_8);
      jsonBytes = Json.toJson(report).getBytes(UTF_8);
    }
  }

  private ReportFiles() {}

  /**
   * Writes both files into the first of {@code directories} that accepts them, and returns the JSON
   * file. Returns null if {@code isReported} shows that another reporter has written them.
   */
  public static @Nullable Path writeReport(
      SerializedReport contents,
      int reportNumber,
      List<String> directories,
      BooleanSupplier isReported)
      throws IOException {
    IOException firstError = null;
    for (String directory : directories) {
      try {
        Path path = FileNames.toPath(directory);
        if (!Files.isDirectory(path)) {
          Files.createDirectories(path);
        }
        return writeReport(
            path,
            contents.fileNamePrefix,
            reportNumber,
            contents.textBytes,
            contents.jsonBytes,
            isReported);
      } catch (IOException | InvalidPathException e) {
        firstError =
            firstError == null ? new IOException(directory + ": " + e.getMessage(), e) : firstError;
      }
    }
    throw firstError == null ? new IOException("no report directory") : firstError;
  }

  private static @Nullable Path writeReport(
      Path directory,
      String fileNamePrefix,
      int firstNumber,
      byte[] textBytes,
      byte[] jsonBytes,
      BooleanSupplier isReported)
      throws IOException {
    // In a container, each run of a job has the same hostname and pid, so the file may exist.
    for (int reportNumber = firstNumber; !isReported.getAsBoolean(); reportNumber++) {
      Path jsonFile = directory.resolve(fileNamePrefix + reportNumber + ".json");
      if (!isExistingPath(jsonFile) && createFileIfAbsent(getTextReportPath(jsonFile), textBytes)) {
        try {
          createPrivateFile(jsonFile, jsonBytes);
        } catch (IOException e) {
          Files.deleteIfExists(getTextReportPath(jsonFile));
          throw e;
        }
        return jsonFile;
      }
      awaitConcurrentWriter(getTextReportPath(jsonFile), isReported);
    }
    return null;
  }

  private static boolean createFileIfAbsent(Path file, byte[] content) throws IOException {
    try {
      createPrivateFile(file, content);
      return true;
    } catch (FileAlreadyExistsException e) {
      return false;
    }
  }

  /**
   * Waits for the writer of {@code file}. A JVM that was considered unresponsive and its helper
   * process may both write a report.
   */
  private static void awaitConcurrentWriter(Path file, BooleanSupplier isReported) {
    long deadlineMillis = file.toFile().lastModified() + CONCURRENT_WRITER_TIMEOUT_MILLIS;
    for (long remainingMillis =
            Math.min(CONCURRENT_WRITER_TIMEOUT_MILLIS, deadlineMillis - System.currentTimeMillis());
        remainingMillis > 0 && !isReported.getAsBoolean();
        remainingMillis -= 10) {
      LockSupport.parkNanos(10_000_000);
    }
  }

  private static String getFileNamePrefix(Report report) {
    return "stallwatch-"
        + report.process().hostname().replaceAll("[^\\w.-]", "_")
        + "-"
        + report.process().pid()
        + "-";
  }

  /**
   * Returns the path of the process's precautionary report. The name includes the start time,
   * because in a container each run of a job has the same hostname and pid.
   */
  public static Path getPrecautionaryReportPath(Report report, String directory) {
    return getProcessReportPath(report, PRECAUTIONARY_LABEL, directory);
  }

  public static boolean isPrecautionaryReport(Path file) {
    return String.valueOf(file.getFileName()).contains("-" + PRECAUTIONARY_LABEL);
  }

  /**
   * Saves a report of a flight record's last state for other nodes to read. A later call replaces
   * the file.
   */
  public static void saveFinalReport(Report report, String directory) throws IOException {
    replaceReportAtomically(report, getProcessReportPath(report, "last-", directory));
  }

  private static Path getProcessReportPath(Report report, String label, String directory) {
    String startTimeDigits = report.process().startTime().replaceAll("\\D", "");
    return FileNames.toPath(directory)
        .resolve(getFileNamePrefix(report) + label + startTimeDigits + ".json");
  }

  /** Replaces {@code file} atomically, because the process may be killed at any time. */
  public static void replaceReportAtomically(Report report, Path file) throws IOException {
    Path directory = file.resolveSibling("");
    Path temporaryFile = file.resolveSibling("." + file.getFileName() + ".part");
    if (!Files.isDirectory(directory)) {
      Files.createDirectories(directory);
    }
    Files.deleteIfExists(temporaryFile);
    createPrivateFile(temporaryFile, Json.toJson(report).getBytes(UTF_8));
    Files.move(temporaryFile, file, StandardCopyOption.ATOMIC_MOVE);
  }

  public static Path getTextReportPath(Path jsonFile) {
    String name = String.valueOf(jsonFile.getFileName());
    return jsonFile.resolveSibling(name.substring(0, name.length() - "json".length()) + "txt");
  }

  private static boolean isExistingPath(Path file) {
    return Files.exists(file, LinkOption.NOFOLLOW_LINKS);
  }

  private static void createPrivateFile(Path file, byte[] content) throws IOException {
    var ownerOnlyPermissions =
        PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------"));
    try (SeekableByteChannel channel =
        Files.newByteChannel(
            file,
            Set.of(StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE),
            ownerOnlyPermissions)) {
      for (ByteBuffer bytes = ByteBuffer.wrap(content); bytes.hasRemaining(); ) {
        channel.write(bytes);
      }
    } catch (FileAlreadyExistsException e) {
      throw e;
    } catch (IOException e) {
      Files.deleteIfExists(file);
      throw e;
    }
  }
}
