package io.stallwatch.record;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.record.Layout.CallFields;
import io.stallwatch.record.Layout.CallRecordFields;
import io.stallwatch.record.Layout.CallbackFields;
import io.stallwatch.record.Layout.CollectiveFields;
import io.stallwatch.record.Layout.ContextFields;
import io.stallwatch.record.Layout.DecisionEntryFields;
import io.stallwatch.record.Layout.DiagnosisFields;
import io.stallwatch.record.Layout.DirectoryFields;
import io.stallwatch.record.Layout.FailureFields;
import io.stallwatch.record.Layout.GpuFields;
import io.stallwatch.record.Layout.HeaderFields;
import io.stallwatch.record.Layout.IncidentFields;
import io.stallwatch.record.Layout.LaunchesFields;
import io.stallwatch.record.Layout.LogLineFields;
import io.stallwatch.record.Layout.OpFields;
import io.stallwatch.record.Layout.OverflowBufferFields;
import io.stallwatch.record.Layout.ReportFields;
import io.stallwatch.record.Layout.ReporterOutputFields;
import io.stallwatch.record.Layout.ResultFields;
import io.stallwatch.record.Layout.SectionEntryFields;
import io.stallwatch.record.Layout.SettingsFields;
import io.stallwatch.record.Layout.SiteFields;
import io.stallwatch.record.Layout.StreamFields;
import io.stallwatch.record.Layout.ThreadFields;
import org.junit.jupiter.api.Test;

/**
 * Pins the offset and element size, in bytes, of each field of record version 2. Stored records
 * depend on these numbers, so a field may be renamed or appended, but never moved or resized.
 */
class LayoutOffsetsTest {
  @Test
  void preservesDirectoryFieldOffsets() {
    assertField(DirectoryFields.MAGIC, 0, 8);
    assertField(DirectoryFields.VERSION, 8, 4);
    assertField(DirectoryFields.SIZE, 12, 4);
    assertField(DirectoryFields.SECTION_ENTRIES, 16, 16);

    assertField(SectionEntryFields.SECTION, 0, 4);
    assertField(SectionEntryFields.OFFSET, 4, 4);
    assertField(SectionEntryFields.STRIDE, 8, 4);
    assertField(SectionEntryFields.COUNT, 12, 4);
  }

  @Test
  void preservesHeaderFieldOffsets() {
    assertField(HeaderFields.PID, 0, 4);
    assertField(HeaderFields.DRIVER_VERSION, 4, 4);
    assertField(HeaderFields.STARTED_AT, 8, 8);
    assertField(HeaderFields.PID_NAMESPACE, 16, 8);
    assertField(HeaderFields.HEARTBEAT_AT, 24, 8);
    assertField(HeaderFields.WALL_OFFSET, 32, 8);
    assertField(HeaderFields.PROGRESS_AT, 40, 8);
    assertField(HeaderFields.LOST_TIME_NS, 48, 8);
    assertField(HeaderFields.STATE, 56, 4);
    assertField(HeaderFields.TERMINATION_CODE, 60, 4);
    assertField(HeaderFields.HAS_EXITED, 64, 4);
    assertField(HeaderFields.EXIT_CODE, 68, 4);
    assertField(HeaderFields.JVM_UNRESPONSIVE, 72, 4);
    assertField(HeaderFields.THREAD_SLOT_COUNT, 76, 4);
    assertField(HeaderFields.INCIDENT_COUNT, 80, 4);
    assertField(HeaderFields.LOG_COUNT, 84, 4);
    assertField(HeaderFields.IS_RANK, 88, 4);
    assertField(HeaderFields.NAMES_END, 96, 8);
    assertField(HeaderFields.UNMONITORED_CALLS, 104, 8);
    assertField(HeaderFields.FAILED_LAUNCHES, 112, 8);
    assertField(HeaderFields.STICKY_ERROR_COUNT, 120, 8);
    assertField(HeaderFields.INCIDENTS_BY_KIND, 128, 8);
    assertField(HeaderFields.ERROR_COUNTS, 176, 8);
    assertField(HeaderFields.SLOW_CALL_COUNTS, 1208, 8);
    assertField(HeaderFields.CALL_TIME_NS, 1528, 8);
    assertField(HeaderFields.STREAM_USED, 1568, 1);
    assertField(HeaderFields.HOST, 1824, 1);
    assertField(HeaderFields.ENVIRONMENT, 1888, 1);
    assertField(HeaderFields.LAST_FAILURE, 5984, 128);

    assertField(FailureFields.TIME_NS, 0, 8);
    assertField(FailureFields.CODE, 8, 4);
    assertField(FailureFields.TID, 12, 4);
    assertField(FailureFields.CALL, 16, 2);
    assertField(FailureFields.OPERAND, 18, 1);
  }

