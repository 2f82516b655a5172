package io.stallwatch.collector.node;

import io.stallwatch.analysis.cause.Cause;
import io.stallwatch.analysis.cause.Diagnosis;
import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.ProcessSummary.StoredDiagnosis;
import io.stallwatch.record.Snapshot;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The diagnosis of an unhealthy process, from its flight record alone. It contains no stack trace,
 * file path or environment variable.
 *
 * @param kernelNames the short names of at most MAX_KERNEL_COUNT kernels that may have caused the
 *     incident
 * @param areKernelsRunning true if all of those kernels are known to be running
 * @param hasMoreKernels true if {@code kernelNames} may be incomplete
 */
public record DiagnosisSummary(
    Cause cause, List<String> kernelNames, boolean areKernelsRunning, boolean hasMoreKernels) {
  private static final int MAX_KERNEL_COUNT = 4;

  private static final Cause ABNORMAL_TERMINATION_CAUSE =
      new Cause(
          "vanished",
          "the process was killed externally or crashed, and recorded no exit code",
          "check the scheduler's log for a cancellation or a time limit, and dmesg for the out-of-memory killer");
  private static final Cause EXIT_CODE_CAUSE =
      new Cause(
          "exit-code",
          "the process exited with an error while no incident was open",
          "check the job's output");
  private static final Cause UNKILLABLE_CAUSE =
      new Cause(
          "unkillable",
          "the process still exists after termination, so a thread is blocked in the Linux kernel",
          "run stallwatch check, search dmesg for NVRM Xid lines, and drain the node: it may need a reboot");
  private static final Cause UNKNOWN_CAUSE =
      new Cause(
          "unknown",
          "unknown: the flight record no longer contains the incident",
          "check the job's output");

  static DiagnosisSummary fromSnapshot(MonitoredProcess process, Snapshot snapshot) {
    Incident incident = process.findPrimaryIncident();
    Diagnosis diagnosis = Diagnosis.diagnoseIncident(snapshot, Evidence.EMPTY, incident);
    List<PendingLaunch> pendingLaunches =
        diagnosis.pendingLaunches().stream()
            .filter(launch -> incident != null && isPossibleCause(launch, incident))
            .toList();
    List<String> candidateNames =
        pendingLaunches.stream().map(PendingLaunch::formatShortName).distinct().toList();
    boolean areKernelsRunning =
        !candidateNames.isEmpty() && pendingLaunches.stream().allMatch(PendingLaunch::isRunning);
    return new DiagnosisSummary(
        selectCause(process, incident, diagnosis),
        candidateNames.stream().limit(MAX_KERNEL_COUNT).toList(),
        areKernelsRunning,
        candidateNames.size() > MAX_KERNEL_COUNT
            || (!areKernelsRunning && diagnosis.hasMorePendingLaunches()));
  }

  private static boolean isPossibleCause(PendingLaunch launch, Incident incident) {
    return launch.isCandidate()
        && switch (incident.kind()) {
          case FATAL -> true;
          case STALL -> launch.isAwaited();
          case DEADLOCK -> launch.isAwaited() && !incident.callName().isEmpty();
          default -> false;
        };
  }

  private static Cause selectCause(
      MonitoredProcess process, @Nullable Incident incident, Diagnosis diagnosis) {
    if (process.state().equals("unkillable")) {
      return UNKILLABLE_CAUSE;
    }
    if (incident == null) {
      return process.isAlive()
          ? UNKNOWN_CAUSE
          : process.state().equals("vanished") ? ABNORMAL_TERMINATION_CAUSE : EXIT_CODE_CAUSE;
    }
    // Prefer the stored diagnosis: the job's reporter also had the threads, stacks and locks.
    StoredDiagnosis storedDiagnosis = incident.diagnosis();
    return storedDiagnosis == null
        ? diagnosis.cause()
        : new Cause(storedDiagnosis.causeId(), storedDiagnosis.text(), storedDiagnosis.advice());
  }
}
