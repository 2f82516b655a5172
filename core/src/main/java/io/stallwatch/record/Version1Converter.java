package io.stallwatch.record;

import io.stallwatch.record.Layout.Action;
import io.stallwatch.record.Layout.CallFields;
import io.stallwatch.record.Layout.CallRecordFields;
import io.stallwatch.record.Layout.CallbackFields;
import io.stallwatch.record.Layout.ContextFields;
import io.stallwatch.record.Layout.DecisionEntryFields;
import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.FailureFields;
import io.stallwatch.record.Layout.GpuFields;
import io.stallwatch.record.Layout.HeaderFields;
import io.stallwatch.record.Layout.IncidentFields;
import io.stallwatch.record.Layout.LogLineFields;
import io.stallwatch.record.Layout.OpFields;
import io.stallwatch.record.Layout.Reason;
import io.stallwatch.record.Layout.ReporterOutputFields;
import io.stallwatch.record.Layout.ResultFields;
import io.stallwatch.record.Layout.Section;
import io.stallwatch.record.Layout.SettingsFields;
import io.stallwatch.record.Layout.SiteFields;
import io.stallwatch.record.Layout.StreamFields;
import io.stallwatch.record.Layout.ThreadFields;
import io.stallwatch.record.SectionReader.SectionDescriptor;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.EnumMap;
import java.util.Map;
import java.util.function.UnaryOperator;

/**
 * Converts the records of release 0.1.0, which have no section directory, by copying each entry
 * into a struct of the current layout. Every numeric literal here is a byte offset, size or count
 * in that format, and must never change.
 */
final class Version1Converter {
  private static final int RECORD_BYTES = 4_913_728;
  private static final int HEADER_BYTES = 10_240;
  private static final int SETTINGS_OFFSET = 27_648;
  private static final int SETTINGS_BYTES = 7736;

  /** The effects, indexed by their codes in release 0.1.0. */
  private static final Effect[] EFFECTS = {
    Effect.NONE,
    Effect.KERNEL,
    Effect.KERNEL_EX,
    Effect.KERNEL_LEGACY,
    Effect.GRAPH,
    Effect.HOST_FUNCTION,
    Effect.STREAM_CALLBACK,
    Effect.ENQUEUE,
    Effect.RECORD_EVENT,
    Effect.AFTER_EVENT,
    Effect.COPY_IN,
    Effect.COPY_OUT,
    Effect.WAIT_STREAM,
    Effect.WAIT_EVENT,
    Effect.WAIT_CONTEXT,
    Effect.POLL_STREAM,
    Effect.POLL_EVENT,
    Effect.INIT,
    Effect.CREATE_STREAM,
    Effect.DESTROY_STREAM,
    Effect.DESTROY_EVENT,
    Effect.INVALIDATE_EVENT,
    Effect.DESTROY_CONTEXT,
    Effect.BEGIN_CAPTURE,
    Effect.END_CAPTURE,
    Effect.NAME_KERNEL,
    Effect.ALIAS_KERNEL,
    Effect.UNLOAD,
    Effect.SWITCH_CONTEXT,
    Effect.SYMBOL_LOOKUP
  };

  private Version1Converter() {}

  static Map<Section, SectionDescriptor> createDescriptors(RecordSource source, int recordBytes)
      throws IOException {
    if (recordBytes != RECORD_BYTES) {
      throw SectionReader.createCorruptException();
    }
    Struct settings = new Struct(source.readBytes(SETTINGS_OFFSET, SETTINGS_BYTES));
    int callCount = SectionReader.requireInRange(readInteger(settings, 44, 4), 256);
    int resultCount = SectionReader.requireInRange(readInteger(settings, 48, 4), 128);
    Map<Section, SectionDescriptor> descriptors = new EnumMap<>(Section.class);
    descriptors.put(
        Section.HEADER,
        new SectionDescriptor(0, HEADER_BYTES, 1, Version1Converter::convertHeader));
    descriptors.put(
        Section.REPORTER_OUTPUT,
        new SectionDescriptor(0, HEADER_BYTES, 1, Version1Converter::convertReporterOutput));
    descriptors.put(
        Section.POLICY_DECISION,
        new SectionDescriptor(0, HEADER_BYTES, 1, Version1Converter::convertDecision));
    descriptors.put(
        Section.GPUS, new SectionDescriptor(10_240, 128, 16, Version1Converter::convertGpu));
    descriptors.put(
        Section.LOG, new SectionDescriptor(12_288, 256, 8, Version1Converter::convertLogLine));
    descriptors.put(
        Section.INCIDENTS,
        new SectionDescriptor(14_336, 512, 18, Version1Converter::convertIncident));
    descriptors.put(
        Section.CONTEXTS, new SectionDescriptor(23_552, 64, 64, Version1Converter::convertContext));
    descriptors.put(
        Section.SETTINGS,
        new SectionDescriptor(
            SETTINGS_OFFSET, SETTINGS_BYTES, 1, Version1Converter::convertSettings));
    descriptors.put(
        Section.CALLS,
        new SectionDescriptor(35_384, 64, callCount, Version1Converter::convertCall));
    descriptors.put(
        Section.RESULTS,
        new SectionDescriptor(51_768, 64, resultCount, Version1Converter::convertResult));
    descriptors.put(
        Section.THREADS,
        new SectionDescriptor(59_968, 3008, 1024, Version1Converter::convertThread));
    descriptors.put(
        Section.STREAMS,
        new SectionDescriptor(3_140_160, 4160, 256, Version1Converter::convertStream));
    descriptors.put(
        Section.CALLBACKS,
        new SectionDescriptor(4_205_120, 16, 256, Version1Converter::convertCallback));
    descriptors.put(
        Section.SITES,
        new SectionDescriptor(4_209_216, 160, 1024, Version1Converter::convertCallSite));
    descriptors.put(
        Section.NAMES, new SectionDescriptor(4_373_056, 1, 524_288, UnaryOperator.identity()));
    return descriptors;
  }

