package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A job that waits for work or computes on the host causes no message, file or incident. */
@Simulated
class IdleWorkerIT extends ForkingTest {
  private static final String OPTIONS = "timeout=500ms,timeout.setup=20s,kill-idle-after=0s";
  private static final Duration HOST_HANG_TIMEOUT = Duration.ofMillis(5 * 500);

  private static void assertNoIncidents(int timeoutCount, List<ProcessRun> runs) {
    List<Long> deadlinesNanos = new ArrayList<>();
    for (ProcessRun run : runs) {
      run.waitUntil(
          "the job's GPU work", Duration.ofMinutes(2), () -> run.getStdout().contains("ready"));
      deadlinesNanos.add(
          run.readSummary().heartbeatNanos() + timeoutCount * HOST_HANG_TIMEOUT.toNanos());
    }
    for (int i = 0; i < runs.size(); i++) {
      ProcessRun run = runs.get(i);
      long deadlineNanos = deadlinesNanos.get(i);
      run.waitUntil(
          "the watchdog heartbeat",
          Duration.ofMinutes(2),
          () -> !run.isAlive() || run.readSummary().heartbeatNanos() >= deadlineNanos);
      assertThat(run.isAlive()).as("still running: %s", run).isTrue();
      assertThat(run.readSummary().incidents()).as("%s", run).isEmpty();
      assertThat(run.listFiles(".json")).isEmpty();
      assertThat(
              (run.getStdout() + run.getStderr())
                  .lines()
                  .filter(line -> line.contains("stallwatch:")))
          .allMatch(line -> line.contains("stallwatch: monitoring"));
    }
  }

  private ProcessRun startJob(String job) {
    String[] tokens = job.split(" ", 2);
    Object script = TestEnvironment.getStagedPath("python/hangs.py");
    return switch (tokens[0]) {
      case "c" ->
          createLaunch()
              .startMonitored(OPTIONS, TestEnvironment.getStagedPath("native/hangs"), tokens[1]);
      case "python" ->
          createLaunch()
              .startMonitored(
                  OPTIONS, TestEnvironment.findProgram("python3"), "-i", script, tokens[1]);
      default -> createAgentLaunch(OPTIONS).startJob("IdleJobs." + tokens[1]);
    };
  }

  private void assertIdleJobsHaveNoIncidents(String... jobs) {
    assertNoIncidents(10, List.of(jobs).stream().map(this::startJob).toList());
  }

  @Test
  void ignoresServersWithoutRequests() {
    assertIdleJobsHaveNoIncidents(
        "c serves",
        "python serves",
        "python serves-asyncio",
        "java waitForConnection",
        "java runHttpServer");
  }

  @Test
  void ignoresReplsAndIdlePools() {
    assertIdleJobsHaveNoIncidents(
        "c reads-stdin",
        "c idle-worker",
        "python prompt",
        "python pool",
        "java idleWithThreadPool");
  }

  @Test
  void ignoresIdleJshell() {
    ProcessRun run =
        createLaunch()
            .setEnv(
                "SNIPPET", "io.stallwatch.jobs.Main.main(new String[] {\"IdleJobs.runOneKernel\"})")
            .addShellWrapper("exec \"$@\" < <(echo \"$SNIPPET\"; cat)")
            .startCommand(
                Jdk.JDK_17.getHome().resolve("bin/jshell"),
                "-J-XX:TieredStopAtLevel=1",
                "-J-Djava.util.prefs.userRoot=.",
                "-R-javaagent:" + TestEnvironment.AGENT_JAR + "=" + OPTIONS,
                "--class-path",
                TestEnvironment.STAGE_DIRECTORY + "/jobs/*");

    assertNoIncidents(10, List.of(run));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "c computes",
        "c computes-and-yields",
        "c child-computes",
        "python computes",
        "java computeOnCpu"
      })
  void ignoresHostComputation(String job) {
    assertNoIncidents(3, List.of(startJob(job)));
  }
}
