package io.stallwatch.it;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/**
 * Runs alternating faulty and healthy trials on the simulated driver. The concurrent trials
 * overload the CPUs on purpose.
 */
public final class SoakTestRunner {
  private static final int CONCURRENT_TRIAL_COUNT = 5 * Runtime.getRuntime().availableProcessors();

  private final Path directory;
  private final long startNanos = System.nanoTime();
  private final List<String> failures = new ArrayList<>();
  private int faultyCount;
  private int healthyCount;

  private SoakTestRunner(Path directory) {
    this.directory = directory;
  }

  /** Takes two arguments: the number of trials of each kind, and the random seed. */
  public static void main(String[] arguments) throws Exception {
    Path directory = Files.createTempDirectory("stallwatch-soak");
    List<String> failures =
        runTrials(Integer.parseInt(arguments[0]), Long.parseLong(arguments[1]), directory);
    System.exit(failures.isEmpty() ? 0 : 1);
  }

  /**
   * Runs the trials and returns the failure messages, which are also printed immediately. The
   * directories of failed trials are retained.
   */
  static List<String> runTrials(int trialsPerKind, long seed, Path directory) throws Exception {
    SoakTestRunner runner = new SoakTestRunner(directory);
    SplittableRandom seeds = new SplittableRandom(seed);
    ExecutorService pool = Executors.newFixedThreadPool(CONCURRENT_TRIAL_COUNT);
    List<Future<?>> trials = new ArrayList<>();
    for (int i = 0; i < 2 * trialsPerKind; i++) {
      int trialIndex = i;
      SplittableRandom random = seeds.split();
      trials.add(
          pool.submit(
              () ->
                  runner.recordResult(
                      trialIndex % 2 == 0,
                      runner.runTrial(trialIndex, random),
                      2 * trialsPerKind)));
    }
    pool.shutdown();
    for (Future<?> trial : trials) {
      trial.get();
    }
    return runner.failures;
  }

  /**
   * Runs trial {@code trialIndex}, and returns its failure message, or an empty string if the trial
   * passes.
   */
  private String runTrial(int trialIndex, SplittableRandom random) {
    Path trialDirectory =
        directory.resolve((trialIndex % 2 == 0 ? "faulty-" : "healthy-") + trialIndex / 2);
    List<ProcessRun> runs = new ArrayList<>();
    int[] launchCount = {0};
    try {
      SoakTrial trial =
          new SoakTrial(
              random,
              () ->
                  new LaunchBuilder(
                      trialDirectory.resolve("" + ++launchCount[0]), true, runs::add));
      if (trialIndex % 2 == 0) {
        trial.runFaultyJob();
      } else {
        trial.runHealthyJob();
      }
    } catch (AssertionError | RuntimeException e) {
      return trialDirectory + ": " + e;
    } finally {
      runs.forEach(ProcessRun::close);
    }
    ProcessRun.callUnchecked(
        () -> new ProcessBuilder("rm", "-rf", trialDirectory.toString()).start().waitFor());
    return "";
  }

  private synchronized void recordResult(boolean wasFaulty, String failure, int totalCount) {
    faultyCount += wasFaulty ? 1 : 0;
    healthyCount += wasFaulty ? 0 : 1;
    if (!failure.isEmpty()) {
      failures.add(failure);
      System.out.println("FAILED " + failure);
    }
    int completedCount = faultyCount + healthyCount;
    if (completedCount % 100 == 0 || completedCount == totalCount) {
      System.out.printf(
          "%d faulty and %d healthy runs of %d in all, after %d s: %d failed%n",
          faultyCount,
          healthyCount,
          totalCount,
          (System.nanoTime() - startNanos) / 1_000_000_000,
          failures.size());
    }
  }
}
