package io.stallwatch.reporter;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.analysis.frames.CudaRules;
import io.stallwatch.analysis.frames.JdkRules;
import io.stallwatch.capture.EvidenceCollector;
import io.stallwatch.capture.EvidenceCollector.DetailLevel;
import io.stallwatch.capture.ThreadDumpTransfer;
import io.stallwatch.concurrent.DeadlineExecutor;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.evidence.Frame;
import io.stallwatch.format.Json;
import io.stallwatch.format.ReportFormatter;
import io.stallwatch.jni.NativeCore;
import io.stallwatch.jvm.JvmThreads;
import io.stallwatch.jvm.ThreadDump;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.HeaderFields;
import io.stallwatch.record.Layout.RecordFields;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.RecordSource;
import io.stallwatch.record.RecordWriter;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.record.SnapshotReader;
import io.stallwatch.record.Struct;
import io.stallwatch.report.Report;
import io.stallwatch.report.ReportFactory;
import io.stallwatch.text.Text;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Serves the watchdog's requests inside the monitored JVM, on the single native thread that
 * reporter_client.c attaches.
 */
public final class InProcessReporter {
  private static final int THREAD_DUMP_REQUESTS =
      Layout.REQUEST_REPORT | Layout.REQUEST_CLASSIFICATION | Layout.REQUEST_SNAPSHOT;

  private static @Nullable InProcessReporter instance;

  private final RecordSource recordSource;
  private final Struct header;
  private final RecordWriter recordWriter;
  private final JvmDeadlockDetector deadlockDetector;
  private boolean warmedUp;

  /**
   * The incident count and the last handled incident when a report was last delegated to the
   * helper.
   */
  private List<Long> countsAtDelegation = List.of();

  private InProcessReporter(ByteBuffer recordBuffer) {
    recordSource = HeapBudget.createBudgetedSource(RecordSource.createFrom(recordBuffer));
    header = new Struct(recordBuffer).getStruct(RecordFields.HEADER);
    recordWriter = new RecordWriter(recordBuffer);
    deadlockDetector = new JvmDeadlockDetector(recordSource, recordWriter);
  }

  /**
   * Called from jvm.c. Handles the requests in {@code requestMask}, and returns a bit mask of
   * responses.
   */
  static int serveRequests(int requestMask) {
    if (instance == null) {
      instance = new InProcessReporter(Objects.requireNonNull(NativeCore.getRecordBuffer()));
    }
    return instance.handleRequests(requestMask);
  }

  private int handleRequests(int requestMask) {
    boolean isReportRequested = (requestMask & Layout.REQUEST_REPORT) != 0;
    List<Long> incidentCounts =
        List.of(
            header.getLong(HeaderFields.INCIDENT_COUNT), recordWriter.getLastReportedIncident());
    boolean isRetry =
        isReportRequested && incidentCounts.equals(countsAtDelegation); // the helper has failed
    int responseMask = 0;
    try {
      if ((requestMask & Layout.REQUEST_HOOK_STATUS) != 0) {
        responseMask = ShutdownMonitor.getHookStatus(recordSource);
      }
      responseMask |= analyzeAndReport(requestMask, isRetry);
    } catch (HeapBudget.ExhaustedException e) {
      ThreadDumpTransfer.discardDump();
      responseMask |= (requestMask & THREAD_DUMP_REQUESTS) == 0 ? 0 : Layout.RESPONSE_DELEGATE;
    } catch (IOException | RuntimeException | LinkageError e) {
      if (isReportRequested) {
        printLines(
            "stallwatch: the Java reporter failed: "
                + Text.escapeControlCharacters(e.toString())
                + "\n");
      }
    }
    if ((requestMask & Layout.REQUEST_EXIT) != 0) {
      ShutdownMonitor.startExit(recordWriter.getTerminationExitCode());
    }
    if (isRetry) {
      return responseMask & ~Layout.RESPONSE_DELEGATE; // prevents an endless delegation loop
    }
    if (isReportRequested && (responseMask & Layout.RESPONSE_DELEGATE) != 0) {
      countsAtDelegation = incidentCounts;
    }
    return responseMask;
  }

