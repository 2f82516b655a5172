package io.stallwatch.analysis.deadlock;

import io.stallwatch.analysis.TestData;
import io.stallwatch.evidence.Evidence.Blocker;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.Layout.Order;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.Snapshot.CallRecord;
import io.stallwatch.record.Snapshot.CallType;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.record.Snapshot.HostCallback;
import io.stallwatch.record.Snapshot.Operation;
import io.stallwatch.record.Snapshot.Stream;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;

/**
 * Simulates a random program of locks, streams, events and callbacks step by step. Each work item
 * lists its dependencies explicitly, according to CUDA's ordering rules; logical timestamps are
 * maintained only for the snapshot.
 */
final class GpuProgramModel {
  private static final List<Order> STREAM_ORDERS =
      List.of(Order.LEGACY, Order.BLOCKING, Order.BLOCKING, Order.INDEPENDENT, Order.INDEPENDENT);
  private static final int LOCK_COUNT = 3;
  private static final int EVENT_COUNT = 2;

  private static final class WorkItem {
    final List<WorkItem> dependencies = new ArrayList<>();
    int stream;
    Operation operation;
    ModelThread callback;
    boolean started;
    boolean done;
  }

  /** An application thread or a callback thread. A step returns false while it is blocked. */
  private static final class ModelThread {
    final Deque<BooleanSupplier> steps = new ArrayDeque<>();
    WorkItem callbackItem;
    CallRecord call;
    Blocker blocker;
  }

  private final SplittableRandom random;
  private final List<ModelThread> modelThreads = new ArrayList<>();
  private final List<WorkItem> workItems = new ArrayList<>();
  private final Map<Integer, ModelThread> lockOwners = new HashMap<>();
  private final Map<Integer, WorkItem> events = new HashMap<>();
  private long logicalTime = 1;
  private long lastUsedTimestamp;

  GpuProgramModel(long seed) {
    random = new SplittableRandom(seed);
    for (int threadCount = random.nextInt(1, 4); threadCount > 0; threadCount--) {
      ModelThread thread = new ModelThread();
      modelThreads.add(thread);
      generateSteps(thread, random.nextInt(3, 9), 0, true);
    }
  }

  private void generateSteps(
      ModelThread modelThread, int stepCount, int heldLockMask, boolean callsCuda) {
    for (int i = 0; i < stepCount; i++) {
      int lockIndex = random.nextInt(LOCK_COUNT);
      int stream = random.nextInt(STREAM_ORDERS.size());
      int event = random.nextInt(EVENT_COUNT);
      switch (callsCuda ? random.nextInt(11) : 0) {
        case 0, 1, 2 -> {
          if ((heldLockMask & (1 << lockIndex)) == 0) {
            boolean hasTimeout = random.nextInt(5) == 0;
            modelThread.steps.add(() -> tryAcquireLock(modelThread, lockIndex, hasTimeout));
            generateSteps(
                modelThread,
                random.nextInt(callsCuda ? 6 : 2),
                heldLockMask | (1 << lockIndex),
                callsCuda);
            modelThread.steps.add(() -> lockOwners.remove(lockIndex, modelThread) || hasTimeout);
          }
        }
        case 3 -> modelThread.steps.add(() -> enqueueWork(stream, Effect.KERNEL, null) != null);
        case 4, 5 -> {
          ModelThread callback = new ModelThread();
          generateSteps(callback, 1, 0, false);
          modelThread.steps.add(
              () -> {
                enqueueWork(stream, Effect.HOST_FUNCTION, null).callback = callback;
                return true;
              });
        }
        case 6 ->
            modelThread.steps.add(
                () -> {
                  events.put(event, enqueueWork(stream, Effect.RECORD_EVENT, null));
                  return true;
                });
        case 7 ->
            modelThread.steps.add(
                () -> enqueueWork(stream, Effect.AFTER_EVENT, events.get(event)) != null);
        default ->
            addWait(
                modelThread,
                List.of(
                        Effect.WAIT_STREAM,
                        Effect.WAIT_STREAM,
                        Effect.WAIT_EVENT,
                        Effect.WAIT_EVENT,
                        Effect.COPY_OUT,
                        Effect.WAIT_CONTEXT)
                    .get(random.nextInt(6)),
                stream,
                event);
      }
    }
  }

