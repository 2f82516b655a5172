package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;

/** JDK 25 loads the classes of an AOT cache before any agent starts. */
class AotCacheIT extends ForkingTest {
  private static final String OPTIONS = KILL_OPTIONS + ",probes=jcuda";

  /** The JVM rejects a cache unless its modules match, and -javaagent adds java.instrument. */
  private LaunchBuilder createAotLaunch(String... flags) {
    return createLaunch()
        .setJdk(Jdk.JDK_25)
        .addJvmFlags("--add-modules=java.instrument")
        .addJvmFlags(flags);
  }

  private static ProcessRun startUnderRun(LaunchBuilder launch, int kernelMillis) {
    return launch.startMonitored(
        OPTIONS, launch.buildJobCommand("Bindings.runWithJcudaDriver", kernelMillis).toArray());
  }

  /** One test covers both ways of attaching, because creating the cache takes seconds. */
  @Test
  void instrumentsJCudaClassesFromCache() {
    Path cache = tempDirectory.resolve("job.aot");
    ProcessRun trainingRun =
        createAotLaunch("-XX:AOTCacheOutput=" + cache).startJob("Bindings.runWithJcudaDriver", 1);
    assertThat(trainingRun.awaitExitCode(Duration.ofMinutes(2))).as("%s", trainingRun).isZero();
    String[] flags = {"-XX:AOTMode=on", "-XX:AOTCache=" + cache};

    ProcessRun agentRun =
        createAotLaunch(flags)
            .addAgent(OPTIONS)
            .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS);
    ProcessRun monitoredRun = startUnderRun(createAotLaunch(flags), STALL_KERNEL_MILLIS);

    for (ProcessRun run : List.of(agentRun, monitoredRun)) {
      assertThatReport(run.assertExitCode(81), "stall")
          .hasLaunchSite("io.stallwatch.jobs.Gpu.launchKernel");
    }
    startUnderRun(createAotLaunch(flags), SHORT_KERNEL_MILLIS).assertHealthy();
  }
}
