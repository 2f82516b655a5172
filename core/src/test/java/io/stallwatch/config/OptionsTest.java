package io.stallwatch.config;

import static java.nio.charset.StandardCharsets.UTF_16;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.stallwatch.cuda.CallTable;
import io.stallwatch.record.Layout;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.Chars;
import net.jqwik.api.constraints.IntRange;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class OptionsTest {
  private static Options parseOptions(String arguments) throws OptionException {
    return Options.loadOptions(OptionParser.splitAgentArguments(arguments), Map.of());
  }

  private static Duration getTimeout(Options options, String callName) {
    return Duration.ofNanos(
        options.getTimeoutNanos(
            CallTable.getDefinitions().stream()
                .filter(c -> c.name().equals(callName))
                .findFirst()
                .orElseThrow()));
  }

  @Test
  void disablesHangTerminationByDefault() throws OptionException {
    Options options = parseOptions("");

    assertThat(options.parseNanos(Option.KILL_AFTER)).isEqualTo(Layout.NEVER);
    assertThat(options.parseNanos(Option.KILL_IDLE_AFTER)).isEqualTo(Layout.NEVER);
    assertThat(getTimeout(options, "cuCtxSynchronize")).hasSeconds(60);
    assertThat(getTimeout(options, "cuModuleLoadData")).hasMinutes(10);
  }

  @Test
  void appliesGeneralTimeoutToAllGroupsExceptSetup() throws OptionException {
    Options options =
        Options.loadOptions(
            OptionParser.splitAgentArguments("timeout=5s,timeout.copy=7s"),
            Map.of("STALLWATCH_TIMEOUT_CUMEMCPYDTOH", "9s", "STALLWATCH_HOME", "/opt"));

    assertThat(getTimeout(options, "cuLaunchKernel")).hasSeconds(5);
    assertThat(getTimeout(options, "cuMemcpyHtoD")).hasSeconds(7);
    assertThat(getTimeout(options, "cuMemcpyDtoH")).hasSeconds(9);
    assertThat(getTimeout(options, "cuInit")).hasMinutes(10);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      timeout=5              | timeout=5: the duration has no unit; use 5s or 5ms
      timeout=1.5s           | timeout=1.5s: not a duration; use 500ms, 30s, 10m, 1h30m or off
      timeout=30m1h          | timeout=30m1h: not a duration; use 500ms, 30s, 10m, 1h30m or off
      timeout=0s             | timeout=0s: a timeout must be greater than zero; use off to disable it
      grace=99999999999999h  | grace=99999999999999h: the duration exceeds 10000h; use off to disable it
      timeout=               | timeout=: the value is missing
      gpu-dump               | "gpu-dump" has no value; use gpu-dump=VALUE
      killafter=1s           | unknown option "killafter"; did you mean kill-after?
      timeout.cuCtxSync_v2=1s| unknown option "timeout.cuCtxSync_v2"; did you mean timeout.cuCtxSynchronize?
      on-fatal=die           | on-fatal=die: expected exit or report
      config=/no/such        | cannot read config file: /no/such (No such file or directory)
      config=/dev/zero       | config file /dev/zero is larger than 64 KiB
      """)
  void reportsCauseOfInvalidOption(String arguments, String expectedMessage) {
    assertThatThrownBy(() -> parseOptions(arguments))
        .isInstanceOf(OptionException.class)
        .hasMessage(expectedMessage);
  }

  @Test
  void rejectsMisspelledVariableAndMissingProgram() {
    assertThatThrownBy(() -> Options.loadOptions(Map.of(), Map.of("STALLWATCH_KIL_AFTER", "0s")))
        .hasMessage("unknown variable STALLWATCH_KIL_AFTER; did you mean STALLWATCH_KILL_AFTER?");
    assertThatThrownBy(() -> parseOptions("on-incident=/no/such"))
        .hasMessageContaining("no such executable file");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "kill-after=90s\n",
        "\uFEFF# saved on Windows\r\n\r\nkill-after=90s\r\n",
        "KILL_AFTER : 1M30S  \n\n",
        "kill-after\u00A0=\u00A090s # pasted from a page\n",
        "kill-after=1m30s"
      })
  void acceptsCommonConfigFileVariants(String text, @TempDir Path directory)
      throws IOException, OptionException {
    assertThat(
            parseOptions("config=" + Files.writeString(directory.resolve("file"), text))
                .parseNanos(Option.KILL_AFTER))
        .isEqualTo(90_000_000_000L);
  }

  private static Options parseReportDirLine(String value, Path directory)
      throws IOException, OptionException {
    Path file = Files.writeString(directory.resolve("file"), "report-dir = " + value + "\r\n");
    return Options.loadOptions(
        Map.of("config", file.toString()), Map.of("HOME", "/home/me", "SCRATCH", "/big $1"));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
      ~/r                  | /home/me/r
      $SCRATCH/r           | /big $1/r
      "${SCRATCH}r" # note | /big $1r
      '/$SCRATCH # 2'      | /$SCRATCH # 2
      /r # it's a "note"   | /r
      /run#2/o'neil        | /run#2/o'neil
      /résumé              | /résumé
      """)
  void expandsConfigValuesWithShellSyntax(
      String value, String expectedValue, @TempDir Path directory)
      throws IOException, OptionException {
    assertThat(parseReportDirLine(value, directory).getValue(Option.REPORT_DIRECTORY))
        .isEqualTo(expectedValue);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
      $WORK/r       | the variable WORK is not set
      ${WORK:-/tmp} | write a variable as $NAME
      $(pwd)/r      | write a variable as $NAME
      "$SCRATCH"/r  | one pair of ASCII quotes
      'r            | one pair of ASCII quotes
      ~you/r        | use an absolute path
      C:\\temp     | control character
      ` # later`    | the value is missing
      """)
  void rejectsUnsupportedShellSyntax(String value, String expectedReason, @TempDir Path directory) {
    assertThatThrownBy(() -> parseReportDirLine(value, directory))
        .hasMessageStartingWith("report-dir=")
        .hasMessageContaining(expectedReason);
  }

  @Test
  void rejectsNonUtf8ConfigFile(@TempDir Path directory) throws IOException {
    Path file = Files.writeString(directory.resolve("file"), "timeout=1s", UTF_16);

    assertThatThrownBy(() -> parseOptions("config=" + file))
        .hasMessageEndingWith("is not valid UTF-8; convert it to UTF-8");
  }

  @Property(seed = "1")
  void sumsDurationUnits(
      @ForAll @IntRange(max = 9000) int hours,
      @ForAll @IntRange(max = 9000) int minutes,
      @ForAll @IntRange(max = 9000) int seconds,
      @ForAll @IntRange(max = 9000) int millis) {
    assertThat(
            DurationParser.parseNanos(hours + "h" + minutes + "m" + seconds + "s" + millis + "ms"))
        .isEqualTo(
            Duration.ofHours(hours)
                .plusMinutes(minutes)
                .plusSeconds(seconds)
                .plusMillis(millis)
                .toNanos());
  }

  @Property(seed = "1")
  void acceptsTextOrThrowsSingleLineError(
      @ForAll @Chars({'0', '9', 'h', 'm', 's', '=', ',', '.', ' ', '\n', '\0', 'ü', '-'})
          String text) {
    try {
      assertThat(parseOptions("grace=" + text).parseNanos(Option.GRACE)).isNotNegative();
    } catch (OptionException e) {
      assertThat(e.getMessage()).isNotBlank().doesNotContain("\n", "\0");
    }
  }
}
