package io.stallwatch.analysis.thread;

import io.stallwatch.analysis.frames.CudaRules;
import io.stallwatch.analysis.frames.FrameRules;
import io.stallwatch.analysis.frames.FrameTrait;
import io.stallwatch.analysis.frames.GccRules;
import io.stallwatch.analysis.frames.GlibcRules;
import io.stallwatch.analysis.frames.JdkRules;
import io.stallwatch.analysis.frames.SparkRules;
import io.stallwatch.analysis.frames.WaitKind;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.Frame;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.ProcessSummary.DurationHistogram;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.GpuThread;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Classifies a process that has submitted no GPU work for a long time. */
public final class HostHangClassifier {
  /** The state of the process. */
  public enum Classification {
    COMPUTING,
    WAITING_FOR_WORK,
    HUNG,
    UNKNOWN
  }

  private final Snapshot snapshot;
  private final ThreadStateClassifier classifier;
  private final List<JobThread> threads;
  private final boolean hasJavaStacks;
  private final boolean hasPythonStacks;

  /** True if the main thread is in any wait other than a sleep or a wait for work. */
  private final boolean isMainThreadWaiting;

  public HostHangClassifier(Snapshot snapshot, Evidence evidence) {
    this(snapshot, new ThreadStateClassifier(snapshot, JobThread.mergeThreads(snapshot, evidence)));
  }

  public HostHangClassifier(Snapshot snapshot, ThreadStateClassifier classifier) {
    this.snapshot = snapshot;
    this.classifier = classifier;
    threads = classifier.getThreads();
    hasJavaStacks = threads.stream().anyMatch(thread -> thread.javaThread() != null);
    hasPythonStacks =
        threads.stream()
            .anyMatch(thread -> !thread.isInChildProcess() && !thread.getPythonStack().isEmpty());
    isMainThreadWaiting = detectMainThreadWait();
  }

  public Classification classifyProcess() {
    if (isComputing()) {
      return Classification.COMPUTING;
    }
    List<JobThread> blockedWorkers = findBlockedWorkers();
    if (blockedWorkers.isEmpty()) {
      return Classification.WAITING_FOR_WORK;
    }
    // Without Java stacks, a JVM's idle pool is indistinguishable from any other wait.
    boolean lacksJavaStacks = !hasJavaStacks && !snapshot.summary().identity().runtime().isEmpty();
    for (JobThread thread : blockedWorkers) {
      WaitKind wait = classifier.getWait(thread);
      if (wait.isInTask() || (!lacksJavaStacks && wait != WaitKind.UNKNOWN)) {
        return Classification.HUNG;
      }
    }
    return Classification.UNKNOWN;
  }

  private boolean isComputing() {
    // A retry loop often requests garbage collection between attempts, which is not progress.
    boolean isRetrying = threads.stream().anyMatch(t -> classifier.getWait(t) == WaitKind.RETRY);
    for (JobThread thread : threads) {
      boolean isJvmOverhead =
          JdkRules.isCompilerThread(thread.getName())
              || (isRetrying
                  && hasJavaStacks
                  && JdkRules.isGarbageCollectorThread(thread.getName()));
      if ((classifier.isComputing(thread) && !isJvmOverhead)
          || (thread.hostThread() != null
              && thread.hostThread().process().hasShortLivedChildren())) {
        return true;
      }
    }
    return false;
  }

  /** Returns the workers that have a task and are prevented from submitting GPU work. */
  private List<JobThread> findBlockedWorkers() {
    List<JobThread> workers = findWorkers();
    boolean isLauncher = isLauncher();
    boolean acceptsRequests = acceptsRequests();
    boolean isOtherThreadBlocked = isNonGpuThreadBlocked(acceptsRequests);
    JobThread lastGpuCaller = findLastGpuCaller(workers);
    boolean hasLastTaskEnded = lastGpuCaller != null && isBetweenTasks(lastGpuCaller);
    List<JobThread> blockedWorkers = new ArrayList<>();
    for (JobThread worker : workers) {
      JobThread joinedThread = followJoins(worker);
      WaitKind wait = classifier.getWait(joinedThread);
      boolean isIdle;
      if (wait.isIdle()
          || (isLauncher
              && (!wait.isInTask() || wait == WaitKind.CHILD || wait == WaitKind.READ))) {
        isIdle = true;
      } else if (wait.isInTask() || isParkedInTask(joinedThread) || isOtherThreadBlocked) {
        isIdle = false;
      } else if (acceptsRequests) {
        isIdle = true;
      } else if (isBetweenTasks(joinedThread)) {
        isIdle =
            joinedThread.nodeId()
                == worker.nodeId(); // a thread that is being joined receives no new task
      } else {
        isIdle = hasLastTaskEnded && (wait == WaitKind.SLEEP || wait == WaitKind.SIGNAL);
      }
      if (!isIdle) {
        blockedWorkers.add(worker);
      }
    }
    return blockedWorkers;
  }

