package io.stallwatch.record;

import io.stallwatch.record.Layout.DiagnosisFields;
import io.stallwatch.record.Layout.DirectoryFields;
import io.stallwatch.record.Layout.HeaderFields;
import io.stallwatch.record.Layout.RecordFields;
import io.stallwatch.record.Layout.ReportFields;
import io.stallwatch.record.Layout.ReporterOutputFields;
import io.stallwatch.record.Layout.SiteFields;
import io.stallwatch.record.Layout.ThreadFields;
import io.stallwatch.record.ProcessSummary.Incident;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.util.List;

/** Writes the fields of a live flight record that Java owns. */
public final class RecordWriter {
  private final Struct record;
  private final Struct reporterOutput;

  public RecordWriter(ByteBuffer record) {
    this.record = new Struct(record);
    reporterOutput = this.record.getStruct(RecordFields.REPORTER_OUTPUT);
    // A jar that was upgraded under a running job must not write into that job's record.
    Struct directory = this.record.getStruct(RecordFields.DIRECTORY);
    if (directory.getLong(DirectoryFields.VERSION) != Layout.VERSION
        || directory.getLong(DirectoryFields.SIZE) != RecordFields.BYTES) {
      throw new IllegalArgumentException("the record was written by another release of Stallwatch");
    }
  }

  public void setThreadName(int slot, String name) {
    record.getStruct(RecordFields.THREADS, slot).putString(ThreadFields.NAME, name);
  }

  public void setCallSite(int index, String callSite) {
    record.getStruct(RecordFields.SITES, index).putString(SiteFields.TEXT, callSite);
  }

  /**
   * Stores the Java stack of a call for the helper process, in case the JVM becomes unresponsive or
   * crashes during the call.
   */
  public void storeStack(int slot, long callStartNanos, List<String> frames) {
    reporterOutput.putString(ReporterOutputFields.STACK, String.join("\0", frames) + "\0");
    reporterOutput.putLong(ReporterOutputFields.STACK_THREAD, slot);
    reporterOutput.putLong(ReporterOutputFields.STACK_START, callStartNanos);
  }

  public long getLastReportedIncident() {
    return reporterOutput.getLong(ReporterOutputFields.LAST_REPORTED_INCIDENT);
  }

  public void setLastReportedIncident(int incidentNumber) {
    reporterOutput.putLong(ReporterOutputFields.LAST_REPORTED_INCIDENT, incidentNumber);
  }

  /**
   * Stores the diagnosis of {@code incident}. The collector publishes it, so it must contain no
   * stack, path or environment variable.
   */
  public void storeDiagnosis(Incident incident, String causeId, String text, String advice) {
    Struct entry = record.getStruct(RecordFields.DIAGNOSES, incident.kind().getCode());
    entry.putLong(DiagnosisFields.NUMBER, 0);
    VarHandle.releaseFence();
    entry.putString(DiagnosisFields.CAUSE, causeId);
    entry.putString(DiagnosisFields.TEXT, text);
    entry.putString(DiagnosisFields.ADVICE, advice);
    VarHandle.releaseFence();
    entry.putLong(DiagnosisFields.NUMBER, incident.number());
  }

  /**
   * Stores a confirmed deadlock, for which the watchdog raises an incident.
   *
   * @param slot the slot of a thread in the cycle that waits for the GPU, or {@link Layout#NONE}
   */
  public void storeDeadlock(int slot, String message) {
    if (reporterOutput.getLong(ReporterOutputFields.DEADLOCK_CONFIRMED) == 0) {
      reporterOutput.putString(ReporterOutputFields.DEADLOCK_DESCRIPTION, message);
      reporterOutput.putLong(ReporterOutputFields.DEADLOCK_THREAD, slot);
      VarHandle.releaseFence();
      reporterOutput.putLong(ReporterOutputFields.DEADLOCK_CONFIRMED, 1);
    }
  }

  /** Clears the stored deadlock after a debugger or Thread.stop has broken the cycle. */
  public void clearDeadlock() {
    reporterOutput.putLong(ReporterOutputFields.DEADLOCK_CONFIRMED, 0);
  }

  /**
   * Stores the helper's response to the watchdog. {@code responseFlags} is a bit set of the
   * response flags in {@link Layout}.
   */
  public void setResponse(int responseFlags) {
    reporterOutput.putLong(ReporterOutputFields.HELPER_RESPONSE, responseFlags);
  }

  /**
   * Stores {@code jsonPath}. Call this before writing the file, so that the native core can delete
   * it after any successful exit.
   */
  public void setPrecautionaryReportPath(String jsonPath) {
    reporterOutput.putString(ReporterOutputFields.SNAPSHOT_PATH, jsonPath);
  }

  public int getTerminationExitCode() {
    return record.getStruct(RecordFields.HEADER).getInt(HeaderFields.TERMINATION_CODE);
  }

  public long getReportCount() {
    return reporterOutput.getLong(ReporterOutputFields.REPORTS);
  }

  /**
   * Publishes a written report. The native core then runs the on-incident program with {@code
   * jsonPath}.
   */
  public void addReportPath(String jsonPath) {
    long reportCount = getReportCount();
    record
        .getStruct(RecordFields.REPORTS, Math.floorMod(reportCount, Layout.INCIDENT_RING_SIZE))
        .putString(ReportFields.PATH, jsonPath);
    VarHandle.releaseFence();
    reporterOutput.putLong(ReporterOutputFields.REPORTS, reportCount + 1);
  }
}
