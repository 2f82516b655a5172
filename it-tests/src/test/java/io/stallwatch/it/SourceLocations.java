package io.stallwatch.it;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/**
 * Finds the source lines of test jobs that a report must show. Each line has a comment "at LABEL".
 */
final class SourceLocations {
  private SourceLocations() {}

  /** Returns the location of {@code label} in a staged source file, such as "(hangs.c:12)". */
  static String findLocation(String sourceFileName, String label) {
    Path file =
        TestEnvironment.getStagedPath(
            (sourceFileName.endsWith(".py") ? "python/" : "hangs/") + sourceFileName);
    List<String> lines = ProcessRun.readFile(file).lines().toList();
    for (int i = 0; i < lines.size(); i++) {
      if (lines.get(i).matches(".*[*/#!] at " + label + "( .*)?")) {
        return "(" + sourceFileName + ":" + (i + 1) + ")";
      }
    }
    throw new AssertionError("no source label " + label + " in " + file);
  }

  /** Returns the first thread in {@code report} that is named {@code threadName}. */
  static JsonNode findThread(JsonNode report, String threadName) {
    List<String> threadNames = new ArrayList<>();
    for (JsonNode thread : report.path("threads")) {
      if (thread.path("name").asText().equals(threadName)) {
        return thread;
      }
      threadNames.add(thread.path("name").asText());
    }
    throw new AssertionError("no thread " + threadName + " among " + threadNames);
  }
}
