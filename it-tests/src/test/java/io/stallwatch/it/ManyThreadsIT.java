package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Isolated;

/** Stack collection has a deadline, so this test runs in isolation. */
@Simulated
@Isolated
class ManyThreadsIT extends ForkingTest {
  @Test
  void reportsStacksOfTwoThousandThreads() {
    ProcessRun run =
        createAgentLaunch("timeout=4s,kill-after=0s")
            .startJob("Stalls.waitWithLiveThreads", 2000, 1000, STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.readReport("stall").path("threads"))
        .filteredOn(
            thread ->
                thread.path("name").asText().startsWith("live-") && !thread.path("stack").isEmpty())
        .hasSize(2000);
    assertThat(run.getStderr().lines()).hasSizeLessThan(22);
  }
}
