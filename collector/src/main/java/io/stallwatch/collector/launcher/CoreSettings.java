package io.stallwatch.collector.launcher;

import io.stallwatch.bootstrap.SettingsEncoder;
import io.stallwatch.config.OptionException;
import io.stallwatch.config.OptionParser;
import io.stallwatch.config.Options;
import io.stallwatch.record.Field;
import io.stallwatch.record.Layout.SettingsFields;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Encodes the settings of the preloaded core in the format that preload.c reads. */
public final class CoreSettings {
  private CoreSettings() {}

  static byte[] encodeSettings(Options options, int userId, File agentJar, boolean isExported) {
    ByteBuffer settings =
        SettingsEncoder.encodeStruct(options, userId, "", "", agentJar, isExported);
    byte[] bytes = new byte[settings.capacity()];
    settings.get(0, bytes);
    return bytes;
  }

  /**
   * Encodes the settings file of a run. The strings in the lists hold one byte per character.
   *
   * @param variables the option environment variables from which {@code settings} was computed
   * @param reloadCommand the command that computes settings from different environment variables
   * @param jobReportCommand the command that prints the job report after a launcher fails
   */
  static byte[] encodeSettingsFile(
      byte[] settings,
      List<String> variables,
      List<String> reloadCommand,
      List<String> jobReportCommand) {
    ByteArrayOutputStream fileContent = new ByteArrayOutputStream();
    fileContent.writeBytes(settings);
    for (List<String> stringList : List.of(variables, reloadCommand, jobReportCommand)) {
      fileContent.writeBytes(LaunchEnvironment.joinNulTerminated(stringList));
      fileContent.write(0);
    }
    return fileContent.toByteArray();
  }

  /**
   * Prints the installation's fallback settings file, for processes on another node or of another
   * user, which cannot read the settings file of the run. The fallback only lets the core intercept
   * the first GPU call: its variable list matches no process, so every process reloads its options.
   */
  public static void main(String[] arguments) throws OptionException {
    byte[] settings =
        encodeSettings(Options.loadOptions(Map.of(), Map.of()), 0, new File(""), false);
    for (Field machineSpecificField :
        List.of(
            SettingsFields.RECORD_DIRECTORY,
            SettingsFields.REPORT_DIR,
            SettingsFields.HELPER_COMMAND)) {
      int offset = machineSpecificField.offset();
      Arrays.fill(settings, offset, offset + machineSpecificField.byteCount(), (byte) 0);
    }
    System.out.writeBytes(
        encodeSettingsFile(settings, List.of(OptionParser.VARIABLE_PREFIX), List.of(), List.of()));
    System.out.flush();
  }
}
