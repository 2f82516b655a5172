package io.stallwatch.jvm;

import io.stallwatch.record.Snapshot.GpuThread;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.locks.LockSupport;

/** Queries on this JVM's threads that need no safepoint. */
public final class JvmThreads {
  private JvmThreads() {}

  /**
   * Returns the root thread group. Stallwatch's threads belong to it, because an application may
   * wait until its own group is empty.
   */
  public static ThreadGroup getSystemGroup() {
    ThreadGroup root = Thread.currentThread().getThreadGroup();
    while (root.getParent() != null) {
      root = root.getParent();
    }
    return root;
  }

  public static List<Thread> listPlatformThreads() {
    ThreadGroup root = getSystemGroup();
    Thread[] threads = new Thread[root.activeCount() + 64];
    return Arrays.asList(threads).subList(0, root.enumerate(threads));
  }

  /**
   * Returns the Java thread of each record slot. For a carrier thread, returns the mounted virtual
   * thread.
   */
  public static Map<Integer, Thread> mapThreadsBySlot(List<GpuThread> gpuThreads) {
    Map<Long, Thread> threadsByJniEnv = new HashMap<>();
    for (Thread thread : listPlatformThreads()) {
      threadsByJniEnv.put(JdkInternals.getJniEnv(thread), thread);
    }
    Map<Integer, Thread> threadsBySlot = new HashMap<>();
    for (GpuThread gpuThread : gpuThreads) {
      Thread thread = gpuThread.tid() == 0 ? null : threadsByJniEnv.get(gpuThread.jniEnv());
      if (thread != null) {
        threadsBySlot.put(
            gpuThread.slot(),
            Objects.requireNonNullElse(JdkInternals.getMountedThread(thread), thread));
      }
    }
    return threadsBySlot;
  }

  /**
   * Returns true if {@code thread} is blocked on a monitor or an owned synchronizer, and so can be
   * part of a deadlock.
   */
  public static boolean isWaitingForLock(Thread thread) {
    Thread.State state = thread.getState();
    Object blocker = state == Thread.State.WAITING ? LockSupport.getBlocker(thread) : null;
    return state == Thread.State.BLOCKED
        || (blocker != null && JdkInternals.getLockOwner(blocker) != null);
  }

  /** Returns true if {@code thread} belongs to the JVM or to Stallwatch. */
  static boolean isServiceThread(Thread thread) {
    ThreadGroup group = thread.getThreadGroup();
    return group == null
        || group.getParent() == null
        || group.getName().equals("InnocuousThreadGroup")
        || thread.getName().equals("DestroyJavaVM");
  }

  public static String getDisplayName(Thread thread) {
    return thread.getName().isEmpty() ? "#" + thread.getId() : thread.getName();
  }
}
