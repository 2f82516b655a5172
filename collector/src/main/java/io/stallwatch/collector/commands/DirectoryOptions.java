package io.stallwatch.collector.commands;

import io.stallwatch.collector.node.RecordScanner;
import io.stallwatch.config.OptionException;
import io.stallwatch.config.Options;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/**
 * The options that locate the flight records. The directory is resolved from the same sources as
 * the agent's dir option.
 */
final class DirectoryOptions {
  /** The retention period of the records of dead processes. */
  static final Duration RECORD_RETENTION = Duration.ofDays(1);

  @Option(
      names = "--dir",
      paramLabel = "DIR",
      description =
          "Base directory of the flight records. Default: /run/stallwatch if it exists, else /dev/shm.")
  private @Nullable String baseDirectory;

  @Option(
      names = "--config",
      paramLabel = "FILE",
      description = "The agent's properties file, from which the dir option is read.")
  private @Nullable String configFile;

  Options readOptions() throws OptionException {
    Map<String, String> commandLineOptions = new HashMap<>();
    commandLineOptions.compute("dir", (name, previousValue) -> baseDirectory);
    commandLineOptions.compute("config", (name, previousValue) -> configFile);
    return Options.loadOptions(commandLineOptions, System.getenv());
  }

  Path getBaseDirectory() throws OptionException {
    return readOptions().getRecordDirectory().toPath();
  }

  RecordScanner createScanner(Duration deadProcessRetention) throws OptionException {
    return new RecordScanner(getBaseDirectory(), deadProcessRetention);
  }
}
