package io.stallwatch.collector.commands;

import io.stallwatch.collector.launcher.LaunchEnvironment;
import io.stallwatch.collector.launcher.Launcher;
import io.stallwatch.collector.launcher.ProcessReplacer;
import io.stallwatch.config.Option;
import io.stallwatch.config.OptionException;
import io.stallwatch.config.OptionParser;
import io.stallwatch.config.Options;
import io.stallwatch.jni.NativeLibraryLoader;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.Model.PositionalParamSpec;

/**
 * Runs a command under monitoring. Its flags are the agent's options, whose names are not a fixed
 * set and whose error messages must be identical for all option sources. This class therefore
 * parses the flags itself, and picocli only prints the help.
 */
final class RunCommand {
  private static final int ENOENT = 2;

  /**
   * An argument that matches this pattern after a boolean option is its value, although some
   * matches are also program names.
   */
  private static final String SWITCH_VALUE_PATTERN = "(?i)true|false|yes|no|on|off|1|0";

  /**
   * The pid of bin/stallwatch if that script waits for the launch environment and then executes the
   * command; otherwise null.
   */
  private static final @Nullable Long LAUNCHER_PID = Long.getLong("stallwatch.launcher");

  private final Map<String, String> commandLineOptions = new LinkedHashMap<>();
  private final List<String> exporterArguments = new ArrayList<>();
  private final List<String> command;

  private RunCommand(List<String> arguments) throws OptionException {
    int index = 0;
    String lastOptionWithoutEquals = "";
    for (;
        index < arguments.size()
            && arguments.get(index).startsWith("-")
            && !matchesArgument(arguments, index, "--");
        index++) {
      String[] nameAndValue = arguments.get(index).replaceFirst("^--?", "").split("=", 2);
      boolean isSwitch = OptionParser.isBooleanOption(nameAndValue[0]);
      boolean isValueInNextArgument =
          nameAndValue.length == 1
              && matchesArgument(
                  arguments, index + 1, isSwitch ? SWITCH_VALUE_PATTERN : "(?s)(?!--).*");
      String value =
          isValueInNextArgument
              ? arguments.get(++index)
              : nameAndValue.length == 2 ? nameAndValue[1] : isSwitch ? "true" : "";
      lastOptionWithoutEquals = nameAndValue.length == 1 ? nameAndValue[0] : "";
      if (nameAndValue[0].equals("listen") || nameAndValue[0].equals("push")) {
        exporterArguments.add(
            "--" + nameAndValue[0] + "=" + validateExporterOption(nameAndValue[0], value));
      } else {
        commandLineOptions.put(nameAndValue[0], value);
      }
    }
    // Reject "--report-dir my dir -- ./job", which would run the program dir instead of the job.
    if (!lastOptionWithoutEquals.isEmpty()
        && !matchesArgument(arguments, index, "--")
        && matchesArgument(arguments, index + 1, "--")) {
      throw new OptionException(
          "\"%s\" is neither an option nor after --; use --%s=VALUE -- COMMAND..."
              .formatted(arguments.get(index), lastOptionWithoutEquals));
    }
    command =
        arguments.subList(
            matchesArgument(arguments, index, "--") ? index + 1 : index, arguments.size());
  }

  private static boolean matchesArgument(List<String> arguments, int index, String pattern) {
    return index < arguments.size() && arguments.get(index).matches(pattern);
  }

  private static String validateExporterOption(String optionName, String value)
      throws OptionException {
    try {
      var unused =
          optionName.equals("push")
              ? new OptionConverters.UrlConverter().convert(value)
              : new OptionConverters.AddressConverter().convert(value);
      return value;
    } catch (RuntimeException e) {
      throw new OptionException("--" + optionName + "=" + value + ": " + e.getMessage());
    }
  }

  /** Returns the exit code. Does not return if exec replaces this process with the command. */
  static int runCommand(List<String> arguments) throws InterruptedException {
    try {
      return new RunCommand(arguments).runCommand();
    } catch (OptionException e) {
      CommandSupport.printError(String.valueOf(e.getMessage()));
      return 2;
    } catch (IOException e) {
      CommandSupport.printError("cannot start the command: " + Main.describeException(e));
      return 126;
    }
  }

