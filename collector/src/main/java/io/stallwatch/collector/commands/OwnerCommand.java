package io.stallwatch.collector.commands;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.collector.launcher.Launcher;
import io.stallwatch.collector.node.LocalProcess;
import io.stallwatch.concurrent.DaemonThreads;
import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.text.Text;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/**
 * Runs a stallwatch command as the owner of a process on behalf of root, so that cuda-gdb, eu-stack
 * and py-spy never have more privileges than the job. That user controls the subprocess, so the
 * subprocess has no terminal and a minimal environment, and its output is size-limited and escaped.
 */
final class OwnerCommand {
  private static final int MAX_OUTPUT_BYTES = 16 << 20;

  private static final Pattern HIGH_CONTROL_CHARACTER = Pattern.compile("[\\x7f-\\x9f]");

  /** The environment variables that locate cuda-gdb and its libraries. */
  private static final Set<String> INHERITED_VARIABLES =
      Set.of("PATH", "LD_LIBRARY_PATH", "CUDA_HOME");

  private OwnerCommand() {}

  /**
   * Returns the stdout of the command. If the command fails, the IOException's message contains its
   * stderr.
   */
  static String runAsOwner(LocalProcess target, List<String> arguments, Duration timeout)
      throws IOException, InterruptedException {
    List<String> command = buildPrivilegeDrop(target);
    command.addAll(Launcher.buildJavaCommand("-Xmx256m", Main.class.getName()));
    command.addAll(arguments);
    ProcessBuilder builder =
        new ProcessBuilder(command).directory(new File("/")).redirectInput(new File("/dev/null"));
    builder.environment().keySet().retainAll(INHERITED_VARIABLES);
    builder.environment().put("LC_ALL", "C.UTF-8");
    long deadlineNanos = System.nanoTime() + timeout.toNanos();
    Process process = builder.start();
    try {
      FutureTask<String> stdout = startReader(process.getInputStream());
      FutureTask<String> stderr = startReader(process.getErrorStream());
      if (!process.waitFor(timeout.toNanos(), TimeUnit.NANOSECONDS)) {
        throw new TimeoutException();
      }
      if (process.exitValue() != 0) {
        String error = stderr.get(deadlineNanos - System.nanoTime(), TimeUnit.NANOSECONDS);
        throw new IOException(
            "as user "
                + target.owner().getName()
                + ": "
                + Text.truncateText(error.strip().replaceFirst("^stallwatch: ", ""), 1000));
      }
      return stdout.get(deadlineNanos - System.nanoTime(), TimeUnit.NANOSECONDS);
    } catch (TimeoutException | ExecutionException e) {
      throw new IOException(
          "the command returned no result as user "
              + target.owner().getName()
              + " within "
              + timeout.toSeconds()
              + " s",
          e);
    } finally {
      process.toHandle().destroyForcibly();
    }
  }

  /**
   * Returns a command prefix that switches to the real uid, real gid and groups of {@code target}.
   */
  private static List<String> buildPrivilegeDrop(LocalProcess target) throws IOException {
    ProcDirectory procDirectory = target.getProcDirectory();
    List<String> userIds = List.of(procDirectory.readField("status", "Uid").split("\t", -1));
    String groupId = procDirectory.readField("status", "Gid").split("\t", -1)[0];
    String groups = procDirectory.readField("status", "Groups").replace(' ', ',');
    // Reading the identity again shows that the pid was not reused between the reads above.
    if (!target.equals(LocalProcess.findByPid(target.pid()).orElse(null))) {
      throw new IOException("process " + target.pid() + " has exited");
    }
    if (Set.copyOf(userIds).size() != 1) {
      throw new IOException("process " + target.pid() + " has several uids: " + userIds);
    }
    return new ArrayList<>(
        List.of(
            "setsid",
            "setpriv",
            "--reuid=" + userIds.get(0),
            "--regid=" + groupId,
            groups.isEmpty() ? "--clear-groups" : "--groups=" + groups,
            "--inh-caps=-all",
            "--no-new-privs"));
  }

  /**
   * Escapes the control characters in {@code line}. U+007F to U+009F can occur in JSON strings, so
   * they get Unicode escapes: JSON has no \x escape, which {@link Text} would use.
   */
  private static String escapeLine(String line) {
    return Text.escapeControlCharacters(
        HIGH_CONTROL_CHARACTER
            .matcher(line)
            .replaceAll(match -> "\\\\u%04x".formatted((int) match.group().charAt(0))));
  }

  private static FutureTask<String> startReader(InputStream stream) {
    return DaemonThreads.startTask(
        () ->
            new String(stream.readNBytes(MAX_OUTPUT_BYTES), UTF_8)
                .lines()
                .map(line -> escapeLine(line) + "\n")
                .collect(Collectors.joining()),
        "owner-command-output");
  }
}
