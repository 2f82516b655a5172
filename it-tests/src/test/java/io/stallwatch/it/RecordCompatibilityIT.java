package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.zip.GZIPInputStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Reads the record and report that release 0.1.0 wrote for a stalled job, on a node that also runs
 * a job of the current release.
 */
@Simulated
class RecordCompatibilityIT extends NodeTest {
  // Byte offsets in the header of record version 1.
  private static final int HEARTBEAT_OFFSET = 40;
  private static final int WALL_CLOCK_DELTA_OFFSET = 48;
  private static final int EXITED_FLAG_OFFSET = 80;

  private static Path decompressFixture(String name, Path directory) throws IOException {
    Path fixturePath = TestEnvironment.getStagedPath("version-1/" + name + ".gz");
    try (InputStream input = new GZIPInputStream(Files.newInputStream(fixturePath))) {
      return Files.write(directory.resolve(name), input.readAllBytes());
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void readsVersion1RecordAndReport(boolean isLive) throws IOException {
    Path recordDirectory = startHealthyJob(createRankLaunch(5000, 0)).awaitRecordPath().getParent();
    Path record = decompressFixture("stall.rec", recordDirectory);
    Path json = decompressFixture("stall.json", tempDirectory);
    JsonNode expectedReport = ProcessRun.parseJson(ProcessRun.readFile(json));
    try (FileChannel file =
        FileChannel.open(record, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
      // Move the last heartbeat to the current time. For a live process, also lock the record and
      // clear the exited flag.
      ByteBuffer header =
          file.map(FileChannel.MapMode.READ_WRITE, 0, 128).order(ByteOrder.LITTLE_ENDIAN);
      long heartbeatEpochNanos =
          (System.currentTimeMillis() + (isLive ? LONG_KERNEL_MILLIS : 0)) * 1_000_000;
      header.putLong(
          WALL_CLOCK_DELTA_OFFSET, heartbeatEpochNanos - header.getLong(HEARTBEAT_OFFSET));
      if (isLive) {
        header.putInt(EXITED_FLAG_OFFSET, 0);
        file.lock();
      }

      JsonNode actualReport =
          ProcessRun.parseValidatedReport(
              createNodeLaunch()
                  .startStallwatch("report", "--json", record)
                  .assertExitCode(0)
                  .getStdout());
      for (String jsonPointer :
          List.of(
              "/summary",
              "/cause/id",
              "/job",
              "/cuda/gpus/0/uuid",
              "/cuda/calls",
              "/threads/0/name")) {
        assertThat(actualReport.at(jsonPointer).toString())
            .as(jsonPointer)
            .isEqualTo(expectedReport.at(jsonPointer).toString())
            .isNotEmpty();
      }
      for (String member : List.of("symbol", "site")) {
        assertThat(actualReport.path("suspects").findValuesAsText(member))
            .hasSize(3)
            .isEqualTo(expectedReport.path("suspects").findValuesAsText(member));
      }
      assertThat(createNodeLaunch().startStallwatch("report", json).assertExitCode(0).getStdout())
          .contains(expectedReport.path("summary").asText(), "solver::relax");

      String expectedKernelNames = "prepare, solver::relax, finish";
      assertThat(getStatus())
          .containsPattern((isLive ? "stalled" : "killed \\(81\\)") + " +\\S+ +4711 +2 ")
          .containsPattern("running +\\S+ +5000 ")
          .contains(expectedReport.path("summary").asText(), expectedKernelNames)
          .doesNotContain("Warning:");
      String server = HttpTestClient.awaitServerUrl(startCollector(0));
      assertThat(HttpTestClient.fetchBody(server))
          .contains(
              "Job 4711",
              "Job 5000",
              expectedKernelNames,
              isLive ? "Stalled for" : "Killed by Stallwatch");
      assertThat(HttpTestClient.fetchBody(server + "metrics"))
          .containsPattern("hpc_job=\"4711\".*state=\"stalled\",} " + (isLive ? 1 : 0))
          .containsPattern("hpc_job=\"4711\".*cause=\"kernel-running\"")
          .containsPattern("hpc_job=\"4711\".*call=\"cuLaunchKernel\",} 3.0")
          .containsPattern("hpc_job=\"5000\".*state=\"running\",} 1");
    }
  }
}
