package io.stallwatch.bench;

import static io.stallwatch.bench.BenchmarkRunner.computeMedian;
import static io.stallwatch.bench.BenchmarkRunner.formatText;
import static io.stallwatch.bench.BenchmarkRunner.printRow;
import static io.stallwatch.bench.BenchmarkRunner.readStatusMegabytes;
import static io.stallwatch.bench.BenchmarkRunner.waitUntil;

import io.stallwatch.it.HttpTestClient;
import io.stallwatch.it.LaunchBuilder;
import io.stallwatch.it.ProcessRun;
import io.stallwatch.it.TestEnvironment;
import io.stallwatch.record.Layout.HeaderFields;
import io.stallwatch.record.Layout.RecordFields;
import io.stallwatch.record.Struct;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;

/**
 * Benchmarks the collector's commands on copies of one stalled job's record. The collector treats a
 * copy as live while this process holds its file lock.
 */
record CollectorBenchmark(BenchmarkRunner runner) {
  private static final int BLOCK_BYTES = 4096;

  private ProcessRun runStalledJob() {
    return runner
        .createLaunch(true)
        .addAgent("timeout=1s,kill-after=0s")
        .setEnv("SLURM_JOB_ID", 4711)
        .setEnv("SLURM_PROCID", 0)
        .startJob("Stalls.waitAfterManyLaunches", 25_000)
        .assertExitCode(81);
  }

  /**
   * Writes {@code record} as a sparse file with the given {@code jobId} and {@code rank}, so that
   * thousands of copies fit on a disk.
   */
  private static FileChannel writeSparseCopy(ByteBuffer record, Path directory, int jobId, int rank)
      throws IOException {
    Struct header = new Struct(record).getStruct(RecordFields.HEADER);
    header.putLong(HeaderFields.PID, 100_000 + rank);
    header.putString(
        HeaderFields.ENVIRONMENT, "SLURM_JOB_ID=" + jobId + "\0SLURM_PROCID=" + rank + "\0");
    FileChannel channel =
        FileChannel.open(
            Files.createDirectories(directory).resolve(rank + ".rec"),
            StandardOpenOption.CREATE_NEW,
            StandardOpenOption.WRITE);
    ByteBuffer zeroBlock = ByteBuffer.allocate(BLOCK_BYTES);
    for (int offset = 0; offset < record.capacity(); offset += BLOCK_BYTES) {
      ByteBuffer block = record.slice(offset, Math.min(BLOCK_BYTES, record.capacity() - offset));
      if (!block.equals(zeroBlock)) {
        channel.write(block, offset);
      }
    }
    return channel;
  }

  private static double measureMillis(Runnable action) {
    long startNanos = System.nanoTime();
    action.run();
    return (System.nanoTime() - startNanos) / 1e6;
  }

  /**
   * Times a GET of {@code url} after a 300 ms delay, because closely spaced requests share a cached
   * response.
   */
  private static double measureUncachedRequestMillis(String url) {
    LockSupport.parkNanos(300_000_000);
    return measureMillis(() -> HttpTestClient.fetchBody(url));
  }

  private static double measureCommandMillis(int sampleCount, Supplier<ProcessRun> command) {
    return computeMedian(
        sampleCount,
        () -> {
          long startNanos = System.nanoTime();
          ProcessRun run = command.get();
          double elapsedMillis = (waitUntil(() -> !run.isAlive()) - startNanos) / 1e6;
          run.assertExitCode(0);
          return elapsedMillis;
        });
  }

  void measureScrapes() {
    Path originalRecord = runStalledJob().listFiles(".rec").get(0);
    for (int processCount : new int[] {64, 640}) {
      ProcessRun.callUnchecked(() -> measureScrapes(originalRecord, processCount));
    }
  }