  private static Struct convertHeader(Struct oldStruct) {
    return new StructConverter(oldStruct, HeaderFields.BYTES)
        .copyField(16, 4, HeaderFields.PID)
        .copyField(20, 4, HeaderFields.DRIVER_VERSION)
        .copyField(24, 8, HeaderFields.STARTED_AT)
        .copyField(32, 8, HeaderFields.PID_NAMESPACE)
        .copyField(40, 8, HeaderFields.HEARTBEAT_AT)
        .copyField(48, 8, HeaderFields.WALL_OFFSET)
        .copyField(56, 8, HeaderFields.PROGRESS_AT)
        .copyField(64, 8, HeaderFields.LOST_TIME_NS)
        .copyField(72, 4, HeaderFields.STATE)
        .copyField(76, 4, HeaderFields.TERMINATION_CODE)
        .copyField(80, 4, HeaderFields.HAS_EXITED)
        .copyField(84, 4, HeaderFields.EXIT_CODE)
        .copyField(88, 4, HeaderFields.JVM_UNRESPONSIVE)
        .copyField(92, 4, HeaderFields.THREAD_SLOT_COUNT)
        .copyField(100, 4, HeaderFields.LOG_COUNT)
        .copyField(112, 8, HeaderFields.NAMES_END)
        .copyField(120, 8, HeaderFields.UNMONITORED_CALLS)
        .copyField(128, 8, HeaderFields.FAILED_LAUNCHES)
        .copyField(136, 8, HeaderFields.STICKY_ERROR_COUNT)
        .copyField(144, 48, HeaderFields.INCIDENTS_BY_KIND)
        .copyField(192, 1032, HeaderFields.ERROR_COUNTS)
        .copyField(1224, 320, HeaderFields.SLOW_CALL_COUNTS)
        .copyField(1544, 40, HeaderFields.CALL_TIME_NS)
        .copyField(1584, 256, HeaderFields.STREAM_USED)
        .copyField(1840, 64, HeaderFields.HOST)
        .copyField(1904, 4096, HeaderFields.ENVIRONMENT)
        .convertArray(10_112, 128, 1, HeaderFields.LAST_FAILURE, Version1Converter::convertFailure)
        .newStruct();
  }

  private static Struct convertReporterOutput(Struct oldStruct) {
    return new StructConverter(oldStruct, ReporterOutputFields.BYTES)
        .copyField(104, 4, ReporterOutputFields.LAST_REPORTED_INCIDENT)
        .copyField(6000, 4096, ReporterOutputFields.STACK)
        .copyField(10096, 8, ReporterOutputFields.STACK_START)
        .copyField(10104, 8, ReporterOutputFields.STACK_THREAD)
        .newStruct();
  }

  /**
   * Derives the decision from the termination exit code, which is all that release 0.1.0 recorded.
   */
  private static Struct convertDecision(Struct header) {
    long exitCode = readInteger(header, 76, 4);
    return new StructConverter(header, DecisionEntryFields.BYTES)
        .setField(DecisionEntryFields.ACTION, (exitCode == 0 ? Action.NONE : Action.EXIT).getCode())
        .setField(DecisionEntryFields.REASON, Reason.NOT_RECORDED.getCode())
        .setField(DecisionEntryFields.EXIT_CODE, exitCode)
        .newStruct();
  }

