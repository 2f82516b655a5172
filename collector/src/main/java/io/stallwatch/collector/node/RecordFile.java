package io.stallwatch.collector.node;

import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.ProcessSummaryReader;
import io.stallwatch.record.RecordDirectory;
import io.stallwatch.record.RecordException;
import io.stallwatch.record.RecordException.Reason;
import io.stallwatch.record.RecordSource;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.SnapshotReader;
import io.stallwatch.record.StreamsReader;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.channels.OverlappingFileLockException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.SecureDirectoryStream;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFileAttributeView;
import java.nio.file.attribute.PosixFileAttributes;
import java.time.Instant;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * An open flight record file. The file is opened relative to an open directory, without following
 * symbolic links.
 */
public final class RecordFile implements AutoCloseable {
  private final Path path;
  private final PosixFileAttributes attributes;
  private final FileChannel channel;

  RecordFile(SecureDirectoryStream<Path> directory, Path path) throws IOException {
    Path fileName = path.getFileName();
    this.path = path;
    attributes =
        directory
            .getFileAttributeView(fileName, PosixFileAttributeView.class, LinkOption.NOFOLLOW_LINKS)
            .readAttributes();
    if (!attributes.isRegularFile()) {
      throw new RecordException(Reason.NOT_A_FILE, "it is a symbolic link or not a regular file");
    }
    channel =
        (FileChannel)
            directory.newByteChannel(
                fileName, Set.of(StandardOpenOption.READ, LinkOption.NOFOLLOW_LINKS));
  }

  public static RecordFile openRecord(Path path) throws IOException {
    try (SecureDirectoryStream<Path> directory = openDirectory(path.toAbsolutePath().getParent())) {
      return new RecordFile(directory, path);
    }
  }

  @SuppressWarnings("StreamResourceLeak") // the caller closes the stream
  public static SecureDirectoryStream<Path> openDirectory(@Nullable Path directory)
      throws IOException {
    DirectoryStream<Path> stream =
        Files.newDirectoryStream(directory == null ? Path.of("/") : directory);
    if (stream instanceof SecureDirectoryStream<Path> secureStream) {
      return secureStream;
    }
    stream.close();
    throw new IOException("this file system cannot be read safely");
  }

  /**
   * Returns true if the writer holds the record lock. Call it before reading the record: a process
   * that has already exited cannot write any more data.
   */
  public boolean isAlive() throws IOException {
    try {
      // Locking a record that is still being created would prevent its writer from acquiring the
      // lock.
      return attributes.size() >= RecordDirectory.MIN_RECORD_BYTES
          && RecordDirectory.isLocked(channel);
    } catch (OverlappingFileLockException e) {
      throw new RecordException(Reason.UNREADABLE, "it is already open under another path");
    }
  }

  MonitoredProcess readProcess(Instant now) throws IOException {
    boolean isWriterAlive = isAlive();
    ProcessSummary summary = ProcessSummaryReader.readSummary(RecordSource.createFrom(channel));
    return MonitoredProcess.fromSummary(path, readOrigin(), isWriterAlive, summary, now);
  }

  public RecordOrigin readOrigin() throws IOException {
    return new RecordOrigin(
        String.valueOf(path.getFileName()),
        attributes.owner(),
        ProcessSummaryReader.readStartTicks(RecordSource.createFrom(channel)));
  }

  /** Returns the live process that writes this record, if it is in the reader's PID namespace. */
  public Optional<LocalProcess> findWriter() throws IOException {
    return isAlive()
        ? LocalProcess.findWriter(
            ProcessSummaryReader.readSummary(RecordSource.createFrom(channel)).identity(),
            readOrigin())
        : Optional.empty();
  }

  long readOldestOperationAgeNanos() throws IOException {
    return StreamsReader.readMaxPendingMarkerNanos(RecordSource.createFrom(channel));
  }

  public Snapshot readSnapshot() throws IOException {
    return SnapshotReader.readSnapshot(RecordSource.createFrom(channel));
  }

  @Override
  public void close() throws IOException {
    channel.close();
  }
}
