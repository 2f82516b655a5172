package io.stallwatch.it;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.DirectoryFields;
import io.stallwatch.record.Layout.HeaderFields;
import io.stallwatch.record.Layout.RecordFields;
import io.stallwatch.record.Layout.ThreadFields;
import io.stallwatch.record.Struct;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.net.Socket;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/**
 * The collector reads flight records from another process, and tolerates any state of the jobs and
 * their files.
 */
@Simulated
class CollectorIT extends ForkingTest {
  /** The length from the start of a record to the end of its first thread entry. */
  private static final int CORRUPTED_BYTE_COUNT =
      RecordFields.THREADS.offset() + ThreadFields.BYTES;

  private ProcessRun startStalledJob() {
    return createNodeLaunch()
        .addAgent("timeout=1s")
        .setEnv("SLURM_JOB_ID", 4711)
        .setEnv("SLURM_PROCID", 2)
        .startJob("Stalls.runSolver", "solver", STALL_KERNEL_MILLIS)
        .awaitStderr("next: ");
  }

  private String startCollector(Object... flags) {
    List<Object> arguments = new ArrayList<>(List.of("serve", "--listen=127.0.0.1:0"));
    arguments.addAll(List.of(flags));
    return HttpTestClient.awaitServerUrl(
        createNodeLaunch().startStallwatchJar(arguments.toArray()));
  }

  private JsonNode readProcessStatus(ProcessRun job) {
    return StatusJson.readStatus(createNodeLaunch()).findByPid(job.getPid());
  }

  private void lintMetrics(String metrics) throws IOException {
    Path file = Files.writeString(Files.createTempFile(tempDirectory, "metrics", ""), metrics);
    createLaunch()
        .addShellWrapper("exec \"$@\" <" + file)
        .startCommand(TestEnvironment.findProgram("promtool"), "check", "metrics")
        .assertExitCode(0);
  }

  @Test
  void exportsMetricsOfStalledJob() throws IOException {
    ProcessRun job = startStalledJob();
    String server = startCollector();
    String metrics = HttpTestClient.fetchBody(server + "metrics");

    String labels =
        "\\{user=\""
            + System.getProperty("user.name")
            + "\",hpc_job=\"4711\",rank=\"2\",process=\""
            + job.getPid()
            + "-\\w+\",gpu_uuid=\"GPU-5151[-\\d]+\",";
    assertThat(metrics)
        .containsPattern("stallwatch_process_state" + labels + "state=\"stalled\",} 1.0")
        .containsPattern("stallwatch_process_state" + labels + "state=\"running\",} 0.0")
        .containsPattern("stallwatch_oldest_call_age_seconds" + labels + "} [1-9]")
        .containsPattern("stallwatch_calls_total" + labels + "call=\"cuLaunchKernel\",} 3.0")
        .containsPattern("stallwatch_incidents_total" + labels + "kind=\"stall\",} 1.0")
        .containsPattern("stallwatch_incidents_total" + labels + "kind=\"fatal\",} 0.0")
        .containsPattern("stallwatch_lost_gpu_seconds_total" + labels + "} [1-9]")
        .contains("stallwatch_collector_processes 1.0")
        .doesNotContain(tempDirectory.toString(), "Gpu.java");
    lintMetrics(metrics);
    assertThat(HttpTestClient.fetchBody(server + "healthz")).isEqualTo("ok\n");
  }

  @Test
  void countsSlowCallInHistogramBucket() {
    createNodeLaunch()
        .addAgent("timeout=1s")
        .startJob("HealthyJobs.printReadyAndSynchronize", 2000)
        .assertExitCode(0);

    assertThat(HttpTestClient.fetchBody(startCollector() + "metrics"))
        .contains("group=\"sync\",le=\"1.0\",} 0.0", "group=\"sync\",le=\"4.0\",} 1.0")
        .containsPattern("duration_seconds_sum.*group=\"sync\",} (1\\.[5-9]|[23]\\.)");
  }

  @Test
  void tracksUnresponsiveJvmUntilSeriesExpire() {
    ProcessRun job =
        createNodeLaunch()
            .addAgent("timeout=1s")
            .addJvmFlags("-XX:+UseParallelGC", "-Xmx128m")
            .startJob("Stalls.blockGcDuringCopy", STALL_KERNEL_MILLIS)
            .awaitStderr("is unresponsive");
    String metrics = startCollector("--keep=4s") + "metrics";

    assertThat(HttpTestClient.fetchBody(metrics)).contains("state=\"stalled\",} 1.0");
    job.sendSignal("KILL")
        .waitUntil(
            "vanished",
            () -> HttpTestClient.fetchBody(metrics).contains("state=\"vanished\",} 1.0"));
    job.waitUntil(
        "removal of the process's metric series",
        () -> HttpTestClient.fetchBody(metrics).contains("stallwatch_collector_processes 0.0"));
  }

