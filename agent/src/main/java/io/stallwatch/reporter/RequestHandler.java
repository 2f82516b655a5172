package io.stallwatch.reporter;

import io.stallwatch.analysis.thread.HostHangClassifier;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.GpuInspection;
import io.stallwatch.record.Layout;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.Snapshot;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The request handling that the in-process reporter and the helper share. */
final class RequestHandler {
  private RequestHandler() {}

  /**
   * Returns true if {@code incidents} includes an open host hang, whose diagnosis needs the state
   * of every thread.
   */
  static boolean hasOpenHostHang(List<Incident> incidents) {
    return incidents.stream().anyMatch(i -> i.isOpen(Layout.Kind.HOST_HANG));
  }

  static boolean shouldInspectGpu(Snapshot snapshot, List<Incident> incidents) {
    return snapshot.summary().policy().isInspectionEnabled()
        && incidents.stream().anyMatch(i -> i.isOpen(Layout.Kind.STALL));
  }

  static int classifyProcess(Snapshot snapshot, Evidence evidence) {
    if (evidence.hostThreads().isEmpty()) {
      return 0;
    }
    return switch (new HostHangClassifier(snapshot, evidence).classifyProcess()) {
      case COMPUTING -> Layout.RESPONSE_COMPUTING;
      case WAITING_FOR_WORK -> Layout.RESPONSE_WAITING_FOR_WORK;
      case HUNG -> Layout.RESPONSE_HOST_HANG;
      case UNKNOWN -> 0;
    };
  }

  /**
   * Writes the incident reports and the precautionary snapshot that {@code requestMask} selects.
   */
  static void writeReports(
      int requestMask,
      Snapshot snapshot,
      Evidence evidence,
      @Nullable GpuInspection inspection,
      ReportPublisher publisher) {
    if ((requestMask & Layout.REQUEST_REPORT) != 0) {
      publisher.publishIncidents(snapshot, evidence, inspection);
    }
    if ((requestMask & Layout.REQUEST_SNAPSHOT) != 0) {
      publisher.savePrecautionaryReport(snapshot, evidence);
    }
  }
}
