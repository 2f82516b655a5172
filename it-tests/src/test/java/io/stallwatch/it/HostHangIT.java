package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static io.stallwatch.it.SourceLocations.findLocation;
import static io.stallwatch.it.SourceLocations.findThread;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Hangs outside driver calls are detected and diagnosed, with no option other than a short timeout.
 */
@Simulated
class HostHangIT extends ForkingTest {
  private static final String SHORT_TIMEOUT_OPTION = "timeout=600ms";

  private ProcessRun startNativeJob(Object... arguments) {
    return createLaunch()
        .startMonitored(
            SHORT_TIMEOUT_OPTION,
            appendArguments(List.of(TestEnvironment.getStagedPath("native/hangs")), arguments));
  }

  private ProcessRun startPythonJob(Object... arguments) {
    return createLaunch()
        .startMonitored(
            SHORT_TIMEOUT_OPTION,
            appendArguments(
                List.of(
                    TestEnvironment.findProgram("python3"),
                    TestEnvironment.getStagedPath("python/hangs.py")),
                arguments));
  }

  /** Uses the installed agent, because the stack capture tools are in its directory. */
  private ProcessRun startJavaJob(Jdk jdk, String options, Object... job) {
    return createLaunch()
        .setJdk(jdk)
        .addJvmFlags(
            "-javaagent:"
                + TestEnvironment.INSTALL_DIRECTORY.resolve("lib/stallwatch-agent.jar")
                + "="
                + options)
        .startJob(job);
  }

  private ProcessRun startJavaJob(Object... job) {
    return startJavaJob(Jdk.JDK_17, SHORT_TIMEOUT_OPTION, job);
  }

  private static Object[] appendArguments(List<Object> command, Object[] arguments) {
    return Stream.concat(command.stream(), Stream.of(arguments)).toArray();
  }

  /**
   * Waits for the report of {@code kind}, and asserts that it has {@code expectedCauseId}, that
   * stderr has fewer than 23 lines, and that the job is still alive.
   */
  private static ReportAssert awaitIncidentReport(
      ProcessRun run, String kind, String expectedCauseId) {
    run.awaitStderr("stallwatch: " + kind + ":").awaitStderr("full report in");
    run.waitUntil(
        "the incident report",
        () -> run.listFiles(".json").size() >= run.readSummary().incidents().size());
    ReportAssert report = assertThatReport(run, kind).hasCause(expectedCauseId);
    assertThat(run.getStderr().lines()).as("%s", run).hasSizeLessThan(23);
    assertThat(run.isAlive()).as("%s", run).isTrue();
    return report;
  }

  @OnBothJdks
  void detectsClassInitializationCycle(Jdk jdk) {
    JsonNode report =
        awaitIncidentReport(
                startJavaJob(jdk, SHORT_TIMEOUT_OPTION, "Hangs.deadlockInClassInit", 0),
                "deadlock",
                "deadlock")
            .getJson();

    assertThat(report.path("deadlock").toString())
        .contains(
            "class io.stallwatch.jobs.Hangs$FirstCyclicClass",
            "class io.stallwatch.jobs.Hangs$SecondCyclicClass");
    assertThat(report.at("/cause/advice").asText()).contains("static initializers");
    startJavaJob(jdk, SHORT_TIMEOUT_OPTION, "Hangs.deadlockInClassInit", 1).assertHealthy();
  }

  @OnBothJdks
  void detectsSubclassInitializationCycle(Jdk jdk) {
    JsonNode report =
        awaitIncidentReport(
                startJavaJob(jdk, SHORT_TIMEOUT_OPTION, "Hangs.deadlockInSubclassInit", 0),
                "deadlock",
                "deadlock")
            .getJson();

    assertThat(report.path("deadlock").toString()).contains("Hangs$Base", "Hangs$Derived");
    startJavaJob(jdk, SHORT_TIMEOUT_OPTION, "Hangs.deadlockInSubclassInit", 1).assertHealthy();
  }