  private static Struct convertSettings(Struct oldStruct) {
    return new StructConverter(oldStruct, SettingsFields.BYTES)
        .copyField(0, 8, SettingsFields.KILL_AFTER_NS)
        .copyField(16, 8, SettingsFields.GRACE_NS)
        .copyField(24, 8, SettingsFields.EXIT_TIMEOUT_NS)
        .copyField(36, 4, SettingsFields.ON_FATAL)
        .copyField(312, 128, SettingsFields.RUNTIME)
        .copyField(440, 128, SettingsFields.PROGRAM)
        .copyField(1592, 1024, SettingsFields.REPORT_DIR)
        .newStruct();
  }

  private static Struct convertCall(Struct oldStruct) {
    int effectIndex = (int) readInteger(oldStruct, 58, 1);
    return new StructConverter(oldStruct, CallFields.BYTES)
        .copyField(0, 48, CallFields.NAME)
        .copyField(48, 8, CallFields.TIMEOUT_NS)
        .copyField(57, 1, CallFields.GROUP)
        .setField(
            CallFields.EFFECT,
            effectIndex >= 0 && effectIndex < EFFECTS.length ? EFFECTS[effectIndex].getCode() : 0)
        .newStruct();
  }

  private static Struct convertResult(Struct oldStruct) {
    return new StructConverter(oldStruct, ResultFields.BYTES)
        .copyField(0, 4, ResultFields.CODE)
        .copyField(4, 4, ResultFields.SEVERITY)
        .copyField(8, 56, ResultFields.NAME)
        .newStruct();
  }

  private static Struct convertIncident(Struct oldStruct) {
    return new StructConverter(oldStruct, IncidentFields.BYTES)
        .copyField(0, 4, IncidentFields.NUMBER)
        .copyField(4, 4, IncidentFields.KIND)
        .copyField(8, 4, IncidentFields.CODE)
        .copyField(12, 4, IncidentFields.TID)
        .copyField(16, 2, IncidentFields.THREAD)
        .copyField(18, 2, IncidentFields.CALL)
        .copyField(20, 4, IncidentFields.IS_LOGGED)
        .copyField(24, 8, IncidentFields.TIME_NS)
        .copyField(32, 8, IncidentFields.AGE_NS)
        .copyField(40, 8, IncidentFields.TIMEOUT_NS)
        .copyField(48, 8, IncidentFields.CLOSED_AT)
        .copyField(56, 456, IncidentFields.MESSAGE)
        .newStruct();
  }

  private static Struct convertFailure(Struct oldStruct) {
    return new StructConverter(oldStruct, FailureFields.BYTES)
        .copyField(0, 8, FailureFields.TIME_NS)
        .copyField(8, 4, FailureFields.CODE)
        .copyField(16, 2, FailureFields.CALL)
        .copyField(18, 110, FailureFields.OPERAND)
        .newStruct();
  }

  private static Struct convertGpu(Struct oldStruct) {
    return new StructConverter(oldStruct, GpuFields.BYTES)
        .copyField(0, 4, GpuFields.INIT_STATE)
        .copyField(4, 4, GpuFields.MAJOR)
        .copyField(8, 4, GpuFields.MINOR)
        .copyField(12, 4, GpuFields.PAGEABLE_MEMORY_ACCESS)
        .copyField(16, 16, GpuFields.UUID)
        .copyField(32, 96, GpuFields.NAME)
        .newStruct();
  }

  private static Struct convertLogLine(Struct oldStruct) {
    return new StructConverter(oldStruct, LogLineFields.BYTES)
        .copyField(16, 240, LogLineFields.TEXT)
        .newStruct();
  }

  private static Struct convertContext(Struct oldStruct) {
    return new StructConverter(oldStruct, ContextFields.BYTES)
        .copyField(0, 8, ContextFields.COMPLETED_UP_TO)
        .copyField(8, 8, ContextFields.BLOCKING_COMPLETED_UP_TO)
        .copyField(16, 4, ContextFields.GPU)
        .newStruct();
  }

  private static Struct convertThread(Struct oldStruct) {
    return new StructConverter(oldStruct, ThreadFields.BYTES)
        .copyField(0, 8, ThreadFields.SEQUENCE)
        .copyField(8, 8, ThreadFields.POLL)
        .copyField(26, 2, ThreadFields.CALLBACK)
        .copyField(28, 4, ThreadFields.TID)
        .copyField(32, 8, ThreadFields.JNI_ENV)
        .copyField(48, 8, ThreadFields.LAUNCHED_AT)
        .copyField(64, 32, ThreadFields.KERNELS)
        .copyField(96, 8, ThreadFields.FIRST_SEQUENCE)
        .copyField(104, 88, ThreadFields.NAME)
        .copyField(896, 8, ThreadFields.WAIT_AGE_NS)
        .copyField(904, 4, ThreadFields.POLLING)
        .copyField(960, 2048, ThreadFields.CALL_COUNTS)
        .convertArray(192, 64, 9, ThreadFields.CALL_RECORDS, Version1Converter::convertCallRecord)
        .convertArray(768, 128, 1, ThreadFields.FAILURE, Version1Converter::convertFailure)
        .newStruct();
  }

