package io.stallwatch.it;

import io.stallwatch.jni.NativeLibraryLoader;
import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.stacks.ProcessTreeSampler;
import java.io.File;
import java.util.Collections;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/**
 * {@code RepeatedSampler PID COUNT}: captures the stacks of all threads of a process COUNT times,
 * with the agent jar on the class path. Prints each capture's list of missing evidence on a line.
 */
public final class RepeatedSampler {
  private static final int THREAD_COUNT = 4;

  private RepeatedSampler() {}

  public static void main(String[] arguments) throws Exception {
    int pid = Integer.parseInt(arguments[0]);
    NativeLibraryLoader.loadLibrary(new File("").getAbsoluteFile());
    ProcessTreeSampler.SamplingScope scope =
        new ProcessTreeSampler.SamplingScope(Set.of(pid), true, false, true, Map.of());
    Callable<ProcessTreeSampler.SampleResult> capture =
        () -> {
          long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(5);
          return new ProcessTreeSampler()
              .sampleProcessTree(pid, ProcDirectory.fromPid(pid), scope, deadline);
        };
    ExecutorService executor = Executors.newFixedThreadPool(THREAD_COUNT);
    try {
      for (Future<ProcessTreeSampler.SampleResult> sampleResult :
          executor.invokeAll(Collections.nCopies(Integer.parseInt(arguments[1]), capture))) {
        System.out.println(sampleResult.get().missingEvidence());
      }
    } finally {
      executor.shutdown();
    }
  }
}