  @OnBothJdks
  void detectsSemaphoreStarvationDuringJoin(Jdk jdk) {
    ProcessRun run = startJavaJob(jdk, SHORT_TIMEOUT_OPTION, "Hangs.blockOnSemaphore", 0);

    awaitIncidentReport(run, "idle", "starved")
        .hasThreadMember("writer", "doing", "permit of java.util.concurrent.Semaphore")
        .hasThreadMember("task", "blocked_on", "^\"writer\" to exit")
        .hasApplicationFrame("io.stallwatch.jobs.Hangs.lambda$blockOnSemaphore");
    assertThat(run.getStderr()).doesNotContain("deadlock");
    startJavaJob(jdk, SHORT_TIMEOUT_OPTION, "Hangs.blockOnSemaphore", 1).assertHealthy();
  }

  @Test
  void detectsThreadPoolStarvation() {
    ProcessRun run = startJavaJob("Hangs.exhaustThreadPool", 0);
    ReportAssert report =
        awaitIncidentReport(run, "idle", "starved")
            .hasThreadMember("pool-1-thread-1", "doing", "result");

    JsonNode workerStack = findThread(report.getJson(), "pool-1-thread-1").path("stack");
    assertThat(workerStack).isNotEmpty();
    assertThat(report.findRelevantThreads())
        .filteredOn(thread -> thread.path("stack").equals(workerStack))
        .hasSize(4);
    startJavaJob("Hangs.exhaustThreadPool", 1).assertHealthy();
  }

  @Test
  void detectsStarvationOfThreadWithoutGpuCalls() {
    ProcessRun run = startJavaJob("Hangs.waitForLeakedPermit", 0);

    awaitIncidentReport(run, "idle", "starved")
        .hasThreadMember("pool-1-thread-2", "doing", "permit");
    startJavaJob("Hangs.waitForLeakedPermit", 1).assertHealthy();
  }

  @Test
  void reportsJoinCycleAsDeadlockOnlyIfUninterruptible() {
    ProcessRun runWithoutTimer = startJavaJob("Hangs.joinHoldingMonitor", 0, 0);
    ProcessRun runWithTimer = startJavaJob("Hangs.joinHoldingMonitor", 1, 0);

    assertThat(
            awaitIncidentReport(runWithoutTimer, "deadlock", "deadlock").getJson().path("deadlock"))
        .hasSize(2);
    awaitIncidentReport(runWithTimer, "idle", "wait-cycle")
        .hasThreadMember("main", "blocked_on", "^\"writer\" to exit")
        .hasThreadMember("writer", "blocked_on", "held by \"main\"")
        .hasMemberContaining("/cause/text", "\"main\"", "\"writer\"");
    startJavaJob("Hangs.joinHoldingMonitor", 0, 1).assertHealthy();
  }

  @Test
  void detectsReadFromUnresponsivePeer() {
    ProcessRun javaRun = startJavaJob("Hangs.readFromUnresponsivePeer", 0);
    ProcessRun nativeRun = startNativeJob("dead-peer");

    awaitIncidentReport(javaRun, "idle", "silent-peer")
        .hasThreadMember("main", "doing", "from pipe:\\[")
        .hasApplicationFrame("Hangs.readFromUnresponsivePeer(Hangs.java:");
    awaitIncidentReport(nativeRun, "idle", "silent-peer")
        .hasThreadMember("hangs", "doing", "from the socket to 127\\.0\\.0\\.1:")
        .hasApplicationFrame(findLocation("hangs.c", "dead-peer"));
    startJavaJob("Hangs.readFromUnresponsivePeer", 1).assertHealthy();
    startNativeJob("dead-peer", "healthy").assertHealthy();
  }

  @Test
  void detectsEndlessAllocationRetry() {
    for (ProcessRun run :
        List.of(
            startJavaJob("Hangs.retryAllocation", 0),
            startNativeJob("retry"),
            startNativeJob("retry-at-once"))) {
      assertThat(
              awaitIncidentReport(run, "idle", "retry-loop").getJson().at("/cause/text").asText())
          .containsPattern(
              "retries cuMemAlloc, which returns 2 \\(CUDA_ERROR_OUT_OF_MEMORY\\); \\d{3,} calls");
    }
    startJavaJob("Hangs.retryAllocation", 1).assertHealthy();
    startNativeJob("retry", "healthy").assertHealthy();
  }