  @Test
  void skipsAndCountsInvalidFiles() throws IOException {
    Path validRecord = startStalledJob().awaitRecordPath();
    byte[] bytes = Files.readAllBytes(validRecord);
    Files.copy(validRecord, validRecord.resolveSibling("copy.rec"));
    Files.write(validRecord.resolveSibling("short.rec"), Arrays.copyOf(bytes, 100_000));
    Files.writeString(validRecord.resolveSibling("text.rec"), "secret\n".repeat(bytes.length / 7));
    try (RandomAccessFile oversizedFile =
        new RandomAccessFile(
            Files.write(validRecord.resolveSibling("huge.rec"), bytes).toFile(), "rw")) {
      oversizedFile.setLength(1L << 40);
    }
    bytes[DirectoryFields.VERSION.offset()]++;
    Files.write(validRecord.resolveSibling("newer.rec"), bytes);
    Files.createSymbolicLink(validRecord.resolveSibling("link.rec"), validRecord);
    Files.createSymbolicLink(
        validRecord.getParent().resolveSibling("stallwatch-1"), validRecord.getParent());
    createLaunch().startCommand("mkfifo", validRecord.resolveSibling("fifo.rec")).assertExitCode(0);

    String metrics = HttpTestClient.fetchBody(startCollector() + "metrics");
    assertThat(metrics)
        .contains(
            "reason=\"incomplete\",} 1.0",
            "reason=\"corrupt\",} 2.0",
            "reason=\"newer_version\",} 1.0",
            "reason=\"not_a_file\",} 3.0")
        .containsOnlyOnce("state=\"stalled\",} 1.0")
        .doesNotContain("secret");
    lintMetrics(metrics);
  }

  @Test
  void isolatesRecordFloodByFileOwner() throws IOException {
    Namespaces.requireRoot();
    Path validRecord = startStalledJob().awaitRecordPath();
    Path floodDirectory =
        Files.createDirectory(validRecord.getParent().resolveSibling("stallwatch-65534"));
    Path forgedRecord = Files.copy(validRecord, floodDirectory.resolve("forged.rec"));
    for (int i = 0; i < 6000; i++) {
      Files.createLink(floodDirectory.resolve(i + ".rec"), forgedRecord);
    }
    Files.setAttribute(forgedRecord, "unix:uid", 65534);
    Files.setAttribute(floodDirectory, "unix:uid", 65534);

    assertThat(HttpTestClient.fetchBody(startCollector() + "metrics"))
        .containsPattern("user=\"root\".*state=\"stalled\",} 1.0")
        .containsPattern("user=\"nobody\".*state=\"vanished\",} 1.0|reason=\"too_slow\",} 1.0")
        .containsPattern("reason=\"too_(many|slow)\",} 1.0");
  }

  @Test
  void boundsScrapeSizeForForgedRecords() throws IOException {
    ProcessRun job = startStalledJob();
    Path validRecord = job.awaitRecordPath();
    ByteBuffer bytes = ByteBuffer.wrap(Files.readAllBytes(validRecord));
    Struct header = new Struct(bytes).getStruct(RecordFields.HEADER);
    header.putString(HeaderFields.ENVIRONMENT, "SLURM_JOB_ID=" + "€".repeat(80) + "\0");
    for (int i = 0; i < Layout.MAX_CALLS; i++) {
      bytes.putLong(RecordFields.THREADS.offset() + ThreadFields.CALL_COUNTS.offset() + 8 * i, 1);
    }
    for (int pid = 1; pid <= 400; pid++) {
      header.putLong(HeaderFields.PID, -pid);
      try (RandomAccessFile file =
          new RandomAccessFile(validRecord.resolveSibling(pid + ".rec").toFile(), "rw")) {
        file.write(bytes.array(), 0, RecordFields.THREADS.offset() + ThreadFields.BYTES);
        file.setLength(RecordFields.BYTES);
      }
    }

    String url = startCollector() + "metrics";
    job.waitUntil(
        "a complete scan",
        () -> HttpTestClient.fetchBody(url).contains("reason=\"too_slow\",} 0.0"));
    String metrics = HttpTestClient.fetchBody(url);
    assertThat(metrics.getBytes(UTF_8).length).isLessThan(25_000_000);
    assertThat(
            metrics
                .lines()
                .filter(line -> line.matches(".*(too_many\",} [1-9].*|stalled\",} 1.0)")))
        .hasSize(2);
  }

