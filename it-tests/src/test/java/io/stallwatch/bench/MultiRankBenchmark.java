package io.stallwatch.bench;

import static io.stallwatch.bench.BenchmarkRunner.computeMedian;
import static io.stallwatch.bench.BenchmarkRunner.formatText;
import static io.stallwatch.bench.BenchmarkRunner.printRow;
import static io.stallwatch.bench.BenchmarkRunner.waitUntil;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.stallwatch.it.ProcessRun;
import io.stallwatch.it.TestEnvironment;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * Benchmarks concurrent stalls of many ranks, and the job report of a large job, on the simulated
 * driver.
 */
record MultiRankBenchmark(BenchmarkRunner runner) {
  private static final int STALLED_RANK_COUNT = 64;
  private static final int LARGE_WORLD_SIZE = 4096;
  private static final int TIMEOUT_SECONDS = 2;

  /**
   * Starts {@code worldSize} ranks. Rank 2 hangs on the host, and the other ranks wait for rank 2.
   */
  private ProcessRun startHungJob(int worldSize) {
    ProcessRun job =
        runner
            .createLaunch(true)
            .setEnv("SLURM_JOB_ID", 7)
            .startMonitored(
                "timeout=" + TIMEOUT_SECONDS + "s",
                TestEnvironment.getStagedPath("native/workers"),
                worldSize,
                TestEnvironment.getStagedPath("native/ranks"),
                "hang",
                2);
    waitUntil(() -> job.getStdout().lines().count() == worldSize);
    return job;
  }

  /**
   * Counts the processes that have a file matching {@code suffixPattern} in the job's report
   * directory.
   */
  private static long countProcessesWithFile(ProcessRun job, String suffixPattern) {
    String[] fileNames = job.getDirectory().toFile().list();
    return Stream.of(fileNames == null ? new String[0] : fileNames)
        .filter(name -> name.matches("stallwatch-.*" + suffixPattern))
        .map(name -> name.replaceAll("(-kept(-\\d+)?|-\\d+)\\.json$|\\.rec$", ""))
        .distinct()
        .count();
  }

  void measureConcurrentStalls() {
    ProcessRun job = startHungJob(STALLED_RANK_COUNT);
    long deadlineNanos = System.nanoTime() + TIMEOUT_SECONDS * 1_000_000_000L;
    double allFilesSeconds = Double.NaN;
    double culpritStackSeconds = Double.NaN;
    double peakMegabytes = 0;
    double elapsedSeconds = 0;
    while (countProcessesWithFile(job, "json") < STALLED_RANK_COUNT && elapsedSeconds < 20) {
      LockSupport.parkNanos(100_000_000);
      elapsedSeconds = (System.nanoTime() - deadlineNanos) / 1e9;
      culpritStackSeconds =
          Double.isNaN(culpritStackSeconds) && hasCulpritStack(job)
              ? elapsedSeconds
              : culpritStackSeconds;
      peakMegabytes = Math.max(peakMegabytes, sumHelperMegabytes(job));
      allFilesSeconds =
          Double.isNaN(allFilesSeconds)
                  && countProcessesWithFile(job, "(json|rec)") == STALLED_RANK_COUNT
              ? elapsedSeconds
              : allFilesSeconds;
    }
    printRow(
        STALLED_RANK_COUNT
            + " ranks stall together (SIMULATED): from the limit until each has a file",
        formatText(
            "the culprit's stack after %.1f s; %d have a full report after %.1f s",
            culpritStackSeconds, countProcessesWithFile(job, "json"), elapsedSeconds),
        "%.1f s; helpers peak at %.0f MB",
        Double.isNaN(allFilesSeconds) && countProcessesWithFile(job, "json") == STALLED_RANK_COUNT
            ? elapsedSeconds
            : allFilesSeconds,
        peakMegabytes);
  }

  /**
   * Sums the resident memory of the helper processes whose command line refers to {@code job}, and
   * of their descendants.
   */
  private static double sumHelperMegabytes(ProcessRun job) {
    List<String> procDirectories =
        ProcessHandle.of(job.getPid()).stream()
            .flatMap(ProcessHandle::children)
            .map(rank -> "/proc/" + rank.pid() + "/")
            .toList();
    return ProcessHandle.allProcesses()
        .filter(
            process -> {
              String command = process.info().commandLine().orElse("");
              return command.contains(".HelperMain ")
                  && (command.contains(job.getDirectory().toString())
                      || procDirectories.stream().anyMatch(command::contains));
            })
        .flatMap(helper -> Stream.concat(Stream.of(helper), helper.descendants()))
        .distinct()
        .mapToDouble(MultiRankBenchmark::readResidentMegabytes)
        .sum();
  }

