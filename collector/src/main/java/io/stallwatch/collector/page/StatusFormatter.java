package io.stallwatch.collector.page;

import io.stallwatch.analysis.cause.CauseId;
import io.stallwatch.collector.node.DiagnosisSummary;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.ProcessSummary.Incident;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.Objects;

/** Formats process states and durations for the status page and the status table. */
final class StatusFormatter {
  /** The exit codes (128 + signal number) that indicate termination by a signal. */
  private static final Map<Integer, String> SIGNAL_NAMES_BY_EXIT_CODE =
      Map.of(129, "SIGHUP", 130, "SIGINT", 137, "SIGKILL", 143, "SIGTERM");

  private StatusFormatter() {}

  /** Formats {@code seconds} as, for example, "40 s", "4 min", "2 h 5 min" or "3 d 4 h". */
  static String formatDuration(double seconds) {
    long wholeSeconds = (long) Math.max(0, seconds);
    long minutes = wholeSeconds / 60;
    long hours = minutes / 60;
    if (hours >= 24) {
      return hours / 24 + " d " + hours % 24 + " h";
    }
    return hours > 0
        ? hours + " h " + minutes % 60 + " min"
        : minutes > 0 ? minutes + " min" : wholeSeconds + " s";
  }

  static String formatDuration(Instant startTime, Instant endTime) {
    return formatDuration((double) Duration.between(startTime, endTime).toSeconds());
  }

  static boolean isWaitingForPeer(MonitoredProcess process) {
    DiagnosisSummary diagnosis = process.diagnosis();
    return process.isAlive() && diagnosis != null && diagnosis.cause().hasId(CauseId.PEER_WAIT);
  }

  /** Returns the state of {@code process} as one word. */
  static String formatState(MonitoredProcess process) {
    if (process.state().equals("ended")) {
      int exitCode = getExitCode(process);
      if (exitCode == 0) {
        return "finished";
      }
      if (isStallwatchExitCode(exitCode) || SIGNAL_NAMES_BY_EXIT_CODE.containsKey(exitCode)) {
        return "killed";
      }
      Incident incident = process.findPrimaryIncident();
      return incident != null && incident.kind() == Kind.ABORT ? "crashed" : "failed";
    }
    return process.state();
  }

  /**
   * Formats the unhealthy state of {@code process} and its duration, such as "deadlocked for 4
   * min".
   */
  static String formatHeadline(MonitoredProcess process, Instant now) {
    String unhealthyDuration = formatDuration(process.getUnhealthyStartTime(), now);
    String timeSinceExit = formatDuration(process.getLastHeartbeatTime(), now) + " ago";
    if (isWaitingForPeer(process) && !process.state().equals("unkillable")) {
      return "waiting for a peer for " + unhealthyDuration;
    }
    return switch (process.state()) {
      case "stalled" -> "stalled for " + unhealthyDuration;
      case "deadlocked" -> "deadlocked for " + unhealthyDuration;
      case "idle" -> "host hang for " + unhealthyDuration;
      case "failed" -> "failed " + unhealthyDuration + " ago, and still running";
      case "exiting" -> "exiting for " + unhealthyDuration;
      case "unkillable" -> "unkillable for " + formatDuration(process.getLastHeartbeatTime(), now);
      case "vanished" -> "terminated abnormally " + timeSinceExit;
      default ->
          formatState(process)
              + formatTerminationSource(process)
              + " "
              + timeSinceExit
              + ", exit code "
              + getExitCode(process);
    };
  }

  private static String formatTerminationSource(MonitoredProcess process) {
    int exitCode = getExitCode(process);
    return isStallwatchExitCode(exitCode) && process.findPrimaryIncident() != null
        ? " by Stallwatch"
        : SIGNAL_NAMES_BY_EXIT_CODE.containsKey(exitCode)
            ? " by " + SIGNAL_NAMES_BY_EXIT_CODE.get(exitCode)
            : "";
  }

  private static boolean isStallwatchExitCode(int exitCode) {
    return exitCode == Layout.EXIT_STALL || exitCode == Layout.EXIT_DEADLOCK;
  }

  private static int getExitCode(MonitoredProcess process) {
    return Objects.requireNonNullElse(process.summary().exitCode(), 0);
  }

  static String capitalizeFirstLetter(String text) {
    return text.isEmpty() ? "" : Character.toUpperCase(text.charAt(0)) + text.substring(1);
  }
}
