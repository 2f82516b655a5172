package io.stallwatch.collector.launcher;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * The environment variables to set for a command. The strings hold one byte per character, as read
 * from /proc, because the JVM's decoding of arguments and variables is lossy.
 */
public final class LaunchEnvironment {
  /**
   * bin/stallwatch saves the job's LD_PRELOAD in this variable, so that it does not apply to this
   * JVM.
   */
  private static final String SAVED_PRELOAD_VARIABLE = "_STALLWATCH_JOBS_LD_PRELOAD";

  private final Map<String, String> variables = new TreeMap<>();

  void setVariable(String name, String value) {
    variables.put(name, name + "=" + toByteString(value));
  }

  void addPreloadLibrary(Path library) throws IOException {
    String existingValue = "";
    for (String variable : readProcSelfList("environ")) {
      if (variable.startsWith("LD_PRELOAD=") || variable.startsWith(SAVED_PRELOAD_VARIABLE + "=")) {
        existingValue = variable.substring(variable.indexOf('=') + 1);
      }
    }
    String libraryPath = toByteString(library.toString());
    String combinedValue =
        existingValue.contains(libraryPath)
            ? existingValue
            : (existingValue + " " + libraryPath).stripLeading();
    variables.put("LD_PRELOAD", "LD_PRELOAD=" + combinedValue);
  }

  /**
   * Returns the environment of this process, with the variables of this object added or replaced.
   */
  List<String> mergeWithCurrentEnvironment() throws IOException {
    List<String> mergedVariables = new ArrayList<>(readProcSelfList("environ"));
    mergedVariables.removeIf(variable -> variables.containsKey(variable.split("=", 2)[0]));
    mergedVariables.addAll(variables.values());
    return mergedVariables;
  }

  /**
   * Prints the NUL-terminated strings that bin/stallwatch reads: an empty string, {@code
   * argumentCount} (the number of trailing arguments that form the command), and the variables.
   */
  public void printForLauncher(int argumentCount, PrintStream outputStream) {
    List<String> strings = new ArrayList<>(List.of("", String.valueOf(argumentCount)));
    strings.addAll(variables.values());
    outputStream.writeBytes(joinNulTerminated(strings));
    outputStream.flush();
  }

  /** Reads the NUL-terminated strings in the file {@code fileName} of /proc/self. */
  static List<String> readProcSelfList(String fileName) throws IOException {
    List<String> strings =
        List.of(Files.readString(Path.of("/proc/self", fileName), ISO_8859_1).split("\0", -1));
    return strings.subList(0, strings.size() - 1);
  }

  static String toByteString(String text) {
    return new String(text.getBytes(UTF_8), ISO_8859_1);
  }

  /** Concatenates {@code strings}, each followed by a NUL byte. */
  static byte[] joinNulTerminated(List<String> strings) {
    return (strings.isEmpty() ? "" : String.join("\0", strings) + "\0").getBytes(ISO_8859_1);
  }
}
