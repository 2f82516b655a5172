package io.stallwatch.jvm;

import io.stallwatch.evidence.Evidence.Blocker;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.evidence.Frame;
import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Snapshot.GpuThread;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.management.LockInfo;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * Captures the stacks and locks of this JVM's threads. Platform threads are captured at one
 * safepoint, so their waits are mutually consistent. The heap budget limits the thread count, and
 * the most relevant threads are selected first. Capturing blocks while the JVM cannot reach a
 * safepoint.
 */
public final class ThreadDump {
  private static final int MAX_STACK_DEPTH = 64;
  private static final int MAX_VIRTUAL_THREAD_COUNT = 2000;

  /**
   * A conservative estimate of the heap that one captured thread occupies until the report is
   * written.
   */
  private static final long BYTES_PER_THREAD = 48 << 10;

  private final Set<Long> shutdownThreadIds;
  private final Set<Long> serviceThreadIds = new HashSet<>();
  private final Map<Long, Integer> tidsByThreadId = new HashMap<>();
  private final Map<Long, Long> initialCpuNanos = new HashMap<>();
  private final Map<Long, Integer> slotsByThreadId = new HashMap<>();
  private final Map<Long, Long> mountedIdsByCarrierId = new HashMap<>();
  private final Map<String, Long> threadIdsByObjectName = new HashMap<>();
  private final Map<Long, List<String>> contendedLocks = new HashMap<>();
  private final Map<StackTraceElement, Frame> frameCache = new HashMap<>();

  private ThreadDump(Set<Long> shutdownThreadIds) {
    this.shutdownThreadIds = shutdownThreadIds;
  }

  public static List<JavaThread> captureThreads(
      List<GpuThread> gpuThreads, Set<Long> shutdownThreadIds) {
    return new ThreadDump(shutdownThreadIds)
        .collectThreads(JvmThreads.mapThreadsBySlot(gpuThreads));
  }

