package io.stallwatch.record;

import java.io.File;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.channels.FileLock;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Locates one user's directories of flight records. The primary directory is named stallwatch-UID.
 * If another user owns that name, record.c creates an alternate whose name appends a dot and a
 * random suffix.
 */
public final class RecordDirectory {
  public static final String DIRECTORY_PREFIX = "stallwatch-";
  public static final String FILE_SUFFIX = ".rec";

  /** No record version is smaller, so a smaller file is still being created. */
  public static final long MIN_RECORD_BYTES = 64 << 10;

  /**
   * The record of a process that has exited.
   *
   * @param ageMillis the time since the last heartbeat or modification
   * @param summary null if the record is corrupt
   */
  public record StaleRecord(File file, long ageMillis, @Nullable ProcessSummary summary) {}

  private RecordDirectory() {}

  public static File getPrimaryDirectory(File baseDirectory, int userId) {
    return new File(baseDirectory, DIRECTORY_PREFIX + Integer.toUnsignedString(userId));
  }

  /** Returns the name of the primary directory, given that name or the name of an alternate. */
  public static String getPrimaryName(String name) {
    int dotIndex = name.indexOf('.', 1);
    return dotIndex < 0 ? name : name.substring(0, dotIndex);
  }

  /**
   * Lists {@code primaryDirectory} and its alternates, excluding those that {@code userId} does not
   * own.
   */
  public static List<File> listOwnedDirectories(File primaryDirectory, int userId) {
    List<File> directories = new ArrayList<>();
    if (isOwnedBy(primaryDirectory, userId)) {
      directories.add(primaryDirectory);
    }
    File parent = primaryDirectory.getAbsoluteFile().getParentFile();
    String[] names = parent == null ? null : parent.list();
    String prefix = primaryDirectory.getName() + ".";
    for (String name : names == null ? new String[0] : names) {
      if (name.startsWith(prefix) && isOwnedBy(new File(parent, name), userId)) {
        directories.add(new File(parent, name));
      }
    }
    return directories;
  }

  /**
   * Returns true if a live process locks the record. File locks are visible across PID namespaces.
   */
  public static boolean isLocked(FileChannel channel) throws IOException {
    try (FileLock lock = channel.tryLock(0, 1, true)) {
      return lock == null;
    }
  }

  /**
   * Lists the stale records in {@code directory}; the list is empty unless {@code userId} owns the
   * directory.
   */
  public static List<StaleRecord> listStaleRecords(File directory, int userId, long nowMillis) {
    File[] files = isOwnedBy(directory, userId) ? directory.listFiles() : null;
    List<StaleRecord> staleRecords = new ArrayList<>();
    for (File file : files == null ? new File[0] : files) {
      StaleRecord staleRecord =
          file.getName().endsWith(FILE_SUFFIX) ? readIfStale(file, nowMillis) : null;
      if (staleRecord != null) {
        staleRecords.add(staleRecord);
      }
    }
    return staleRecords;
  }

  private static boolean isOwnedBy(File directory, int userId) {
    try {
      Path path = directory.toPath();
      return Files.isDirectory(path, LinkOption.NOFOLLOW_LINKS)
          && Files.getAttribute(path, "unix:uid", LinkOption.NOFOLLOW_LINKS).equals(userId);
    } catch (IOException | InvalidPathException e) {
      return false;
    }
  }

  /**
   * Returns null unless the writer of {@code file} has exited. Writes through a memory mapping do
   * not reliably update the modification time, so the age also considers the last heartbeat.
   */
  private static @Nullable StaleRecord readIfStale(File file, long nowMillis) {
    long ageMillis = Math.max(0, nowMillis - file.lastModified());
    if (!file.isFile() || (file.length() < MIN_RECORD_BYTES && ageMillis < 60_000)) {
      return null; // the file is being created, and may not be locked yet
    }
    try (FileChannel channel =
        FileChannel.open(file.toPath(), StandardOpenOption.READ, LinkOption.NOFOLLOW_LINKS)) {
      if (isLocked(channel)) {
        return null;
      }
      ProcessSummary summary = ProcessSummaryReader.readSummary(RecordSource.createFrom(channel));
      long heartbeatAgeMillis =
          nowMillis - summary.toInstant(summary.heartbeatNanos()).toEpochMilli();
      return new StaleRecord(file, Math.max(0, Math.min(ageMillis, heartbeatAgeMillis)), summary);
    } catch (RecordException e) {
      return new StaleRecord(file, ageMillis, null);
    } catch (IOException e) {
      return null;
    }
  }
}
