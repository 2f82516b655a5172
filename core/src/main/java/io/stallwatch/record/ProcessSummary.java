package io.stallwatch.record;

import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.Layout.Severity;
import io.stallwatch.record.Layout.State;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The process-wide state in a flight record. Timestamps are nanoseconds of the process's monotonic
 * clock.
 *
 * @param terminationExitCode the exit code with which Stallwatch has decided to terminate the
 *     process, or 0
 * @param exitCode null unless the process recorded its own exit
 * @param lastProgressNanos the time at which the GPU last completed or received work
 * @param lostNanos the total time spent stalled, deadlocked, hung on the host or failed
 * @param incidents the first incident, the last of each kind and the most recent ones, oldest first
 */
public record ProcessSummary(
    Identity identity,
    Policy policy,
    PolicyDecision decision,
    State state,
    boolean isJvmUnresponsive,
    int terminationExitCode,
    @Nullable Integer exitCode,
    long startNanos,
    long heartbeatNanos,
    long lastProgressNanos,
    long wallClockOffsetNanos,
    long lostNanos,
    List<Gpu> gpus,
    List<Incident> incidents,
    int lastReportedIncident,
    @Nullable OldestCall oldestCall,
    String lastKernel,
    Counters counters) {

  public Instant toInstant(long monotonicNanos) {
    return Instant.ofEpochSecond(0, monotonicNanos + wallClockOffsetNanos);
  }

  public @Nullable Incident findFatalIncident() {
    return incidents.stream()
        .filter(incident -> incident.kind() == Kind.FATAL)
        .findFirst()
        .orElse(null);
  }

  /** Identifies the process. {@code driverVersion} uses CUDA's encoding: 13000 for 13.0. */
  public record Identity(
      String hostname,
      int pid,
      long pidNamespace,
      String program,
      String runtime,
      int driverVersion,
      Map<String, String> variables) {}

  /** The configured policy. {@code killAfterNanos} is {@link Layout#NEVER} if kill-after is off. */
  public record Policy(long killAfterNanos, boolean isInspectionEnabled, String reportDirectory) {}

  /**
   * A GPU that the process uses.
   *
   * @param canAccessPageableMemory null if the driver did not report this attribute
   * @param usesMps true if the driver reports that the GPU is shared through MPS; otherwise null
   */
  public record Gpu(
      @JsonName("index") int index,
      @JsonName("name") String name,
      @JsonName("uuid") String uuid,
      @JsonName("compute_capability") String computeCapability,
      @JsonName("pageable") @Nullable Boolean canAccessPageableMemory,
      @JsonName("mps") @Nullable Boolean usesMps) {}

  /**
   * One incident. If no thread is responsible, {@code threadSlot} is {@link Layout#NONE} and {@code
   * callName} is empty.
   *
   * @param signal the signal number if the incident is a crash; otherwise null
   * @param diagnosis null until the incident is reported, and while the record stores the diagnosis
   *     of another incident of the same kind
   */
  public record Incident(
      int number,
      Kind kind,
      String message,
      int threadSlot,
      int tid,
      String callName,
      @Nullable Result error,
      boolean isLogged,
      long timeNanos,
      long ageNanos,
      long timeoutNanos,
      boolean isClosed,
      @Nullable Integer signal,
      @Nullable StoredDiagnosis diagnosis) {
    /** Returns true if this incident has {@code expectedKind} and has not recovered. */
    public boolean isOpen(Kind expectedKind) {
      return kind == expectedKind && !isClosed;
    }
  }

  /**
   * The cause that the reporter diagnosed from the full evidence. {@code causeId} is the id in
   * reports.
   */
  public record StoredDiagnosis(String causeId, String text, String advice) {}

  /** A CUDA result. {@code name} is empty if the result table does not contain {@code code}. */
  public record Result(int code, String name, Severity severity) {
    @Override
    public String toString() {
      return name.isEmpty() ? String.valueOf(code) : code + " (" + name + ")";
    }
  }

  public record OldestCall(String callName, String threadName, long ageNanos) {}

  /**
   * Cumulative counts. {@code errorCounts} has the key -1 for all codes that are not in the result
   * table.
   */
  public record Counters(
      Map<String, Long> callCounts,
      Map<Integer, Long> errorCounts,
      Map<Kind, Long> incidentCounts,
      Map<Group, DurationHistogram> durations,
      long unmonitoredCallCount,
      long rejectedLaunchCount,
      long repeatedErrorCount) {}

  /**
   * The call durations of one group. Element i of {@code bucketCounts} counts the calls that
   * exceeded {@link #getLowerBoundSeconds}(i) but not the next bound.
   */
  public record DurationHistogram(long callCount, List<Long> bucketCounts, long totalNanos) {
    public static double getLowerBoundSeconds(int bucketIndex) {
      return 0.25 * (1L << (2 * bucketIndex));
    }
  }
}
