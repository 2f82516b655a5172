package io.stallwatch.config;

import java.util.List;

/**
 * The options with fixed names, which excludes {@code timeout.<group>} and {@code timeout.<call>}.
 */
public enum Option {
  TIMEOUT(
      "timeout",
      ValueType.TIMEOUT,
      "60s",
      "Report a stall when a GPU call has not returned within this timeout."),
  KILL_AFTER(
      "kill-after",
      ValueType.DELAY,
      "off",
      "Terminate the job this long after a stall or deadlock is detected."),
  IDLE_TIMEOUT(
      "idle-timeout",
      ValueType.TIMEOUT,
      "auto",
      "Report a host hang after this long without GPU work. With auto, only if the host makes no progress either."),
  KILL_IDLE_AFTER(
      "kill-idle-after",
      ValueType.DELAY,
      "off",
      "Terminate the job this long after a host hang is detected."),
  ON_FATAL(
      "on-fatal",
      ValueType.CHOICE,
      "exit",
      "Action after an error that leaves CUDA unusable: exit or report.",
      "report"),
  GRACE(
      "grace",
      ValueType.DELAY,
      "10s",
      "Time for the job to handle a fatal error before termination starts."),
  EXIT_TIMEOUT(
      "exit-timeout", ValueType.TIMEOUT, "60s", "Timeout for the process to finish exiting."),
  MARKERS(
      "markers",
      ValueType.CHOICE,
      "auto",
      "Track GPU progress in each stream: auto, all or off.",
      "all",
      "off"),
  INSPECT(
      "inspect",
      ValueType.CHOICE,
      "false",
      "On a stall, list the running kernels with cuda-gdb: true or false.",
      "true"),
  PROBES(
      "probes",
      ValueType.CHOICE,
      "jcuda+driver",
      "Enable only one probe: jcuda or driver.",
      "jcuda",
      "driver"),
  RECORD_DIRECTORY(
      "dir",
      ValueType.PATH,
      "",
      "Directory for flight records. Default: /run/stallwatch if it exists, else /dev/shm."),
  REPORT_DIRECTORY(
      "report-dir", ValueType.PATH, "", "Directory for reports. Default: the working directory."),
  ON_INCIDENT(
      "on-incident", ValueType.PROGRAM, "", "A program to run with the path of each JSON report."),
  GPU_DUMP(
      "gpu-dump",
      ValueType.CHOICE,
      "false",
      "Write a GPU core dump before terminating the job: true or false.",
      "true"),
  CONFIG("config", ValueType.PATH, "", "A properties file with more options.");

  /** The syntax of an option's value. */
  public enum ValueType {
    /** A positive duration, or "off". */
    TIMEOUT,
    /** A non-negative duration, or "off". */
    DELAY,
    CHOICE,
    PATH,
    PROGRAM
  }

  private final String key;
  private final ValueType type;
  private final String defaultValue;
  private final String description;
  private final String otherChoices;

  Option(
      String key, ValueType type, String defaultValue, String description, String... otherChoices) {
    this.key = key;
    this.type = type;
    this.defaultValue = defaultValue;
    this.description = description;
    this.otherChoices = String.join(" ", otherChoices);
  }

  public String getKey() {
    return key;
  }

  public ValueType getType() {
    return type;
  }

  /**
   * Returns the default value in the option's syntax; empty if the default is computed at run time.
   */
  public String getDefaultValue() {
    return defaultValue;
  }

  public String getDescription() {
    return description;
  }

  List<String> getChoices() {
    return List.of((defaultValue + " " + otherChoices).split(" ", -1));
  }
}
