package io.stallwatch.jobs;

import java.util.concurrent.ThreadFactory;

/** Starts named threads and shutdown hooks for the test jobs, and wraps checked exceptions. */
final class Threads {
  private Threads() {}

  interface CheckedRunnable {
    void run() throws Exception;
  }

  static Runnable toRunnable(CheckedRunnable task) {
    return () -> {
      try {
        task.run();
      } catch (Exception e) {
        throw new IllegalStateException(e);
      }
    };
  }

  static Thread startDaemon(String threadName, CheckedRunnable task) {
    Thread thread = new Thread(toRunnable(task), threadName);
    thread.setDaemon(true);
    thread.start();
    return thread;
  }

  static void addShutdownHook(String threadName, Runnable task) {
    Runtime.getRuntime().addShutdownHook(new Thread(task, threadName));
  }

  /** Starts a virtual thread by reflection, because the jobs are compiled for Java 17. */
  static Thread startVirtualThread(String threadName, Runnable task)
      throws ReflectiveOperationException {
    Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
    Thread thread =
        ((ThreadFactory)
                Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder))
            .newThread(task);
    thread.setName(threadName);
    thread.start();
    return thread;
  }

  static void sleepForever() throws InterruptedException {
    Thread.sleep(Long.MAX_VALUE);
  }
}
