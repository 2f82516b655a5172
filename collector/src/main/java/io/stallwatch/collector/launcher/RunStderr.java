package io.stallwatch.collector.launcher;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;

/** Identifies a run's stderr to its processes, so that startup_message.c prints one line there. */
final class RunStderr {
  static final String VARIABLE_NAME = "_STALLWATCH_STDERR";

  private static final String STATE_FILE_PREFIX = "run-";
  private static final Duration STATE_FILE_RETENTION = Duration.ofHours(1);

  private RunStderr() {}

  /**
   * Returns PID:DEVICE:INODE:STATE_FILE, where STATE_FILE is an unused path in {@code directory}.
   */
  static String formatVariable(long pid, Path directory) throws IOException {
    Path stateFile = directory.resolve(STATE_FILE_PREFIX + pid + "-" + System.nanoTime());
    return pid + ":" + readDeviceAndInode() + ":" + stateFile;
  }

  /**
   * Returns DEVICE:INODE of the run's stderr. bin/stallwatch passes the value in a system property,
   * because it redirects the stderr of this JVM.
   */
  private static String readDeviceAndInode() throws IOException {
    String launcherValue = System.getProperty("stallwatch.stderr");
    if (launcherValue != null) {
      return launcherValue;
    }
    try {
      Map<String, Object> attributes =
          Files.readAttributes(Path.of("/proc/self/fd/2"), "unix:dev,ino");
      return attributes.get("dev") + ":" + attributes.get("ino");
    } catch (NoSuchFileException e) {
      return "0:0";
    }
  }

  /**
   * Returns true if {@code file} is a state file older than STATE_FILE_RETENTION whose command has
   * exited.
   */
  static boolean isStaleStateFile(File file) {
    String fileName = file.getName();
    return fileName.matches(STATE_FILE_PREFIX + "\\d{1,10}-.*")
        && System.currentTimeMillis() - file.lastModified() > STATE_FILE_RETENTION.toMillis()
        && ProcessHandle.of(Long.parseLong(fileName.split("-", -1)[1])).isEmpty();
  }
}
