package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A job with calls that cannot be monitored gets exactly one warning, and other jobs get none. */
@Simulated
class MonitoringWarningsIT extends ForkingTest {
  @ParameterizedTest
  @CsvSource({"jcuda, java.base, 1", "driver, java.base, 0", "jcuda, java.management, 0"})
  void warnsIfOnlyProbeRequiresUnloadableAgent(String probe, String module, int expectedCount) {
    ProcessRun run =
        createLaunch()
            .startMonitored(
                "probes=" + probe,
                Jdk.JDK_17.getJavaPath(),
                "--limit-modules=" + module,
                "-version");

    assertWarningCount(run, "stallwatch: not monitoring this job: probes=jcuda", expectedCount);
  }

  @Test
  void warnsIfScriptSelectsProbeThatRequiresUnloadableAgent() {
    ProcessRun run =
        createLaunch()
            .startMonitored(
                "",
                "env",
                "STALLWATCH_PROBES=jcuda",
                Jdk.JDK_17.getJavaPath(),
                "--limit-modules=java.base",
                "-cp",
                TestEnvironment.STAGE_DIRECTORY + "/jobs/*",
                "io.stallwatch.jobs.Main",
                "Bindings.runWithJni",
                SHORT_KERNEL_MILLIS);

    assertWarningCount(run, "stallwatch: not monitoring this job: probes=jcuda", 1);
  }

  @ParameterizedTest
  @CsvSource({
    "now, import, 1",
    "lazy, import, 1",
    "lazy, dlsym, 1",
    "lazy, cuGetProcAddress, 1",
    "lazy, known, 0"
  })
  void warnsIfJobObtainsUnknownVersion(String binding, String lookupMethod, int expectedCount) {
    ProcessRun run =
        createLaunch()
            .startMonitored(
                "", TestEnvironment.getStagedPath("newer-driver/" + binding), lookupMethod);

    assertWarningCount(run, "not monitoring calls of cuStreamSynchronize_v9", expectedCount);
  }

  @ParameterizedTest
  @CsvSource({"pointer, 1", "mixed, 1", "linked, 0", "idle, 0"})
  void warnsIfDriverIsInitializedThroughEarlyPointer(String scenario, int expectedCount) {
    ProcessRun run =
        createLaunch()
            .startMonitored("", TestEnvironment.getStagedPath("native/early_lookup"), scenario);

    assertWarningCount(run, "before monitoring began", expectedCount);
  }

  private static void assertWarningCount(ProcessRun run, String text, int expectedCount) {
    assertThat(run.assertExitCode(0).getStderr().lines().filter(line -> line.contains(text)))
        .as("%s", run)
        .hasSize(expectedCount);
  }
}
