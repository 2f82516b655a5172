package io.stallwatch.config;

import io.stallwatch.cuda.CallDefinition;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.text.FileNames;
import java.io.File;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * The effective options. Arguments override environment variables, which override the config file.
 */
public final class Options {
  private static final String DEFAULT_SETUP_TIMEOUT = "10m";

  private final Map<String, String> values;
  private final long[] groupTimeoutNanos = new long[Group.values().length];

  private Options(Map<String, String> values) {
    this.values = values;
    for (Group group : Group.values()) {
      String defaultValue = group == Group.SETUP ? DEFAULT_SETUP_TIMEOUT : getValue(Option.TIMEOUT);
      groupTimeoutNanos[group.getCode()] =
          DurationParser.parseNanos(
              values.getOrDefault(OptionNames.getTimeoutName(group), defaultValue));
    }
  }

  public static Options loadOptions(Map<String, String> arguments, Map<String, String> environment)
      throws OptionException {
    OptionParser parser = new OptionParser(environment);
    Map<String, String> argumentValues = parser.parseArguments(arguments, "");
    Map<String, String> values = parser.parseEnvironment();
    values.putAll(argumentValues);
    String configPath = values.get(Option.CONFIG.getKey());
    Map<String, String> mergedValues =
        configPath == null ? new LinkedHashMap<>() : parser.parseConfigFile(configPath);
    mergedValues.putAll(values);
    return new Options(mergedValues);
  }

  /** Returns the explicitly set options by canonical name, with absolute paths. */
  public Map<String, String> getExplicitValues() {
    return Map.copyOf(values);
  }

  public String getValue(Option option) {
    return values.getOrDefault(option.getKey(), option.getDefaultValue());
  }

  public boolean isSet(Option option) {
    return values.containsKey(option.getKey());
  }

  public long parseNanos(Option option) {
    return DurationParser.parseNanos(getValue(option));
  }

  public boolean hasCallTimeout(CallDefinition call) {
    return values.containsKey(OptionNames.getTimeoutName(call));
  }

  /**
   * Returns the timeout that is set for {@code call}, else that of its group, else the global
   * timeout.
   */
  public long getTimeoutNanos(CallDefinition call) {
    String callTimeout = values.get(OptionNames.getTimeoutName(call));
    return callTimeout == null
        ? groupTimeoutNanos[call.group().getCode()]
        : DurationParser.parseNanos(callTimeout);
  }

  /**
   * Parses a {@code duration} that is not an agent option. Returns {@link Layout#NEVER} for "off".
   */
  public static long parseNanos(String duration) {
    return DurationParser.parseNanos(duration);
  }

  public boolean isProbeEnabled(String probeName) {
    return getValue(Option.PROBES).contains(probeName);
  }

  public File getRecordDirectory() {
    File sharedDirectory = new File("/run/stallwatch");
    String configuredPath = getValue(Option.RECORD_DIRECTORY);
    return !configuredPath.isEmpty()
        ? new File(configuredPath)
        : sharedDirectory.isDirectory() ? sharedDirectory : new File("/dev/shm");
  }

  public File getReportDirectory() {
    String configuredPath = getValue(Option.REPORT_DIRECTORY);
    return new File(configuredPath.isEmpty() ? FileNames.getWorkingDirectory() : configuredPath);
  }
}
