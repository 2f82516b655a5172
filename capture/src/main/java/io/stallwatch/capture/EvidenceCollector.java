package io.stallwatch.capture;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.concurrent.DeadlineExecutor;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.evidence.MissingEvidence;
import io.stallwatch.evidence.MissingEvidence.Part;
import io.stallwatch.jni.NativeCore;
import io.stallwatch.jni.NativeLibraryLoader;
import io.stallwatch.procfs.LinuxProcess;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.stacks.ProcessTreeSampler;
import io.stallwatch.stacks.ProcessTreeSampler.CallSite;
import io.stallwatch.stacks.ProcessTreeSampler.SampleResult;
import io.stallwatch.stacks.ProcessTreeSampler.SamplingScope;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;

/** Collects all parts of the evidence concurrently, with a common deadline. */
public final class EvidenceCollector {
  /** Shorter than the timeout after which the watchdog classifies the JVM as unresponsive. */
  public static final long IN_PROCESS_TIMEOUT_MILLIS = 1000;

  /**
   * The timeout for collection with the external stack tools. The watchdog's timeout for the helper
   * is twice as long.
   */
  private static final long OUT_OF_PROCESS_TIMEOUT_MILLIS = 5000;

  private static final File FALLBACK_DIRECTORY = new File("/dev/shm");

  /** Selects which native threads are sampled, and for how long. */
  public enum DetailLevel {
    /** Samples only the main thread and the threads that have used the GPU. */
    BRIEF,
    /** Samples all threads, including those of descendant processes. */
    FULL,
    /** Like FULL, but samples long enough to identify busy threads and busy-wait loops. */
    SAMPLED
  }

  private EvidenceCollector() {}

  /**
   * Collects evidence for a command that examines a record.
   *
   * @param process null if the process has exited or is in another PID namespace
   * @param javaThreadSource null outside the job's JVM
   * @param isSameUser false for another user's process, whose names and files must not be passed to
   *     native code
   */
  public static Evidence collectEvidence(
      Snapshot snapshot,
      @Nullable LinuxProcess process,
      @Nullable Callable<List<JavaThread>> javaThreadSource,
      boolean isSameUser) {
    return isSameUser
        ? collectOutOfProcess(snapshot, process, javaThreadSource, DetailLevel.FULL)
        : collectEvidence(
            snapshot,
            process,
            javaThreadSource,
            createScope(snapshot, DetailLevel.BRIEF, false),
            false);
  }

  /**
   * Collects evidence including native and Python stacks. {@code javaThreadSource} supplies the
   * thread dump that the job's JVM transferred.
   */
  public static Evidence collectOutOfProcess(
      Snapshot snapshot,
      @Nullable LinuxProcess process,
      @Nullable Callable<List<JavaThread>> javaThreadSource,
      DetailLevel detailLevel) {
    return collectEvidence(
        snapshot, process, javaThreadSource, createScope(snapshot, detailLevel, true), true);
  }

  /**
   * Collects evidence inside the job's JVM, without native stacks and without starting
   * subprocesses.
   */
  public static Evidence collectInProcess(
      Snapshot snapshot, Callable<List<JavaThread>> javaThreadSource, DetailLevel detailLevel) {
    LinuxProcess currentProcess = new LinuxProcess(Path.of("/proc/self"));
    return collectEvidence(
        snapshot,
        currentProcess,
        javaThreadSource,
        createScope(snapshot, detailLevel, false),
        true);
  }

  private static SamplingScope createScope(
      Snapshot snapshot, DetailLevel detailLevel, boolean captureStacks) {
    Set<Integer> priorityTids = new HashSet<>(Set.of(snapshot.summary().identity().pid()));
    Map<Integer, CallSite> callSites = new HashMap<>();
    for (GpuThread thread : snapshot.threads()) {
      var call = thread.currentCall();
      if (call != null && thread.waitNanos() > 0 && !thread.isPolling()) {
        callSites.put(thread.tid(), new CallSite(call.returnAddress(), call.argumentsAddress()));
      }
      if (captureStacks || thread.currentCall() != null || thread.callback() != null) {
        priorityTids.add(thread.tid());
      }
    }
    for (Incident incident : snapshot.summary().incidents()) {
      priorityTids.add(incident.tid());
    }
    return new SamplingScope(
        priorityTids,
        detailLevel != DetailLevel.BRIEF,
        detailLevel == DetailLevel.SAMPLED,
        captureStacks,
        callSites);
  }

