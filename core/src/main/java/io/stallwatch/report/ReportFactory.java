package io.stallwatch.report;

import io.stallwatch.analysis.cause.CudaVersionChecker;
import io.stallwatch.analysis.cause.Diagnosis;
import io.stallwatch.analysis.deadlock.WaitGraph.Edge;
import io.stallwatch.analysis.stream.RankProgress;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.GpuInspection;
import io.stallwatch.evidence.MissingEvidence;
import io.stallwatch.job.Job;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.ProcessSummary.Counters;
import io.stallwatch.record.ProcessSummary.Identity;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.ProcessSummary.Result;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.Failure;
import io.stallwatch.text.Text;
import java.time.temporal.ChronoUnit;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Creates reports, with the same logic inside and outside the monitored process. */
public final class ReportFactory {
  private ReportFactory() {}

  /**
   * Creates a report on {@code incident}, or on the process if {@code incident} is null. {@code
   * isAlive} is true if the process is still running.
   */
  public static Report createReport(
      Snapshot snapshot, Evidence evidence, @Nullable Incident incident, boolean isAlive) {
    return createReport(snapshot, evidence, incident, isAlive, null);
  }

  public static Report createReport(
      Snapshot snapshot,
      Evidence evidence,
      @Nullable Incident incident,
      boolean isAlive,
      @Nullable GpuInspection inspection) {
    ProcessSummary summary = snapshot.summary();
    Identity identity = summary.identity();
    Counters counters = summary.counters();
    Diagnosis diagnosis = Diagnosis.diagnoseIncident(snapshot, evidence, incident);
    String state = getStateName(summary, isAlive);
    List<Report.ThreadState> threads =
        new ThreadStateBuilder(snapshot, evidence, diagnosis, incident).buildThreadStates();
    Incident fatalIncident = summary.findFatalIncident();
    boolean hasTimeout = incident != null && incident.timeoutNanos() > 0;
    return new Report(
        Report.VERSION,
        incident == null ? state : incident.kind().getExternalName(),
        incident == null ? describeLastActivity(summary, state) : incident.message(),
        formatTime(summary, incident == null ? summary.heartbeatNanos() : incident.timeNanos()),
        incident != null
            ? incident.callName()
            : summary.oldestCall() == null ? "" : summary.oldestCall().callName(),
        threads.stream()
            .filter(thread -> thread.hasRole(ThreadRole.INCIDENT))
            .map(Report.ThreadState::name)
            .findFirst()
            .orElse(null),
        hasTimeout && incident != null ? incident.ageNanos() / 1e9 : null,
        hasTimeout && incident != null ? incident.timeoutNanos() / 1e9 : null,
        fatalIncident == null || fatalIncident.error() == null
            ? null
            : convertFailure(fatalIncident.callName(), fatalIncident.error(), ""),
        diagnosis.cause(),
        !isAlive
            ? describeExit(summary)
            : incident == null || incident.isClosed()
                ? "the job keeps running"
                : summary.decision().formatDescription(),
        diagnosis.pendingLaunches(),
        diagnosis.hasMorePendingLaunches(),
        inspection,
        diagnosis.deadlockCycle().stream().map(Edge::description).toList(),
        new Report.ProcessState(
            identity.hostname(),
            identity.pid(),
            identity.program(),
            identity.runtime(),
            state,
            summary.isJvmUnresponsive(),
            summary.exitCode(),
            formatTime(summary, summary.startNanos()),
            identity.variables()),
        Job.identifyJob(summary),
        new Report.CudaState(
            CudaVersionChecker.formatVersion(identity.driverVersion()),
            summary.gpus(),
            diagnosis.libraries(),
            diagnosis.versionMismatch(),
            snapshot.driverLog(),
            convertFailure(snapshot.lastFailure()),
            counters.callCounts(),
            counters.rejectedLaunchCount(),
            counters.repeatedErrorCount(),
            counters.unmonitoredCallCount()),
        RankProgress.fromSnapshot(snapshot),
        summary.incidents().stream()
            .map(
                i ->
                    new Report.Incident(
                        i.number(),
                        i.kind().getExternalName(),
                        i.message(),
                        formatTime(summary, i.timeNanos()),
                        i.isClosed()))
            .toList(),
        threads,
        evidence.missingEvidence().stream().map(MissingEvidence::text).toList());
  }

  /**
   * Returns the recorded state of a live process, and "ended" or "vanished" for one that has
   * exited.
   */
  public static String getStateName(ProcessSummary summary, boolean isAlive) {
    return isAlive
        ? summary.state().getExternalName()
        : summary.exitCode() == null ? "vanished" : "ended";
  }

  static String formatTime(ProcessSummary summary, long monotonicNanos) {
    return summary.toInstant(monotonicNanos).truncatedTo(ChronoUnit.MILLIS).toString();
  }

  static Report.@Nullable Failure convertFailure(@Nullable Failure failure) {
    return failure == null
        ? null
        : convertFailure(failure.callName(), failure.result(), failure.argumentName());
  }

  private static Report.Failure convertFailure(
      String callName, Result result, String argumentName) {
    return new Report.Failure(
        callName, result.code(), result.name(), result.severity().getExternalName(), argumentName);
  }

  private static String describeLastActivity(ProcessSummary summary, String state) {
    ProcessSummary.OldestCall call = summary.oldestCall();
    String callDescription =
        call == null
            ? "outside any GPU call"
            : Text.formatSeconds(call.ageNanos() / 1e9)
                + " into "
                + call.callName()
                + " on thread \""
                + call.threadName()
                + "\"";
    return state.equals("vanished")
        ? "the process terminated without recording an exit code, " + callDescription
        : "the process was last seen " + callDescription;
  }

  private static String describeExit(ProcessSummary summary) {
    return summary.exitCode() == null
        ? "the process was killed externally or crashed: see dmesg for the out-of-memory killer, and the scheduler's log"
        : "the process has exited with code " + summary.exitCode();
  }
}
