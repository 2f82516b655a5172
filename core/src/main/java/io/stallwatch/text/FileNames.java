package io.stallwatch.text;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;

/**
 * Converts between paths and UTF-8 file names, independently of the locale. The JVM uses the
 * locale's charset, so under LC_ALL=C it decodes "résumé" as "r??sum??". Only a file URI preserves
 * the bytes of a name in both directions.
 */
public final class FileNames {
  private FileNames() {}

  /** Returns the absolute path of the file {@code name}. */
  public static Path toPath(String name) {
    String absoluteName = toAbsoluteName(name);
    if (isAscii(absoluteName)) {
      return Path.of(absoluteName);
    }
    String percentEncodedName =
        HexFormat.of().withPrefix("%").formatHex(absoluteName.getBytes(UTF_8));
    return Path.of(URI.create("file://" + percentEncodedName.replace("%2f", "/")));
  }

  /** Returns the absolute name of {@code path}. Invalid UTF-8 bytes become U+FFFD. */
  public static String toFileName(Path path) {
    String name = path.toUri().getPath();
    return name.length() > 1 && name.endsWith("/") ? name.substring(0, name.length() - 1) : name;
  }

  public static String toAbsoluteName(String name) {
    return name.startsWith("/") ? name : getWorkingDirectory() + "/" + name;
  }

  /**
   * Returns the working directory, or the temporary directory if the former's name is not valid
   * UTF-8.
   */
  public static String getWorkingDirectory() {
    String directory = System.getProperty("user.dir");
    if (isAscii(directory) && !directory.contains("?")) {
      return directory;
    }
    try {
      directory = toFileName(Files.readSymbolicLink(Path.of("/proc/self/cwd")));
    } catch (IOException e) {
      // /proc is unavailable, so use the value of user.dir.
    }
    return hasDecodingErrors(directory) ? System.getProperty("java.io.tmpdir") : directory;
  }

  /**
   * Returns the variable {@code name} decoded as UTF-8. {@code value} is the JVM's locale-dependent
   * decoding.
   */
  public static String decodeVariable(String name, String value) {
    if (isAscii(value)) {
      return value;
    }
    try {
      String environmentBlock =
          new String(Files.readAllBytes(Path.of("/proc/self/environ")), UTF_8);
      return EnvironmentBlock.parseVariables(environmentBlock).getOrDefault(name, value);
    } catch (IOException e) {
      return value;
    }
  }

  /**
   * Returns true if {@code name} contains U+FFFD, which replaces bytes that could not be decoded.
   */
  public static boolean hasDecodingErrors(String name) {
    return name.indexOf('\uFFFD') >= 0;
  }

  private static boolean isAscii(String text) {
    return text.getBytes(UTF_8).length == text.length();
  }
}