  private int runCommand() throws OptionException, IOException, InterruptedException {
    Set<Integer> inheritedFds =
        LAUNCHER_PID != null ? Set.of() : ProcessReplacer.listInheritedDescriptors();
    Options options = Options.loadOptions(commandLineOptions, System.getenv());
    if (command.isEmpty()) {
      throw new OptionException("no command; usage: stallwatch run [OPTION...] -- COMMAND...");
    }
    LaunchEnvironment launchEnvironment = new LaunchEnvironment();
    boolean isCoreLoaded = false;
    try {
      NativeLibraryLoader.loadLibrary(options.getRecordDirectory());
      isCoreLoaded = true;
      long pid = LAUNCHER_PID != null ? LAUNCHER_PID : ProcessHandle.current().pid();
      String runId = pid + "-" + System.currentTimeMillis() / 1000;
      launchEnvironment =
          Launcher.prepareEnvironment(options, pid, runId, !exporterArguments.isEmpty());
      startExporter(options, runId);
    } catch (IOException e) {
      CommandSupport.printError("not monitoring this job: " + Main.describeException(e));
    }
    if (LAUNCHER_PID != null) {
      launchEnvironment.printForLauncher(command.size(), System.out);
      return 0;
    }
    if (!isCoreLoaded) {
      // Calling exec requires the native core, so the command runs as a child process.
      return new ProcessBuilder(command).inheritIO().start().waitFor();
    }
    int errno = ProcessReplacer.execCommand(command.size(), launchEnvironment, inheritedFds);
    CommandSupport.printError(
        command.get(0)
            + (errno == ENOENT
                ? ": command not found"
                : ": cannot be executed (errno " + errno + ")"));
    return errno == ENOENT ? 127 : 126;
  }

  private void startExporter(Options options, String runId) throws InterruptedException {
    if (exporterArguments.isEmpty()) {
      return;
    }
    List<String> exporterCommand =
        Launcher.buildJavaCommand(
            "-Xmx64m",
            Main.class.getName(),
            "serve",
            "--run=" + runId,
            "--dir=" + options.getRecordDirectory());
    exporterCommand.addAll(exporterArguments);
    try {
      System.err.println(Launcher.startDetached(exporterCommand));
    } catch (IOException e) {
      CommandSupport.printError("not exporting this job's metrics: " + Main.describeException(e));
    }
  }

  static CommandSpec createCommandSpec() {
    CommandSpec spec = CommandSpec.wrapWithoutInspection((Callable<Integer>) () -> 2);
    spec.usageMessage()
        .description("Run a command, and monitor it and its child processes.")
        .customSynopsis("stallwatch run [OPTION...] -- COMMAND...")
        .sortOptions(false);
    for (Option option : Option.values()) {
      String parameterLabel =
          switch (option.getType()) {
            case TIMEOUT, DELAY -> "DURATION";
            case CHOICE -> "CHOICE";
            case PATH -> "PATH";
            case PROGRAM -> "PROGRAM";
          };
      addOption(
          spec,
          option.getKey(),
          parameterLabel,
          option.getDescription()
              + (option.getDefaultValue().isEmpty()
                  ? ""
                  : " Default: " + option.getDefaultValue() + "."));
    }
    addOption(
        spec,
        "timeout.NAME",
        "DURATION",
        "Timeout for a group of calls (launch, sync, copy, memory, setup) or for one call.");
    addOption(spec, "listen", "HOST:PORT", "Serve this job's metrics until 30 s after it exits.");
    addOption(
        spec,
        "push",
        "URL",
        "Push this job's metrics to a Pushgateway, including its final state.");
    return spec.addPositional(
        PositionalParamSpec.builder()
            .paramLabel("COMMAND")
            .arity("0..*")
            .type(List.class)
            .hidden(true)
            .build());
  }

  private static void addOption(
      CommandSpec spec, String optionName, String parameterLabel, String description) {
    spec.addOption(
        OptionSpec.builder("--" + optionName)
            .paramLabel(parameterLabel)
            .type(String.class)
            .description(description)
            .build());
  }
}
