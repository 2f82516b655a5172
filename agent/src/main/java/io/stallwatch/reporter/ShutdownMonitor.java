package io.stallwatch.reporter;

import io.stallwatch.analysis.deadlock.BlockedHookDetector;
import io.stallwatch.jni.NativeCore;
import io.stallwatch.jvm.JdkInternals;
import io.stallwatch.jvm.ThreadDump;
import io.stallwatch.record.Layout;
import io.stallwatch.record.RecordSource;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.SnapshotReader;
import java.io.IOException;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Detects and initiates JVM shutdown, and reports the progress of the shutdown hooks. */
public final class ShutdownMonitor {
  private static Map<?, ?> hooks = Map.of();
  private static volatile @Nullable Thread exitingThread;

  private ShutdownMonitor() {}

  /** A shutdown hook that runs in the exiting thread, so that no thread has to be created. */
  private static final class ExitNotificationHook extends Thread {
    ExitNotificationHook() {
      super("stallwatch-notice");
    }

    @Override
    public synchronized void start() {
      exitingThread = Thread.currentThread();
      NativeCore.notifyExitStarted();
    }
  }

  public static void installHook() {
    Runtime.getRuntime().addShutdownHook(new ExitNotificationHook());
    hooks = JdkInternals.getShutdownHooks();
  }

  /**
   * Calls {@code Runtime.exit(exitCode)} on a new thread, so that the reporter can serve requests
   * while the hooks run.
   */
  static void startExit(int exitCode) {
    Runnable exitTask = () -> Runtime.getRuntime().exit(exitCode);
    try {
      new Thread(exitTask, "stallwatch-exit").start();
    } catch (OutOfMemoryError e) {
      exitTask.run(); // thread creation fails, so the hooks cannot start either
    }
  }

  /** Returns the ids of the unfinished shutdown hooks and of the thread that waits for them. */
  static Set<Long> getShutdownThreadIds() {
    Set<Long> threadIds = getUnfinishedHookIds();
    Thread thread = exitingThread;
    if (thread != null) {
      threadIds.add(thread.getId());
    }
    return threadIds;
  }

  /** Returns an empty set before shutdown. The hook table is immutable once shutdown has begun. */
  private static Set<Long> getUnfinishedHookIds() {
    Set<Long> threadIds = new HashSet<>();
    for (Object key : exitingThread == null ? Set.of() : hooks.keySet()) {
      if (key instanceof Thread hook
          && !(hook instanceof ExitNotificationHook)
          && hook.getState() != Thread.State.TERMINATED) {
        threadIds.add(hook.getId());
      }
    }
    return threadIds;
  }

  /**
   * Returns the response flag that indicates that all hooks have finished or that all remaining
   * hooks are blocked, or else 0.
   */
  static int getHookStatus(RecordSource recordSource) throws IOException {
    if (exitingThread == null || hooks.isEmpty()) {
      return 0;
    }
    Set<Long> unfinishedHookIds = getUnfinishedHookIds();
    if (unfinishedHookIds.isEmpty()) {
      return Layout.RESPONSE_HOOKS_DONE;
    }
    Snapshot snapshot = SnapshotReader.readSnapshot(recordSource);
    boolean allHooksBlocked =
        BlockedHookDetector.mayHaveBlockedHooks(snapshot)
            && BlockedHookDetector.areAllHooksBlocked(
                snapshot,
                ThreadDump.captureThreads(snapshot.threads(), unfinishedHookIds),
                unfinishedHookIds);
    return allHooksBlocked ? Layout.RESPONSE_HOOKS_BLOCKED : 0;
  }
}
