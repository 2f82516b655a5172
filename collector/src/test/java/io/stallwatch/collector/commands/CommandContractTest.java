package io.stallwatch.collector.commands;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.collector.ReleaseFixtures;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import picocli.CommandLine;
import picocli.CommandLine.Model.ArgSpec;
import picocli.CommandLine.Model.OptionSpec;

/**
 * Checks that subcommands retain the options and default durations of release 0.2.0. Options may be
 * added.
 */
class CommandContractTest {
  private final Map<String, CommandLine> commands =
      Map.of(
          "serve", new CommandLine(new ServeCommand()),
          "status", new CommandLine(new StatusCommand()),
          "report", new CommandLine(new ReportCommand()),
          "inspect", new CommandLine(new InspectCommand()),
          "check", new CommandLine(new CheckCommand()),
          "run", new CommandLine(RunCommand.createCommandSpec()),
          "drill", new CommandLine(new SelfTestCommand()));

  @Test
  void declaresEveryReleasedOption() throws IOException {
    List<String> options = new ArrayList<>();
    commands.forEach(
        (commandName, command) -> {
          for (OptionSpec option : command.getCommandSpec().options()) {
            Object defaultValue = option.initialValue();
            String suffix = defaultValue instanceof Duration ? " " + defaultValue : "";
            for (String optionName : option.names()) {
              options.add(commandName + " " + optionName + suffix);
            }
          }
        });

    assertThat(options)
        .containsAll(ReleaseFixtures.readExpectedOutput("command-options.txt").lines().toList());
  }

  /** Without a paramLabel, picocli prints the Java field name in angle brackets. */
  @Test
  void declaresExplicitParameterLabels() {
    assertThat(commands.values())
        .flatExtracting(command -> command.getCommandSpec().args())
        .filteredOn(argument -> argument.arity().max() > 0)
        .extracting(ArgSpec::paramLabel)
        .isNotEmpty()
        .noneMatch(label -> label.startsWith("<"));
  }
}
