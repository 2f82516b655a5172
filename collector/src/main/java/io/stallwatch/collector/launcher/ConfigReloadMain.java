package io.stallwatch.collector.launcher;

import io.stallwatch.config.Option;
import io.stallwatch.config.OptionException;
import io.stallwatch.config.Options;
import io.stallwatch.job.Job;
import io.stallwatch.procfs.LinuxProcess;
import java.io.File;
import java.nio.file.Path;
import java.util.Map;

/**
 * Reloads the options for a program without a JVM, if the settings of {@code stallwatch run} do not
 * apply to that program. The core starts this class with the program's environment and initial
 * working directory.
 */
public final class ConfigReloadMain {
  private ConfigReloadMain() {}

  /**
   * Writes the core's settings to stdout, or exits with code 2 if an option is invalid. The
   * optional argument is the working directory of {@code stallwatch run}.
   */
  public static void main(String[] arguments) {
    try {
      Map<String, String> variables = System.getenv();
      Options options = Options.loadOptions(Map.of(), variables);
      if (arguments.length > 0 && !options.isSet(Option.REPORT_DIRECTORY)) {
        options =
            Options.loadOptions(Map.of(Option.REPORT_DIRECTORY.getKey(), arguments[0]), variables);
      }
      String effectiveUid =
          new LinuxProcess(Path.of("/proc/self")).readStatusField("Uid").split("\\s+", -1)[1];
      System.out.writeBytes(
          CoreSettings.encodeSettings(
              options,
              Integer.parseUnsignedInt(effectiveUid),
              new File(variables.getOrDefault(Launcher.AGENT_VARIABLE, "")),
              variables.containsKey(Job.METRICS_ID_VARIABLE)));
      System.out.flush();
    } catch (OptionException e) {
      System.err.println("stallwatch: " + e.getMessage());
      System.exit(2);
    }
  }
}
