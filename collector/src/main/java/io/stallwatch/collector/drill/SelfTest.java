package io.stallwatch.collector.drill;

import io.stallwatch.collector.launcher.Launcher;
import io.stallwatch.collector.page.StatusTable;
import io.stallwatch.text.Text;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/**
 * Runs each self-test scenario under the agent, and checks the detected incident and the exit code.
 */
public final class SelfTest {
  private static final String AGENT_OPTIONS =
      "timeout.sync=2s,kill-after=0s,exit-timeout=2s,grace=0s";
  private static final int SCENARIO_TIMEOUT_SECONDS = 60;

  /**
   * One self-test case.
   *
   * @param expectedIncidentKind empty if no incident is expected
   * @param timeoutSeconds the configured timeout that must expire before the incident is raised; 0
   *     if there is none
   */
  private record Scenario(
      String name, String expectedIncidentKind, int expectedExitCode, double timeoutSeconds) {}

  private static final List<Scenario> SCENARIOS =
      List.of(
          new Scenario("healthy", "", 0, 0),
          new Scenario("stall", "stall", 81, 2),
          new Scenario("deadlock", "deadlock", 82, 0),
          new Scenario("abort", "abort", 134, 0),
          new Scenario("exit", "exit", 81, 2),
          new Scenario("fault", "fatal", 83, 0));

  private final Path agentJar;
  private final Path temporaryDirectory;
  private final List<List<String>> resultRows =
      new ArrayList<>(
          List.of(
              List.of(
                  "SCENARIO", "TIMEOUT", "DETECTED AFTER", "EXITED AFTER", "EXIT CODE", "RESULT")));
  private final List<String> failureMessages = new ArrayList<>();

  private SelfTest(Path agentJar, Path temporaryDirectory) {
    this.agentJar = agentJar;
    this.temporaryDirectory = temporaryDirectory;
  }

  /**
   * Returns true if all scenarios pass. Records and reports are written to a temporary directory,
   * so that the node's collector raises no alert.
   */
  public static boolean runScenarios(Path agentJar, boolean includesFault, PrintWriter writer)
      throws IOException, InterruptedException {
    SelfTest selfTest = new SelfTest(agentJar, Files.createTempDirectory("stallwatch-drill"));
    try {
      for (Scenario scenario : SCENARIOS) {
        if ((includesFault || !scenario.name().equals("fault"))
            && !selfTest.runScenario(scenario)
            && scenario.expectedIncidentKind().isEmpty()) {
          break; // without a working GPU, the other scenarios are meaningless
        }
      }
    } finally {
      try (Stream<Path> files = Files.walk(selfTest.temporaryDirectory)) {
        files.sorted(Comparator.reverseOrder()).map(Path::toFile).forEach(File::delete);
      }
    }
    writer.print(StatusTable.alignColumns(selfTest.resultRows));
    selfTest.failureMessages.forEach(line -> writer.println(Text.escapeControlCharacters(line)));
    writer.println(
        selfTest.failureMessages.isEmpty() ? "The self-test passed." : "The self-test FAILED.");
    return selfTest.failureMessages.isEmpty();
  }

  private boolean runScenario(Scenario scenario) throws IOException, InterruptedException {
    ProcessBuilder builder =
        Launcher.createHelperProcessBuilder(
            Launcher.buildJavaCommand(
                "-javaagent:" + agentJar + "=" + AGENT_OPTIONS + ",dir=.",
                SelfTestWorkload.class.getName(),
                scenario.name()));
    builder.environment().keySet().removeIf(name -> name.startsWith("STALLWATCH_"));
    Process process =
        builder.directory(temporaryDirectory.toFile()).redirectErrorStream(true).start();
    var unused =
        CompletableFuture.runAsync(
            process::destroyForcibly,
            CompletableFuture.delayedExecutor(SCENARIO_TIMEOUT_SECONDS, TimeUnit.SECONDS));
    List<String> outputLines = new ArrayList<>();
    long readyNanos = System.nanoTime();
    long detectionNanos = 0;
    try (BufferedReader output = process.inputReader()) {
      for (String line; (line = output.readLine()) != null; outputLines.add(line)) {
        readyNanos = line.equals(SelfTestWorkload.READY_MESSAGE) ? System.nanoTime() : readyNanos;
        detectionNanos =
            detectionNanos == 0
                    && line.startsWith("stallwatch: " + scenario.expectedIncidentKind() + ":")
                ? System.nanoTime()
                : detectionNanos;
      }
    }
    int exitCode = process.waitFor();
    boolean hasOnlyStartupOutput =
        outputLines.size() == 2
            && outputLines.stream().anyMatch(line -> line.startsWith("stallwatch: monitoring"));
    boolean passed =
        exitCode == scenario.expectedExitCode()
            && (scenario.expectedIncidentKind().isEmpty()
                ? hasOnlyStartupOutput
                : detectionNanos != 0);
    resultRows.add(
        List.of(
            scenario.name(),
            scenario.timeoutSeconds() == 0 ? "-" : Text.formatSeconds(scenario.timeoutSeconds()),
            detectionNanos == 0 ? "-" : formatMillis(detectionNanos - readyNanos),
            formatMillis(System.nanoTime() - readyNanos),
            String.valueOf(exitCode),
            passed ? "ok" : "FAILED"));
    if (!passed) {
      failureMessages.add(
          scenario.name()
              + " failed; the expected exit code is "
              + scenario.expectedExitCode()
              + ". Output:");
      outputLines.stream().limit(25).forEach(line -> failureMessages.add("  " + line));
    }
    return passed;
  }

  private static String formatMillis(long durationNanos) {
    return Math.max(0, durationNanos / 1_000_000) + " ms";
  }
}
