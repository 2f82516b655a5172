package io.stallwatch.procfs;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.text.EnvironmentBlock;
import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * A directory in /proc. A missing or unreadable file reads as empty, because both conditions are
 * normal in /proc.
 */
public record ProcDirectory(File path) {
  public static final ProcDirectory SELF = new ProcDirectory(new File("/proc/self"));

  public static ProcDirectory fromPid(int pid) {
    return new ProcDirectory(new File("/proc/" + pid));
  }

  public ProcDirectory getTaskDirectory(int tid) {
    return new ProcDirectory(new File(path, "task/" + tid));
  }

  public String readFile(String fileName) {
    try (InputStream input = new FileInputStream(new File(path, fileName))) {
      return new String(input.readAllBytes(), UTF_8);
    } catch (IOException e) {
      return "";
    }
  }

  public ProcStat readStat() {
    return ProcStat.parseText(readFile("stat"));
  }

  /** Returns a field of schedstat, or 0: CPU nanoseconds at index 0, time slices at index 2. */
  public long readSchedstatField(int fieldIndex) {
    String[] fields = readFile("schedstat").strip().split(" ", -1);
    return fields.length < 3 ? 0 : Long.parseLong(fields[fieldIndex]);
  }

  /** Returns a mutable map of the variables that the process was started with. */
  public Map<String, String> readEnvironment() {
    return EnvironmentBlock.parseVariables(readFile("environ"));
  }

  public String readLink(String fileName) {
    try {
      return Files.readSymbolicLink(new File(path, fileName).toPath()).toString();
    } catch (IOException | InvalidPathException e) {
      return "";
    }
  }

  /**
   * Returns the value of the line "fieldName: value" in {@code fileName}, or an empty string if
   * absent.
   */
  public String readField(String fileName, String fieldName) {
    String text = "\n" + readFile(fileName) + "\n";
    int lineIndex = text.indexOf("\n" + fieldName + ":");
    return lineIndex < 0
        ? ""
        : text.substring(lineIndex + fieldName.length() + 2, text.indexOf('\n', lineIndex + 1))
            .strip();
  }

  /** Returns the numeric entry names of {@code subdirectory}, such as task or fd. */
  public List<Integer> listNumericEntries(String subdirectory) {
    List<Integer> numbers = new ArrayList<>();
    String[] names = new File(path, subdirectory).list();
    for (String name : names == null ? new String[0] : names) {
      if (Character.isDigit(name.charAt(0))) {
        numbers.add(Integer.valueOf(name));
      }
    }
    return numbers;
  }
}
