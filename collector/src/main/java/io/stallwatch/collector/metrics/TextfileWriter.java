package io.stallwatch.collector.metrics;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import io.stallwatch.collector.node.RecordFile;
import io.stallwatch.collector.node.Users;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.channels.Channels;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.SecureDirectoryStream;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFileAttributeView;
import java.nio.file.attribute.PosixFileAttributes;
import java.nio.file.attribute.PosixFilePermission;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Set;
import java.util.UUID;

/**
 * Replaces node_exporter's text file atomically. The directory usually belongs to another user, so
 * every operation is relative to an open directory and follows no link that this user controls.
 */
final class TextfileWriter {
  /** The maximum number of symbolic links that Linux follows to resolve one path. */
  private static final int MAX_LINK_COUNT = 40;

  private static final Set<PosixFilePermission> FILE_PERMISSIONS =
      PosixFilePermissions.fromString("rw-r--r--");

  private TextfileWriter() {}

  static void writeFile(Path file, byte[] content) throws IOException {
    Path temporaryName = Path.of(".stallwatch-" + UUID.randomUUID() + ".tmp");
    try (SecureDirectoryStream<Path> directory = openParent(file)) {
      try (OutputStream outputStream =
          Channels.newOutputStream(
              directory.newByteChannel(
                  temporaryName,
                  Set.of(StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE),
                  PosixFilePermissions.asFileAttribute(FILE_PERMISSIONS)))) {
        outputStream.write(content);
        PosixFileAttributeView attributeView = getAttributeView(directory, temporaryName);
        if (!attributeView.readAttributes().permissions().equals(FILE_PERMISSIONS)) {
          attributeView.setPermissions(FILE_PERMISSIONS); // the umask has cleared some bits
        }
        directory.move(temporaryName, directory, file.getFileName());
      } finally {
        deleteIfExists(directory, temporaryName);
      }
    }
  }

  static void deleteFile(Path file) throws IOException {
    try (SecureDirectoryStream<Path> directory = openParent(file)) {
      directory.deleteFile(file.getFileName());
    } catch (NoSuchFileException e) {
      // The file or its directory is already absent.
    }
  }

  private static void deleteIfExists(SecureDirectoryStream<Path> directory, Path name)
      throws IOException {
    try {
      directory.deleteFile(name);
    } catch (NoSuchFileException e) {
      // The temporary file has been renamed, or was never created.
    }
  }

  /**
   * Opens the parent directory of {@code file}. Only root checks each ancestor directory, because
   * other users may lack the permission to open them.
   */
  private static SecureDirectoryStream<Path> openParent(Path file) throws IOException {
    Path parent = file.toAbsolutePath().getParent();
    return parent != null && Users.isRoot(Users.getCurrentUser())
        ? openThroughRootLinks(parent, 0)
        : RecordFile.openDirectory(parent);
  }

  /**
   * Opens the absolute {@code path} one component at a time, following only symbolic links that
   * root controls.
   */
  private static SecureDirectoryStream<Path> openThroughRootLinks(Path path, int linkCount)
      throws IOException {
    Path parentPath = path.getParent();
    if (parentPath == null) {
      return RecordFile.openDirectory(path);
    }
    try (SecureDirectoryStream<Path> parent = openThroughRootLinks(parentPath, linkCount)) {
      PosixFileAttributes attributes =
          getAttributeView(parent, path.getFileName()).readAttributes();
      if (attributes.isDirectory()) {
        return parent.newDirectoryStream(path.getFileName(), NOFOLLOW_LINKS);
      }
      if (!attributes.isSymbolicLink() || linkCount == MAX_LINK_COUNT) {
        throw new FileSystemException(path.toString(), null, "not a directory");
      }
      // The owner of the parent can replace the link between its check and its use.
      PosixFileAttributes parentAttributes =
          parent.getFileAttributeView(PosixFileAttributeView.class).readAttributes();
      if (!Users.isRoot(attributes.owner()) || !Users.isRoot(parentAttributes.owner())) {
        throw new FileSystemException(
            path.toString(), null, "a symbolic link that another user controls is not followed");
      }
      return openThroughRootLinks(parentPath.resolve(Files.readSymbolicLink(path)), linkCount + 1);
    }
  }

  private static PosixFileAttributeView getAttributeView(
      SecureDirectoryStream<Path> directory, Path name) {
    return directory.getFileAttributeView(name, PosixFileAttributeView.class, NOFOLLOW_LINKS);
  }
}
