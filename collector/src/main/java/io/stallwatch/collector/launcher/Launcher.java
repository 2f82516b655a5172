package io.stallwatch.collector.launcher;

import io.stallwatch.bootstrap.HelperJvm;
import io.stallwatch.config.Option;
import io.stallwatch.config.OptionParser;
import io.stallwatch.config.Options;
import io.stallwatch.jni.NativeCore;
import io.stallwatch.jni.NativeLibraryLoader;
import io.stallwatch.job.Job;
import io.stallwatch.job.RecordRetention;
import io.stallwatch.record.RecordDirectory;
import io.stallwatch.text.FileNames;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Prepares the environment of a monitored command, and starts its metrics exporter. */
public final class Launcher {
  /**
   * These variables add flags to every JVM. The job's values must not apply to Stallwatch's helper
   * JVMs.
   */
  static final List<String> JVM_VARIABLES =
      List.of("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS");

  static final String AGENT_VARIABLE = "_STALLWATCH_AGENT";

  private Launcher() {}

  /**
   * Returns the environment variables for the command. The core reads those whose names start with
   * an underscore.
   *
   * @param pid the command's process id
   * @param runId the command's process id, a hyphen, and the start time in epoch seconds
   */
  public static LaunchEnvironment prepareEnvironment(
      Options options, long pid, String runId, boolean isExported) throws IOException {
    int userId = NativeCore.getUserId();
    RecordRetention.pruneRecords(
        RecordDirectory.getPrimaryDirectory(options.getRecordDirectory(), userId),
        userId,
        System.currentTimeMillis());
    RuntimeFileCache fileCache = RuntimeFileCache.openCache(options.getRecordDirectory(), userId);
    Path preloadLibrary = fileCache.resolvePreloadLibrary();
    Path agentJar = fileCache.resolveAgentJar();

    LaunchEnvironment launchEnvironment = new LaunchEnvironment();
    // Pass each value of the config file as a variable: the file may be a pipe, or be deleted
    // before a child process starts.
    options
        .getExplicitValues()
        .forEach(
            (name, value) ->
                launchEnvironment.setVariable(
                    OptionParser.getVariableName(name),
                    name.equals(Option.CONFIG.getKey()) ? "" : value));
    launchEnvironment.addPreloadLibrary(preloadLibrary);
    launchEnvironment.setVariable(
        NativeLibraryLoader.PRELOADED_PATH_VARIABLE,
        RuntimeFileCache.getCorePath(preloadLibrary).toString());
    launchEnvironment.setVariable(AGENT_VARIABLE, agentJar.toString());
    launchEnvironment.setVariable(
        Job.LAUNCH_ID_VARIABLE, System.getenv().getOrDefault(Job.LAUNCH_ID_VARIABLE, runId));
    launchEnvironment.setVariable(
        RunStderr.VARIABLE_NAME, RunStderr.formatVariable(pid, fileCache.getDirectory()));
    if (isExported) {
      launchEnvironment.setVariable(Job.METRICS_ID_VARIABLE, runId);
    }

    byte[] settingsFileContent =
        CoreSettings.encodeSettingsFile(
            CoreSettings.encodeSettings(options, userId, agentJar.toFile(), isExported),
            launchEnvironment.mergeWithCurrentEnvironment().stream()
                .filter(entry -> entry.startsWith(OptionParser.VARIABLE_PREFIX))
                .toList(),
            buildEncodedJavaCommand(
                ConfigReloadMain.class.getName(), FileNames.getWorkingDirectory()),
            buildEncodedJavaCommand("io.stallwatch.collector.ranks.JobReportMain"));
    launchEnvironment.setVariable(
        "_STALLWATCH_SETTINGS", fileCache.storeFile("settings", settingsFileContent).toString());
    return launchEnvironment;
  }

  private static List<String> buildEncodedJavaCommand(String... arguments) {
    List<String> command = buildJavaCommand("-Xmx256m");
    command.addAll(List.of(arguments));
    return command.stream().map(LaunchEnvironment::toByteString).toList();
  }

  /**
   * Returns the command line of a helper JVM with this jar on its class path, followed by {@code
   * arguments}.
   */
  public static List<String> buildJavaCommand(String... arguments) {
    List<String> commandLine = HelperJvm.buildCommand(NativeLibraryLoader.getAgentJar());
    commandLine.addAll(List.of(arguments));
    return commandLine;
  }

  public static ProcessBuilder createHelperProcessBuilder(List<String> commandLine) {
    ProcessBuilder builder = new ProcessBuilder(commandLine);
    builder.environment().keySet().removeAll(JVM_VARIABLES);
    builder.environment().remove("LD_PRELOAD");
    return builder;
  }

  /**
   * Starts {@code commandLine} through a shell that then exits, so that the monitored command has
   * no unexpected child process. The detached process inherits none of the job's pipes. Returns its
   * first line of output.
   */
  public static String startDetached(List<String> commandLine)
      throws IOException, InterruptedException {
    // The JDK closes the pipe when the shell exits, so the shell must keep running until its stdin
    // is closed.
    String script = "trap '' HUP INT TERM USR1; \"$@\" & exec >&- 2>&-; read -r line";
    List<String> command = new ArrayList<>(List.of("/bin/sh", "-c", script, "sh"));
    command.addAll(commandLine);
    Process shell = createHelperProcessBuilder(command).redirectErrorStream(true).start();
    try (var output = shell.inputReader()) {
      String firstLine = output.readLine();
      shell.getOutputStream().close();
      shell.waitFor();
      return firstLine == null ? "stallwatch: the exporter did not start" : firstLine;
    }
  }
}
