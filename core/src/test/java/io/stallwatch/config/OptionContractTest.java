package io.stallwatch.config;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.cuda.CallDefinition;
import io.stallwatch.cuda.CallTable;
import java.time.Duration;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Checks that the option names, environment variables, defaults and choices of release 0.2.0 are
 * unchanged.
 */
class OptionContractTest {
  @Test
  void preservesOptionNamesAndDefaults() throws OptionException {
    assertOption(Option.TIMEOUT, "timeout", "STALLWATCH_TIMEOUT", "60s");
    assertOption(Option.KILL_AFTER, "kill-after", "STALLWATCH_KILL_AFTER", "off");
    assertOption(Option.IDLE_TIMEOUT, "idle-timeout", "STALLWATCH_IDLE_TIMEOUT", "auto");
    assertOption(Option.KILL_IDLE_AFTER, "kill-idle-after", "STALLWATCH_KILL_IDLE_AFTER", "off");
    assertOption(Option.ON_FATAL, "on-fatal", "STALLWATCH_ON_FATAL", "exit");
    assertOption(Option.GRACE, "grace", "STALLWATCH_GRACE", "10s");
    assertOption(Option.EXIT_TIMEOUT, "exit-timeout", "STALLWATCH_EXIT_TIMEOUT", "60s");
    assertOption(Option.MARKERS, "markers", "STALLWATCH_MARKERS", "auto");
    assertOption(Option.INSPECT, "inspect", "STALLWATCH_INSPECT", "false");
    assertOption(Option.PROBES, "probes", "STALLWATCH_PROBES", "jcuda+driver");
    assertOption(Option.RECORD_DIRECTORY, "dir", "STALLWATCH_DIR", "");
    assertOption(Option.REPORT_DIRECTORY, "report-dir", "STALLWATCH_REPORT_DIR", "");
    assertOption(Option.ON_INCIDENT, "on-incident", "STALLWATCH_ON_INCIDENT", "");
    assertOption(Option.GPU_DUMP, "gpu-dump", "STALLWATCH_GPU_DUMP", "false");
    assertOption(Option.CONFIG, "config", "STALLWATCH_CONFIG", "");
  }

  @Test
  void preservesOptionChoices() {
    assertThat(Option.ON_FATAL.getChoices()).contains("exit", "report");
    assertThat(Option.MARKERS.getChoices()).contains("auto", "all", "off");
    assertThat(Option.INSPECT.getChoices()).contains("false", "true");
    assertThat(Option.PROBES.getChoices()).contains("jcuda+driver", "jcuda", "driver");
    assertThat(Option.GPU_DUMP.getChoices()).contains("false", "true");
  }

  @ParameterizedTest
  @CsvSource({
    "timeout.launch, STALLWATCH_TIMEOUT_LAUNCH, cuLaunchKernel, 60",
    "timeout.sync, STALLWATCH_TIMEOUT_SYNC, cuCtxSynchronize, 60",
    "timeout.copy, STALLWATCH_TIMEOUT_COPY, cuMemcpyDtoH, 60",
    "timeout.memory, STALLWATCH_TIMEOUT_MEMORY, cuMemFree, 60",
    "timeout.setup, STALLWATCH_TIMEOUT_SETUP, cuInit, 600",
    "timeout.cuMemFree, STALLWATCH_TIMEOUT_CUMEMFREE, cuMemFree, 60"
  })
  void preservesTimeoutNamesAndDefaults(
      String key, String variable, String callName, int defaultSeconds) throws OptionException {
    CallDefinition call =
        CallTable.getDefinitions().stream()
            .filter(candidate -> candidate.name().equals(callName))
            .findFirst()
            .orElseThrow();
    long overrideNanos = Duration.ofSeconds(7).toNanos();

    assertThat(Options.loadOptions(Map.of(), Map.of()).getTimeoutNanos(call))
        .isEqualTo(Duration.ofSeconds(defaultSeconds).toNanos());
    assertThat(Options.loadOptions(Map.of(key, "7s"), Map.of()).getTimeoutNanos(call))
        .isEqualTo(overrideNanos);
    assertThat(Options.loadOptions(Map.of(), Map.of(variable, "7s")).getTimeoutNanos(call))
        .isEqualTo(overrideNanos);
  }

  private static void assertOption(Option option, String key, String variable, String defaultValue)
      throws OptionException {
    assertThat(OptionNames.findOption(key)).isEqualTo(option);
    assertThat(OptionParser.getVariableName(option.getKey())).isEqualTo(variable);
    assertThat(Options.loadOptions(Map.of(), Map.of()).getValue(option))
        .as(key)
        .isEqualTo(defaultValue);
  }
}