  private static Evidence collectEvidence(
      Snapshot snapshot,
      @Nullable LinuxProcess process,
      @Nullable Callable<List<JavaThread>> javaThreadSource,
      SamplingScope scope,
      boolean isSameUser) {
    long timeoutMillis =
        scope.captureStacks() ? OUT_OF_PROCESS_TIMEOUT_MILLIS : IN_PROCESS_TIMEOUT_MILLIS;
    long toolDeadlineNanos = System.nanoTime() + timeoutMillis * 900_000;
    DeadlineExecutor executor = new DeadlineExecutor(timeoutMillis);
    ProcessTreeSampler treeSampler = new ProcessTreeSampler();
    var pendingSample =
        executor.submitTask(
            () -> {
              if (scope.captureStacks()) {
                NativeLibraryLoader.loadLibrary(FALLBACK_DIRECTORY);
              }
              int pid = snapshot.summary().identity().pid();
              return process == null
                  ? SampleResult.EMPTY
                  : treeSampler.sampleProcessTree(pid, process.directory, scope, toolDeadlineNanos);
            });
    var pendingJavaThreads =
        executor.submitTask(
            javaThreadSource == null ? Evidence.EMPTY::javaThreads : javaThreadSource);
    var pendingMappings =
        executor.submitTask(
            () -> process == null ? Evidence.EMPTY.mappings() : process.readCodeMappings());
    Set<String> symbols = findMangledSymbols(snapshot);
    var pendingNames =
        symbols.isEmpty() || !isSameUser
            ? null
            : executor.submitTask(() -> demangleSymbols(symbols));
    List<MissingEvidence> missingEvidence = new ArrayList<>();
    if (process == null) {
      missingEvidence.add(
          new MissingEvidence(
              Part.OTHER,
              "thread states and libraries: the process has exited, or is in another PID namespace"));
    } else if (!isSameUser) {
      missingEvidence.add(
          new MissingEvidence(
              Part.STACKS, "native and Python stacks: the process belongs to another user"));
    }
    if (javaThreadSource == null && !snapshot.summary().identity().runtime().isEmpty()) {
      missingEvidence.add(
          new MissingEvidence(
              Part.JAVA_STACKS, "Java stacks: this report was created outside the JVM"));
    }
    pendingSample.getOrDefault(
        SampleResult.EMPTY,
        reason ->
            missingEvidence.add(new MissingEvidence(Part.OTHER, "some native threads: " + reason)));
    SampleResult sampleResult = treeSampler.getPartialResult();
    missingEvidence.addAll(sampleResult.missingEvidence());
    return new Evidence(
        pendingJavaThreads.getOrDefault(
            List.of(),
            reason ->
                missingEvidence.add(
                    new MissingEvidence(Part.JAVA_STACKS, "Java stacks: " + reason))),
        sampleResult.threads(),
        pendingMappings.getOrDefault(
            List.of(),
            reason -> missingEvidence.add(new MissingEvidence(Part.OTHER, "libraries: " + reason))),
        pendingNames == null
            ? Map.of()
            : pendingNames.getOrDefault(
                Map.of(),
                reason ->
                    missingEvidence.add(new MissingEvidence(Part.OTHER, "C++ names: " + reason))),
        missingEvidence);
  }

  private static Map<String, String> demangleSymbols(Set<String> symbols) throws IOException {
    NativeLibraryLoader.loadLibrary(FALLBACK_DIRECTORY);
    Map<String, String> demangledNames = new HashMap<>();
    symbols.forEach(
        symbol ->
            demangledNames.computeIfAbsent(
                symbol, s -> NativeCore.demangleName(s.getBytes(UTF_8))));
    return demangledNames;
  }

  private static Set<String> findMangledSymbols(Snapshot snapshot) {
    Set<String> symbols = new HashSet<>();
    for (String kernelName : snapshot.collectKernelSymbols()) {
      int prefixIndex = kernelName.indexOf("_Z"); // OpenMP region names embed a mangled name
      if (prefixIndex >= 0) {
        symbols.add(
            kernelName
                .substring(prefixIndex)
                .replaceFirst("(_l\\d+(_\\d+)?|\\$_omp_fn\\$\\d+)$", ""));
      }
    }
    return symbols;
  }
}