  private List<JavaThread> collectThreads(Map<Integer, Thread> threadsBySlot) {
    threadsBySlot.forEach((slot, thread) -> slotsByThreadId.put(thread.getId(), slot));
    List<Thread> platformThreads = JvmThreads.listPlatformThreads();
    Set<Thread> virtualThreads = new LinkedHashSet<>();
    for (Thread thread : platformThreads) {
      threadIdsByObjectName.put(formatObjectName(thread), thread.getId());
      Thread mountedThread = JdkInternals.getMountedThread(thread);
      if (mountedThread != null) {
        mountedIdsByCarrierId.put(thread.getId(), mountedThread.getId());
        virtualThreads.add(mountedThread);
      }
    }
    int maxThreadCount =
        (int) Math.min(Integer.MAX_VALUE, HeapUsage.getAvailableBytes() / BYTES_PER_THREAD);
    List<Thread> selectedThreads =
        platformThreads.size() <= maxThreadCount
            ? platformThreads
            : selectRelevantThreads(platformThreads, maxThreadCount);
    virtualThreads.addAll(
        JdkInternals.listVirtualThreads(
            Math.min(MAX_VIRTUAL_THREAD_COUNT, maxThreadCount - selectedThreads.size())));

    List<JavaThread> threads = new ArrayList<>();
    try (HotSpotReader hotSpot = new HotSpotReader()) {
      selectedThreads.forEach(thread -> recordThreadDetails(thread, hotSpot));
      if (ModuleLayer.boot().findModule("java.management").isPresent()) {
        JmxThreadDump.addThreads(
            this,
            selectedThreads.size() < platformThreads.size() ? selectedThreads : null,
            hotSpot,
            threads);
      } else {
        selectedThreads.forEach(thread -> threads.add(captureWithoutJmx(thread, false)));
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    virtualThreads.forEach(thread -> threads.add(captureWithoutJmx(thread, true)));
    if (selectedThreads.size() < platformThreads.size()) {
      String name =
          "("
              + (platformThreads.size() - selectedThreads.size())
              + " more: the heap is nearly full)";
      threads.add(
          createJavaThread(
              0, name, false, Thread.State.RUNNABLE, new StackTraceElement[0], null, List.of()));
    }
    return threads;
  }

  private List<Thread> selectRelevantThreads(List<Thread> threads, int maxThreadCount) {
    Map<Long, Integer> priorities = new HashMap<>();
    for (Thread thread : threads) {
      boolean isGpuOrShutdownThread =
          slotsByThreadId.containsKey(thread.getId()) || shutdownThreadIds.contains(thread.getId());
      priorities.put(
          thread.getId(), isGpuOrShutdownThread ? 0 : JvmThreads.isWaitingForLock(thread) ? 1 : 2);
    }
    return threads.stream()
        .sorted(Comparator.comparingInt(thread -> priorities.getOrDefault(thread.getId(), 0)))
        .limit(maxThreadCount)
        .toList();
  }

  private void recordThreadDetails(Thread thread, HotSpotReader hotSpot) {
    int tid = hotSpot.readTid(thread);
    tidsByThreadId.put(thread.getId(), tid);
    if (thread.getState() == Thread.State.RUNNABLE) {
      initialCpuNanos.put(
          thread.getId(), ProcDirectory.SELF.getTaskDirectory(tid).readSchedstatField(0));
    }
    if (JvmThreads.isServiceThread(thread)) {
      serviceThreadIds.add(thread.getId());
    }
  }

  /** A separate class, so that a runtime without java.management never loads it. */
  private static final class JmxThreadDump {
    /**
     * Omits owned synchronizers, because listing them scans the entire heap; contended locks are
     * derived from their waiters.
     */
    private static List<ThreadInfo> getThreadInfos(@Nullable List<Thread> selectedThreads) {
      ThreadMXBean bean = ManagementFactory.getThreadMXBean();
      ThreadInfo[] infos =
          selectedThreads == null
              ? bean.dumpAllThreads(true, false, MAX_STACK_DEPTH)
              : bean.getThreadInfo(
                  selectedThreads.stream().mapToLong(Thread::getId).toArray(),
                  true,
                  false,
                  MAX_STACK_DEPTH);
      return Arrays.stream(infos).filter(Objects::nonNull).toList();
    }

    private static boolean hasClassInitializerFrame(List<ThreadInfo> infos) {
      return infos.stream()
          .flatMap(info -> Arrays.stream(info.getStackTrace()))
          .anyMatch(frame -> frame.getMethodName().equals("<clinit>"));
    }

    static void addThreads(
        ThreadDump dump,
        @Nullable List<Thread> selectedThreads,
        HotSpotReader hotSpot,
        List<JavaThread> threads) {
      List<ThreadInfo> infos = getThreadInfos(selectedThreads);
      Map<Long, Blocker> blockers = new HashMap<>();
      if (selectedThreads == null && hasClassInitializerFrame(infos)) {
        ClassInitWaitDetector classInitDetector = new ClassInitWaitDetector(hotSpot);
        infos = getThreadInfos(null);
        blockers.putAll(classInitDetector.findCurrentBlockers());
      }
      for (ThreadInfo info : infos) {
        Blocker blocker = findBlocker(dump, info);
        if (blocker != null && blockers.putIfAbsent(info.getThreadId(), blocker) == null) {
          if (info.getLockOwnerId() >= 0) {
            dump.contendedLocks
                .computeIfAbsent(blocker.ownerId(), owner -> new ArrayList<>())
                .add(blocker.lockName());
          }
        }
      }
      for (ThreadInfo info : infos) {
        List<String> monitors =
            Arrays.stream(info.getLockedMonitors()).map(LockInfo::toString).toList();
        threads.add(
            dump.createJavaThread(
                info.getThreadId(),
                info.getThreadName(),
                false,
                info.getThreadState(),
                info.getStackTrace(),
                blockers.get(info.getThreadId()),
                monitors));
      }
    }

    private static @Nullable Blocker findBlocker(ThreadDump dump, ThreadInfo info) {
      LockInfo lock = info.getLockInfo();
      if (lock == null || dump.mountedIdsByCarrierId.containsKey(info.getThreadId())) {
        return null;
      }
      Thread.State state = info.getThreadState();
      boolean parked = state != Thread.State.BLOCKED && hasJdkFrame(info, "park");
      boolean isAcquiringLock = state == Thread.State.BLOCKED || parked;
      boolean isJoining = !isAcquiringLock && hasJdkFrame(info, "join");
      long owner =
          isAcquiringLock
              ? info.getLockOwnerId()
              : isJoining ? dump.threadIdsByObjectName.getOrDefault(lock.toString(), -1L) : -1;
      boolean reentrant = lock.getClassName().startsWith("java.util.concurrent.locks.Reentrant");
      boolean isUnconditional =
          state == Thread.State.BLOCKED
              || (state == Thread.State.WAITING
                  && parked
                  && reentrant
                  && hasJdkFrame(info, "lock"));
      // JMX attributes a virtual thread's monitor to its carrier thread.
      return new Blocker(
          lock.toString(),
          dump.mountedIdsByCarrierId.getOrDefault(owner, owner),
          state == Thread.State.TIMED_WAITING,
          isUnconditional && owner >= 0,
          isJoining ? Blocker.Kind.JOIN : Blocker.Kind.LOCK);
    }

    /** Returns true if the java.base frames at the top of the stack include {@code methodName}. */
    private static boolean hasJdkFrame(ThreadInfo info, String methodName) {
      return Arrays.stream(info.getStackTrace())
          .takeWhile(frame -> "java.base".equals(frame.getModuleName()))
          .anyMatch(frame -> frame.getMethodName().equals(methodName));
    }
  }

  /**
   * Captures {@code thread} separately from the others, so its blocker is reported but cannot
   * confirm a deadlock.
   */
  private JavaThread captureWithoutJmx(Thread thread, boolean isVirtual) {
    Object lock = LockSupport.getBlocker(thread);
    Thread owner = lock == null ? null : JdkInternals.getLockOwner(lock);
    Thread.State state = thread.getState();
    Blocker blocker =
        lock == null
            ? null
            : new Blocker(
                formatObjectName(lock),
                owner == null ? -1 : owner.getId(),
                state == Thread.State.TIMED_WAITING,
                false,
                Blocker.Kind.LOCK);
    return createJavaThread(
        thread.getId(),
        JvmThreads.getDisplayName(thread),
        isVirtual,
        state,
        thread.getStackTrace(),
        blocker,
        List.of());
  }

  private JavaThread createJavaThread(
      long id,
      String name,
      boolean isVirtual,
      Thread.State state,
      StackTraceElement[] stack,
      @Nullable Blocker blocker,
      List<String> monitors) {
    Set<String> heldLocks = new LinkedHashSet<>(monitors);
    heldLocks.addAll(contendedLocks.getOrDefault(id, List.of()));

    return new JavaThread(
        id,
        name,
        isVirtual,
        shutdownThreadIds.contains(id),
        slotsByThreadId.getOrDefault(id, Layout.NONE),
        state,
        toFrames(stack),
        blocker,
        List.copyOf(heldLocks),
        serviceThreadIds.contains(id),
        tidsByThreadId.getOrDefault(id, 0),
        initialCpuNanos.getOrDefault(id, 0L));
  }

  /** Returns the formatted stack frames of {@code thread}, with little heap allocation. */
  public static List<String> formatStack(Thread thread) {
    return new ThreadDump(Set.of())
        .toFrames(thread.getStackTrace()).stream().map(Frame::formatFrame).toList();
  }

  private List<Frame> toFrames(StackTraceElement[] stack) {
    List<Frame> result = new ArrayList<>();
    for (int i = 0; i < Math.min(stack.length, MAX_STACK_DEPTH); i++) {
      if (!stack[i].getClassName().contains("$$Lambda")) { // exception traces omit these too
        result.add(frameCache.computeIfAbsent(stack[i], ThreadDump::toFrame));
      }
    }
    return result;
  }

  private static Frame toFrame(StackTraceElement element) {
    return Frame.createJava(
        element.getClassName(),
        element.getMethodName(),
        Objects.toString(element.getFileName(), ""),
        element.getLineNumber());
  }

  private static String formatObjectName(Object object) {
    return object.getClass().getName() + "@" + Integer.toHexString(System.identityHashCode(object));
  }
}