  @Test
  void preservesSettingsFieldOffsets() {
    assertField(SettingsFields.TIMEOUT_NS, 0, 8);
    assertField(SettingsFields.KILL_AFTER_NS, 8, 8);
    assertField(SettingsFields.KILL_IDLE_AFTER_NS, 16, 8);
    assertField(SettingsFields.GRACE_NS, 24, 8);
    assertField(SettingsFields.EXIT_TIMEOUT_NS, 32, 8);
    assertField(SettingsFields.IDLE_TIMEOUT_NS, 40, 8);
    assertField(SettingsFields.DRIVER_PROBE, 48, 4);
    assertField(SettingsFields.ON_FATAL, 52, 4);
    assertField(SettingsFields.GPU_DUMP, 56, 4);
    assertField(SettingsFields.MARKERS, 60, 4);
    assertField(SettingsFields.INSPECT, 64, 4);
    assertField(SettingsFields.RETAIN_RECORD, 68, 4);
    assertField(SettingsFields.CALL_COUNT, 72, 4);
    assertField(SettingsFields.RESULT_COUNT, 76, 4);
    assertField(SettingsFields.SUMMARY, 80, 1);
    assertField(SettingsFields.RUNTIME, 336, 1);
    assertField(SettingsFields.PROGRAM, 464, 1);
    assertField(SettingsFields.RECORD_DIRECTORY, 592, 1);
    assertField(SettingsFields.REPORT_DIR, 1616, 1);
    assertField(SettingsFields.ON_INCIDENT, 2640, 1);
    assertField(SettingsFields.HELPER_COMMAND, 3664, 1);
    assertField(SettingsFields.VARIABLES, 7760, 1);
    assertField(SettingsFields.WORLD_SIZE_VARIABLES, 9808, 1);

    assertField(CallFields.NAME, 0, 1);
    assertField(CallFields.TIMEOUT_NS, 48, 8);
    assertField(CallFields.EFFECT, 56, 2);
    assertField(CallFields.GROUP, 58, 1);
    assertField(CallFields.HAS_EXPLICIT_TIMEOUT, 59, 1);
    assertField(CallFields.MAX_VERSION, 60, 1);
    assertField(CallFields.WIDE, 61, 1);
    assertField(CallFields.STREAM_ARG, 62, 1);
    assertField(CallFields.STREAM_ARG2, 63, 1);
    assertField(CallFields.TEXT_ARG, 64, 1);

    assertField(ResultFields.CODE, 0, 4);
    assertField(ResultFields.SEVERITY, 4, 4);
    assertField(ResultFields.NAME, 8, 1);
  }