  /**
   * Returns the threads that have used the GPU, and the starved threads of their pools. The main
   * thread replaces auxiliary threads, which act on its behalf.
   */
  private List<JobThread> findWorkers() {
    List<JobThread> workers = new ArrayList<>();
    Set<String> poolNames = new HashSet<>();
    boolean hasAuxiliaryThread = false;
    for (JobThread thread : threads) {
      if (isAuxiliary(thread)) {
        hasAuxiliaryThread = true;
      } else if (thread.gpuThread() != null) {
        workers.add(thread);
        poolNames.add(getPoolName(thread));
      }
    }
    for (JobThread thread : threads) {
      if (isNonGpuApplicationThread(thread)) {
        boolean isInWorkerPool =
            (thread.javaThread() != null
                    && thread.javaThread().virtual()
                    && poolNames.contains(JdkRules.CARRIER_POOL_NAME))
                || (thread.isRunningPoolTask() && poolNames.contains(getPoolName(thread)));
        WaitKind wait = isInWorkerPool ? classifier.getWait(thread) : WaitKind.UNKNOWN;
        if (wait.isStarved()
            || wait == WaitKind.INPUT
            || (wait == WaitKind.SIGNAL && isParkedInTask(thread))
            || (hasAuxiliaryThread && thread.isMain())) {
          workers.add(thread);
        }
      }
    }
    return workers;
  }

  private static String getPoolName(JobThread thread) {
    return JdkRules.getPoolName(SparkRules.removeTaskSuffix(thread.getName()));
  }

  /** Returns true for a logger, a poller or a framework's thread that has made GPU calls. */
  private boolean isAuxiliary(JobThread thread) {
    GpuThread gpuThread = thread.gpuThread();
    if (gpuThread == null || thread.isMain() || classifier.getWait(thread) == WaitKind.TERMINATED) {
      return false;
    }
    boolean makesOnlyQueries =
        gpuThread.recentCalls().stream()
            .map(Snapshot.CallRecord::callType)
            .allMatch(
                call -> call.hasEffectFlag(Layout.FLAG_POLL) || CudaRules.isInfoQuery(call.name()));
    WaitKind wait = classifier.getWait(thread);
    return gpuThread.callback() == null
        && (!wait.isInTask() || wait == WaitKind.GPU)
        && (makesOnlyQueries || !isApplicationThread(thread));
  }

  /** Returns false for the internal threads of a runtime or a library. */
  private boolean isApplicationThread(JobThread thread) {
    if (thread.javaThread() != null) {
      return !thread.javaThread().isServiceThread() && !thread.javaThread().stack().isEmpty();
    }
    if (!thread.getPythonStack().isEmpty()) {
      return true;
    }
    return thread.isInChildProcess()
        ? thread.isMain()
        : !hasJavaStacks && !hasPythonStacks && (thread.isMain() || !isLibraryThread(thread));
  }

  private boolean isNonGpuApplicationThread(JobThread thread) {
    return thread.gpuThread() == null && !thread.isInChildProcess() && isApplicationThread(thread);
  }

  /** Classifies {@code thread} by its entry function, or by its name if it has no native stack. */
  private static boolean isLibraryThread(JobThread thread) {
    List<Frame> frames = thread.getNativeStack();
    for (int i = frames.size() - 1; i >= 0; i--) {
      if (!GlibcRules.LIBC.matchesFrame(frames.get(i))
          && !GccRules.LIBSTDCXX.matchesFrame(frames.get(i))) {
        return FrameRules.hasTrait(frames.get(i), FrameTrait.INFRASTRUCTURE);
      }
    }
    return FrameRules.isLibraryThreadName(thread.getName());
  }

  /** Returns true if work can arrive from outside. The driver's and MPI's sockets do not count. */
  private boolean acceptsRequests() {
    return threads.stream()
        .anyMatch(
            thread ->
                !thread.isInChildProcess()
                    && (isApplicationThread(thread) || (!hasJavaStacks && !isLibraryThread(thread)))
                    && (classifier.getWait(thread) == WaitKind.REQUEST
                        || classifier.getWait(thread) == WaitKind.REPL));
  }

  /**
   * If {@code acceptsRequests} is true, only lock waits count, because a server has threads that
   * read indefinitely.
   */
  private boolean isNonGpuThreadBlocked(boolean acceptsRequests) {
    return threads.stream()
        .anyMatch(
            thread ->
                isNonGpuApplicationThread(thread)
                    && (acceptsRequests
                        ? classifier.getWait(thread) == WaitKind.LOCK
                        : classifier.getWait(thread).isInTask()));
  }

  /** Returns true if the process leaves the GPU to its children, which are monitored separately. */
  private boolean isLauncher() {
    boolean isGpuUnused = countCalls(Group.LAUNCH) + countCalls(Group.COPY) == 0;
    return threads.stream()
        .map(JobThread::hostThread)
        .anyMatch(
            hostThread ->
                hostThread != null
                    && hostThread.process().isDescendant()
                    && (isGpuUnused || hostThread.process().isMonitored()));
  }

