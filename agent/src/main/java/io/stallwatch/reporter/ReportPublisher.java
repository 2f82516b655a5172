package io.stallwatch.reporter;

import io.stallwatch.analysis.cause.Cause;
import io.stallwatch.concurrent.DeadlineExecutor;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.GpuInspection;
import io.stallwatch.format.ReportFiles;
import io.stallwatch.format.ReportFormatter;
import io.stallwatch.record.Layout.Action;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.RecordWriter;
import io.stallwatch.record.Snapshot;
import io.stallwatch.report.Report;
import io.stallwatch.report.ReportFactory;
import io.stallwatch.text.FileNames;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Publishes each new incident of a live process to report files, stderr and the on-incident
 * program.
 */
public final class ReportPublisher {
  /**
   * Stalls and host hangs can recur; after this many reports, no further files are written for
   * them.
   */
  public static final int MAX_REPORT_COUNT = 20;

  private final RecordWriter recordWriter;
  private final Consumer<String> stderr;
  private final long writeTimeoutMillis;

  /** {@code writeTimeoutMillis} limits the wait for an unresponsive file system. */
  public ReportPublisher(
      RecordWriter recordWriter, Consumer<String> stderr, long writeTimeoutMillis) {
    this.recordWriter = recordWriter;
    this.stderr = stderr;
    this.writeTimeoutMillis = writeTimeoutMillis;
  }

  public static List<Incident> listUnreportedIncidents(ProcessSummary summary) {
    return summary.incidents().stream()
        .filter(i -> i.isLogged() && i.number() > summary.lastReportedIncident())
        .toList();
  }

  /**
   * Writes a report without logging it. The native core deletes the file if the process makes
   * progress.
   */
  public void savePrecautionaryReport(Snapshot snapshot, Evidence evidence) {
    Report report = ReportFactory.createReport(snapshot, evidence, null, true);
    Path file =
        ReportFiles.getPrecautionaryReportPath(
            report, snapshot.summary().policy().reportDirectory());
    recordWriter.setPrecautionaryReportPath(FileNames.toFileName(file));
    new DeadlineExecutor(writeTimeoutMillis)
        .submitTask(
            () -> {
              // A rank that is being killed yields no stacks, so its earlier report must not be
              // overwritten.
              boolean hasStacks =
                  report.threads().stream()
                      .map(Report.ThreadState::parseApplicationFrame)
                      .anyMatch(frame -> frame != null && !frame.function().isEmpty());
              if (hasStacks || !Files.exists(file)) {
                ReportFiles.replaceReportAtomically(report, file);
              }
              return true;
            })
        .getOrDefault(
            false, reason -> {}); // the job may be healthy, so a write error is not logged
  }

  /**
   * Publishes all unreported incidents. {@code inspection} is included in the reports of stalls.
   */
  public void publishIncidents(
      Snapshot snapshot, Evidence evidence, @Nullable GpuInspection inspection) {
    ProcessSummary summary = snapshot.summary();
    List<Incident> unreportedIncidents = listUnreportedIncidents(summary);
    for (Incident incident : unreportedIncidents) {
      Report report =
          ReportFactory.createReport(
              snapshot,
              evidence,
              incident,
              true,
              incident.kind() == Kind.STALL ? inspection : null);
      if (isReported(incident.number())) {
        continue; // the helper reported the incident while this JVM was unresponsive
      }
      Cause cause = report.cause();
      String diagnosisText =
          report.deadlockCycle().isEmpty() || incident.kind() != Kind.DEADLOCK
              ? cause.text()
              : String.join("; ", report.deadlockCycle());
      if (!hasOlderOpenIncidentOfSameKind(summary, incident)) {
        recordWriter.storeDiagnosis(incident, cause.id(), diagnosisText, cause.advice());
      }
      boolean isRecurringKind = incident.kind() == Kind.STALL || incident.kind() == Kind.HOST_HANG;
      String fileStatus =
          isRecurringKind
                  && recordWriter.getReportCount() >= MAX_REPORT_COUNT
                  && summary.decision().action() == Action.NONE
              ? "no report file, because " + MAX_REPORT_COUNT + " reports have been written"
              : writeReportFiles(report, incident.number(), summary.policy().reportDirectory());
      if (isReported(incident.number())) {
        continue;
      }
      boolean isExplainedByDeadlock =
          isRecurringKind
              && unreportedIncidents.stream().anyMatch(other -> other.isOpen(Kind.DEADLOCK));
      if (!incident.isClosed() && !isExplainedByDeadlock) {
        stderr.accept(ReportFormatter.formatBrief(report, evidence.missingEvidence(), fileStatus));
      }
      recordWriter.setLastReportedIncident(incident.number());
    }
  }

  /** The record stores one diagnosis for each kind, and readers show the oldest open incident. */
  private static boolean hasOlderOpenIncidentOfSameKind(ProcessSummary summary, Incident incident) {
    return summary.incidents().stream()
        .anyMatch(
            other ->
                other.kind() == incident.kind()
                    && other.number() < incident.number()
                    && !other.isClosed());
  }

  private boolean isReported(int incidentNumber) {
    return recordWriter.getLastReportedIncident() >= incidentNumber;
  }

  private String writeReportFiles(Report report, int incidentNumber, String directory) {
    ReportFiles.SerializedReport contents = new ReportFiles.SerializedReport(report);
    StringBuilder errorMessage = new StringBuilder("the full report could not be written: ");
    return new DeadlineExecutor(writeTimeoutMillis)
        .submitTask(
            () -> {
              Path jsonFile =
                  ReportFiles.writeReport(
                      contents,
                      incidentNumber,
                      List.of(directory, System.getProperty("java.io.tmpdir")),
                      () -> isReported(incidentNumber));
              if (jsonFile == null) {
                return (CharSequence) "";
              }
              recordWriter.addReportPath(FileNames.toFileName(jsonFile));
              return (CharSequence)
                  ("full report in "
                      + FileNames.toFileName(ReportFiles.getTextReportPath(jsonFile)));
            })
        .getOrDefault(errorMessage, errorMessage::append)
        .toString();
  }
}
