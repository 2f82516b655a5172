package io.stallwatch.analysis.deadlock;

import io.stallwatch.evidence.Evidence.Blocker;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.HostThread;
import io.stallwatch.evidence.HostThread.CpuUsage;
import io.stallwatch.evidence.HostThread.NativeWait;
import io.stallwatch.evidence.HostThread.ProcessInfo;
import io.stallwatch.evidence.HostThread.SamplingResult;
import io.stallwatch.record.Layout;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;

/**
 * Simulates a random program of Java and native threads step by step. It models monitors, class
 * initialization, joins and interrupts; native mutexes with and without a timeout, native joins,
 * and Python's GIL.
 */
final class HostProgramModel {
  private enum StepKind {
    MONITOR,
    CLASS,
    JOIN,
    INTERRUPT,
    MUTEX,
    TIMED_MUTEX,
    NATIVE_JOIN,
    GIL,
    RELEASE
  }

  private static final List<StepKind> JAVA_STEP_KINDS =
      List.of(
          StepKind.MONITOR,
          StepKind.MONITOR,
          StepKind.CLASS,
          StepKind.CLASS,
          StepKind.JOIN,
          StepKind.INTERRUPT,
          StepKind.MUTEX);
  private static final List<StepKind> NATIVE_STEP_KINDS =
      List.of(
          StepKind.MUTEX, StepKind.TIMED_MUTEX, StepKind.NATIVE_JOIN, StepKind.GIL, StepKind.GIL);
  private static final List<Frame> GIL_WAIT_STACK =
      List.of(createFrame("pthread_cond_timedwait"), createFrame("take_gil"));

  /**
   * {@code body} runs while the lock is held; {@code targetThreadId} is the thread to join or
   * interrupt.
   */
  private record Step(StepKind kind, String lockName, int targetThreadId, List<Step> body) {}

  private static final class ModelThread {
    final Deque<Step> steps = new ArrayDeque<>();
    int id;
    boolean isJava;
    boolean isWaiting;
    boolean interrupted;
    long stepCount;
  }

  private final SplittableRandom random;
  private final List<ModelThread> modelThreads = new ArrayList<>();
  private final Map<String, ModelThread> lockOwners = new HashMap<>();
  private final Set<String> initializedClasses = new HashSet<>();
  private final int threadCount;
  private final int javaThreadCount;

  HostProgramModel(long seed) {
    random = new SplittableRandom(seed);
    threadCount = random.nextInt(2, 5);
    javaThreadCount = random.nextInt(threadCount + 1);
    for (int id = 1; id <= threadCount; id++) {
      ModelThread modelThread = new ModelThread();
      modelThread.id = id;
      modelThread.isJava = id <= javaThreadCount;
      modelThread.steps.addAll(generateSteps(modelThread, 0, Set.of()));
      modelThreads.add(modelThread);
    }
  }

  private static Frame createFrame(String function) {
    return Frame.createNative(function, "/lib", 0, "", 0);
  }

  private List<Step> generateSteps(ModelThread modelThread, int depth, Set<String> heldLocks) {
    List<Step> steps = new ArrayList<>();
    List<StepKind> kinds = modelThread.isJava ? JAVA_STEP_KINDS : NATIVE_STEP_KINDS;
    for (int count = depth > 2 ? 0 : random.nextInt(depth == 0 ? 1 : 0, 3); count > 0; count--) {
      StepKind kind = kinds.get(random.nextInt(kinds.size()));
      String lockName =
          kind == StepKind.GIL ? "python" : kind.name().replace("TIMED_", "") + random.nextInt(2);
      int targetThreadId = 1 + (modelThread.id + random.nextInt(threadCount - 1)) % threadCount;
      if (kind == StepKind.JOIN && targetThreadId > javaThreadCount) {
        continue; // a Java thread can join only Java threads
      }
      boolean isSelfDeadlock = kind == StepKind.MUTEX && random.nextInt(8) == 0;
      if (!heldLocks.contains(lockName) || isSelfDeadlock) {
        Set<String> nestedHeldLocks = new HashSet<>(heldLocks);
        nestedHeldLocks.add(lockName);
        steps.add(
            new Step(
                kind,
                lockName,
                targetThreadId,
                generateSteps(modelThread, depth + 1, nestedHeldLocks)));
      }
    }
    return steps;
  }

  /** Advances one randomly selected thread. Returns false if no thread can advance. */
  boolean runStep() {
    for (int i = 0, startIndex = random.nextInt(threadCount); i < threadCount; i++) {
      ModelThread modelThread = modelThreads.get((startIndex + i) % threadCount);
      if (!modelThread.steps.isEmpty() && advanceThread(modelThread)) {
        modelThread.stepCount++;
        return true;
      }
    }
    return false;
  }

