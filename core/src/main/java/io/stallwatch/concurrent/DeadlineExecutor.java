package io.stallwatch.concurrent;

import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.FutureTask;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;

/**
 * Runs tasks that may block indefinitely on pool threads, and stops waiting for them at a common
 * deadline.
 */
public final class DeadlineExecutor {
  /**
   * Threads are pooled because each new thread allocates a TLAB, and a garbage collection during a
   * pinned copy blocks the JVM.
   */
  private static final Executor THREAD_POOL =
      new ThreadPoolExecutor(
          0,
          16,
          5,
          TimeUnit.SECONDS,
          new SynchronousQueue<>(),
          runnable -> DaemonThreads.createThread(runnable, "stallwatch-evidence"));

  private final long deadlineNanos;

  public DeadlineExecutor(long timeoutMillis) {
    deadlineNanos = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(timeoutMillis);
  }

  /** The result of a submitted task. */
  public final class PendingResult<T> {
    private final FutureTask<T> task;

    private PendingResult(FutureTask<T> task) {
      this.task = task;
    }

    /**
     * Waits for the result with no timeout. Intended for a dependent task that has its own
     * deadline.
     */
    public T awaitResult() throws ExecutionException, InterruptedException {
      return task.get();
    }

    /**
     * Waits for the result until the deadline. On failure or timeout, passes the reason to {@code
     * errorHandler} and returns {@code fallback}.
     */
    public T getOrDefault(T fallback, Consumer<String> errorHandler) {
      try {
        return task.get(deadlineNanos - System.nanoTime(), TimeUnit.NANOSECONDS);
      } catch (ExecutionException e) {
        errorHandler.accept(String.valueOf(e.getCause()));
      } catch (TimeoutException e) {
        errorHandler.accept("timed out");
      } catch (InterruptedException e) {
        errorHandler.accept("it was interrupted");
      }
      return fallback;
    }
  }

  public <T> PendingResult<T> submitTask(Callable<T> callable) {
    FutureTask<T> task = new FutureTask<>(callable);
    try {
      THREAD_POOL.execute(task);
    } catch (OutOfMemoryError e) {
      task.run(); // thread creation failed; the watchdog enforces its own timeout
    } catch (RejectedExecutionException e) {
      task =
          new FutureTask<>(
              () -> {
                throw new TimeoutException("earlier attempts are still blocked");
              });
      task.run();
    }
    return new PendingResult<>(task);
  }
}
