package io.stallwatch.jobs;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** A job with an application method that has the same name as a library method. */
final class SimilarNames {
  private SimilarNames() {}

  /** Waits for a task that exists only if {@code taskCount} is positive. */
  static void takeTask(long taskCount) throws InterruptedException {
    BlockingQueue<Long> tasks = new LinkedBlockingQueue<>();
    if (taskCount > 0) {
      tasks.add(taskCount);
    }
    IdleJobs.runOneKernel();
    tasks.take();
  }
}