  /**
   * Returns true if the thread can proceed. With {@code hasTimeout}, the attempt times out after
   * one step.
   */
  private boolean tryAcquireLock(ModelThread modelThread, int lockIndex, boolean hasTimeout) {
    ModelThread owner = lockOwners.putIfAbsent(lockIndex, modelThread);
    boolean canProceed = owner == null || (hasTimeout && modelThread.blocker != null);
    modelThread.blocker =
        canProceed
            ? null
            : new Blocker("" + lockIndex, -1, hasTimeout, !hasTimeout, Blocker.Kind.LOCK);
    return canProceed;
  }

  private static CallType createCallType(Effect effect) {
    return new CallType(effect.name(), Group.SYNC, effect, Layout.NEVER);
  }

  private static boolean areImplicitlySynchronized(int firstStream, int secondStream) {
    return (firstStream == 0 && STREAM_ORDERS.get(secondStream) == Order.BLOCKING)
        || (secondStream == 0 && STREAM_ORDERS.get(firstStream) == Order.BLOCKING);
  }

  private List<WorkItem> filterWorkItems(Predicate<WorkItem> predicate) {
    return workItems.stream().filter(predicate).toList();
  }

  private WorkItem enqueueWork(int stream, Effect effect, WorkItem event) {
    WorkItem item = new WorkItem();
    item.stream = stream;
    item.dependencies.addAll(
        filterWorkItems(
            other ->
                other.stream == stream
                    || areImplicitlySynchronized(stream, other.stream)
                    || other == event));
    long startTimestamp = logicalTime;
    boolean needsUniqueTime =
        effect == Effect.HOST_FUNCTION
            || workItems.stream().anyMatch(other -> other.callback != null && !other.done);
    lastUsedTimestamp = needsUniqueTime ? ++logicalTime : logicalTime;
    item.operation =
        TestData.createOperation(
            createCallType(effect),
            ((workItems.size() + 1L) << Layout.REPEAT_BITS) + 1,
            startTimestamp,
            lastUsedTimestamp,
            "",
            List.of(),
            List.of(),
            event == null ? Layout.NONE : event.stream,
            event == null ? 0 : event.operation.beginTimestamp(),
            "",
            false);
    workItems.add(item);
    return item;
  }

  private void addWait(
      ModelThread modelThread, Effect effect, int selectedStream, int eventNumber) {
    List<WorkItem> awaitedItems = new ArrayList<>();
    modelThread.steps.add(
        () -> {
          WorkItem event = events.get(eventNumber);
          int stream =
              switch (effect) {
                case WAIT_STREAM -> selectedStream;
                case COPY_OUT -> 0;
                case WAIT_EVENT -> event == null ? Layout.NONE : event.stream;
                default -> Layout.NONE;
              };
          awaitedItems.addAll(
              filterWorkItems(
                  other ->
                      effect == Effect.WAIT_CONTEXT
                          || (effect == Effect.WAIT_EVENT
                              ? other == event
                              : other.stream == stream
                                  || (stream == 0 && areImplicitlySynchronized(0, other.stream)))));
          if (effect != Effect.WAIT_EVENT
              && (stream == 0 || stream == Layout.NONE)
              && lastUsedTimestamp >= logicalTime) {
            logicalTime++;
          }
          modelThread.call =
              TestData.createCall(
                  createCallType(effect),
                  false,
                  "",
                  0,
                  0,
                  "",
                  effect != Effect.WAIT_EVENT
                      ? logicalTime
                      : event == null ? 0 : event.operation.beginTimestamp(),
                  stream,
                  0,
                  null);
          return true;
        });
    modelThread.steps.add(
        () -> {
          modelThread.call =
              awaitedItems.stream().allMatch(item -> item.done) ? null : modelThread.call;
          return modelThread.call == null;
        });
  }

