package io.stallwatch.collector.commands;

import io.stallwatch.collector.launcher.ConfigReloadMain;
import io.stallwatch.collector.launcher.ProcessReplacer;
import io.stallwatch.config.OptionException;
import java.io.IOException;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.nio.file.AccessDeniedException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import picocli.CommandLine;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.ParameterException;

/** The entry point of the stallwatch command. Each error is printed as one line on stderr. */
public final class Main {
  static final PrintWriter STDOUT = new PrintWriter(System.out, false, StandardCharsets.UTF_8);

  private Main() {}

  public static void main(String[] arguments) throws InterruptedException {
    if (arguments.length > 0 && arguments[0].equals("serve")) {
      ProcessReplacer.restartWithSmallHeap();
    }
    // Only the native core invokes this internal subcommand.
    if (arguments.length == 1 && arguments[0].equals("reread")) {
      ConfigReloadMain.main(new String[0]);
      return;
    }
    boolean isRunCommand =
        arguments.length > 0
            && arguments[0].equals("run")
            && !(arguments.length == 2 && arguments[1].matches("-h|--help|-V|--version"));
    int exitCode =
        isRunCommand
            ? RunCommand.runCommand(List.of(arguments).subList(1, arguments.length))
            : executeSubcommand(arguments);
    STDOUT.flush();
    System.exit(exitCode);
  }

  private static int executeSubcommand(String[] arguments) {
    Map<String, Supplier<Object>> commandFactories = new LinkedHashMap<>();
    commandFactories.put("serve", ServeCommand::new);
    commandFactories.put("status", StatusCommand::new);
    commandFactories.put("report", ReportCommand::new);
    commandFactories.put("inspect", InspectCommand::new);
    commandFactories.put("check", CheckCommand::new);
    commandFactories.put("run", RunCommand::createCommandSpec);
    commandFactories.put("drill", SelfTestCommand::new);
    CommandSpec rootSpec = CommandSpec.create().name("stallwatch");
    rootSpec
        .usageMessage()
        .description("Detects hangs and fatal errors in GPU jobs, and reports their causes.");
    CommandLine commandLine =
        new CommandLine(
            rootSpec
                .mixinStandardHelpOptions(true)
                .version("stallwatch " + CommandSupport.VERSION));
    // Parsing a subcommand's annotations is slow, so only the requested subcommand is registered.
    commandFactories.forEach(
        (name, command) -> {
          if (arguments.length == 0
              || !commandFactories.containsKey(arguments[0])
              || arguments[0].equals(name)) {
            CommandLine subcommand = new CommandLine(command.get());
            subcommand.getCommandSpec().mixinStandardHelpOptions(true).version(rootSpec.version());
            commandLine.addSubcommand(name, subcommand);
          }
        });

    commandLine
        .setOut(STDOUT)
        .setExpandAtFiles(false)
        .setParameterExceptionHandler(Main::handleUsageError)
        .setExecutionExceptionHandler(
            (e, command, parseResult) -> handleExecutionError(e, command));
    int exitCode = commandLine.execute(arguments.length == 0 ? new String[] {"--help"} : arguments);
    return arguments.length == 0 ? 2 : exitCode;
  }

  private static int handleUsageError(ParameterException e, String[] arguments) {
    CommandSpec command = e.getCommandLine().getCommandSpec();
    String hint =
        e instanceof CommandLine.UnmatchedArgumentException unmatchedArgument
                && !unmatchedArgument.getSuggestions().isEmpty()
            ? "did you mean " + unmatchedArgument.getSuggestions().get(0) + "?"
            : "see " + command.qualifiedName() + " --help";
    CommandSupport.printError(e.getMessage() + "; " + hint);
    return command.exitCodeOnInvalidInput();
  }

  private static int handleExecutionError(Exception e, CommandLine command) {
    CommandSupport.printError(
        e instanceof IOException || e instanceof OptionException
            ? describeException(e)
            : e.toString());
    CommandSpec spec = command.getCommandSpec();
    return e instanceof OptionException
        ? spec.exitCodeOnInvalidInput()
        : spec.exitCodeOnExecutionException();
  }

  static String describeException(Exception e) {
    return e.getMessage() + (e instanceof AccessDeniedException ? ": permission denied" : "");
  }
}