  private boolean advanceThread(ModelThread modelThread) {
    Step step = modelThread.steps.peek();
    ModelThread blockingThread = findBlockingThread(modelThread);
    boolean timesOut = step.kind() == StepKind.TIMED_MUTEX && modelThread.isWaiting;
    if (blockingThread != null && !timesOut) {
      boolean startsWaiting = !modelThread.isWaiting;
      modelThread.isWaiting = true;
      return startsWaiting;
    }
    modelThread.isWaiting = false;
    modelThread.steps.pop();
    switch (step.kind()) {
      case JOIN -> modelThread.interrupted = false;
      case NATIVE_JOIN -> {}
      case INTERRUPT -> modelThreads.get(step.targetThreadId() - 1).interrupted = true;
      case RELEASE -> {
        lockOwners.remove(step.lockName());
        initializedClasses.add(step.lockName());
      }
      default -> {
        if (blockingThread == null
            && !(step.kind() == StepKind.CLASS && initializedClasses.contains(step.lockName()))) {
          lockOwners.put(step.lockName(), modelThread);
          modelThread.steps.push(new Step(StepKind.RELEASE, step.lockName(), 0, List.of()));
          for (int i = step.body().size() - 1; i >= 0; i--) {
            modelThread.steps.push(step.body().get(i));
          }
        }
      }
    }
    return true;
  }

  /** Returns the thread that blocks the next step of {@code modelThread}, or null. */
  private ModelThread findBlockingThread(ModelThread modelThread) {
    Step step = modelThread.steps.peek();
    return switch (step.kind()) {
      case INTERRUPT, RELEASE -> null;
      case JOIN, NATIVE_JOIN -> {
        ModelThread targetThread = modelThreads.get(step.targetThreadId() - 1);
        yield targetThread.steps.isEmpty()
                || (step.kind() == StepKind.JOIN && modelThread.interrupted)
            ? null
            : targetThread;
      }
      default -> lockOwners.get(step.lockName());
    };
  }

  boolean hasFinished() {
    return modelThreads.stream().allMatch(modelThread -> modelThread.steps.isEmpty());
  }

  long getStepCount(int id) {
    return modelThreads.get(id - 1).stepCount;
  }

  /** Returns a dump of the live Java threads. Each thread's Java id equals its Linux thread id. */
  List<JavaThread> captureJavaThreads() {
    List<JavaThread> dump = new ArrayList<>();
    for (ModelThread modelThread : modelThreads) {
      if (modelThread.isJava && !modelThread.steps.isEmpty()) {
        Step step = modelThread.steps.peek();
        ModelThread owner = modelThread.isWaiting ? findBlockingThread(modelThread) : null;
        boolean isJoin = step.kind() == StepKind.JOIN;
        Blocker.Kind lockKind =
            step.kind() == StepKind.CLASS ? Blocker.Kind.CLASS_INITIALIZATION : Blocker.Kind.LOCK;
        Blocker blocker =
            owner == null || step.kind() == StepKind.MUTEX
                ? null
                : new Blocker(
                    step.lockName(),
                    owner.id,
                    false,
                    !isJoin,
                    isJoin ? Blocker.Kind.JOIN : lockKind);
        dump.add(
            new JavaThread(
                modelThread.id,
                "t" + modelThread.id,
                false,
                false,
                Layout.NONE,
                Thread.State.RUNNABLE,
                List.of(),
                blocker,
                List.of(),
                false,
                modelThread.id,
                modelThread.stepCount));
      }
    }
    return dump;
  }

  List<HostThread> captureHostThreads() {
    List<HostThread> hostThreads = new ArrayList<>();
    for (ModelThread modelThread : modelThreads) {
      if (!modelThread.steps.isEmpty()) {
        StepKind kind = modelThread.steps.peek().kind();
        ModelThread owner = modelThread.isWaiting ? findBlockingThread(modelThread) : null;
        boolean hasNativeWait =
            owner != null && (kind == StepKind.MUTEX || kind == StepKind.NATIVE_JOIN);
        hostThreads.add(
            new HostThread(
                new ProcessInfo(0, "job", false, false, false),
                modelThread.id,
                "t" + modelThread.id,
                new CpuUsage('S', "", 0, false, modelThread.stepCount),
                null,
                modelThread.isWaiting && kind == StepKind.GIL ? GIL_WAIT_STACK : List.of(),
                List.of(),
                lockOwners.get("python") == modelThread,
                hasNativeWait ? new NativeWait(owner.id, kind == StepKind.MUTEX ? 64 : 0) : null,
                new SamplingResult(false, List.of())));
      }
    }
    return hostThreads;
  }
}
