package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Under {@code run}, the start-up line is printed once, on the stderr of the run. */
@Simulated
class StartupMessageIT extends ForkingTest {
  private static final String PIPE_REDIRECTION = "{ \"$@\" 2>&1 >&3 | cat >&2; } 3>&1";
  private static final String APPEND_REDIRECTION = "\"$@\" 2>>stderr";
  private static final String OVERWRITE_REDIRECTION = "\"$@\"";

  /** Runs a bash script in which $0 is a GPU program, with stderr set up by redirection. */
  private ProcessRun runScript(String redirection, String script) {
    return createLaunch()
        .addShellWrapper(redirection)
        .startMonitored("", "bash", "-c", script, TestEnvironment.getStagedPath("native/spin"));
  }

  @Test
  void printsOneLineForSeveralProcesses() {
    runScript(OVERWRITE_REDIRECTION, "$0 1 & $0 1 & wait; $0 1").assertHealthy();
  }

  @ParameterizedTest
  @ValueSource(strings = {PIPE_REDIRECTION, APPEND_REDIRECTION, OVERWRITE_REDIRECTION})
  void omitsLineFromCapturedStderr(String redirection) {
    ProcessRun run = runScript(redirection, "$0 1 2>&1 | cat; $0 1 2>&1 | cat; echo finished >&2");

    assertThat(run.assertHealthy().getStdout()).isEqualTo("result 0\nresult 0\n");
    assertThat(run.getStderr().lines()).hasSize(2).contains("finished");
  }

  @ParameterizedTest
  @ValueSource(strings = {PIPE_REDIRECTION, APPEND_REDIRECTION})
  void printsLineWhileCommandRuns(String redirection) {
    ProcessRun run = runScript(redirection, "$0 1 2>/dev/null; sleep 30; true");

    assertThat(run.awaitStderr("stallwatch: monitoring ").isAlive()).isTrue();
  }

  @ParameterizedTest
  @ValueSource(strings = {PIPE_REDIRECTION, OVERWRITE_REDIRECTION})
  void warnsOfLaterProcessWithoutFlightRecord(String redirection) {
    ProcessRun run = runScript(redirection, "$0 1; (ulimit -f 100; $0 1 2>/dev/null); true");

    assertThat(run.assertExitCode(0).getStderr())
        .hasLineCount(2)
        .containsOnlyOnce("no flight record in");
  }

  @Test
  void printsNothingWithoutGpuCall() {
    assertThat(runScript(OVERWRITE_REDIRECTION, "true").assertExitCode(0).getStderr()).isEmpty();
  }
}
