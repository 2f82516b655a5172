package io.stallwatch.collector.node;

import io.stallwatch.job.Job;
import io.stallwatch.procfs.LinuxProcess;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.report.ReportFactory;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Comparator;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * A process that has a flight record.
 *
 * @param origin includes the owner of the record file, who controls the values of all other
 *     components
 * @param state one of {@link #STATES}, or "ended"
 * @param diagnosis set by a scan for each unhealthy process; otherwise null
 */
public record MonitoredProcess(
    Path recordPath,
    RecordOrigin origin,
    boolean isAlive,
    String state,
    Job job,
    ProcessSummary summary,
    @Nullable DiagnosisSummary diagnosis,
    @Nullable LongRunningKernel longRunningKernel) {
  public static final List<String> STATES =
      List.of(
          "running",
          "stalled",
          "deadlocked",
          "idle",
          "failed",
          "exiting",
          "suspended",
          "vanished",
          "unkillable");

  /** The regular expression that matches a pid or a {@link #getUniqueId()}. */
  public static final String ID_PATTERN = "\\d{1,9}(-[0-9a-z]{1,4})?";

  private static final Set<String> BLOCKED_STATES =
      Set.of("stalled", "deadlocked", "failed", "unkillable");

  /**
   * The watchdog polls ten times per second. If its heartbeat is older than this timeout, the
   * watchdog thread is not running.
   */
  private static final Duration HEARTBEAT_TIMEOUT = Duration.ofSeconds(5);

  private static final Duration EXIT_TIMEOUT = Duration.ofSeconds(30);
  private static final long SIGKILL_MASK = 1 << 8;

  static MonitoredProcess fromSummary(
      Path recordPath, RecordOrigin origin, boolean isAlive, ProcessSummary summary, Instant now)
      throws IOException {
    String state = ReportFactory.getStateName(summary, isAlive);
    Duration heartbeatAge = Duration.between(summary.toInstant(summary.heartbeatNanos()), now);
    if (isAlive && heartbeatAge.compareTo(HEARTBEAT_TIMEOUT) > 0) {
      state = inferStateWithoutHeartbeat(summary, findProc(summary, origin), state, heartbeatAge);
    }
    return new MonitoredProcess(
        recordPath, origin, isAlive, state, Job.identifyJob(summary), summary, null, null);
  }

  /**
   * Returns the /proc directory of the record's writer, or null if the recorded pid does not belong
   * to the writer.
   */
  static @Nullable LinuxProcess findProc(ProcessSummary summary, RecordOrigin origin)
      throws IOException {
    return LocalProcess.findWriter(summary.identity(), origin).isPresent()
        ? LinuxProcess.fromIdentity(summary.identity())
        : null;
  }

  /**
   * Infers the state of a live process whose heartbeat has stopped, which happens while the process
   * is suspended, dumps core or exits.
   */
  private static String inferStateWithoutHeartbeat(
      ProcessSummary summary,
      @Nullable LinuxProcess proc,
      String recordedState,
      Duration heartbeatAge) {
    if (proc != null && proc.readStatusField("CoreDumping").equals("1")) {
      return recordedState;
    }
    if (summary.exitCode() == null && (proc == null || !isKilled(proc))) {
      // A missing heartbeat must not hide a recorded incident: a hung driver can also block the
      // watchdog.
      boolean isStopped = proc != null && proc.readStatusField("State").matches("[Tt].*");
      return isStopped || recordedState.equals("running") ? "suspended" : recordedState;
    }
    return heartbeatAge.compareTo(EXIT_TIMEOUT) > 0 ? "unkillable" : recordedState;
  }

  private static boolean isKilled(LinuxProcess proc) {
    return (Long.parseUnsignedLong("0" + proc.readStatusField("ShdPnd"), 16) & SIGKILL_MASK) != 0
        || proc.readStatusField("State").startsWith("Z");
  }

  MonitoredProcess withDiagnosis(
      @Nullable DiagnosisSummary diagnosis, @Nullable LongRunningKernel longRunningKernel) {
    return new MonitoredProcess(
        recordPath, origin, isAlive, state, job, summary, diagnosis, longRunningKernel);
  }

  /** Returns true if the process is alive and its GPU work is known to make no progress. */
  public boolean isBlocked() {
    return BLOCKED_STATES.contains(state);
  }

  /**
   * Returns true if the process is blocked, hangs on the host, cannot exit, or has terminated with
   * an error.
   */
  public boolean isUnhealthy() {
    return switch (state) {
      case "running", "suspended" -> false;
      case "exiting" -> findPrimaryIncident() != null;
      case "ended" -> !Integer.valueOf(0).equals(summary.exitCode());
      default -> true;
    };
  }

  public @Nullable Incident findPrimaryIncident() {
    return findPrimaryIncident(summary);
  }

  /**
   * Returns the first fatal error, else an open deadlock, else the oldest open incident, because
   * later incidents are its consequences. Returns null if none exists.
   */
  public static @Nullable Incident findPrimaryIncident(ProcessSummary summary) {
    return summary.findFatalIncident() != null
        ? summary.findFatalIncident()
        : summary.incidents().stream()
            .filter(incident -> !incident.isClosed())
            .min(Comparator.comparing(incident -> incident.kind() != Kind.DEADLOCK))
            .orElse(null);
  }

  /**
   * Returns the time at which the process became unhealthy. For a stall, this is the time of the
   * last progress, not the time of detection.
   */
  public Instant getUnhealthyStartTime() {
    Incident incident = findPrimaryIncident();
    return incident == null
        ? getLastHeartbeatTime()
        : summary.toInstant(incident.timeNanos() - incident.ageNanos());
  }

  /** Returns the name of the user who owns the record file. */
  public String getUserName() {
    return origin.owner().getName();
  }

  public int getPid() {
    return summary.identity().pid();
  }

  /**
   * Returns the pid with a suffix derived from the start time, because every job in a container can
   * have pid 1.
   */
  public String getUniqueId() {
    long suffix = Math.floorMod(summary.startNanos() / 1000, 36L * 36 * 36 * 36);
    return getPid() + "-" + Long.toString(suffix, 36);
  }

  public Instant getLastHeartbeatTime() {
    return summary.toInstant(summary.heartbeatNanos());
  }

  public Instant getLastProgressTime() {
    return summary.toInstant(summary.lastProgressNanos());
  }

  /**
   * Returns the age of the oldest call in progress, or 0 if there is none or the process has
   * exited.
   */
  public double getOldestCallAgeSeconds() {
    return isAlive && summary.oldestCall() != null ? summary.oldestCall().ageNanos() / 1e9 : 0;
  }
}