  @Test
  void preservesIncidentFieldOffsets() {
    assertField(DecisionEntryFields.SEQUENCE, 0, 4);
    assertField(DecisionEntryFields.ACTION, 4, 4);
    assertField(DecisionEntryFields.REASON, 8, 4);
    assertField(DecisionEntryFields.EXIT_CODE, 12, 4);
    assertField(DecisionEntryFields.DEFERRED, 16, 4);
    assertField(DecisionEntryFields.DELAY_NS, 24, 8);

    assertField(ReporterOutputFields.LAST_REPORTED_INCIDENT, 0, 4);
    assertField(ReporterOutputFields.REPORTS, 4, 4);
    assertField(ReporterOutputFields.HELPER_RESPONSE, 8, 4);
    assertField(ReporterOutputFields.DEADLOCK_CONFIRMED, 12, 4);
    assertField(ReporterOutputFields.DEADLOCK_THREAD, 16, 4);
    assertField(ReporterOutputFields.DEADLOCK_DESCRIPTION, 20, 1);
    assertField(ReporterOutputFields.SNAPSHOT_PATH, 476, 1);
    assertField(ReporterOutputFields.STACK, 1500, 1);
    assertField(ReporterOutputFields.STACK_START, 5600, 8);
    assertField(ReporterOutputFields.STACK_THREAD, 5608, 8);

    assertField(IncidentFields.NUMBER, 0, 4);
    assertField(IncidentFields.KIND, 4, 4);
    assertField(IncidentFields.CODE, 8, 4);
    assertField(IncidentFields.TID, 12, 4);
    assertField(IncidentFields.THREAD, 16, 2);
    assertField(IncidentFields.CALL, 18, 2);
    assertField(IncidentFields.IS_LOGGED, 20, 4);
    assertField(IncidentFields.TIME_NS, 24, 8);
    assertField(IncidentFields.AGE_NS, 32, 8);
    assertField(IncidentFields.TIMEOUT_NS, 40, 8);
    assertField(IncidentFields.CLOSED_AT, 48, 8);
    assertField(IncidentFields.MESSAGE, 56, 1);
    assertField(IncidentFields.SIGNAL, 512, 4);

    assertField(DiagnosisFields.NUMBER, 0, 4);
    assertField(DiagnosisFields.CAUSE, 4, 1);
    assertField(DiagnosisFields.TEXT, 36, 1);
    assertField(DiagnosisFields.ADVICE, 736, 1);

    assertField(ReportFields.PATH, 0, 1);

    assertField(LogLineFields.TIME_NS, 0, 8);
    assertField(LogLineFields.TID, 8, 4);
    assertField(LogLineFields.TEXT, 16, 1);
  }

  @Test
  void preservesDeviceFieldOffsets() {
    assertField(GpuFields.INIT_STATE, 0, 4);
    assertField(GpuFields.MAJOR, 4, 4);
    assertField(GpuFields.MINOR, 8, 4);
    assertField(GpuFields.PAGEABLE_MEMORY_ACCESS, 12, 4);
    assertField(GpuFields.UUID, 16, 1);
    assertField(GpuFields.NAME, 32, 1);
    assertField(GpuFields.MPS_ENABLED, 128, 4);
    assertField(GpuFields.PADDING, 132, 1);

    assertField(ContextFields.COMPLETED_UP_TO, 0, 8);
    assertField(ContextFields.BLOCKING_COMPLETED_UP_TO, 8, 8);
    assertField(ContextFields.GPU, 16, 4);
  }

  @Test
  void preservesThreadFieldOffsets() {
    assertField(ThreadFields.SEQUENCE, 0, 8);
    assertField(ThreadFields.POLL, 8, 8);
    assertField(ThreadFields.LAST_POLL_AT, 16, 8);
    assertField(ThreadFields.CALLBACK, 26, 2);
    assertField(ThreadFields.TID, 28, 4);
    assertField(ThreadFields.JNI_ENV, 32, 8);
    assertField(ThreadFields.JAVA_ID, 40, 8);
    assertField(ThreadFields.LAUNCHED_AT, 48, 8);
    assertField(ThreadFields.CLAIMED_AT, 56, 8);
    assertField(ThreadFields.KERNELS, 64, 8);
    assertField(ThreadFields.FIRST_SEQUENCE, 96, 8);
    assertField(ThreadFields.NAME, 104, 1);
    assertField(ThreadFields.CALL_RECORDS, 192, 64);
    assertField(ThreadFields.FAILURE, 768, 128);
    assertField(ThreadFields.WAIT_AGE_NS, 896, 8);
    assertField(ThreadFields.TIMEOUT_NS, 904, 8);
    assertField(ThreadFields.POLLING, 912, 4);
    assertField(ThreadFields.CALL_COUNTS, 960, 8);

    assertField(CallRecordFields.STARTED_AT, 0, 8);
    assertField(CallRecordFields.CALLER, 8, 8);
    assertField(CallRecordFields.KERNEL, 16, 8);
    assertField(CallRecordFields.BEGIN_TIMESTAMP, 24, 8);
    assertField(CallRecordFields.SEQUENCE_NUMBER, 32, 8);
    assertField(CallRecordFields.RESULT, 40, 4);
    assertField(CallRecordFields.CALL, 44, 2);
    assertField(CallRecordFields.ENCLOSING_CALL, 46, 2);
    assertField(CallRecordFields.STREAM, 48, 2);
    assertField(CallRecordFields.CONTEXT, 50, 2);
    assertField(CallRecordFields.FIRST_LAUNCH, 52, 1);

    assertField(SiteFields.TEXT, 0, 1);
  }

