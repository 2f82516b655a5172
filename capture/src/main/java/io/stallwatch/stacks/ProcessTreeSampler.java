package io.stallwatch.stacks;

import io.stallwatch.evidence.HostThread;
import io.stallwatch.evidence.MissingEvidence;
import io.stallwatch.evidence.MissingEvidence.Part;
import io.stallwatch.procfs.ProcDirectory;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/** Samples the threads of a job and of its descendant processes. */
public final class ProcessTreeSampler {
  private static final int MAX_DESCENDANT_COUNT = 64;
  private static final long SHORT_INTERVAL_MILLIS = 20;

  /** A sampling interval that is long enough to detect a thread that computes in bursts. */
  private static final long LONG_INTERVAL_MILLIS = 300;

  private static final long SPIN_SAMPLING_TIMEOUT_NANOS = 1_500_000_000;

  /**
   * Selects the threads to sample and the data to collect.
   *
   * @param priorityTids the ids of the most relevant threads
   * @param includeAllThreads whether to include all other threads and the descendant processes
   * @param detectBusyThreads whether to sample long enough to detect busy threads and, with {@code
   *     captureStacks}, busy-wait loops
   * @param captureStacks whether to capture stacks and native locks; must be false inside the job
   * @param callSites the call site of each thread that waits in a driver call, keyed by thread id
   */
  public record SamplingScope(
      Set<Integer> priorityTids,
      boolean includeAllThreads,
      boolean detectBusyThreads,
      boolean captureStacks,
      Map<Integer, CallSite> callSites) {}

  /** Locates a driver call on its thread's stack: the return address lies above the arguments. */
  public record CallSite(long returnAddress, long argumentsAddress) {}

  /**
   * The sampled threads. {@code missingEvidence} lists the data that could not be collected, with
   * the reasons.
   */
  public record SampleResult(List<HostThread> threads, List<MissingEvidence> missingEvidence) {
    public static final SampleResult EMPTY = new SampleResult(List.of(), List.of());
  }

  private volatile SampleResult partialResult = SampleResult.EMPTY;

  /**
   * Returns the result of the completed steps. Another thread may call this method, because reading
   * process memory can block indefinitely.
   */
  public SampleResult getPartialResult() {
    return partialResult;
  }

  /**
   * Samples process {@code pid} and its descendants. Skips the work that remains at {@code
   * deadlineNanos}, a System.nanoTime value.
   */
  public SampleResult sampleProcessTree(
      int pid, ProcDirectory jobDirectory, SamplingScope scope, long deadlineNanos)
      throws IOException, InterruptedException {
    List<ProcessSampler> samplers =
        new ArrayList<>(List.of(new ProcessSampler(pid, false, jobDirectory, scope)));
    for (int childPid :
        scope.includeAllThreads() ? ProcessTree.listDescendants(pid) : List.<Integer>of()) {
      samplers.add(new ProcessSampler(childPid, true, ProcDirectory.fromPid(childPid), scope));
    }
    TimeUnit.MILLISECONDS.sleep(
        scope.detectBusyThreads() ? LONG_INTERVAL_MILLIS : SHORT_INTERVAL_MILLIS);
    for (ProcessSampler sampler : samplers) {
      sampler.measureCpuUsage();
    }
    publishResult(samplers);
    for (ProcessSampler sampler : samplers) {
      sampler.addSystemCalls();
    }
    publishResult(samplers);
    long remainingSamplingNanos = scope.detectBusyThreads() ? SPIN_SAMPLING_TIMEOUT_NANOS : 0;
    for (int i = 0; scope.captureStacks() && i < samplers.size(); i++) {
      long startNanos = System.nanoTime();
      if (i > MAX_DESCENDANT_COUNT || startNanos - deadlineNanos > 0) {
        samplers
            .get(0)
            .addMissingEvidence(
                Part.STACKS,
                "stacks of the last " + (samplers.size() - i) + " processes",
                "too many processes");
        break;
      }
      samplers.get(i).addStacks(jobDirectory, startNanos + remainingSamplingNanos, deadlineNanos);
      remainingSamplingNanos =
          Math.max(0, remainingSamplingNanos - (System.nanoTime() - startNanos) / 2);
      if (i == 0) {
        publishResult(samplers);
      }
    }
    publishResult(samplers);
    return partialResult;
  }

  private void publishResult(List<ProcessSampler> samplers) {
    List<HostThread> threads = new ArrayList<>();
    List<MissingEvidence> missingEvidence = new ArrayList<>();
    for (ProcessSampler sampler : samplers) {
      threads.addAll(sampler.createHostThreads());
      missingEvidence.addAll(sampler.getMissingEvidence());
    }
    partialResult = new SampleResult(threads, missingEvidence);
  }
}
