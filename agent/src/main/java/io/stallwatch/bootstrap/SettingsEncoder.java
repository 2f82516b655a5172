package io.stallwatch.bootstrap;

import io.stallwatch.config.Option;
import io.stallwatch.config.Options;
import io.stallwatch.cuda.CallDefinition;
import io.stallwatch.cuda.CallTable;
import io.stallwatch.cuda.ResultTable;
import io.stallwatch.job.Job;
import io.stallwatch.record.Layout.CallFields;
import io.stallwatch.record.Layout.Markers;
import io.stallwatch.record.Layout.OnFatal;
import io.stallwatch.record.Layout.ResultFields;
import io.stallwatch.record.Layout.SettingsFields;
import io.stallwatch.record.ProcessSummary.Result;
import io.stallwatch.record.RecordDirectory;
import io.stallwatch.record.Struct;
import java.io.File;
import java.nio.ByteBuffer;

/**
 * Encodes the options and the CUDA call and result tables as the settings struct of the native
 * core.
 */
public final class SettingsEncoder {
  private SettingsEncoder() {}

  /**
   * Returns a direct buffer that contains the settings struct.
   *
   * @param programName the job's display name; empty to use the process name
   * @param agentJar the class path of the out-of-process helper
   * @param exported whether an exporter of {@code stallwatch run} needs the record to be retained
   *     after a normal exit
   */
  public static ByteBuffer encodeStruct(
      Options options,
      int userId,
      String programName,
      String runtimeDescription,
      File agentJar,
      boolean exported) {
    ByteBuffer buffer = ByteBuffer.allocateDirect(SettingsFields.BYTES);
    Struct settings = new Struct(buffer);
    settings.putLong(SettingsFields.KILL_AFTER_NS, options.parseNanos(Option.KILL_AFTER));
    settings.putLong(SettingsFields.TIMEOUT_NS, options.parseNanos(Option.TIMEOUT));
    settings.putLong(
        SettingsFields.IDLE_TIMEOUT_NS,
        options.getValue(Option.IDLE_TIMEOUT).equals("auto")
            ? 0
            : options.parseNanos(Option.IDLE_TIMEOUT));
    settings.putLong(SettingsFields.KILL_IDLE_AFTER_NS, options.parseNanos(Option.KILL_IDLE_AFTER));
    settings.putLong(SettingsFields.GRACE_NS, options.parseNanos(Option.GRACE));
    settings.putLong(SettingsFields.EXIT_TIMEOUT_NS, options.parseNanos(Option.EXIT_TIMEOUT));
    settings.putLong(SettingsFields.DRIVER_PROBE, options.isProbeEnabled("driver") ? 1 : 0);
    settings.putLong(SettingsFields.ON_FATAL, getFatalErrorPolicy(options).getCode());
    settings.putLong(
        SettingsFields.MARKERS, parseMarkerMode(options.getValue(Option.MARKERS)).getCode());
    settings.putLong(
        SettingsFields.INSPECT, options.getValue(Option.INSPECT).equals("true") ? 1 : 0);
    settings.putLong(
        SettingsFields.GPU_DUMP, options.getValue(Option.GPU_DUMP).equals("true") ? 1 : 0);
    settings.putLong(SettingsFields.RETAIN_RECORD, exported ? 1 : 0);
    settings.putString(SettingsFields.SUMMARY, formatSummary(options));
    settings.putString(SettingsFields.PROGRAM, programName);
    settings.putString(SettingsFields.RUNTIME, runtimeDescription);
    settings.putString(
        SettingsFields.RECORD_DIRECTORY,
        RecordDirectory.getPrimaryDirectory(options.getRecordDirectory(), userId).getPath());
    settings.putString(SettingsFields.REPORT_DIR, options.getReportDirectory().getPath());
    settings.putString(SettingsFields.ON_INCIDENT, options.getValue(Option.ON_INCIDENT));
    settings.putString(SettingsFields.HELPER_COMMAND, formatHelperCommand(agentJar));
    settings.putString(SettingsFields.VARIABLES, Job.RECORDED_VARIABLES.replace(' ', '\0'));
    settings.putString(
        SettingsFields.WORLD_SIZE_VARIABLES, Job.WORLD_SIZE_VARIABLES.replace(' ', '\0'));

    settings.putLong(SettingsFields.CALL_COUNT, CallTable.getDefinitions().size());
    for (CallDefinition call : CallTable.getDefinitions()) {
      encodeStruct(call, options, settings.getStruct(SettingsFields.CALLS, call.id()));
    }
    int resultCount = 0;
    for (Result result : ResultTable.listResults()) {
      Struct row = settings.getStruct(SettingsFields.RESULTS, resultCount++);
      row.putLong(ResultFields.CODE, result.code());
      row.putLong(ResultFields.SEVERITY, result.severity().getCode());
      row.putString(ResultFields.NAME, result.name());
    }
    settings.putLong(SettingsFields.RESULT_COUNT, resultCount);
    return buffer;
  }

  private static OnFatal getFatalErrorPolicy(Options options) {
    if (options.getValue(Option.ON_FATAL).equals("report")) {
      return OnFatal.REPORT;
    }
    return options.isSet(Option.ON_FATAL) ? OnFatal.EXIT : OnFatal.EXIT_UNLESS_INTERACTIVE;
  }

  private static Markers parseMarkerMode(String optionValue) {
    return optionValue.equals("off")
        ? Markers.OFF
        : optionValue.equals("all") ? Markers.ALL : Markers.AUTO;
  }

  private static void encodeStruct(CallDefinition call, Options options, Struct row) {
    row.putString(CallFields.NAME, call.name());
    row.putLong(CallFields.TIMEOUT_NS, options.getTimeoutNanos(call));
    row.putLong(CallFields.HAS_EXPLICIT_TIMEOUT, options.hasCallTimeout(call) ? 1 : 0);
    row.putLong(CallFields.GROUP, call.group().getCode());
    row.putLong(CallFields.EFFECT, call.effect().getCode());
    row.putLong(CallFields.MAX_VERSION, call.maxVersion());
    row.putLong(CallFields.WIDE, call.hasManyArguments() ? 1 : 0);
    row.putLong(CallFields.STREAM_ARG, call.streamArgumentIndex());
    row.putLong(CallFields.STREAM_ARG2, call.v2StreamArgumentIndex());
    row.putLong(CallFields.TEXT_ARG, call.nameArgumentIndex());
    row.putLong(CallFields.SIZE_ARG, call.sizeArguments().argumentIndex());
    row.putLong(CallFields.SIZE_COUNT, call.sizeArguments().sizeCount());
    row.putLong(CallFields.SIZE_INDEX, call.sizeArguments().descriptorIndex());
  }

  /** Returns the helper's NUL-separated command line, to which the core appends the record path. */
  private static String formatHelperCommand(File agentJar) {
    return String.join("\0", HelperJvm.buildCommand(agentJar))
        + "\0-Xmx256m\0io.stallwatch.reporter.HelperMain";
  }

  private static String formatSummary(Options options) {
    StringBuilder summary = new StringBuilder();
    for (Option option :
        new Option[] {Option.TIMEOUT, Option.KILL_AFTER, Option.ON_FATAL, Option.PROBES}) {
      summary
          .append(summary.length() == 0 ? "" : ", ")
          .append(option.getKey())
          .append('=')
          .append(options.getValue(option));
    }
    return summary.toString();
  }
}
