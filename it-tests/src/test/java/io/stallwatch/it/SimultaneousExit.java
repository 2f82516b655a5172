package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.stream.Stream;

/**
 * A scenario in which many threads terminate one process at the same time.
 *
 * @param arguments the arguments of jobs/simultaneous.c after the thread count; or "java" and the
 *     action of {@code SimultaneousExits}, which runs under the agent alone
 * @param exitCodes the exit codes that can result, depending on thread order
 */
record SimultaneousExit(String arguments, List<Integer> exitCodes) {
  static final List<SimultaneousExit> FAULTY_SCENARIOS =
      List.of(
          createScenario("fault exit0", 83),
          createScenario("fault exit1", 1),
          createScenario("fault _exit0", 83),
          createScenario("fault libc-exit0", 83),
          createScenario("fault return exit0 _exit0", 83),
          createScenario("fault abort", 134),
          createScenario("fault exit0 crash abort", 83, 134, 139),
          createScenario("none abort", 134),
          createScenario("none abort-handled", 134),
          createScenario("none crash", 139),
          createScenario("none crash-handled", 139),
          createScenario("none crash abort", 134, 139),
          createScenario("none crash late-exit1", 139),
          createScenario("java 0", 83),
          createScenario("java 1", 1),
          createScenario("java _exit0", 83),
          createScenario("java abort", 134));

  static final List<SimultaneousExit> HEALTHY_SCENARIOS =
      List.of(
          createScenario("none exit0", 0),
          createScenario("none _exit0", 0),
          createScenario("none libc-exit0", 0),
          createScenario("none return exit0 _exit0", 0));

  private static SimultaneousExit createScenario(String arguments, Integer... exitCodes) {
    return new SimultaneousExit(arguments, List.of(exitCodes));
  }

  ProcessRun startJob(LaunchBuilder launch, int threadCount) {
    String[] tokens = arguments.split(" ", -1);
    launch.addShellWrapper("ulimit -c 0; exec \"$@\"");
    if (tokens[0].equals("java")) {
      return launch
          .addAgent("")
          .startJob("SimultaneousExits.exitAfterFault", threadCount, tokens[1]);
    }
    Stream<Object> command =
        Stream.of(TestEnvironment.getStagedPath("native/simultaneous"), threadCount);
    return launch.startMonitored("", Stream.concat(command, Stream.of(tokens)).toArray());
  }

  /** Asserts the exit code, and exactly one line and one report for each kind of incident. */
  void assertOutcome(ProcessRun run) {
    int exitCode = run.awaitExitCode();
    assertThat(exitCode).as("%s: %s", arguments, run).isIn(exitCodes);
    if (exitCode == 0) {
      run.assertHealthy();
      return;
    }
    assertIncidentCount(run, "fatal", arguments.startsWith("none") ? 0 : 1);
    assertIncidentCount(run, "abort", exitCode > 128 ? 1 : 0);
  }

  private void assertIncidentCount(ProcessRun run, String kind, int expectedCount) {
    assertThat(run.getLogLines(kind)).as("%s: %s", arguments, run).hasSize(expectedCount);
    if (expectedCount > 0) {
      run.readReport(kind);
    }
  }
}
