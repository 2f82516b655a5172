package io.stallwatch.it;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.TestInfo;
import org.junit.jupiter.api.io.TempDir;

/** Base class for tests that start processes. All started processes are killed after each test. */
public abstract class ForkingTest {
  /** A kernel duration that exceeds the default test timeout. */
  protected static final int STALL_KERNEL_MILLIS = 25_000;

  /** The kernel duration for healthy control cases. */
  protected static final int SHORT_KERNEL_MILLIS = 100;

  protected static final String KILL_OPTIONS = "timeout=2s,kill-after=0s";

  @TempDir protected Path tempDirectory;

  private final List<ProcessRun> runs = Collections.synchronizedList(new ArrayList<>());
  private boolean usesSimulatedDriver;
  private int launchCount;

  @BeforeEach
  void selectDriver(TestInfo testInfo) {
    usesSimulatedDriver = !TestEnvironment.HAS_GPU || testInfo.getTags().contains("simulated");
  }

  @AfterEach
  void terminateProcesses() {
    runs.forEach(ProcessRun::close);
  }

  protected final synchronized LaunchBuilder createLaunch() {
    return new LaunchBuilder(
        tempDirectory.resolve("run-" + ++launchCount), usesSimulatedDriver, runs::add);
  }

  protected final LaunchBuilder createAgentLaunch(String options) {
    return createLaunch().addAgent(options);
  }

  /** Returns a launch whose record directory is shared within the test, as on a single node. */
  protected final LaunchBuilder createNodeLaunch() {
    return createLaunch().setEnv("STALLWATCH_DIR", tempDirectory.resolve("node"));
  }
}
