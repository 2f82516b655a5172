package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;

/** Tests the output of check, report and inspect for a live process that has no record in --dir. */
@Simulated
class UnmonitoredProcessIT extends ForkingTest {
  private static final String IDLE_SCRIPT = "echo ready; read -r line";

  private ProcessRun checkProcess(ProcessRun process) {
    return createNodeLaunch().startStallwatch("check", "--pid=" + process.getPid());
  }

  private ProcessRun startMonitoredJob(LaunchBuilder launch) {
    return launch
        .startMonitored("", TestEnvironment.getStagedPath("native/spin"), STALL_KERNEL_MILLIS)
        .awaitStderr("stallwatch: monitoring");
  }

  @Test
  void reportsUnmonitoredGpuProcess() throws IOException {
    Files.createDirectory(tempDirectory.resolve("node"));
    ProcessRun job =
        createLaunch()
            .startCommand(TestEnvironment.getStagedPath("native/spin"), STALL_KERNEL_MILLIS);
    job.waitUntil(
        "the libcuda mapping",
        () -> ProcessRun.readFile(Path.of("/proc/" + job.getPid() + "/maps")).contains("libcuda"));

    assertThat(checkProcess(job).assertExitCode(3).getStdout()).contains("is not monitored");
    for (String command : new String[] {"report", "inspect"}) {
      assertThat(
              createNodeLaunch()
                  .startStallwatch(command, job.getPid())
                  .assertExitCode(1)
                  .getStderr())
          .contains("is not monitored")
          .doesNotContain("not used the GPU");
    }
  }

  @Test
  void returnsUnknownForMissingDirectory() {
    ProcessRun process = createLaunch().startCommand("sh", "-c", IDLE_SCRIPT).awaitStdout("ready");

    assertThat(checkProcess(process).assertExitCode(3).getStdout()).contains("is not monitored");
  }

  @Test
  void namesActualDirectoryOfMonitoredProcess() {
    ProcessRun job = startMonitoredJob(createLaunch());

    assertThat(checkProcess(job).assertExitCode(3).getStdout())
        .contains("is not monitored in", "record is in " + job.getDirectory().resolve("records"));
  }

  @Test
  void passesMonitoredProcessBeforeFirstGpuCall() {
    ProcessRun process =
        createNodeLaunch().startMonitored("", "sh", "-c", IDLE_SCRIPT).awaitStdout("ready");

    assertThat(checkProcess(process).assertExitCode(0).getStdout())
        .contains("no monitored GPU call yet");
  }

  @Test
  void passesMonitoredProcessWhoseRecordWasDeleted() throws IOException {
    ProcessRun job = startMonitoredJob(createLaunch());
    Files.delete(job.listFiles(".rec").get(0));

    ProcessRun check =
        createLaunch()
            .startStallwatch(
                "check", "--dir=" + job.getDirectory().resolve("records"), "--pid=" + job.getPid());
    assertThat(check.assertExitCode(0).getStdout())
        .contains("is monitored, but has no flight record");
  }
}
