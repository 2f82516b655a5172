package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Runs two real NCCL ranks under torchrun, on one GPU. */
@RealGpu
class NcclIT extends ForkingTest {
  private static final Duration LONG_TIMEOUT = Duration.ofSeconds(90);
  private static final Path RANK_SCRIPT =
      TestEnvironment.STAGE_DIRECTORY.resolve("python/ranks.py");

  /**
   * The ranks use a file store for rendezvous, because PyTorch's TCP store listens on all
   * interfaces.
   */
  private ProcessRun startTorchrun(String failureMode) {
    LaunchBuilder launch =
        createLaunch().setEnv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", 1).setEnv("OMP_NUM_THREADS", 1);
    return launch.startMonitored(
        "timeout=4s,kill-after=3s,exit-timeout=2s",
        "python3",
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--local-addr=127.0.0.1",
        "--rdzv-backend=c10d",
        "--rdzv-conf=store_type=file",
        "--rdzv-id=" + failureMode,
        "--rdzv-endpoint=" + launch.getDirectory().resolve("rendezvous"),
        RANK_SCRIPT,
        failureMode,
        launch.getDirectory().resolve("store"));
  }

  private JsonNode loadJobReport(ProcessRun run, String failureMode) {
    assertThat(run.getStderr())
        .as("%s", run)
        .contains(
            "stallwatch: root cause (certain): rank 1 ", "waits for a peer", "exitcode  : 81");
    return JobReports.loadJobReport(createLaunch(), failureMode, run.getDirectory());
  }

  /** One test runs all four jobs concurrently, because PyTorch starts slowly. */
  @Test
  void identifiesRankThatHangsSkipsCollectiveOrStalls() {
    TestEnvironment.requireComponent(
        createLaunch()
                .startCommand(
                    "python3", "-c", "import importlib.util as u; exit(not u.find_spec('torch'))")
                .awaitExitCode()
            == 0,
        "PyTorch");
    ProcessRun healthyRun = startTorchrun("none");
    ProcessRun hangRun = startTorchrun("hang");
    ProcessRun skipRun = startTorchrun("skip");
    ProcessRun kernelStallRun = startTorchrun("kernel");
    assertThat(
            List.of(healthyRun, hangRun, skipRun, kernelStallRun).stream()
                .map(run -> run.awaitExitCode(LONG_TIMEOUT)))
        .as("%s\n%s", healthyRun, hangRun)
        .containsExactly(0, 1, 1, 1);

    assertThat(healthyRun.getStderr()).doesNotContain("root cause (", "stallwatch: stall");
    assertThat(healthyRun.listFiles(".json")).isEmpty();

    JsonNode hangReport = loadJobReport(hangRun, "hang");
    long lineNumber =
        ProcessRun.readFile(RANK_SCRIPT)
                .lines()
                .takeWhile(text -> !text.contains("the loader has died"))
                .count()
            + 1;
    assertThat(JobReports.formatRootCause(hangReport)).isEqualTo("certain never-arrived [1]");
    assertThat(hangReport.at("/verdict/line").asText())
        .startsWith("next_batch")
        .contains("ranks.py:" + lineNumber);

    JsonNode skipReport = loadJobReport(skipRun, "skip");
    assertThat(JobReports.formatRootCause(skipReport)).isEqualTo("certain never-arrived [1]");
    assertThat(skipReport.at("/verdict/text").asText())
        .contains("after 5 collectives", "AllReduce (collective 6)");

    JsonNode kernelStallReport = loadJobReport(kernelStallRun, "kernel");
    assertThat(JobReports.formatRootCause(kernelStallReport)).isEqualTo("certain own-kernel [1]");
    assertThat(kernelStallReport.at("/verdict/text").asText()).contains("spin_kernel");
  }
}
