package io.stallwatch.collector.node;

import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.record.RecordDirectory;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The reason that a scan found no record of a live process, inferred from the memory map and
 * threads of that process.
 *
 * @param description the text that follows "process PID" in a message
 */
public record MonitoringStatus(Kind kind, String description) {
  /** The monitoring state of a process that has no record in the scan. */
  public enum Kind {
    /** The native core is loaded, but has seen no GPU call yet or has no readable record. */
    MONITORED,
    /** Neither the native core nor the CUDA driver is loaded. */
    NO_GPU_USE,
    /** The process may use a GPU, and the scanned directory does not contain its state. */
    UNKNOWN
  }

  private static final Pattern CORE_LIBRARY_PATTERN = Pattern.compile("/libstallwatch[^/\n]*\\.so");
  private static final Pattern DRIVER_LIBRARY_PATTERN = Pattern.compile("/libcuda\\.so[^/\n]*\n");
  private static final Pattern RECORD_PATH_PATTERN =
      Pattern.compile("(?m)^[^/\n]*(/.*/" + RecordDirectory.DIRECTORY_PREFIX + "\\d+-\\d+\\.rec)$");

  /**
   * The driver maps this device when it creates a context, but not when it is only loaded or when
   * NVML is used.
   */
  private static final String CONTEXT_DEVICE = " /dev/nvidia-uvm\n";

  /** The name of the thread that startup.c starts at the first GPU call. */
  private static final String WATCHDOG_THREAD_NAME = "stallwatch-dog\n";

  /** Classifies {@code process}, for which a scan of {@code baseDirectory} found no record. */
  public static MonitoringStatus classifyProcess(LocalProcess process, Path baseDirectory) {
    ProcDirectory procDirectory = process.getProcDirectory();
    String memoryMap = procDirectory.readFile("maps");
    if (memoryMap.isEmpty()) {
      return new MonitoringStatus(
          Kind.UNKNOWN,
          "is not monitored in "
              + baseDirectory
              + " as far as this user can determine: its memory map is empty or cannot be read");
    }
    Matcher recordMatcher = RECORD_PATH_PATTERN.matcher(memoryMap);
    List<String> recordPaths =
        recordMatcher
            .results()
            .map(match -> match.group(1))
            .filter(
                path ->
                    path.contains(
                        "/" + RecordDirectory.DIRECTORY_PREFIX + process.namespacePid() + "-"))
            .toList();
    if (!recordPaths.isEmpty()) {
      return classifyRecordPath(process, Path.of(recordPaths.get(0)), baseDirectory);
    }
    boolean hasCore = CORE_LIBRARY_PATTERN.matcher(memoryMap).find();
    if (hasCore && hasWatchdogThread(procDirectory)) {
      return new MonitoringStatus(
          Kind.MONITORED, "is monitored, but has no flight record file that shows its state");
    }
    if (memoryMap.contains(CONTEXT_DEVICE)) {
      return new MonitoringStatus(Kind.UNKNOWN, "uses a GPU and is not monitored");
    }
    if (hasCore) {
      return new MonitoringStatus(Kind.MONITORED, "has made no monitored GPU call yet");
    }
    if (DRIVER_LIBRARY_PATTERN.matcher(memoryMap).find()) {
      return new MonitoringStatus(
          Kind.UNKNOWN,
          "has loaded the CUDA driver and is not monitored: start it with stallwatch run or the agent");
    }
    return Files.isDirectory(baseDirectory)
        ? new MonitoringStatus(Kind.NO_GPU_USE, "is not using a GPU")
        : new MonitoringStatus(Kind.UNKNOWN, "is not monitored");
  }

  private static MonitoringStatus classifyRecordPath(
      LocalProcess process, Path recordPath, Path baseDirectory) {
    Path recordBaseDirectory = recordPath.resolve("../..").normalize();
    return isSameDirectory(
            Path.of("/proc/" + process.pid() + "/root" + recordBaseDirectory), baseDirectory)
        ? new MonitoringStatus(Kind.MONITORED, "is monitored, but its flight record was not read")
        : new MonitoringStatus(
            Kind.UNKNOWN,
            "is not monitored in "
                + baseDirectory
                + ": its flight record is in "
                + recordBaseDirectory);
  }

  private static boolean isSameDirectory(Path first, Path second) {
    try {
      return Files.isSameFile(first, second);
    } catch (IOException e) {
      return false;
    }
  }

  private static boolean hasWatchdogThread(ProcDirectory procDirectory) {
    return procDirectory.listNumericEntries("task").stream()
        .anyMatch(
            tid -> procDirectory.readFile("task/" + tid + "/comm").equals(WATCHDOG_THREAD_NAME));
  }
}