  private long countCalls(Group group) {
    DurationHistogram histogram = snapshot.summary().counters().durations().get(group);
    return histogram == null ? 0 : histogram.callCount();
  }

  private static @Nullable JobThread findLastGpuCaller(List<JobThread> workers) {
    JobThread lastCaller = null;
    long lastStartNanos = Long.MIN_VALUE;
    for (JobThread thread : workers) {
      List<Snapshot.CallRecord> calls =
          thread.gpuThread() == null ? List.of() : thread.gpuThread().recentCalls();
      if (!calls.isEmpty() && calls.get(calls.size() - 1).startNanos() >= lastStartNanos) {
        lastStartNanos = calls.get(calls.size() - 1).startNanos();
        lastCaller = thread;
      }
    }
    return lastCaller;
  }

  /**
   * Returns true for an idle pool thread, or for an application worker that waits on an empty
   * queue. The latter is indistinguishable from a lost wake-up, so the main thread must not be
   * waiting too.
   */
  private boolean isBetweenTasks(JobThread thread) {
    WaitKind wait = classifier.getWait(thread);
    boolean isAtEmptyQueue =
        wait == WaitKind.QUEUE_EMPTY || (wait == WaitKind.SIGNAL && thread.isNativeOnly());
    return wait == WaitKind.POOL || (isAtEmptyQueue && !isMainThreadWaiting);
  }

  private boolean detectMainThreadWait() {
    for (JobThread thread : threads) {
      if (thread.isMain() && !thread.isInChildProcess() && isApplicationThread(thread)) {
        return classifier.getWait(thread) != WaitKind.SLEEP && !classifier.getWait(thread).isIdle();
      }
    }
    return false;
  }

  private boolean isParkedInTask(JobThread thread) {
    WaitKind wait = classifier.getWait(thread);
    return (wait == WaitKind.SIGNAL || wait == WaitKind.SLEEP) && thread.isRunningPoolTask();
  }

  /** Returns the last thread of the chain of joins that starts at {@code firstThread}. */
  private JobThread followJoins(JobThread firstThread) {
    Set<Long> visited = new HashSet<>();
    JobThread thread = firstThread;
    while (classifier.getWait(thread) == WaitKind.JOIN && visited.add(thread.nodeId())) {
      thread = Objects.requireNonNullElse(classifier.findAwaitedThread(thread), thread);
    }
    return thread;
  }

  /**
   * Returns the threads to report, most relevant first: the blocked workers, the threads that they
   * wait for, and other threads of the process or its children that may be the cause.
   */
  public List<JobThread> findRelevantThreads() {
    Map<Long, JobThread> waitChains = new LinkedHashMap<>();
    List<JobThread> blockedWorkers = findBlockedWorkers();
    for (JobThread worker : blockedWorkers.isEmpty() ? findWorkers() : blockedWorkers) {
      for (JobThread thread = worker;
          thread != null
              && classifier.getWait(thread) != WaitKind.TERMINATED
              && waitChains.putIfAbsent(thread.nodeId(), thread) == null; ) {
        thread = classifier.findAwaitedThread(thread);
      }
    }
    List<JobThread> relevantThreads = new ArrayList<>(waitChains.values());
    Comparator<JobThread> byPriority =
        Comparator.comparingInt(thread -> -classifier.getWait(thread).getPriority());
    relevantThreads.sort(byPriority.thenComparing(JobThread::isMain));
    WaitKind primaryWait =
        relevantThreads.isEmpty() ? WaitKind.UNKNOWN : classifier.getWait(relevantThreads.get(0));
    List<JobThread> possibleCauses = new ArrayList<>();
    for (JobThread thread : threads) {
      if (!waitChains.containsKey(thread.nodeId())
          && isApplicationThread(thread)
          && mayCauseWait(thread, primaryWait)) {
        possibleCauses.add(thread);
      }
    }
    possibleCauses.sort(
        Comparator.comparing((JobThread thread) -> !classifier.getWait(thread).isInTask())
            .thenComparing(thread -> !thread.isInChildProcess())
            .thenComparing(byPriority));
    relevantThreads.addAll(possibleCauses);
    return relevantThreads;
  }

  private boolean mayCauseWait(JobThread thread, WaitKind primaryWait) {
    WaitKind wait = classifier.getWait(thread);
    boolean isCauseExternal = primaryWait == WaitKind.READ || primaryWait == WaitKind.WRITE;
    if (primaryWait.isSelfExplanatory()
        || (primaryWait.isSpecific() && wait.isNotificationWait() && !thread.isRunningPoolTask())
        || (isCauseExternal && !thread.isInChildProcess() && !wait.isInTask())
        || wait.isIdle()
        || isAuxiliary(thread)) {
      return false;
    }
    return ApplicationFrameFilter.runsApplicationCode(thread)
        || (thread.isInChildProcess()
            && thread.isMain()
            && (thread.getPythonStack().isEmpty() || wait != WaitKind.READ));
  }
}