  @Test
  void toleratesRandomlyCorruptedRecords() throws IOException {
    ProcessRun job = startStalledJob();
    Path validRecord = job.awaitRecordPath();
    byte[] bytes = Files.readAllBytes(validRecord);
    int[] nonzeroOffsets =
        IntStream.range(0, CORRUPTED_BYTE_COUNT).filter(offset -> bytes[offset] != 0).toArray();
    Random random = new Random(1);
    for (int copyIndex = 0; copyIndex < 200; copyIndex++) {
      ByteBuffer recordPrefix = ByteBuffer.wrap(Arrays.copyOf(bytes, CORRUPTED_BYTE_COUNT));
      for (int i = 0; i < 3; i++) {
        long[] values = {-1, Long.MIN_VALUE, Long.MAX_VALUE, random.nextInt(9), random.nextLong()};
        recordPrefix.putLong(
            nonzeroOffsets[random.nextInt(copyIndex % 2 == 0 ? 200 : nonzeroOffsets.length)] & ~7,
            values[random.nextInt(5)]);
      }
      new Struct(recordPrefix)
          .getStruct(RecordFields.HEADER)
          .putLong(HeaderFields.PID, copyIndex + 2);
      try (RandomAccessFile file =
          new RandomAccessFile(validRecord.resolveSibling(copyIndex + ".rec").toFile(), "rw")) {
        file.write(recordPrefix.array());
        file.setLength(bytes.length);
      }
    }

    String server = startCollector();
    job.waitUntil(
        "a complete scan",
        () -> HttpTestClient.fetchBody(server + "metrics").contains("too_slow\",} 0.0"));
    assertThat(HttpTestClient.fetchBody(server)).contains("Stalled for", "vanished");
    String metrics = HttpTestClient.fetchBody(server + "metrics");
    assertThat(metrics).contains("state=\"stalled\",} 1.0", "reason=\"unreadable\",} 0.0");
    lintMetrics(metrics);
    createNodeLaunch().startStallwatch("status").assertExitCode(0);
    ProcessRun.parseJson(
        createNodeLaunch().startStallwatch("status", "--json").assertExitCode(0).getStdout());
  }

  @Test
  void exportsOtherRecordsIfOneReadBlocks() throws IOException {
    Namespaces.requireRoot();
    Path otherUserDirectory =
        Files.createDirectory(
            startStalledJob().awaitRecordPath().getParent().resolveSibling("stallwatch-65534"));
    Files.setAttribute(otherUserDirectory, "unix:uid", 65534);
    createLaunch()
        .startJob("Faults.holdLease", Files.createFile(otherUserDirectory.resolve("leased.rec")))
        .awaitStdout("lease true");

    assertThat(HttpTestClient.fetchBody(startCollector() + "metrics"))
        .contains("state=\"stalled\",} 1.0", "reason=\"too_slow\",} 1.0");
  }

  /**
   * A test cannot force a thread into uninterruptible sleep, so this test edits the record of a
   * stopped process.
   */
  @Test
  void distinguishesUnkillableFromSuspendedProcess() throws IOException {
    ProcessRun job =
        createNodeLaunch()
            .addAgent("")
            .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS)
            .awaitStdout("ready");
    Path path = job.awaitRecordPath();
    job.sendSignal("STOP")
        .waitUntil(
            "the stopped process state",
            () ->
                ProcessRun.readFile(Path.of("/proc/" + job.getPid() + "/status"))
                    .contains("(stopped)"));
    try (FileChannel file =
        FileChannel.open(path, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
      Struct header =
          new Struct(file.map(FileChannel.MapMode.READ_WRITE, 0, RecordFields.BYTES))
              .getStruct(RecordFields.HEADER);
      header.putLong(
          HeaderFields.HEARTBEAT_AT, header.getLong(HeaderFields.HEARTBEAT_AT) - 60_000_000_000L);
      assertThat(readProcessStatus(job).path("state").asText()).isEqualTo("suspended");
      assertThat(createNodeLaunch().startStallwatch("status").assertExitCode(0).getStdout())
          .contains("suspended for 1 min");

      header.putLong(HeaderFields.HAS_EXITED, 1);
      assertThat(readProcessStatus(job).at("/trouble/cause/id").asText()).isEqualTo("unkillable");
      assertThat(createNodeLaunch().startStallwatch("check").assertExitCode(1).getStdout())
          .contains(" is unkillable: ");
    }
  }