  @Test
  void preservesStreamFieldOffsets() {
    assertField(StreamFields.TAIL, 0, 8);
    assertField(StreamFields.LATEST_SEQUENCE_NUMBER, 8, 8);
    assertField(StreamFields.COMPLETED_UP_TO, 16, 8);
    assertField(StreamFields.USED_AT, 24, 8);
    assertField(StreamFields.LAST_WORK, 32, 8);
    assertField(StreamFields.LAST_WAIT, 40, 8);
    assertField(StreamFields.LAUNCHES, 48, 4);
    assertField(StreamFields.CONTEXT, 52, 2);
    assertField(StreamFields.ORDER, 54, 2);
    assertField(StreamFields.OPS_SINCE_MARKER, 56, 1);
    assertField(StreamFields.IS_BACKLOGGED, 57, 1);
    assertField(StreamFields.MARKER_CREDITS, 58, 1);
    assertField(StreamFields.OVERFLOW_BUFFER_ID, 60, 2);
    assertField(StreamFields.HEAD_END, 64, 8);
    assertField(StreamFields.HEAD_QUEUED_AT, 72, 8);
    assertField(StreamFields.HEAD_SEEN_AT, 80, 8);
    assertField(StreamFields.MOVED_AT, 88, 8);
    assertField(StreamFields.GENERATION, 96, 8);
    assertField(StreamFields.FIRST_SEQUENCE_NUMBER, 104, 8);
    assertField(StreamFields.OVERFLOW_START_INDEX, 112, 8);
    assertField(StreamFields.NUMBER, 120, 4);
    assertField(StreamFields.OPS, 128, 64);

    assertField(OpFields.SEQUENCE_NUMBER, 0, 8);
    assertField(OpFields.BEGIN_TIMESTAMP, 8, 8);
    assertField(OpFields.END_TIMESTAMP, 16, 8);
    assertField(OpFields.OPERAND, 24, 8);
    assertField(OpFields.GRID, 32, 4);
    assertField(OpFields.BLOCK, 44, 2);
    assertField(OpFields.CALL, 50, 2);
    assertField(OpFields.THREAD, 52, 2);
    assertField(OpFields.EVENT_STREAM, 54, 2);
    assertField(OpFields.SITE, 56, 2);
    assertField(OpFields.IS_SITE_EXACT, 58, 1);
    assertField(OpFields.OVERLAPPED, 59, 1);
    assertField(OpFields.LAUNCHES_BEFORE, 60, 4);

    assertField(OverflowBufferFields.OPS, 0, 64);

    assertField(LaunchesFields.BLOCKING, 0, 4);
    assertField(LaunchesFields.HEAD_AGE_NS, 8, 8);
    assertField(LaunchesFields.COLLECTIVE_COUNT, 16, 8);
    assertField(LaunchesFields.ENTRY_COUNT, 24, 8);
    assertField(LaunchesFields.RECENT_COLLECTIVES, 32, 16);

    assertField(CollectiveFields.NAME, 0, 8);
    assertField(CollectiveFields.IS_GRAPH, 8, 4);

    assertField(CallbackFields.END_TIMESTAMP, 0, 8);
    assertField(CallbackFields.REFERENCE_COUNT, 8, 4);
    assertField(CallbackFields.STREAM, 12, 2);
  }

  private static void assertField(Field field, int expectedOffset, int expectedElementSize) {
    assertThat(field.offset()).as("offset").isEqualTo(expectedOffset);
    assertThat(field.stride()).as("element size").isEqualTo(expectedElementSize);
  }
}
