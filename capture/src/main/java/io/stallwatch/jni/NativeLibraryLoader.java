package io.stallwatch.jni;

import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.URL;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.jspecify.annotations.Nullable;

/** Locates or extracts the native core library, and loads it into the JVM. */
public final class NativeLibraryLoader {
  /**
   * The environment variable in which {@code stallwatch run} passes the path of the preloaded core,
   * so that no second copy is loaded.
   */
  public static final String PRELOADED_PATH_VARIABLE = "_STALLWATCH_CORE";

  private static boolean loaded;

  private NativeLibraryLoader() {}

  /** Returns the library file name for this architecture, such as libstallwatch-x86_64.so. */
  public static String getFileName() {
    String architecture = System.getProperty("os.arch");
    return "libstallwatch-" + (architecture.equals("amd64") ? "x86_64" : architecture) + ".so";
  }

  public static byte[] readLibraryBytes() throws IOException {
    try {
      return readResource("io/stallwatch/jni/" + getFileName());
    } catch (IOException e) {
      throw new IOException(
          "this jar has no " + getFileName() + "; build Stallwatch on this machine", e);
    }
  }

  /**
   * Reads resource {@code name} directly from the jar if possible, because the first URL lookup
   * adds 10 ms to startup.
   */
  public static byte[] readResource(String name) throws IOException {
    File jar = getAgentJar();
    try (ZipFile zip = jar.isFile() ? new ZipFile(jar) : null) {
      ZipEntry entry = zip == null ? null : zip.getEntry(name);
      try (InputStream input =
          zip != null && entry != null
              ? zip.getInputStream(entry)
              : NativeLibraryLoader.class.getResourceAsStream("/" + name)) {
        if (input == null) {
          throw new IOException(name + " is missing from " + jar);
        }
        return input.readAllBytes();
      }
    }
  }

  /** Returns the jar that contains this class. */
  public static File getAgentJar() {
    URL location = NativeLibraryLoader.class.getProtectionDomain().getCodeSource().getLocation();
    return new File(
        URLDecoder.decode(location.getPath().replace("+", "%2B"), StandardCharsets.UTF_8));
  }

  /**
   * Loads the library that {@code stallwatch run} preloaded, or else the one in the jar's
   * directory. If neither matches this build, extracts the library to the first directory that
   * permits execution.
   */
  public static synchronized void loadLibrary(File recordDirectory) throws IOException {
    if (!loaded) {
      findAndLoadLibrary(recordDirectory);
      loaded = true;
    }
  }

  private static void findAndLoadLibrary(File recordDirectory) throws IOException {
    byte[] libraryBytes = readLibraryBytes();
    File preloadedFile = new File(System.getenv().getOrDefault(PRELOADED_PATH_VARIABLE, ""));
    if (hasContent(preloadedFile, libraryBytes)
        && (areNativeMethodsBound() || tryLoadLibrary(preloadedFile) == null)) {
      return;
    }
    File installedFile = new File(getAgentJar().getParentFile(), getFileName());
    if (hasContent(installedFile, libraryBytes) && tryLoadLibrary(installedFile) == null) {
      return;
    }
    StringBuilder errors = new StringBuilder();
    for (String directory : listExtractionDirectories(recordDirectory)) {
      String error = extractAndLoadLibrary(new File(directory).getAbsoluteFile(), libraryBytes);
      if (error == null) {
        return;
      }
      errors.append(errors.length() == 0 ? "" : "; ").append(error);
    }
    throw new IOException(
        "its native library cannot be loaded ("
            + errors
            + "); set java.io.tmpdir to a directory that is not mounted noexec");
  }

  /**
   * Returns the candidate directories in order of preference. Each may be full, read-only or
   * mounted noexec.
   */
  public static List<String> listExtractionDirectories(File recordDirectory) {
    return List.of(
        System.getProperty("java.io.tmpdir"),
        recordDirectory.getPath(),
        "/var/tmp",
        System.getProperty("user.home"));
  }

  private static boolean areNativeMethodsBound() {
    try {
      NativeCore.getUserId();
      return true;
    } catch (UnsatisfiedLinkError e) {
      return false;
    }
  }

  /** Returns true if {@code file} is readable and its content equals {@code libraryBytes}. */
  public static boolean hasContent(File file, byte[] libraryBytes) throws IOException {
    if (file.length() != libraryBytes.length || !file.canRead()) {
      return false;
    }
    try (InputStream input = new FileInputStream(file)) {
      return Arrays.equals(input.readAllBytes(), libraryBytes);
    }
  }

  /**
   * Returns null on success, or an error message. Avoids Files.createTempFile, which would
   * initialize the security providers before the application configures them.
   */
  private static @Nullable String extractAndLoadLibrary(File parentDirectory, byte[] libraryBytes) {
    File directory = new File(parentDirectory, ".stallwatch-" + System.nanoTime());
    File file = new File(directory, getFileName());
    if (!directory.mkdir()) {
      return "cannot write to " + parentDirectory;
    }
    try {
      if (!directory.setWritable(false, false)
          || !directory.setWritable(true, true)
          || !file.createNewFile()
          || !file.setWritable(false, false)
          || !file.setWritable(true, true)) {
        return "cannot restrict access to " + directory;
      }
      try (OutputStream output = new FileOutputStream(file)) {
        output.write(libraryBytes);
      }
      return tryLoadLibrary(file);
    } catch (IOException e) {
      return parentDirectory + ": " + e.getMessage();
    } finally {
      file.delete();
      directory.delete();
    }
  }

  private static @Nullable String tryLoadLibrary(File file) {
    try {
      System.load(file.getAbsolutePath());
      return null;
    } catch (UnsatisfiedLinkError e) {
      return String.valueOf(e.getMessage())
          .replace(file + ": " + file, file.getParentFile().getParent());
    }
  }
}
