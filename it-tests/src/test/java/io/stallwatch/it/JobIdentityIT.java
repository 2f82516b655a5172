package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Checks which processes form one job, with the variables that schedulers and launchers set. */
@Simulated
class JobIdentityIT extends ForkingTest {
  /** Runs a GPU process that exits with code 3, with space-separated NAME=VALUE variables. */
  private void runFailingProcess(String variables) {
    LaunchBuilder launch = createNodeLaunch();
    for (String variable : variables.split(" ", -1)) {
      launch.setEnv(variable.split("=", 2)[0], variable.split("=", 2)[1]);
    }
    String script = "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0); exit(3)";
    launch
        .startMonitored("", TestEnvironment.findProgram("python3"), "-c", script)
        .assertExitCode(3);
  }

  private List<String> listReportedJobs(String id) {
    return ProcessRun.parseJson(
            createNodeLaunch()
                .startStallwatch("report", "--json", "--job=" + id)
                .assertExitCode(0)
                .getStdout())
        .findValuesAsText("job");
  }

  @Test
  void separatesTheElementsOfAnLsfArray() {
    runFailingProcess("JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=2 LSB_JOBID=99 LSB_JOBINDEX=1");
    runFailingProcess("JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=2 LSB_JOBID=99 LSB_JOBINDEX=2");

    assertThat(listReportedJobs("99")).containsExactly("99_1", "99_2");
  }

  @Test
  void groupsRanksByTorchrunJobWithoutRunId() {
    String format =
        "TORCHELASTIC_RUN_ID=none GROUP_WORLD_SIZE=1 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500"
            + " RANK=%1$d TORCHELASTIC_ERROR_FILE=/tmp/torchelastic_x/none_%2$s/attempt_0/%1$d/error.json";
    runFailingProcess(format.formatted(0, "a"));
    runFailingProcess(format.formatted(1, "a"));
    runFailingProcess(format.formatted(0, "b"));

    assertThat(listReportedJobs("none")).containsExactly("none_a", "none_b");
  }

  /** The native core keeps the record of a nonzero exit only for a rank that has peers. */
  @ParameterizedTest
  @CsvSource({"SLURM_NTASKS, 0", "SLURM_STEP_NUM_TASKS, 1"})
  void treatsOnlyATaskOfAStepAsARank(String sizeVariable, int expectedRecordCount)
      throws IOException {
    runFailingProcess("SLURM_JOB_ID=7 SLURM_PROCID=0 " + sizeVariable + "=4");

    try (Stream<Path> files = Files.walk(tempDirectory)) {
      assertThat(files.filter(file -> file.toString().endsWith(".rec")))
          .hasSize(expectedRecordCount);
    }
  }
}
