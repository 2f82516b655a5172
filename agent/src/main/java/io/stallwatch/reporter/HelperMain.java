package io.stallwatch.reporter;

import io.stallwatch.analysis.deadlock.WaitGraph;
import io.stallwatch.analysis.deadlock.WaitGraph.Edge;
import io.stallwatch.capture.EvidenceCollector;
import io.stallwatch.capture.EvidenceCollector.DetailLevel;
import io.stallwatch.capture.ThreadDumpTransfer;
import io.stallwatch.cudagdb.GpuInspector;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.GpuInspection;
import io.stallwatch.procfs.LinuxProcess;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.State;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.ProcessSummaryReader;
import io.stallwatch.record.RecordSource;
import io.stallwatch.record.RecordWriter;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.SnapshotReader;
import io.stallwatch.text.Text;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;

/**
 * Serves the watchdog's requests out of process, for a process that has no JVM, or whose JVM has
 * delegated them, is unresponsive or has crashed. The native core passes the record path and a bit
 * mask of requests, and enforces a timeout of a few seconds.
 */
public final class HelperMain {
  private static final long WRITE_TIMEOUT_MILLIS = 4000;

  /**
   * A record read that exceeds this duration, about 20 times the usual, indicates CPU contention,
   * so less evidence is collected.
   */
  private static final long SLOW_READ_THRESHOLD_NANOS = 700_000_000;

  private HelperMain() {}

  public static void main(String[] arguments) {
    int requestMask = arguments.length > 1 ? Integer.parseInt(arguments[1]) : Layout.REQUEST_REPORT;
    try (FileChannel file =
        FileChannel.open(
            Path.of(arguments[0]), StandardOpenOption.READ, StandardOpenOption.WRITE)) {
      serveRequests(file.map(FileChannel.MapMode.READ_WRITE, 0, file.size()), requestMask);
    } catch (IOException | InterruptedException | RuntimeException e) {
      if ((requestMask & Layout.REQUEST_REPORT) != 0) {
        System.err.println(
            "stallwatch: cannot create the report: " + Text.escapeControlCharacters(e.toString()));
      }
      Runtime.getRuntime().halt(1);
    }
    Runtime.getRuntime().halt(0); // exit() would wait for threads that are blocked reading /proc
  }

  private static void serveRequests(ByteBuffer recordBuffer, int requestMask)
      throws IOException, InterruptedException {
    RecordSource recordSource = RecordSource.createFrom(recordBuffer);
    RecordWriter recordWriter = new RecordWriter(recordBuffer);
    long startNanos = System.nanoTime();
    Snapshot snapshot = SnapshotReader.readSnapshot(recordSource);
    boolean isBrief =
        (requestMask & Layout.REQUEST_BRIEF) != 0
            || System.nanoTime() - startNanos > SLOW_READ_THRESHOLD_NANOS;
    boolean shouldClassify = (requestMask & Layout.REQUEST_CLASSIFICATION) != 0;
    List<Incident> unreportedIncidents =
        (requestMask & Layout.REQUEST_REPORT) == 0
            ? List.of()
            : ReportPublisher.listUnreportedIncidents(snapshot.summary());
    if (unreportedIncidents.isEmpty()
        && !shouldClassify
        && (requestMask & Layout.REQUEST_SNAPSHOT) == 0) {
      return;
    }
    LinuxProcess process = LinuxProcess.fromIdentity(snapshot.summary().identity());
    ThreadDumpTransfer javaDump =
        process == null || snapshot.summary().identity().runtime().isEmpty()
            ? null
            : ThreadDumpTransfer.readDump(process);
    DetailLevel detailLevel =
        shouldClassify || RequestHandler.hasOpenHostHang(unreportedIncidents)
            ? DetailLevel.SAMPLED
            : isBrief ? DetailLevel.BRIEF : DetailLevel.FULL;
    Evidence evidence =
        EvidenceCollector.collectOutOfProcess(
            snapshot, process, javaDump == null ? null : javaDump::threads, detailLevel);

    long dumpTimeNanos = javaDump == null ? Long.MAX_VALUE : javaDump.dumpTimeNanos();
    Snapshot stableSnapshot =
        DeadlockValidator.retainUnchangedThreads(
            snapshot, SnapshotReader.readSnapshot(recordSource), dumpTimeNanos);
    List<Edge> cycle = new WaitGraph(stableSnapshot, evidence).findDeadlock();
    // The JVM confirms cycles without native locks. A hung exit reports its own cycle, and retains
    // its exit code.
    if (cycle.stream().anyMatch(edge -> edge.kind().isNative()) && !isExitHanging(snapshot)) {
      DeadlockValidator.recordDeadlock(cycle, recordWriter);
      snapshot = unreportedIncidents.isEmpty() ? snapshot : waitForDeadlockIncident(recordSource);
    }
    if (shouldClassify) {
      recordWriter.setResponse(RequestHandler.classifyProcess(snapshot, evidence));
    }
    GpuInspection inspection =
        RequestHandler.shouldInspectGpu(snapshot, unreportedIncidents)
            ? GpuInspector.inspectWithJobEnvironment(snapshot)
            : null;
    RequestHandler.writeReports(
        requestMask,
        snapshot,
        evidence,
        inspection,
        new ReportPublisher(recordWriter, System.err::print, WRITE_TIMEOUT_MILLIS));
  }

  private static boolean isExitHanging(Snapshot snapshot) {
    return snapshot.summary().incidents().stream()
        .anyMatch(incident -> incident.isOpen(Layout.Kind.EXIT));
  }

  /**
   * Waits up to 500 ms for the watchdog to raise the deadlock incident, so that the collected
   * evidence also serves its report. Returns a new snapshot.
   */
  private static Snapshot waitForDeadlockIncident(RecordSource recordSource)
      throws IOException, InterruptedException {
    for (int attempt = 0;
        attempt < 25 && ProcessSummaryReader.readSummary(recordSource).state() != State.DEADLOCKED;
        attempt++) {
      Thread.sleep(20);
    }
    return SnapshotReader.readSnapshot(recordSource);
  }
}
