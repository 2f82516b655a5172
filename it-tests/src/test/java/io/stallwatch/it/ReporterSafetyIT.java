package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Reporting does not exhaust the job's resources, works after files are deleted, and states only
 * what the evidence shows.
 */
@Simulated
class ReporterSafetyIT extends ForkingTest {
  @ParameterizedTest
  @CsvSource({"JDK_17, Serial", "JDK_17, G1", "JDK_25, G1"})
  void doesNotExhaustJobHeap(Jdk jdk, String garbageCollector) {
    ProcessRun run =
        createAgentLaunch("timeout.sync=1s,idle-timeout=off,kill-after=1h")
            .setJdk(jdk)
            .addJvmFlags(
                "-Xmx64m",
                "-Xmn2m",
                "-XX:+Use" + garbageCollector + "GC",
                "-XX:+ExitOnOutOfMemoryError")
            .startJob("Hangs.stallWithFullHeap", 6, 6000);

    assertThat(run.awaitExitCode(ProcessRun.DEFAULT_TIMEOUT.multipliedBy(3)))
        .as("%s", run)
        .isZero();
    assertThat(run.getStdout()).contains("retained ");
    assertThat(run.readReport("stall").at("/threads/0/line").asText())
        .contains("Hangs.stallWithFullHeap");
  }

  @Test
  void writesReportAfterRecordIsDeleted() throws IOException {
    ProcessRun run =
        createLaunch()
            .startMonitored(
                KILL_OPTIONS, TestEnvironment.getStagedPath("native/spin"), STALL_KERNEL_MILLIS)
            .awaitStderr("monitoring");
    Files.delete(run.listFiles(".rec").get(0));

    assertThat(run.assertExitCode(81).readReport("stall").at("/threads/0/line").asText())
        .contains("job.h");
    assertThat(run.getStderr()).doesNotContain("Exception");
  }

  @Test
  void writesReportAfterWorkingDirectoryIsDeleted() throws IOException {
    LaunchBuilder launch = createLaunch().addShellWrapper("mkdir gone; cd gone; exec \"$@\"");
    ProcessRun run =
        launch
            .startMonitored(
                KILL_OPTIONS, TestEnvironment.getStagedPath("native/spin"), STALL_KERNEL_MILLIS)
            .awaitStderr("monitoring");
    Path deletedDirectory = launch.getDirectory().resolve("gone");
    Files.delete(deletedDirectory);

    assertThat(run.assertExitCode(81).getStderr())
        .contains("full report in")
        .doesNotContain("Exception");
    assertThat(run.readReport("stall").at("/suspects/0/kernel").asText()).isEqualTo("spin");
  }

  private JsonNode runAndGetCause(LaunchBuilder launch, String kind, Object... job) {
    ProcessRun run = launch.startJob(job);
    run.awaitExitCode();
    return run.readReport(kind).path("cause");
  }

  @ParameterizedTest
  @CsvSource({
    "226, contained-fault, peer GPU",
    "810, mps-terminated, MPS server",
    "214, hardware, not of the program"
  })
  void derivesFatalCauseFromErrorCode(int errorCode, String expectedCauseId, String expectedText) {
    JsonNode cause =
        runAndGetCause(
            createAgentLaunch("grace=0s").setEnv("SIM_FAULT", errorCode),
            "fatal",
            "Faults.faultAndContinue",
            "trap_now",
            "linger");

    assertThat(cause.path("id").asText()).isEqualTo(expectedCauseId);
    assertThat(cause.path("text").asText()).contains(expectedText);
  }

  @Test
  void reportsThatMpsFaultMayComeFromOtherClient() {
    LaunchBuilder mpsLaunch = createAgentLaunch("grace=0s").setEnv("SIM_MPS", 1);

    assertThat(
            runAndGetCause(mpsLaunch, "fatal", "Faults.faultAndContinue", "trap_now", "linger")
                .path("text")
                .asText())
        .contains("may belong to another client");
    assertThat(
            runAndGetCause(
                    createAgentLaunch("grace=0s"),
                    "fatal",
                    "Faults.faultAndContinue",
                    "trap_now",
                    "linger")
                .path("id")
                .asText())
        .isEqualTo("kernel-fault");
  }

  @ParameterizedTest
  @CsvSource({"13000, failed-call", "12080, toolkit-mismatch"})
  void reportsToolkitMismatchOnlyForNewerMajorVersion(int driverVersion, String expectedCauseId) {
    LaunchBuilder launch =
        createAgentLaunch("")
            .setEnv("SIM_VERSION", driverVersion)
            .setEnv("LD_PRELOAD", TestEnvironment.getStagedPath("toolkit/libcudart.so.13.1.80"));

    assertThat(
            runAndGetCause(launch, "abort", "Faults.abortAfterLookup", "missing")
                .path("id")
                .asText())
        .isEqualTo(expectedCauseId);
  }
}