  private static Struct convertCallRecord(Struct oldStruct) {
    return new StructConverter(oldStruct, CallRecordFields.BYTES)
        .copyField(0, 8, CallRecordFields.STARTED_AT)
        .copyField(8, 8, CallRecordFields.CALLER)
        .copyField(16, 8, CallRecordFields.KERNEL)
        .copyField(24, 8, CallRecordFields.BEGIN_TIMESTAMP)
        .copyField(32, 8, CallRecordFields.SEQUENCE_NUMBER)
        .copyField(40, 4, CallRecordFields.RESULT)
        .copyField(44, 2, CallRecordFields.CALL)
        .copyField(46, 2, CallRecordFields.ENCLOSING_CALL)
        .copyField(48, 2, CallRecordFields.STREAM)
        .copyField(50, 2, CallRecordFields.CONTEXT)
        .newStruct();
  }

  private static Struct convertStream(Struct oldStruct) {
    return new StructConverter(oldStruct, StreamFields.BYTES)
        .copyField(0, 8, StreamFields.TAIL)
        .copyField(8, 8, StreamFields.LATEST_SEQUENCE_NUMBER)
        .copyField(16, 8, StreamFields.COMPLETED_UP_TO)
        .copyField(24, 8, StreamFields.GENERATION)
        .copyField(32, 8, StreamFields.FIRST_SEQUENCE_NUMBER)
        .copyField(48, 4, StreamFields.NUMBER)
        .copyField(52, 2, StreamFields.CONTEXT)
        .copyField(54, 2, StreamFields.ORDER)
        .convertArray(64, 64, 64, StreamFields.OPS, Version1Converter::convertOperation)
        .newStruct();
  }

  private static Struct convertOperation(Struct oldStruct) {
    return new StructConverter(oldStruct, OpFields.BYTES)
        .copyField(0, 8, OpFields.SEQUENCE_NUMBER)
        .copyField(8, 8, OpFields.BEGIN_TIMESTAMP)
        .copyField(16, 8, OpFields.END_TIMESTAMP)
        .copyField(24, 8, OpFields.OPERAND)
        .copyField(32, 12, OpFields.GRID)
        .copyField(44, 6, OpFields.BLOCK)
        .copyField(50, 2, OpFields.CALL)
        .copyField(52, 2, OpFields.THREAD)
        .copyField(54, 2, OpFields.EVENT_STREAM)
        .copyField(56, 2, OpFields.SITE)
        .copyField(58, 2, OpFields.IS_SITE_EXACT)
        .newStruct();
  }

  private static Struct convertCallback(Struct oldStruct) {
    return new StructConverter(oldStruct, CallbackFields.BYTES)
        .copyField(0, 8, CallbackFields.END_TIMESTAMP)
        .copyField(12, 2, CallbackFields.STREAM)
        .newStruct();
  }

  private static Struct convertCallSite(Struct oldStruct) {
    return new StructConverter(oldStruct, SiteFields.BYTES)
        .copyField(0, 160, SiteFields.TEXT)
        .newStruct();
  }

  private static long readInteger(Struct oldStruct, int offset, int byteCount) {
    return oldStruct.getLong(new Field(offset, byteCount, byteCount));
  }

  /** Fills {@code newStruct}, in the current layout, from {@code oldStruct}. */
  private record StructConverter(Struct oldStruct, Struct newStruct) {
    StructConverter(Struct oldStruct, int byteCount) {
      this(oldStruct, new Struct(ByteBuffer.allocate(byteCount)));
    }

    StructConverter copyField(int offset, int byteCount, Field targetField) {
      newStruct.copyBytes(targetField, oldStruct, offset, byteCount);
      return this;
    }

    StructConverter setField(Field field, long value) {
      newStruct.putLong(field, value);
      return this;
    }

    StructConverter convertArray(
        int offset, int stride, int count, Field targetField, UnaryOperator<Struct> converter) {
      for (int i = 0; i < count; i++) {
        Struct entry = converter.apply(oldStruct.getStruct(new Field(offset, 0, stride), i));
        newStruct
            .getStruct(targetField, i)
            .copyBytes(new Field(0, targetField.stride(), 1), entry, 0, targetField.stride());
      }
      return this;
    }
  }
}