  private Void measureScrapes(Path originalRecord, int processCount) throws IOException {
    ByteBuffer record = ByteBuffer.wrap(Files.readAllBytes(originalRecord));
    // Each copy is a separate job that is still stalled, which is the collector's worst case.
    Struct header = new Struct(record).getStruct(RecordFields.HEADER);
    header.putLong(HeaderFields.HAS_EXITED, 0);
    header.putLong(
        HeaderFields.HEARTBEAT_AT, header.getLong(HeaderFields.HEARTBEAT_AT) + 3_600_000_000_000L);
    Path nodeDirectory = runner.getWorkDirectory().resolve("node-" + processCount);
    List<FileChannel> lockedChannels = new ArrayList<>();
    for (int rank = 0; rank < processCount; rank++) {
      lockedChannels.add(
          writeSparseCopy(
              record, nodeDirectory.resolve(originalRecord.getParent().getFileName()), rank, rank));
      lockedChannels.get(rank).lock();
    }
    for (boolean useLauncher : new boolean[] {true, false}) {
      Object[] arguments = {"serve", "--listen=127.0.0.1:0", "--dir=" + nodeDirectory};
      try (ProcessRun server =
          useLauncher
              ? runner.createLaunch().startStallwatch(arguments)
              : runner.createLaunch().startStallwatchJar(arguments)) {
        String url = HttpTestClient.awaitServerUrl(server) + "metrics";
        double firstRequestMillis = measureMillis(() -> HttpTestClient.fetchBody(url));
        double[] maxResidentMegabytes = {0};
        double medianMillis =
            computeMedian(
                31,
                () -> {
                  maxResidentMegabytes[0] =
                      Math.max(
                          maxResidentMegabytes[0], readStatusMegabytes(server.getPid(), "VmRSS"));
                  return measureUncachedRequestMillis(url);
                });
        String metrics = HttpTestClient.fetchBody(url);
        printRow(
            "Scrape of "
                + processCount
                + " processes, "
                + (useLauncher ? "bin/stallwatch" : "java -jar"),
            formatText(
                "first %.0f ms; %.0f series and %.1f kB each",
                firstRequestMillis,
                (double) metrics.lines().filter(line -> line.contains("process=")).count()
                    / processCount,
                metrics.length() / 1e3 / processCount),
            "%.0f ms, %.0f MB resident, %.0f MB at its peak",
            medianMillis,
            maxResidentMegabytes[0],
            readStatusMegabytes(server.getPid(), "VmHWM"));
      }
    }
    try (ProcessRun server =
        runner
            .createLaunch()
            .startStallwatch("serve", "--listen=127.0.0.1:0", "--dir=" + nodeDirectory)) {
      String url = HttpTestClient.awaitServerUrl(server);
      double firstRequestMillis = measureMillis(() -> HttpTestClient.fetchBody(url));
      double medianMillis = computeMedian(31, () -> measureUncachedRequestMillis(url));
      String page = HttpTestClient.fetchBody(url);
      if (!page.contains(processCount + " unhealthy jobs")) {
        throw new IllegalStateException("the page does not show every job");
      }
      printRow(
          "Page of " + processCount + " processes",
          formatText("first %.0f ms; %.0f kB", firstRequestMillis, page.length() / 1e3),
          "%.0f ms",
          medianMillis);
    }
    printRow(
        "status, " + processCount + " processes",
        "",
        "%.0f ms",
        measureCommandMillis(
            5, () -> runner.createLaunch().startStallwatch("status", "--dir=" + nodeDirectory)));
    for (FileChannel channel : lockedChannels) {
      channel.close();
    }
    return null;
  }

  void measureCommands() {
    ProcessRun job = runStalledJob();
    Path recordDirectory = runner.getWorkDirectory().resolve("records");
    Path reportDirectory = runner.getWorkDirectory().resolve("reports");
    ProcessRun.callUnchecked(
        () -> {
          ByteBuffer record = ByteBuffer.wrap(Files.readAllBytes(job.listFiles(".rec").get(0)));
          String report = ProcessRun.readFile(job.listFiles(".json").get(0));
          for (int rank = 0; rank < 4096; rank++) {
            writeSparseCopy(record, recordDirectory, 4711, rank).close();
            Files.writeString(
                Files.createDirectories(reportDirectory).resolve("stallwatch-" + rank + ".json"),
                report.replace("\"rank\": \"0\"", "\"rank\": \"" + rank + "\""));
          }
          return null;
        });
    for (Path directory : List.of(recordDirectory, reportDirectory)) {
      printRow(
          "report --job, 4,096 " + directory.getFileName(),
          "",
          "%.0f ms",
          measureCommandMillis(
              3, () -> runner.createLaunch().startStallwatch("report", "--job=4711", directory)));
    }
    printRow(
        "report, one record",
        "",
        "%.0f ms",
        measureCommandMillis(
            5,
            () ->
                runner.createLaunch().startStallwatch("report", recordDirectory.resolve("0.rec"))));
    printRow(
        "check",
        "",
        "%.0f ms",
        measureCommandMillis(5, () -> runner.createLaunch().startStallwatch("check")));

    // The JVM is a child process of "stallwatch run", and exits before the command starts.
    Object[] peakMemoryCommand = {
      "sh",
      "-c",
      "exec python3 -c \"import resource; print('peak=%d' % resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)\""
    };
    printRow(
        "run, until the command starts",
            formatText(
                "%.0f MB at its peak, none after",
                BenchmarkRunner.awaitMeasurements(
                            runMonitored(
                                runner.createLaunch().addShellWrapper("\"$@\"; true"),
                                peakMemoryCommand))
                        .get("peak")
                    * 1024
                    / 1e6),
        "%.0f ms", measureCommandMillis(15, () -> runMonitored(runner.createLaunch(), "true")));
    String loopScript =
        "start=$(date +%s%N); for i in $(seq 300); do /bin/true; done; echo each=$(( ($(date +%s%N) - start) / 300 ))";
    double baselineMillis =
        BenchmarkRunner.awaitMeasurements(
                    runner.createLaunch().startCommand("sh", "-c", loopScript))
                .get("each")
            / 1e6;
    printRow(
        "run, added to each process that the command starts",
        formatText("bare %.1f ms", baselineMillis),
        "%+.1f ms",
        BenchmarkRunner.awaitMeasurements(
                        runMonitored(runner.createLaunch(), "sh", "-c", loopScript))
                    .get("each")
                / 1e6
            - baselineMillis);
  }

  private static ProcessRun runMonitored(LaunchBuilder launch, Object... command) {
    return launch
        .addWrapper(TestEnvironment.INSTALL_DIRECTORY + "/bin/stallwatch", "run", "--")
        .setEnv("JAVA_HOME", System.getProperty("java.home"))
        .startCommand(command);
  }
}
