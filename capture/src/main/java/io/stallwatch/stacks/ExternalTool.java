package io.stallwatch.stacks;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.jni.NativeLibraryLoader;
import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.procfs.SearchPath;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * An external stack capture program: the copy bundled with the release, or else the one on the
 * job's PATH.
 */
final class ExternalTool {
  /** Thrown if the tool produces no result. The message is included in the report. */
  static final class ToolException extends IOException {
    private static final long serialVersionUID = 1;

    ToolException(String reason) {
      super(reason);
    }
  }

  private final File program;

  ExternalTool(String name, ProcDirectory jobDirectory) throws ToolException {
    File bundledDirectory =
        new File(NativeLibraryLoader.getAgentJar().getAbsoluteFile().getParent(), "tools/bin");
    String jobPath = jobDirectory.readEnvironment().getOrDefault("PATH", "");
    // The bundled tools are x86-64 executables.
    File executable =
        SearchPath.findExecutable(
            name, StackReader.SUPPORTED ? bundledDirectory + ":" + jobPath : jobPath);
    if (executable == null) {
      throw new ToolException(
          name + " is neither in tools/bin beside the jar nor on the job's PATH");
    }
    program = executable;
  }

  /**
   * Runs the tool with {@code arguments} and returns its standard output. Throws if it has not
   * exited by {@code deadlineNanos}, a System.nanoTime value.
   */
  String runTool(long deadlineNanos, String... arguments) throws IOException, InterruptedException {
    List<String> command = new ArrayList<>(List.of(arguments));
    command.add(0, program.getPath());
    try (MemoryFile output = new MemoryFile("output");
        MemoryFile errors = new MemoryFile("errors")) {
      ProcessBuilder builder =
          new ProcessBuilder(command)
              .redirectOutput(output.getPath())
              .redirectError(errors.getPath());
      builder.environment().clear(); // DEBUGINFOD_URLS would cause network access
      Process process = builder.start();
      try {
        if (!process.waitFor(deadlineNanos - System.nanoTime(), TimeUnit.NANOSECONDS)) {
          throw new ToolException(program.getName() + " timed out");
        }
      } finally {
        process.destroyForcibly();
      }
      String outputText = readText(output);
      if (outputText.isEmpty() && process.exitValue() != 0) {
        throw new ToolException(
            program.getName() + " failed: " + readText(errors).split("\n", 2)[0]);
      }
      return outputText;
    }
  }

  private static String readText(MemoryFile file) throws IOException {
    return new String(Files.readAllBytes(file.getPath().toPath()), UTF_8);
  }
}
