package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.api.parallel.Isolated;

/**
 * A short soak test; scripts/soak runs the long version. The test saturates the CPUs, so it runs in
 * isolation.
 */
@Simulated
@Isolated
class SoakIT {
  @Test
  void terminatesFaultyJobsByDeadlineAndPreservesHealthyJobs(@TempDir Path directory)
      throws Exception {
    assertThat(SoakTestRunner.runTrials(30, 1, directory)).isEmpty();
  }
}
