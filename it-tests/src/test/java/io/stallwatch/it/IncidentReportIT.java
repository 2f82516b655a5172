package io.stallwatch.it;

import static io.stallwatch.it.ReportAssert.assertThatReport;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Tests the content and delivery of incident reports. */
class IncidentReportIT extends ForkingTest {
  @OnBothJdks
  void reportsKernelsSourceLineAndEnvironmentOfStall(Jdk jdk) throws IOException {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .setJdk(jdk)
            .setEnv("SLURM_JOB_ID", 4711)
            .setEnv("SLURM_PROCID", 3)
            .setEnv("API_TOKEN", "hunter2")
            .addJvmFlags("-Dpassword=hunter2")
            .startJob("Stalls.runSolver", "solver-3", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.getLogLines("stall")).singleElement().asString().endsWith("\"solver-3\", GPU 0");
    assertThatReport(run, "stall")
        .hasThread("solver-3")
        .hasCause("kernel-running")
        .hasMemberContaining("/cause/text", "2 launches")
        .hasRunningKernel("solver::relax(long long)")
        .hasFirstLaunchDimensions(2, 32)
        .hasMember("/suspects/0/launches", 1)
        .hasMember("/suspects/0/stream", 0)
        .hasLaunchSite("io.stallwatch.jobs.Gpu.launchKernel(Gpu.java:")
        .hasStackFrames("jcuda.driver.JCudaDriver.cuCtxSynchronize(JCudaDriver.java:");
    assertThat(run.getStderr().lines()).hasSizeLessThan(22);

    JsonNode report = run.readReport("stall");
    assertThat(report.path("suspects").findValuesAsText("symbol"))
        .containsExactly("_ZN6solver5relaxEx", "finish");
    assertThat(report.at("/threads/0/waiting/library").asText()).contains("libJCudaDriver");
    assertThat(report.at("/threads/1/blocked_on").asText()).isEqualTo("\"solver-3\" to exit");
    assertThat(report.at("/threads/0/waiting/os_state").asText()).matches("running|sleeping.*");
    assertThat(report.at("/threads/0/recent_calls").findValuesAsText("call"))
        .containsExactly("cuLaunchKernel", "cuLaunchKernel", "cuLaunchKernel");
    assertThat(report.at("/cuda/gpus/0/uuid").asText()).matches("GPU-[0-9a-f-]{36}");
    assertThat(report.at("/cuda/libraries").toString()).contains("libcuda.so");
    assertThat(report.path("job").toString()).contains("\"id\":\"4711\"", "\"rank\":\"3\"");
    assertThat(report.path("missing")).isEmpty();

    for (Path file :
        List.of(
            run.listFiles(".json").get(0),
            run.listFiles(".txt").get(0),
            run.listFiles(".rec").get(0))) {
      assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(file)))
          .isEqualTo("rw-------");
      assertThat(ProcessRun.readFile(file).contains("hunter2"))
          .as("%s contains the secret", file)
          .isFalse();
    }
    assertThat(run.listFiles(".txt").get(0).getFileName().toString())
        .matches("stallwatch-.+-" + run.getPid() + "-1.txt");
  }

  @Test
  void omitsCompletedLaunchesAndListsLaterWaiters() {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .startJob("Stalls.waitAfterManyLaunches", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.getLogLines("stall")).singleElement().asString().contains("\"first\"");
    JsonNode report =
        assertThatReport(run, "stall").hasThread("first").hasLaunchDimensions("spin").getJson();
    assertThat(report.path("suspects"))
        .anySatisfy(
            suspect -> {
              assertThat(suspect.path("stream").asInt(-1)).isZero();
              assertThat(suspect.path("launches").asInt()).isBetween(1, 99);
              assertThat(suspect.path("candidate").asBoolean()).isTrue();
              assertThat(suspect.path("site").isTextual()).isTrue();
              assertThat(suspect.path("site_is_exact").asBoolean(true)).isFalse();
            });
    assertThat(report.path("threads"))
        .filteredOn(thread -> thread.path("role").asText().equals("queued"))
        .map(thread -> thread.path("name").asText() + " " + thread.at("/waiting/call").asText())
        .containsExactly("second cuCtxSynchronize", "third cuCtxSynchronize");
    // No golden file covers a sampled launch site or queued threads.
    assertThat(run.getStderr())
        .contains(
            "an earlier launch was at ",
            "2 threads: \"second\" in cuCtxSynchronize, \"third\" in cuCtxSynchronize");
    createAgentLaunch(KILL_OPTIONS)
        .startJob("Stalls.waitAfterManyLaunches", SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }

  @Test
  void reportsVirtualThreadNamesAndStacks() {
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .setJdk(Jdk.JDK_25)
            .startJob("Stalls.waitOnVirtualThread", STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    assertThat(run.getLogLines("stall")).singleElement().asString().contains("\"request-42\"");
    JsonNode report = assertThatReport(run, "stall").hasThread("request-42").getJson();
    assertThat(report.at("/threads/0/virtual").asBoolean()).isTrue();
    assertThat(report.at("/threads/0/stack").toString())
        .contains("cuCtxSynchronize", "Stalls.lambda$waitOnVirtualThread");
    assertThat(report.path("threads").findValuesAsText("name")).contains("parked-7");
  }

  @Simulated
  @Test
  void escapesControlCharactersInNames() {
    String name = "spin\033[2J\nstallwatch: fatal: \"$(id)\" <b>ü\u009b";
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS)
            .startJob("Stalls.waitForNamedKernel", name, STALL_KERNEL_MILLIS)
            .assertExitCode(81);

    for (String text :
        List.of(run.getStderr(), ProcessRun.readFile(run.listFiles(".txt").get(0)))) {
      assertThat(text)
          .contains("spin\\x1b[2J\\x0astallwatch: fatal: \"$(id)\" <b>ü\\x9b")
          .doesNotContain("\033", "\u009b", "\nstallwatch: fatal");
    }
    assertThat(run.readReport("stall").at("/suspects/0/kernel").asText()).isEqualTo(name);
  }

  private Path createIncidentScript(String body) throws IOException {
    Path script =
        Files.writeString(tempDirectory.resolve("on incident"), "#!/bin/sh\n" + body + "\n");
    return Files.setPosixFilePermissions(script, PosixFilePermissions.fromString("rwx------"));
  }

  private static String readCopiedReportKind(ProcessRun run) {
    return ProcessRun.parseValidatedReport(ProcessRun.readFile(run.getDirectory().resolve("copy")))
        .path("kind")
        .asText();
  }

  @Simulated
  @Test
  void passesReportToOnIncidentBeforeTermination() throws IOException {
    Path script = createIncidentScript("sleep 1; echo script-output; cp \"$1\" copy");
    ProcessRun stallRun =
        createAgentLaunch(KILL_OPTIONS + ",report-dir=a b;$x,on-incident=" + script)
            .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS);
    ProcessRun abortRun =
        createAgentLaunch("on-incident=" + script).startJob("Faults.abortAfterLookup", "missing");

    assertThat(readCopiedReportKind(stallRun.assertExitCode(81))).isEqualTo("stall");
    assertThat(stallRun.getStdout()).isEmpty();
    assertThat(readCopiedReportKind(abortRun.assertExitCode(134))).isEqualTo("abort");
  }

  @Simulated
  @Test
  void passesEveryReportToSlowOnIncidentProgram() throws IOException {
    ProcessRun run =
        createAgentLaunch(
                "timeout.sync=200ms,on-incident="
                    + createIncidentScript("echo \"$1\" >>seen; sleep 2"))
            .startJob("Stalls.waitRepeatedly", 4, 600)
            .assertExitCode(0);

    assertThat(ProcessRun.readFile(run.getDirectory().resolve("seen")).lines().map(Path::of))
        .hasSizeGreaterThan(2)
        .containsExactlyInAnyOrderElementsOf(run.listFiles(".json"));
  }

  @Simulated
  @Test
  void excludesOnIncidentFromExitTimeout() throws IOException {
    ProcessRun run =
        createAgentLaunch("exit-timeout=1s,on-incident=" + createIncidentScript("sleep 3"))
            .startJob("Faults.faultAndContinue", "trap_now", "3")
            .assertExitCode(3);

    assertThat(run.getLogLines("exit")).isEmpty();
  }

  @Simulated
  @Test
  void killsOnIncidentProgramAfterTimeout() throws IOException {
    ProcessRun run =
        createAgentLaunch(
                KILL_OPTIONS
                    + ",on-incident="
                    + createIncidentScript("echo $$ >pid; exec sleep 600"))
            .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS);

    assertThat(run.awaitExitCode(Duration.ofSeconds(24))).isEqualTo(81);
    assertThat(run.getStderr())
        .contains("the on-incident program timed out and was terminated after 10 s");
    assertThat(
            ProcessHandle.of(
                    Long.parseLong(ProcessRun.readFile(run.getDirectory().resolve("pid")).strip()))
                .flatMap(p -> p.info().command()))
        .isEmpty();
  }

  @RealGpu
  @Test
  void identifiesStalledKernelInGpuDump() throws IOException {
    TestEnvironment.findProgram("cuda-gdb");
    ProcessRun run =
        createAgentLaunch(KILL_OPTIONS + ",gpu-dump=true")
            .startJob("Stalls.runSolver", "solver", STALL_KERNEL_MILLIS)
            .assertExitCode(81);
    String command = run.getStderr().replaceAll("(?s).*GPU dump: (cuda-gdb [^\n]*).*", "$1");

    assertThat(command).startsWith("cuda-gdb");
    assertThat(
            Files.getPosixFilePermissions(
                Path.of(command.replaceAll(".*cudacore ([^']*)'.*", "$1"))))
        .isEqualTo(PosixFilePermissions.fromString("rw-------"));
    assertThat(createLaunch().startCommand("bash", "-c", command).assertExitCode(0).getStdout())
        .contains("relax", "kernels.cu:")
        .doesNotContain("prepare", "finish");
    createAgentLaunch(KILL_OPTIONS + ",gpu-dump=true")
        .startJob("Stalls.runSolver", "solver", SHORT_KERNEL_MILLIS)
        .assertHealthy();
  }

  @Simulated
  @Test
  void terminatesWithoutDelayIfGpuDumpIsUnavailable() {
    assertThat(
            createAgentLaunch(KILL_OPTIONS + ",gpu-dump=true")
                .startJob("Bindings.runWithJcudaDriver", STALL_KERNEL_MILLIS)
                .assertExitCode(81)
                .getStderr())
        .contains("no GPU dump: the driver is not listening");
  }
}
