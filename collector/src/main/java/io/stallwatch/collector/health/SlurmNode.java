package io.stallwatch.collector.health;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.concurrent.DeadlineExecutor;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A Slurm node, controlled through the scontrol command on the PATH. */
public record SlurmNode(String name) {
  /**
   * The timeout of each scontrol command. Two commands and the NVML check fit within Slurm's 60 s
   * health check timeout.
   */
  private static final long COMMAND_TIMEOUT_MILLIS = 20_000;

  private static final Pattern OUT_OF_SERVICE_PATTERN =
      Pattern.compile("(?m)^\\s*State=\\S*(DRAIN|DOWN|FAIL)");

  /** Matches the drain reason, without the user and timestamp that Slurm appends in brackets. */
  private static final Pattern REASON_PATTERN =
      Pattern.compile("(?m)^\\s*Reason=(.*?)( \\[[^\\[]*])?$");

  /**
   * Drains the node with {@code reason}, and returns a description of the outcome. An existing
   * reason is preserved, because it may be an administrator's only record of a problem.
   */
  public String drainNode(String reason) {
    try {
      String nodeDescription = runScontrol("show", "node", name);
      Matcher reasonMatcher = REASON_PATTERN.matcher(nodeDescription);
      String existingReason = reasonMatcher.find() ? reasonMatcher.group(1) : "";
      if (!existingReason.isEmpty() && OUT_OF_SERVICE_PATTERN.matcher(nodeDescription).find()) {
        return name + " is already out of service (" + existingReason + ")";
      }
      runScontrol(
          "update",
          "NodeName=" + name,
          "State=DRAIN",
          "Reason=" + (existingReason.isEmpty() ? "" : existingReason + "; ") + reason);
      return "drained " + name;
    } catch (IOException e) {
      return "not drained: " + e.getMessage();
    }
  }

  private static String runScontrol(String... arguments) throws IOException {
    List<String> command = new ArrayList<>(List.of("scontrol"));
    command.addAll(List.of(arguments));
    Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
    List<String> failures = new ArrayList<>();
    String output =
        new DeadlineExecutor(COMMAND_TIMEOUT_MILLIS)
            .submitTask(
                () -> {
                  String text = new String(process.getInputStream().readAllBytes(), UTF_8);
                  process.waitFor();
                  return text;
                })
            .getOrDefault("", failures::add);
    if (!failures.isEmpty()) {
      process.destroyForcibly();
      throw new IOException("scontrol: " + failures.get(0));
    }
    if (process.exitValue() != 0) {
      throw new IOException(output.lines().findFirst().orElse("scontrol failed"));
    }
    return output;
  }
}