  private static boolean hasCulpritStack(ProcessRun job) {
    File[] snapshotFiles =
        job.getDirectory()
            .toFile()
            .listFiles((directory, name) -> name.matches("stallwatch-.*-kept-.*json"));
    return Stream.of(snapshotFiles == null ? new File[0] : snapshotFiles)
        .anyMatch(file -> ProcessRun.readFile(file.toPath()).contains("read_next_batch"));
  }

  private static double readResidentMegabytes(ProcessHandle process) {
    try {
      return BenchmarkRunner.readStatusMegabytes(process.pid(), "VmRSS");
    } catch (UncheckedIOException | NumberFormatException e) {
      return 0; // The process has exited.
    }
  }

  void measureJobReport() {
    ProcessRun job = startHungJob(4);
    waitUntil(() -> countProcessesWithFile(job, "json") == 4);
    List<JsonNode> reports =
        job.listFiles(".json").stream()
            .map(ProcessRun::readFile)
            .map(ProcessRun::parseJson)
            .toList();
    job.close();
    for (int idleThreadCount : new int[] {0, 30}) {
      Path directory = ProcessRun.callUnchecked(() -> writeReportCopies(reports, idleThreadCount));
      printRow(
          formatText(
              "report --job of %,d ranks with stacks, %d kB each",
              LARGE_WORLD_SIZE, directory.resolve("stallwatch-0.json").toFile().length() / 1000),
          formatText(
              "reading the files alone: %.0f ms",
              measureCommandMillis(
                  () ->
                      runner
                          .createLaunch()
                          .addShellWrapper("cat \"$1\"/* >/dev/null")
                          .startCommand(directory),
                  "")),
          "%.0f ms",
          measureCommandMillis(
              () -> runner.createLaunch().startStallwatch("report", "--job=7", directory),
              "root cause (certain): rank 2 did not reach the synchronization point"));
    }
  }

  /**
   * Writes one report per rank, copied from rank 0 except for the culprit's report. Adds {@code
   * idleThreadCount} threads to each report, as a framework would.
   */
  private Path writeReportCopies(List<JsonNode> reports, int idleThreadCount) throws IOException {
    Path directory =
        Files.createDirectories(runner.getWorkDirectory().resolve("job-report-" + idleThreadCount));
    for (int rank = 0; rank < LARGE_WORLD_SIZE; rank++) {
      String templateRank = rank == 2 ? "2" : "0";
      ObjectNode report =
          reports.stream()
              .filter(candidate -> candidate.at("/job/rank").asText().equals(templateRank))
              .findFirst()
              .orElseThrow()
              .deepCopy();
      ((ObjectNode) report.path("process")).put("host", "node" + rank / 8).put("pid", 1000 + rank);
      ((ObjectNode) report.at("/process/variables"))
          .put("RANK", "" + rank)
          .put("WORLD_SIZE", "" + LARGE_WORLD_SIZE);
      ArrayNode threads = (ArrayNode) report.path("threads");
      for (int i = 0; i < idleThreadCount; i++) {
        ObjectNode idleThread =
            ((ObjectNode) threads.get(0)).deepCopy().put("role", "other").putNull("waiting");
        idleThread.putArray("recent_calls");
        ArrayNode stack = idleThread.putArray("stack");
        for (int frameIndex = 0; frameIndex < 20; frameIndex++) {
          stack.add("c10::ThreadPool::main_loop" + frameIndex + " (libc10.so)");
        }
        threads.add(idleThread);
      }
      Files.writeString(directory.resolve("stallwatch-" + rank + ".json"), report.toPrettyString());
    }
    return directory;
  }

  private static double measureCommandMillis(Supplier<ProcessRun> command, String expectedPrefix) {
    return computeMedian(
        5,
        () -> {
          long startNanos = System.nanoTime();
          ProcessRun run = command.get();
          double elapsedMillis = (waitUntil(() -> !run.isAlive()) - startNanos) / 1e6;
          if (!run.assertExitCode(0).getStdout().startsWith(expectedPrefix)) {
            throw new IllegalStateException("unexpected job report from " + run);
          }
          return elapsedMillis;
        });
  }
}
