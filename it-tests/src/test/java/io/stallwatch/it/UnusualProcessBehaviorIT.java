package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.Layout.State;
import io.stallwatch.record.ProcessSummary.Incident;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Healthy jobs with unusual process behavior run as they do without Stallwatch. */
@Simulated
class UnusualProcessBehaviorIT extends ForkingTest {
  private static final String DETECTION_OPTIONS = "timeout=500ms";

  private static ProcessRun startScenario(
      LaunchBuilder launch, String options, String scenario, Object argument) {
    return launch.startMonitored(
        options, TestEnvironment.getStagedPath("native/process_edge_cases"), scenario, argument);
  }

  private static ProcessRun releaseJob(ProcessRun run) {
    ProcessRun.callUnchecked(() -> Files.createFile(run.getDirectory().resolve("go")));
    return run;
  }

  @ParameterizedTest
  @ValueSource(strings = {"ordinary", "subreaper"})
  void doesNotStartHelperOrOnIncidentAsChildOfJob(String parentMode) {
    ProcessRun run =
        startScenario(
            createLaunch(),
            DETECTION_OPTIONS + ",on-incident=echo",
            "expect_no_children",
            parentMode);
    run.waitUntil("on-incident", () -> !run.isAlive() || run.getStderr().contains(".json\n"));

    assertThat(releaseJob(run).assertExitCode(0).readReport("stall").path("call").asText())
        .isEqualTo("cuCtxSynchronize");
  }

  @Test
  void addsNoDescendantProcessToJob() throws IOException {
    Path program =
        Files.writeString(
            tempDirectory.resolve("hook"),
            "#!/bin/sh\ntouch running; while [ ! -e go ]; do sleep 0.1; done\n");
    assertThat(program.toFile().setExecutable(true)).isTrue();
    ProcessRun run =
        startScenario(
            createLaunch(), DETECTION_OPTIONS + ",on-incident=" + program, "stall_and_exit", "");
    run.waitUntil("on-incident", () -> Files.exists(run.getDirectory().resolve("running")));

    assertThat(ProcessHandle.of(run.getPid()).orElseThrow().descendants()).isEmpty();
    releaseJob(run).assertExitCode(0);
  }

  @ParameterizedTest
  @ValueSource(strings = {"works", "sleeps", "returns"})
  void continuesJobThatCatchesAbort(String nextAction) {
    ProcessRun run =
        startScenario(createLaunch(), "exit-timeout=2s", "catch_abort", nextAction)
            .awaitStderr("recovered: the job handled");

    assertThat(run.assertAliveAfter(Duration.ofSeconds(3)).readSummary().state())
        .isEqualTo(State.RUNNING);
    assertThat(releaseJob(run).assertExitCode(0).getStdout()).isEqualTo("done\n");
  }

  @ParameterizedTest
  @ValueSource(strings = {"_exit", "exec", "SIGTERM"})
  void deletesRecordsOfForkedWorkers(String exitMode) {
    ProcessRun run = startScenario(createLaunch(), "", "fork_workers", exitMode).assertExitCode(0);

    assertThat(run.getStderr()).contains("stallwatch: monitoring");
    assertThat(run.listFiles(".rec")).isEmpty();
  }

  @Test
  void doesNotWriteToFileThatReusesStderrDescriptor() {
    ProcessRun run =
        startScenario(createLaunch(), DETECTION_OPTIONS, "close_stderr", "").assertExitCode(0);

    assertThat(run.getDirectory().resolve("result")).hasContent("42");
    assertThat(run.readReport("stall").path("call").asText()).isEqualTo("cuCtxSynchronize");
  }

  @Test
  void writesReportToRedirectedStderr() {
    ProcessRun run =
        startScenario(createLaunch(), DETECTION_OPTIONS, "redirect_stderr", "").assertExitCode(0);

    assertThat(ProcessRun.readFile(run.getDirectory().resolve("job.log")))
        .contains("stallwatch: stall: ");
  }

  @ParameterizedTest
  @ValueSource(strings = {"exit_main_thread", "cancel_first_caller", "fork_without_handlers"})
  void preservesThreadAndChildExitBehavior(String scenario) {
    assertThat(startScenario(createLaunch(), "", scenario, "").assertHealthy().getStdout())
        .isEqualTo("done\n");
  }

