package io.stallwatch.concurrent;

import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;

/** Creates threads that may block indefinitely, and so must not keep the JVM alive. */
public final class DaemonThreads {
  private DaemonThreads() {}

  public static Thread createThread(Runnable runnable, String name) {
    Thread thread = new Thread(runnable, name);
    thread.setDaemon(true);
    return thread;
  }

  /** Runs {@code callable} on a new daemon thread, and returns its pending result. */
  public static <T> FutureTask<T> startTask(Callable<T> callable, String threadName) {
    FutureTask<T> task = new FutureTask<>(callable);
    createThread(task, threadName).start();
    return task;
  }
}