  @Test
  void servesMetricsDespiteSlowClients() throws IOException {
    URI server = URI.create(startCollector());
    List<Socket> slowClients = new ArrayList<>();
    try {
      for (int i = 0; i < 100; i++) {
        slowClients.add(new Socket(server.getHost(), server.getPort()));
        slowClients.get(i).getOutputStream().write("GET /metrics HTTP/1.1\r\nHo".getBytes(UTF_8));
      }
      assertThat(HttpTestClient.fetchBody(server + "metrics"))
          .contains("stallwatch_collector_info");
    } finally {
      for (Socket socket : slowClients) {
        socket.close();
      }
    }
  }

  @Test
  void reportsLiveProcessByPid() {
    JsonNode report =
        ProcessRun.parseValidatedReport(
            createNodeLaunch()
                .startStallwatch("report", "--json", startStalledJob().getPid())
                .assertExitCode(0)
                .getStdout());

    assertThat(report.at("/cause/id").asText()).isEqualTo("kernel-running");
    assertThat(report.at("/suspects/0/kernel").asText()).isEqualTo("solver::relax(long long)");
    assertThat(report.at("/threads/0/waiting/library").asText()).contains("libJCudaDriver");
    assertThat(report.at("/threads/0/stack").toString()).contains("Stalls.java");
  }

  @Test
  void reportsKilledJvmFromRecord() {
    ProcessRun job =
        createNodeLaunch()
            .addAgent("")
            .startJob("HealthyJobs.printReadyAndSynchronize", STALL_KERNEL_MILLIS)
            .awaitStdout("ready");
    job.waitUntil(
            "a cuCtxSynchronize call in progress",
            () -> readProcessStatus(job).path("oldest_call").asText().equals("cuCtxSynchronize"))
        .sendSignal("KILL")
        .assertExitCode(137);

    for (Object source :
        List.of(job.getPid(), job.awaitRecordPath(), tempDirectory.resolve("node"))) {
      assertThat(createNodeLaunch().startStallwatch("report", source).assertExitCode(0).getStdout())
          .startsWith(
              "stallwatch: vanished: the process terminated without recording an exit code, ")
          .contains(
              "into cuCtxSynchronize on thread \"main\"",
              ": spin<<<(2,1,1),(32,1,1)>>>",
              "cuLaunchKernel spin = 0");
    }
  }

  @Test
  void rendersJsonReportAsIdenticalText() {
    ProcessRun job = startStalledJob();

    assertThat(
            createLaunch()
                .startStallwatch("report", job.listFiles(".json").get(0))
                .assertExitCode(0)
                .getStdout())
        .isEqualTo(ProcessRun.readFile(job.listFiles(".txt").get(0)));
  }

  @Test
  void printsOneLineForUsageErrors() throws IOException {
    Path invalidReport = Files.writeString(tempDirectory.resolve("notes.json"), "{\"version\": 1}");

    assertThat(
            createLaunch()
                .startStallwatch("serve", "--listen=nowhere")
                .assertExitCode(2)
                .getStderr())
        .contains("expected HOST:PORT")
        .hasLineCount(1);
    assertThat(createLaunch().startStallwatch("statsu").assertExitCode(2).getStderr())
        .contains("did you mean status?")
        .hasLineCount(1);
    assertThat(createLaunch().startStallwatch("report", 999_999).assertExitCode(1).getStderr())
        .contains("no flight record of process 999999")
        .hasLineCount(1);
    assertThat(
            createLaunch().startStallwatch("report", invalidReport).assertExitCode(1).getStderr())
        .contains("it is not a Stallwatch report: kind is missing")
        .hasLineCount(1);
    assertThat(
            createLaunch()
                .startStallwatch("serve", "--listen=" + URI.create(startCollector()).getAuthority())
                .assertExitCode(1)
                .getStderr())
        .contains("cannot listen on")
        .hasLineCount(1);
    assertThat(createLaunch().startStallwatch("--version").assertExitCode(0).getStdout())
        .matches("stallwatch \\d+\\.\\d+\\.\\d+\n");
    assertThat(createLaunch().startStallwatch("run", "--help").assertExitCode(0).getStdout())
        .contains("--kill-after=DURATION");
  }
}
