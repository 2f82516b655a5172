package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static io.stallwatch.it.SourceLocations.findLocation;
import static io.stallwatch.it.SourceLocations.findThread;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Reports have stacks with source lines for every kind of job, and stack capture interrupts no
 * system call.
 */
@Simulated
class StackCaptureIT extends ForkingTest {
  private static final String TOOL_DIRECTORY = "install/lib/tools/bin";

  @ParameterizedTest
  @CsvSource({"cpp, fields::Solver<long>::relax(long)", "f90, relax"})
  void reportsSourceLinesOfCompiledLanguages(String language, String function) {
    Object program = TestEnvironment.getStagedPath("hangs/solver-" + language);
    ProcessRun run =
        createLaunch()
            .startMonitored(KILL_OPTIONS, program, STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    String line = function + " " + findLocation("solver." + language, "relax");
    assertThatReport(run, "stall").hasApplicationFrame(line);
    assertThat(run.readReport("stall").at("/threads/0/line").asText()).endsWith(line);
    createLaunch().startMonitored(KILL_OPTIONS, program, SHORT_KERNEL_MILLIS).assertHealthy();
  }

  @Test
  void mergesPythonAndNativeFrames() {
    ProcessRun run =
        createLaunch()
            .startMonitored(
                KILL_OPTIONS,
                TestEnvironment.findProgram("python3"),
                TestEnvironment.getStagedPath("python/hangs.py"),
                "stall")
            .assertExitCode(81);

    assertThatReport(run, "stall").hasApplicationFrame("work " + findLocation("hangs.py", "work"));
    assertThat(run.readReport("stall").at("/threads/0/stack").toString())
        .containsSubsequence("libcuda.so.1", "_ctypes", "work (", "stall (")
        .doesNotContain("_PyEval_EvalFrame", "libstallwatch");
  }

  @ParameterizedTest
  @ValueSource(strings = {"native/blocking_calls", "hangs/blocking_calls-O0"})
  void doesNotInterruptOrRestartSystemCalls(String program) {
    ProcessRun run =
        createLaunch()
            .startMonitored("timeout=1s", TestEnvironment.getStagedPath(program), 8000)
            .assertExitCode(0);

    assertThat(run.getStdout().lines().skip(1))
        .hasSize(5)
        .allMatch(line -> line.endsWith(" whole"));
    JsonNode report = run.readReport("stall");
    assertThat(findThread(report, "epoll").path("stack").toString())
        .containsSubsequence("epoll_wait", findLocation("blocking_calls.c", "epoll"), "libc.so");
    for (String name : List.of("sigtimedwait", "recv", "write")) {
      assertThat(findThread(report, name).path("line").asText())
          .startsWith("block_in_" + name + " (");
    }
  }

  @Test
  void confirmsThatPtraceAttachInterruptsSystemCalls() {
    ProcessRun run =
        createLaunch()
            .startCommand(TestEnvironment.getStagedPath("native/blocking_calls"), 3000)
            .awaitStdout("ready");
    run.waitUntil(
        "the job to exit",
        () -> {
          createLaunch()
              .startCommand(
                  TestEnvironment.getStagedPath(TOOL_DIRECTORY + "/eu-stack"),
                  "-q",
                  "-p",
                  run.getPid())
              .awaitExitCode();
          return !run.isAlive();
        });

    assertThat(run.getStdout()).contains("epoll failed", "write failed");
  }

  @Test
  void preservesStoppedOrRunningState() {
    ProcessRun run =
        createNodeLaunch()
            .startMonitored("", TestEnvironment.getStagedPath("native/hangs"), "computes")
            .awaitStdout("ready");
    Object statusPath = "/proc/" + run.getPid() + "/status";

    assertThat(
            createNodeLaunch()
                .startStallwatch("report", run.getPid())
                .assertExitCode(0)
                .getStdout())
        .contains("compute_forever (hangs.c:");
    assertThat(createLaunch().startCommand("cat", statusPath).assertExitCode(0).getStdout())
        .contains("State:\tR", "TracerPid:\t0");
    run.sendSignal("STOP");
    assertThat(
            createNodeLaunch()
                .startStallwatch("report", run.getPid())
                .assertExitCode(0)
                .getStdout())
        .contains("compute_forever (hangs.c:");
    assertThat(createLaunch().startCommand("cat", statusPath).assertExitCode(0).getStdout())
        .contains("State:\tT");
  }

  @Test
  void usesToolsOnPathOrReportsMissingTools() throws IOException {
    String options = "timeout=600ms,kill-idle-after=0s";
    Object emptyDirectory = Files.createDirectory(tempDirectory.resolve("bare"));
    ProcessRun runWithTools =
        createAgentLaunch(options)
            .addWrapper("env", "PATH=" + TestEnvironment.getStagedPath(TOOL_DIRECTORY))
            .startJob("Hangs.hangInNativeLibrary", 0);
    ProcessRun runWithoutTools =
        createAgentLaunch(options)
            .addWrapper("env", "PATH=" + emptyDirectory)
            .startJob("Hangs.hangInNativeLibrary", 0);

    assertThatReport(runWithTools.assertExitCode(81), "idle")
        .hasApplicationFrame(findLocation("libhangs.c", "licence"));
    JsonNode report = runWithoutTools.assertExitCode(81).readReport("idle");
    assertThat(report.path("missing").toString()).contains("native stacks: eu-stack is neither");
    assertThat(report.at("/threads/0/os/system_call").asText()).contains("nanosleep");
    assertThat(report.at("/threads/0/line").asText()).contains("Hangs.hangInNativeLibrary");
  }

  @Test
  void reportsThreadStatesAndReasonIfPtraceIsDenied() {
    LaunchBuilder launch = createLaunch();
    if (Namespaces.IS_ROOT) {
      launch.addWrapper(TestEnvironment.findProgram("setpriv"), "--bounding-set=-sys_ptrace");
    }
    ProcessRun run =
        launch
            .startMonitored(
                "idle-timeout=1s", TestEnvironment.getStagedPath("native/hangs"), "undumpable")
            .awaitStderr("full report in");

    JsonNode report =
        assertThatReport(run, "idle")
            .hasMemberContaining("/threads/0/os/state", "sleeping")
            .getJson();
    assertThat(report.at("/threads/0/stack")).isEmpty();
    assertThat(report.path("missing").toString()).contains("attaching is forbidden");
    // The publisher passes the reasons to the stderr formatter separately from the report.
    assertThat(run.getStderr()).contains("attaching is forbidden");
  }

  @Test
  void capturesManyStacksAndGroupsDuplicatesInText() {
    ProcessRun run =
        createLaunch()
            .startMonitored(
                KILL_OPTIONS,
                TestEnvironment.getStagedPath("native/many_threads"),
                500,
                STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.readReport("stall").path("threads"))
        .filteredOn(
            thread -> thread.path("line").asText().startsWith("sleep_at_depth (many_threads.c:"))
        .hasSize(500);
    assertThat(ProcessRun.readFile(run.listFiles(".txt").get(0)).lines())
        .filteredOn(line -> line.contains("the same stack as"))
        .hasSize(450);
  }
}