  @ParameterizedTest
  @CsvSource({"self-deadlock, self-deadlock, 1", "two-mutexes, reverse-order, 2", "join, join, 2"})
  void detectsNativeMutexDeadlock(String job, String sourceLabel, int threadCount) {
    ProcessRun run = startNativeJob(job);

    ReportAssert report =
        awaitIncidentReport(run, "deadlock", "deadlock")
            .hasApplicationFrame(findLocation("hangs.c", sourceLabel));
    assertThat(report.getJson().path("deadlock"))
        .hasSize(threadCount)
        .anyMatch(edge -> edge.asText().contains("mutex at 0x"));
    startNativeJob(job, "healthy").assertHealthy();
  }

  @Test
  void detectsLostWakeup() {
    ProcessRun run = startNativeJob("lost-wake-up");

    awaitIncidentReport(run, "idle", "idle-host")
        .hasThreadMember("worker", "doing", "thread's signal")
        .hasApplicationFrame(findLocation("hangs.c", "lost-wake-up"));
    startNativeJob("lost-wake-up", "healthy").assertHealthy();
  }

  @Test
  void reportsInProcessIfHelperHasNoRecord() {
    ProcessRun run =
        startJavaJob(
            Jdk.JDK_17, SHORT_TIMEOUT_OPTION + ",dir=/proc/none", "Hangs.blockOnSemaphore", 0);

    assertThat(run.awaitStderr("full report in").getStderr()).contains("no flight record");
    assertThatReport(run, "idle").hasThreadMember("writer", "doing", "permit");
  }

  @Test
  void doesNotReportTimedMutexCycleAsDeadlock() {
    ProcessRun run = startNativeJob("timed-mutex");
    awaitIncidentReport(run, "idle", "blocked-lock");

    assertThat(run.getLogLines("deadlock")).isEmpty();
  }

  @Test
  void detectsCycleThroughMonitorAndNativeMutex() {
    ProcessRun run = startJavaJob("Hangs.deadlockOnMutexAndMonitor", 0);

    awaitIncidentReport(run, "deadlock", "deadlock")
        .hasThreadMember("main", "role", "deadlocked|incident")
        .hasThreadMember("main", "blocked_on", "mutex at \\S+, held by \"other\"")
        .hasThreadMember("other", "role", "deadlocked|incident")
        .hasThreadMember("other", "blocked_on", "java.lang.Object\\S+, held by \"main\"")
        .hasApplicationFrame(findLocation("libhangs.c", "lock"));
    startJavaJob("Hangs.deadlockOnMutexAndMonitor", 1).assertHealthy();
  }

  @ParameterizedTest
  @ValueSource(strings = {"skipped-barrier", "spin-on-flag"})
  void detectsBusyWaitDespiteCpuUsage(String job) {
    ProcessRun run = startNativeJob(job);

    awaitIncidentReport(run, "idle", "spin").hasApplicationFrame(findLocation("hangs.c", job));
    startNativeJob(job, "healthy").assertHealthy();
  }

  @Test
  void detectsCallbackDeadlockOnGil() {
    ProcessRun run = startPythonJob("callback-sync");
    ReportAssert report =
        awaitIncidentReport(run, "deadlock", "deadlock")
            .hasApplicationFrame(findLocation("hangs.py", "callback"));

    assertThat(report.getJson().path("deadlock").toString())
        .contains("host callback", "Python GIL");
    assertThat(run.getStderr()).doesNotContain("a kernel is still running");
    startPythonJob("callback-sync", "healthy").assertHealthy();
  }

  @Test
  void reportsCallbackBlockedOnGilDuringFreeAsStall() {
    ProcessRun run = startPythonJob("callback-free");
    ReportAssert report =
        awaitIncidentReport(run, "stall", "blocked-callback")
            .hasApplicationFrame(findLocation("hangs.py", "callback"));

    assertThat(report.findRelevantThreads())
        .anyMatch(thread -> thread.path("blocked_on").asText().contains("Python GIL"));
    startPythonJob("callback-free", "healthy").assertHealthy();
  }