  private int analyzeAndReport(int requestMask, boolean isRetry) throws IOException {
    boolean isReportRequested = (requestMask & Layout.REQUEST_REPORT) != 0;
    if (isReportRequested || (requestMask & Layout.REQUEST_DEADLOCK_CHECK) != 0) {
      deadlockDetector.checkForDeadlock(isReportRequested);
    }
    if ((requestMask & (THREAD_DUMP_REQUESTS | Layout.REQUEST_WARM_UP)) == 0) {
      return 0;
    }
    Snapshot snapshot = SnapshotReader.readSnapshot(recordSource);
    recordThreadDetails(snapshot, (requestMask & THREAD_DUMP_REQUESTS) != 0);
    if ((requestMask & THREAD_DUMP_REQUESTS) == 0) {
      warmUpReporting(snapshot);
      return 0;
    }
    List<Incident> unreportedIncidents =
        isReportRequested ? ReportPublisher.listUnreportedIncidents(snapshot.summary()) : List.of();
    if (unreportedIncidents.isEmpty()
        && (requestMask & (Layout.REQUEST_CLASSIFICATION | Layout.REQUEST_SNAPSHOT)) == 0) {
      return 0;
    }
    ThreadDumpTransfer.discardDump();
    if (!deadlockDetector.hasDeadlock() && !HeapBudget.allowsDump(snapshot)) {
      return Layout.RESPONSE_DELEGATE;
    }

    long dumpTimeNanos = System.nanoTime();
    DeadlineExecutor.PendingResult<List<JavaThread>> pendingDump = startDump(snapshot);
    List<JavaThread> threads = pendingDump.getOrDefault(List.of(), reason -> {});
    deadlockDetector.checkForDeadlock(snapshot, threads);
    boolean helperFailed = isRetry && HeapBudget.allowsReport();
    boolean shouldClassify = (requestMask & Layout.REQUEST_CLASSIFICATION) != 0;
    if (helperFailed || !needsHelper(snapshot, threads, unreportedIncidents)) {
      Evidence evidence =
          EvidenceCollector.collectInProcess(
              snapshot,
              pendingDump::awaitResult,
              shouldClassify || RequestHandler.hasOpenHostHang(unreportedIncidents)
                  ? DetailLevel.SAMPLED
                  : DetailLevel.BRIEF);
      // Only out-of-process sampling can distinguish computation from a busy-wait loop.
      int classification = shouldClassify ? RequestHandler.classifyProcess(snapshot, evidence) : 0;
      if (helperFailed || !shouldClassify || classification == Layout.RESPONSE_WAITING_FOR_WORK) {
        RequestHandler.writeReports(
            requestMask,
            snapshot,
            evidence,
            null,
            new ReportPublisher(
                recordWriter,
                InProcessReporter::printLines,
                EvidenceCollector.IN_PROCESS_TIMEOUT_MILLIS));
        return classification;
      }
    }
    if (!threads.isEmpty()) {
      new ThreadDumpTransfer(dumpTimeNanos, threads).publishDump();
    }
    return Layout.RESPONSE_DELEGATE;
  }

  /**
   * Returns true if the report needs the helper, which adds native stacks, child processes and GPU
   * inspection, and has a separate heap. For a thread inside JCuda, the record already contains the
   * native call and its library.
   */
  private static boolean needsHelper(
      Snapshot snapshot, List<JavaThread> threads, List<Incident> unreportedIncidents) {
    if (!HeapBudget.allowsReport()
        || RequestHandler.hasOpenHostHang(unreportedIncidents)
        || RequestHandler.shouldInspectGpu(snapshot, unreportedIncidents)) {
      return true;
    }
    for (JavaThread thread : threads) {
      List<Frame> stack = thread.stack();
      boolean hasChild = !stack.isEmpty() && JdkRules.PROCESS_REAPER.matchesFrame(stack.get(0));
      if (hasChild
          || (JdkRules.isInNativeLibrary(stack)
              && !CudaRules.JCUDA_API.matchesFrame(stack.get(0)))) {
        return true;
      }
    }
    return false;
  }

  private static DeadlineExecutor.PendingResult<List<JavaThread>> startDump(Snapshot snapshot) {
    return new DeadlineExecutor(EvidenceCollector.IN_PROCESS_TIMEOUT_MILLIS)
        .submitTask(
            () ->
                ThreadDump.captureThreads(
                    snapshot.threads(), ShutdownMonitor.getShutdownThreadIds()));
  }

  /**
   * Records the current thread names for the watchdog and, if {@code withStack} is true, the stack
   * of the longest-waiting thread for the helper.
   */
  private void recordThreadDetails(Snapshot snapshot, boolean withStack) {
    Map<Integer, Thread> threads = JvmThreads.mapThreadsBySlot(snapshot.threads());
    threads.forEach(
        (slot, thread) -> recordWriter.setThreadName(slot, JvmThreads.getDisplayName(thread)));
    if (snapshot.threads().isEmpty()) {
      return;
    }
    GpuThread longestWaiter =
        Collections.max(snapshot.threads(), Comparator.comparingLong(GpuThread::waitNanos));
    Thread thread = threads.get(longestWaiter.slot());
    if (withStack && thread != null && longestWaiter.currentCall() != null) {
      recordWriter.storeStack(
          longestWaiter.slot(),
          longestWaiter.currentCall().startNanos(),
          ThreadDump.formatStack(thread));
    }
  }

  /**
   * If termination is enabled, creates and discards one report, so that class loading does not
   * delay the report that precedes termination.
   */
  private void warmUpReporting(Snapshot snapshot) {
    if (!warmedUp
        && snapshot.summary().policy().killAfterNanos() != Layout.NEVER
        && HeapBudget.allowsDump(snapshot)
        && HeapBudget.allowsReport()) {
      warmedUp = true;
      Incident sampleIncident =
          new Incident(0, Layout.Kind.STALL, "", 0, 0, "", null, false, 0, 0, 0, false, null, null);
      Evidence evidence =
          EvidenceCollector.collectInProcess(
              snapshot, startDump(snapshot)::awaitResult, DetailLevel.BRIEF);
      Report report = ReportFactory.createReport(snapshot, evidence, sampleIncident, true);
      Json.toJson(report);
      ReportFormatter.formatFull(report);
      ReportFormatter.formatBrief(report, evidence.missingEvidence(), "");
    }
  }

  private static void printLines(String lines) {
    NativeCore.printLines(lines.getBytes(UTF_8));
  }
}