  private boolean tryAdvance(ModelThread modelThread) {
    Blocker previousBlocker = modelThread.blocker;
    if (!modelThread.steps.isEmpty() && modelThread.steps.peek().getAsBoolean()) {
      modelThread.steps.pop();
      return true;
    }
    return previousBlocker == null && modelThread.blocker != null;
  }

  private boolean tryAdvance(WorkItem item) {
    if (!item.started && item.dependencies.stream().allMatch(other -> other.done)) {
      item.started = true;
      if (item.callback != null) {
        item.callback.callbackItem = item;
        modelThreads.add(item.callback);
      }
      return true;
    }
    boolean completes =
        item.started && !item.done && (item.callback == null || item.callback.steps.isEmpty());
    item.done |= completes;
    return completes;
  }

  /** Advances one randomly selected thread or work item. Returns false if none can advance. */
  boolean runStep() {
    int count = modelThreads.size() + workItems.size();
    for (int i = 0, startIndex = random.nextInt(count); i < count; i++) {
      int index = (startIndex + i) % count;
      if (index < modelThreads.size()
          ? tryAdvance(modelThreads.get(index))
          : tryAdvance(workItems.get(index - modelThreads.size()))) {
        return true;
      }
    }
    return false;
  }

  /** Returns the number of remaining steps of each thread, indexed by thread id. */
  List<Integer> getRemainingStepCounts() {
    return modelThreads.stream().map(modelThread -> modelThread.steps.size()).toList();
  }

  /**
   * Builds the wait graph from a snapshot that retains the last {@code retainedOperationCount}
   * operations of each stream.
   */
  WaitGraph buildWaitGraph(ProcessSummary processSummary, int retainedOperationCount) {
    List<GpuThread> gpuThreads = new ArrayList<>();
    List<JavaThread> javaThreads = new ArrayList<>();
    for (int id = 0; id < modelThreads.size(); id++) {
      ModelThread modelThread = modelThreads.get(id);
      HostCallback callback =
          modelThread.callbackItem == null || modelThread.callbackItem.done
              ? null
              : new HostCallback(
                  modelThread.callbackItem.stream,
                  modelThread.callbackItem.operation.endTimestamp());
      gpuThreads.add(
          new GpuThread(
              id,
              id + 1,
              "t" + id,
              0,
              0,
              modelThread.call,
              false,
              0,
              List.of(),
              null,
              callback,
              List.of()));
      Blocker pendingLock = modelThread.blocker;
      Blocker blocker =
          pendingLock == null
              ? null
              : new Blocker(
                  pendingLock.lockName(),
                  modelThreads.indexOf(lockOwners.get(Integer.valueOf(pendingLock.lockName()))),
                  pendingLock.hasTimeout(),
                  pendingLock.isUnconditional(),
                  Blocker.Kind.LOCK);
      javaThreads.add(
          new JavaThread(
              id,
              "t" + id,
              false,
              false,
              id,
              Thread.State.RUNNABLE,
              List.of(),
              blocker,
              List.of(),
              false,
              0,
              0));
    }
    Map<Integer, Stream> streams = new HashMap<>();
    for (int index = 0; index < STREAM_ORDERS.size(); index++) {
      int streamIndex = index;
      List<Operation> operations =
          filterWorkItems(item -> item.stream == streamIndex).stream()
              .map(item -> item.operation)
              .toList();
      streams.put(
          index,
          TestData.createStream(
              index,
              index,
              0,
              STREAM_ORDERS.get(index),
              0,
              0,
              operations.subList(
                  Math.max(0, operations.size() - retainedOperationCount), operations.size()),
              false));
    }
    return new WaitGraph(
        TestData.createSnapshot(processSummary, gpuThreads, streams, Map.of(), null, List.of()),
        javaThreads);
  }
}
