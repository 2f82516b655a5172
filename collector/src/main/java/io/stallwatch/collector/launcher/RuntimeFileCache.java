package io.stallwatch.collector.launcher;

import io.stallwatch.jni.NativeLibraryLoader;
import io.stallwatch.record.RecordDirectory;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.zip.Adler32;
import java.util.zip.CRC32;

/**
 * Provides the files that a monitored command needs while it runs. Files that are not installed
 * next to this jar are extracted to a private directory, in subdirectories named by content
 * checksum, so that neither users nor versions collide.
 */
public final class RuntimeFileCache {
  private static final long RETENTION_MILLIS = 60L * 24 * 3_600_000;

  /**
   * AddressSanitizer aborts a program unless the name of the first loaded library contains
   * "libasan.so", because that library could override its malloc. The core defines no malloc, so it
   * is loaded under a name that passes the check.
   */
  private static final String CORE_FILE_NAME = "libstallwatch-ahead-of-libasan.so";

  private final Path directory;

  private RuntimeFileCache(Path directory) {
    this.directory = directory;
  }

  public static RuntimeFileCache openCache(File recordDirectory, int userId) throws IOException {
    List<String> errors = new ArrayList<>();
    for (String parentDirectory : NativeLibraryLoader.listExtractionDirectories(recordDirectory)) {
      Path directory =
          Path.of(parentDirectory, ".stallwatch-kit-" + Integer.toUnsignedString(userId))
              .toAbsolutePath();
      try {
        RuntimeFileCache cache =
            new RuntimeFileCache(
                ensurePrivateDirectory(selectDirectory(directory, userId), userId));
        if (Files.isExecutable(cache.storeFile("probe", new byte[0]))) { // false on a noexec mount
          cache.pruneUnusedEntries();
          return cache;
        }
        errors.add(parentDirectory + " is mounted noexec");
      } catch (IOException e) {
        errors.add(e.getMessage());
      }
    }
    throw new IOException(
        "no usable directory for the native library ("
            + String.join("; ", errors)
            + "); set java.io.tmpdir");
  }

  /**
   * Returns {@code primaryDirectory}, or an alternate with a random suffix if another user owns
   * that path.
   */
  private static Path selectDirectory(Path primaryDirectory, int userId) throws IOException {
    if (!Files.exists(primaryDirectory, LinkOption.NOFOLLOW_LINKS)
        || Files.getAttribute(primaryDirectory, "unix:uid", LinkOption.NOFOLLOW_LINKS)
            .equals(userId)) {
      return primaryDirectory;
    }
    List<File> alternates = RecordDirectory.listOwnedDirectories(primaryDirectory.toFile(), userId);
    return alternates.isEmpty()
        ? Files.createTempDirectory(
            primaryDirectory.getParent(), primaryDirectory.getFileName() + ".")
        : alternates.get(0).toPath();
  }

  private static Path ensurePrivateDirectory(Path directory, int userId) throws IOException {
    if (!isValidPreloadPath(directory)) {
      throw new IOException(
          directory + " contains a character that is invalid in LD_PRELOAD or -javaagent");
    }
    var ownerOnlyPermissions = PosixFilePermissions.fromString("rwx------");
    if (!Files.exists(directory, LinkOption.NOFOLLOW_LINKS)) {
      Files.createDirectories(
          directory, PosixFilePermissions.asFileAttribute(ownerOnlyPermissions));
    }
    if (!Files.isDirectory(directory, LinkOption.NOFOLLOW_LINKS)
        || !Files.getAttribute(directory, "unix:uid", LinkOption.NOFOLLOW_LINKS).equals(userId)
        || !Files.getPosixFilePermissions(directory).equals(ownerOnlyPermissions)) {
      throw new IOException(directory + " is not a directory with mode 0700 that this user owns");
    }
    return directory;
  }

  private static boolean isValidPreloadPath(Path path) {
    return path.toString().matches("[^\\s:='\"$]+");
  }

  Path getDirectory() {
    return directory;
  }

  public Path resolveAgentJar() throws IOException {
    byte[] content =
        NativeLibraryLoader.readResource("io/stallwatch/collector/stallwatch-agent.jar");
    Path installedPath = getInstalledPath("stallwatch-agent.jar");
    return isValidPreloadPath(installedPath)
            && NativeLibraryLoader.hasContent(installedPath.toFile(), content)
        ? installedPath
        : storeFile("stallwatch-agent.jar", content);
  }

  /**
   * Returns the library for LD_PRELOAD. It contains no code, and references the core in the same
   * directory in a way that only glibc's loader resolves. musl's loader would abort the program
   * because of the core's unresolved symbols.
   */
  Path resolvePreloadLibrary() throws IOException {
    String fileName =
        NativeLibraryLoader.getFileName().replace("libstallwatch", "libstallwatch-preload");
    byte[] preloadContent = NativeLibraryLoader.readResource("io/stallwatch/collector/" + fileName);
    byte[] coreContent = NativeLibraryLoader.readLibraryBytes();
    Path installedPath = getInstalledPath(fileName);
    return isValidPreloadPath(installedPath)
            && NativeLibraryLoader.hasContent(installedPath.toFile(), preloadContent)
            && NativeLibraryLoader.hasContent(getCorePath(installedPath).toFile(), coreContent)
        ? installedPath
        : writeIfChanged(
            storeFile(CORE_FILE_NAME, coreContent).resolveSibling(fileName), preloadContent);
  }

  static Path getCorePath(Path preloadLibrary) {
    return preloadLibrary.resolveSibling(CORE_FILE_NAME);
  }

  private static Path getInstalledPath(String fileName) {
    return NativeLibraryLoader.getAgentJar().toPath().resolveSibling(fileName);
  }

  Path storeFile(String fileName, byte[] content) throws IOException {
    CRC32 crc = new CRC32();
    Adler32 adler = new Adler32();
    crc.update(content);
    adler.update(content);
    Path contentDirectory =
        directory.resolve(Long.toHexString((crc.getValue() << 32) | adler.getValue()));
    Files.createDirectories(contentDirectory).toFile().setLastModified(System.currentTimeMillis());
    return writeIfChanged(contentDirectory.resolve(fileName), content);
  }

  private Path writeIfChanged(Path file, byte[] content) throws IOException {
    if (!file.toFile().exists() || !NativeLibraryLoader.hasContent(file.toFile(), content)) {
      // Ranks start concurrently, so each process writes a separate temporary file.
      Path temporaryFile =
          directory.resolve(ProcessHandle.current().pid() + "-" + System.nanoTime());
      try {
        Files.write(temporaryFile, content).toFile().setExecutable(true);
        Files.move(temporaryFile, file, StandardCopyOption.ATOMIC_MOVE);
      } finally {
        Files.deleteIfExists(temporaryFile);
      }
    }
    file.toFile().setLastModified(System.currentTimeMillis());
    return file;
  }

  private void pruneUnusedEntries() {
    for (File entry : listEntries(directory.toFile())) {
      long lastUsedMillis = entry.lastModified();
      if ((lastUsedMillis > 0 && System.currentTimeMillis() - lastUsedMillis > RETENTION_MILLIS)
          || RunStderr.isStaleStateFile(entry)) {
        for (File file : listEntries(entry)) {
          file.delete();
        }
        entry.delete();
      }
    }
  }

  private static File[] listEntries(File directory) {
    return Objects.requireNonNullElse(directory.listFiles(), new File[0]);
  }
}
