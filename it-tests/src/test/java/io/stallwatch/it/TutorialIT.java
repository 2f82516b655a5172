package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;

/** The example program behaves as docs/tutorial.md describes. */
class TutorialIT extends ForkingTest {
  private static final Path PROGRAM =
      TestEnvironment.INSTALL_DIRECTORY.resolve("examples/tutorial/delay.py");
  private static final String OPTIONS = "timeout=2s,kill-after=0s";

  @Test
  void reportsStalledKernelAndTerminatesJob() {
    ProcessRun run =
        createLaunch()
            .startMonitored(OPTIONS, TestEnvironment.findProgram("python3"), PROGRAM)
            .assertExitCode(81);

    JsonNode report = run.readReport("stall");
    assertThat(report.at("/cause/id").asText()).isEqualTo("kernel-running");
    assertThat(report.at("/suspects/0/kernel").asText()).isEqualTo("spin_delay");
  }

  @Test
  void letsFixedProgramFinish() {
    String fixedSource = ProcessRun.readFile(PROGRAM).replace("1_000_000", "1_000");

    ProcessRun run =
        createLaunch()
            .startMonitored(OPTIONS, TestEnvironment.findProgram("python3"), "-c", fixedSource);

    assertThat(run.assertHealthy().getStdout()).isEqualTo("done\n");
  }
}