  @ParameterizedTest
  @CsvSource({
    "loader, child-wait, loader, decode",
    "two-locks, blocked-lock, forwards, backwards",
    "pipeline, no-input, pipeline, produce"
  })
  void reportsWaitingAndBlockingPythonThreads(
      String job, String expectedCauseId, String waiterLabel, String blockerLabel) {
    ProcessRun run = startPythonJob(job);

    awaitIncidentReport(run, "idle", expectedCauseId)
        .hasApplicationFrame(findLocation("hangs.py", waiterLabel))
        .hasApplicationFrame(findLocation("hangs.py", blockerLabel));
    assertThat(run.getStderr()).doesNotContain("logger", "poller");
    startPythonJob(job, "healthy").assertHealthy();
  }

  @Test
  void detectsWaitForChildProcess() {
    ProcessRun nativeRun = startNativeJob("child");
    ProcessRun javaRun = startJavaJob("Hangs.waitForChildProcess", 0);

    awaitIncidentReport(nativeRun, "idle", "child-wait")
        .hasApplicationFrame(findLocation("hangs.c", "parent"))
        .hasApplicationFrame(findLocation("hangs.c", "child"));
    awaitIncidentReport(javaRun, "idle", "child-wait")
        .hasApplicationFrame("Hangs.waitForChildProcess(Hangs.java:")
        .hasThreadMember("sleep", "role", "child");
    startNativeJob("child", "healthy").assertHealthy();
  }

  @OnBothJdks
  void reportsNativeFramesOfJniCall(Jdk jdk) {
    ProcessRun run =
        startJavaJob(
                jdk, SHORT_TIMEOUT_OPTION + ",kill-idle-after=0s", "Hangs.hangInNativeLibrary", 0)
            .assertExitCode(81);

    assertThatReport(run, "idle")
        .hasStackFrames(
            findLocation("libhangs.c", "licence"),
            "Hangs.awaitLicence(Native Method)",
            "Hangs.hangInNativeLibrary(");
    startJavaJob(jdk, SHORT_TIMEOUT_OPTION + ",kill-idle-after=0s", "Hangs.hangInNativeLibrary", 1)
        .assertHealthy();
  }

  @ParameterizedTest
  @CsvSource({"crash-in-driver, libcuda.so.1, cuStreamQuery", "overflow, hangs, ''"})
  void reportsCrashOfNativeProgram(String job, String library, String call) {
    ProcessRun run = startNativeJob(job).assertExitCode(128 + 11);

    assertThat(run.getLogLines("abort")).singleElement().asString().contains("SIGSEGV", call);
    assertThat(run.readReport("abort").at("/cause/text").asText())
        .endsWith("crashed in " + library);
    assertThatReport(run, "abort").hasCause("crash");
    // No golden file covers the frames that stderr shows for a crash.
    assertThat(run.getStderr()).contains(findLocation("hangs.c", job));
    startNativeJob(job, "healthy").assertHealthy();
  }

  @OnBothJdks
  void reportsJvmCrashAfterHookFreesMemoryInUse(Jdk jdk) {
    ProcessRun run =
        startJavaJob(jdk, SHORT_TIMEOUT_OPTION, "Hangs.freeSessionInHook", 0).assertExitCode(134);

    assertThat(run.getLogLines("abort"))
        .singleElement()
        .asString()
        .contains("SIGSEGV", "libhangs.so");
    assertThatReport(run, "abort").hasCause("crash");
    assertThat(run.getStderr()).contains(findLocation("libhangs.c", "session"));
    assertThat(run.listFiles(".log")).singleElement().asString().contains("hs_err");
    startJavaJob(jdk, SHORT_TIMEOUT_OPTION, "Hangs.freeSessionInHook", 1).assertHealthy();
  }

  @Test
  void doesNotAttributeAbortToRecoveredError() {
    JsonNode report = startNativeJob("abort-later").assertExitCode(134).readReport("abort");

    assertThat(report.at("/cause/id").asText()).isEqualTo("unknown");
    startNativeJob("abort-later", "healthy").assertHealthy();
  }
}