  @OnBothJdks
  void allowsWorkAfterJvmIsDestroyed(Jdk jdk) {
    ProcessRun run =
        createLaunch()
            .setEnv(
                "JVM_OPTION",
                "-javaagent:" + TestEnvironment.AGENT_JAR + "=exit-timeout=1s,kill-after=0s")
            .startCommand(
                TestEnvironment.getStagedPath("native/process_edge_cases"),
                "destroy_jvm",
                jdk.getHome().resolve("lib/server/libjvm.so"))
            .awaitStdout("destroyed")
            .assertAliveAfter(Duration.ofSeconds(3));

    assertThat(releaseJob(run).assertExitCode(0).getLogLines("exit")).isEmpty();
  }

  @Test
  void treatsCudaCheckpointLockAsSuspension() throws IOException {
    Path lock = tempDirectory.resolve("lock");
    ProcessRun run =
        startScenario(
                createLaunch().setEnv("SIM_LOCK", lock),
                "timeout=2s,timeout.setup=2s,kill-after=0s",
                "run_step_loop",
                "")
            .awaitStdout("step");
    Files.createFile(lock);

    run.waitUntil("the suspended state", () -> run.readSummary().state() == State.SUSPENDED)
        .assertAliveAfter(Duration.ofSeconds(3));
    Files.delete(lock);
    releaseJob(run).assertHealthy();
  }

  @Test
  void closesStallThatRecoversJustBeforeExit() {
    ProcessRun run =
        startScenario(createLaunch(), DETECTION_OPTIONS, "stall_and_exit", "").assertExitCode(0);

    assertThat(run.getLogLines("recovered"))
        .singleElement()
        .asString()
        .endsWith("on thread \"solver\"");
    assertThat(run.readSummary().incidents()).singleElement().matches(Incident::isClosed);
  }

  @OnBothJdks
  void logsThreadOfJvmStallThatRecoversJustBeforeExit(Jdk jdk) {
    ProcessRun run =
        createAgentLaunch(DETECTION_OPTIONS)
            .setJdk(jdk)
            .startJob("Bindings.runWithJcudaDriver", 3000)
            .assertExitCode(0);

    assertThat(run.getLogLines("recovered"))
        .singleElement()
        .asString()
        .endsWith("on thread \"main\"");
  }

  @Test
  void detectsEveryStallDuringOpenDeadlock() {
    ProcessRun run =
        createAgentLaunch("timeout=50ms")
            .startJob("Faults.stallDuringDeadlock", 25)
            .awaitStderr("stallwatch: deadlock: ");

    assertThat(releaseJob(run).awaitExitCode(Duration.ofMinutes(1))).isZero();
    assertThat(run.readSummary().counters().incidentCounts().get(Kind.STALL))
        .isGreaterThanOrEqualTo(25);
    assertThat(run.readSummary().incidents())
        .filteredOn(incident -> !incident.isClosed())
        .extracting(Incident::kind)
        .containsExactly(Kind.DEADLOCK);
  }

  @Test
  void writesReportFromDeletedRecord() throws IOException {
    ProcessRun run =
        startScenario(createLaunch(), DETECTION_OPTIONS, "stall_after_file_exists", "go")
            .awaitStdout("ready");
    Files.delete(run.listFiles(".rec").get(0));

    assertThat(releaseJob(run).assertExitCode(0).readReport("stall").path("call").asText())
        .isEqualTo("cuCtxSynchronize");
  }

  @Test
  void writesReportAfterWorkingDirectoryIsDeleted() {
    LaunchBuilder launch =
        createLaunch().setEnv("STALLWATCH_REPORT_DIR", tempDirectory.resolve("run-1/reports"));
    String script =
        "mkdir gone; cd gone; \"$0\" stall_after_file_exists ../go & rmdir ../gone; touch ../go; wait $!";
    ProcessRun run =
        launch
            .startMonitored(
                DETECTION_OPTIONS,
                "sh",
                "-c",
                script,
                TestEnvironment.getStagedPath("native/process_edge_cases"))
            .assertExitCode(0);

    assertThat(run.readReport("stall").path("call").asText()).isEqualTo("cuCtxSynchronize");
  }
}
