package io.stallwatch.record;

import io.stallwatch.record.Layout.CallRecordFields;
import io.stallwatch.record.Layout.CallbackFields;
import io.stallwatch.record.Layout.FailureFields;
import io.stallwatch.record.Layout.HeaderFields;
import io.stallwatch.record.Layout.LogLineFields;
import io.stallwatch.record.Layout.ReporterOutputFields;
import io.stallwatch.record.Layout.Section;
import io.stallwatch.record.Layout.ThreadFields;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.CallType;
import io.stallwatch.record.Snapshot.Failure;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.record.Snapshot.HostCallback;
import io.stallwatch.record.Snapshot.Stream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Reads a whole record, and validates every count and index as {@link ProcessSummaryReader} does.
 */
public final class SnapshotReader {
  private final ProcessSummaryReader summaryReader;
  private final StreamsReader streamsReader;

  private SnapshotReader(RecordSource source) throws IOException {
    this.summaryReader = new ProcessSummaryReader(source);
    this.streamsReader = new StreamsReader(summaryReader);
  }

  public static Snapshot readSnapshot(RecordSource source) throws IOException {
    return new SnapshotReader(source).buildSnapshot();
  }

  private Snapshot buildSnapshot() throws IOException {
    List<GpuThread> threads = new ArrayList<>();
    for (int slot = 0; slot < summaryReader.threads.size(); slot++) {
      summaryReader.rereadThreadConsistently(slot);
      threads.add(readThread(slot, summaryReader.threads.get(slot)));
    }
    Map<Integer, Stream> streams = streamsReader.readStreams();
    List<String> driverLog = new ArrayList<>();
    long logLineCount = summaryReader.header.getLong(HeaderFields.LOG_COUNT);
    for (long i = Math.max(0, logLineCount - Layout.MAX_LOG_LINES); i < logLineCount; i++) {
      driverLog.add(
          summaryReader
              .sectionReader
              .readEntry(Section.LOG, (int) (i % Layout.MAX_LOG_LINES))
              .getString(LogLineFields.TEXT)
              .strip());
    }
    return new Snapshot(
        summaryReader.buildSummary(),
        threads,
        streams,
        streamsReader.contexts,
        readFailure(summaryReader.header.getStruct(HeaderFields.LAST_FAILURE)),
        driverLog,
        streamsReader.readCollectives(),
        streamsReader.isLaunchBlocking());
  }

  private GpuThread readThread(int slot, Struct thread) throws IOException {
    long sequence = thread.getLong(ThreadFields.SEQUENCE);
    List<CallRecord> recentCalls = new ArrayList<>();
    for (long distance = Layout.CALL_HISTORY_LENGTH - (sequence & 1); distance > 0; distance--) {
      long earlierSequence = (sequence & ~1L) - 2 * distance;
      if (earlierSequence >= thread.getLong(ThreadFields.FIRST_SEQUENCE)) {
        recentCalls.add(
            readCallRecord(ProcessSummaryReader.getCallEntry(thread, earlierSequence), 0));
      }
    }
    Struct currentCall = ProcessSummaryReader.findCurrentCall(thread);
    boolean hasStack =
        currentCall != null
            && summaryReader.reporterOutput.getLong(ReporterOutputFields.STACK_THREAD) == slot
            && summaryReader.reporterOutput.getLong(ReporterOutputFields.STACK_START)
                == currentCall.getLong(CallRecordFields.STARTED_AT);
    return new GpuThread(
        slot,
        thread.getInt(ThreadFields.TID),
        thread.getString(ThreadFields.NAME),
        thread.getLong(ThreadFields.JNI_ENV),
        sequence,
        currentCall == null
            ? null
            : readCallRecord(currentCall, thread.getLong(ThreadFields.TIMEOUT_NS)),
        ProcessSummaryReader.isPolling(thread),
        currentCall == null ? 0 : summaryReader.getWaitNanos(thread, currentCall),
        recentCalls,
        readFailure(thread.getStruct(ThreadFields.FAILURE)),
        thread.getLong(ThreadFields.TID) == 0
            ? null
            : readCallback(thread.getInt(ThreadFields.CALLBACK)),
        hasStack ? summaryReader.reporterOutput.getStrings(ReporterOutputFields.STACK) : List.of());
  }

  /**
   * Decodes {@code callEntry}. {@code timeoutNanos} is the watchdog's timeout for the call, or 0 if
   * none is stored.
   */
  private CallRecord readCallRecord(Struct callEntry, long timeoutNanos) throws IOException {
    CallType defaultType = summaryReader.readCallType(callEntry.getLong(CallRecordFields.CALL));
    CallType callType =
        timeoutNanos > 0
            ? new CallType(
                defaultType.name(), defaultType.group(), defaultType.effect(), timeoutNanos)
            : defaultType;
    String enclosingCallName =
        summaryReader.readCallType(callEntry.getLong(CallRecordFields.ENCLOSING_CALL)).name();
    return new CallRecord(
        callType,
        !enclosingCallName.isEmpty(),
        enclosingCallName.equals(callType.name()) ? "" : enclosingCallName,
        callEntry.getLong(CallRecordFields.STARTED_AT),
        callEntry.getLong(CallRecordFields.CALLER),
        summaryReader.readName(callEntry.getLong(CallRecordFields.KERNEL)),
        callEntry.getLong(CallRecordFields.BEGIN_TIMESTAMP),
        callEntry.getInt(CallRecordFields.STREAM),
        streamsReader.loadContext(callEntry.getInt(CallRecordFields.CONTEXT)),
        summaryReader.readResult(callEntry.getInt(CallRecordFields.RESULT)),
        callType.hasEffectFlag(Layout.FLAG_KERNEL)
            && callEntry.getLong(CallRecordFields.FIRST_LAUNCH) != 0,
        callEntry.getLong(CallRecordFields.ARGUMENTS_ADDRESS));
  }

  private @Nullable Failure readFailure(Struct failure) throws IOException {
    int code = failure.getInt(FailureFields.CODE);
    return code == 0
        ? null
        : new Failure(
            summaryReader.readCallType(failure.getLong(FailureFields.CALL)).name(),
            summaryReader.readResult(code),
            failure.getString(FailureFields.OPERAND),
            failure.getLong(FailureFields.TIME_NS));
  }

  private @Nullable HostCallback readCallback(int index) throws IOException {
    if (index >= Layout.MAX_CALLBACKS) {
      return null;
    }
    Struct callback = summaryReader.sectionReader.readEntry(Section.CALLBACKS, index);
    long endTimestamp = callback.getLong(CallbackFields.END_TIMESTAMP);
    return endTimestamp == 0
        ? null
        : new HostCallback(callback.getInt(CallbackFields.STREAM), endTimestamp);
  }
}
