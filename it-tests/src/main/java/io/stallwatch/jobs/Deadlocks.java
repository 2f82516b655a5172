package io.stallwatch.jobs;

import static io.stallwatch.jobs.Gpu.checkResult;

import java.nio.ByteBuffer;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;
import jcuda.Pointer;
import jcuda.driver.CUstream;
import jcuda.driver.JCudaDriver;

/** Jobs that deadlock, and control jobs that block in a similar way but complete. */
final class Deadlocks {
  private static final Object RESULTS_MONITOR = new Object();
  private static final long CONTROL_WAIT_MILLIS = 3500;

  private Deadlocks() {}

  private static void enqueueLockingCallback(CUstream stream) {
    checkResult(
        JCudaDriver.cuLaunchHostFunc(
            stream,
            userData -> {
              synchronized (RESULTS_MONITOR) {
                System.out.println("callback ran");
              }
            },
            null));
  }

  /**
   * Holds the monitor that a host callback needs, and waits for that callback in the CUDA call that
   * {@code waitKind} selects.
   */
  static void deadlockOnMonitor(String waitKind) {
    Gpu gpu = new Gpu();
    CUstream firstStream = Gpu.createStream(true);
    CUstream secondStream = Gpu.createStream(waitKind.equals("legacy"));
    synchronized (RESULTS_MONITOR) {
      enqueueLockingCallback(firstStream);
      System.out.println("waiting");
      switch (waitKind) {
        case "stream" -> JCudaDriver.cuStreamSynchronize(firstStream);
        case "context" -> JCudaDriver.cuCtxSynchronize();
        case "event" -> JCudaDriver.cuEventSynchronize(Gpu.recordEvent(firstStream));
        case "copy" ->
            JCudaDriver.cuMemcpyDtoH(
                Pointer.to(ByteBuffer.allocateDirect(4)), gpu.deviceCounter, 4);
        case "free" -> JCudaDriver.cuMemFree(gpu.deviceCounter);
        case "full-queue" ->
            Stalls.repeatAction(5000, () -> Gpu.launchKernel(gpu.finishKernel, firstStream, 0));
        case "other-stream" -> {
          checkResult(JCudaDriver.cuStreamWaitEvent(secondStream, Gpu.recordEvent(firstStream), 0));
          Stalls.repeatAction(200, () -> Gpu.launchKernel(gpu.finishKernel, secondStream, 0));
          JCudaDriver.cuStreamSynchronize(secondStream);
        }
        case "legacy" -> {
          checkResult(Gpu.launchKernel(gpu.prepareKernel, null, 0));
          checkResult(Gpu.launchKernel(gpu.finishKernel, secondStream, 0));
          JCudaDriver.cuStreamSynchronize(secondStream);
        }
        default -> throw new IllegalArgumentException(waitKind);
      }
    }
  }

  static void deadlockOnVirtualThread() throws Exception {
    Threads.startVirtualThread("request-42", () -> deadlockOnMonitor("stream")).join();
  }

  /**
   * Deadlocks three threads: the callback needs a lock whose owner needs the monitor that the
   * synchronizing thread holds.
   */
  static void deadlockOnReentrantLock() throws InterruptedException {
    Gpu gpu = new Gpu();
    ReentrantLock lock = new ReentrantLock();
    CountDownLatch lockAcquired = new CountDownLatch(1);
    // An unrelated thread continues to launch kernels during the deadlock.
    CUstream otherStream = Gpu.createStream(false);
    gpu.startThread(
        "bystander",
        () -> {
          while (Gpu.launchKernel(gpu.finishKernel, otherStream, 0) == 0) {
            Thread.sleep(20);
          }
        });
    synchronized (RESULTS_MONITOR) {
      Threads.startDaemon(
          "logger",
          () ->
              runWithLock(
                  lock,
                  () -> {
                    lockAcquired.countDown();
                    synchronized (RESULTS_MONITOR) {
                      System.out.println("logged");
                    }
                  }));
      lockAcquired.await();
      checkResult(
          JCudaDriver.cuStreamAddCallback(
              null, (stream, status, userData) -> runWithLock(lock, () -> {}), null, 0));
      System.out.println("waiting");
      JCudaDriver.cuStreamSynchronize(null);
    }
  }

  private static void runWithLock(ReentrantLock lock, Runnable action) {
    lock.lock();
    try {
      action.run();
    } finally {
      lock.unlock();
    }
  }

  static void waitWithTimedLock() {
    new Gpu().incrementCounter();
    ReentrantLock lock = new ReentrantLock();
    runWithLock(
        lock,
        () -> {
          Runnable tryLockAction =
              Threads.toRunnable(
                  () ->
                      System.out.println(lock.tryLock(CONTROL_WAIT_MILLIS, TimeUnit.MILLISECONDS)));
          checkResult(
              JCudaDriver.cuLaunchHostFunc(new CUstream(), userData -> tryLockAction.run(), null));
          checkResult(JCudaDriver.cuCtxSynchronize());
        });
  }

  /**
   * Launches the kernel once, because a first launch can wait for all queued work, including
   * callbacks.
   */
  private static void warmUpKernel(Gpu gpu, CUstream stream) {
    gpu.launchSpinKernel(stream, 0);
    checkResult(JCudaDriver.cuCtxSynchronize());
  }

  static void waitForUnrelatedStream() {
    Gpu gpu = new Gpu();
    CUstream firstStream = Gpu.createStream(true);
    CUstream secondStream = Gpu.createStream(true);
    warmUpKernel(gpu, secondStream);
    synchronized (RESULTS_MONITOR) {
      enqueueLockingCallback(firstStream);
      gpu.launchSpinKernel(secondStream, CONTROL_WAIT_MILLIS);
      checkResult(JCudaDriver.cuStreamSynchronize(secondStream));
    }
    checkResult(JCudaDriver.cuCtxSynchronize());
  }

  /** Control case: the callback is enqueued after the event that the second stream waits for. */
  static void waitForEarlierEvent() {
    Gpu gpu = new Gpu();
    CUstream firstStream = Gpu.createStream(false);
    CUstream secondStream = Gpu.createStream(false);
    warmUpKernel(gpu, secondStream);
    synchronized (RESULTS_MONITOR) {
      checkResult(JCudaDriver.cuStreamWaitEvent(secondStream, Gpu.recordEvent(firstStream), 0));
      enqueueLockingCallback(firstStream);
      gpu.launchSpinKernel(secondStream, CONTROL_WAIT_MILLIS);
      checkResult(JCudaDriver.cuStreamSynchronize(secondStream));
    }
    checkResult(JCudaDriver.cuCtxSynchronize());
  }

  /**
   * Control case: another thread holds the monitor for {@code CONTROL_WAIT_MILLIS} and then
   * releases it.
   */
  static void waitForReleasedLock() throws InterruptedException {
    new Gpu().incrementCounter();
    CountDownLatch lockAcquired = new CountDownLatch(1);
    Threads.startDaemon(
        "holder",
        () -> {
          synchronized (RESULTS_MONITOR) {
            lockAcquired.countDown();
            Thread.sleep(CONTROL_WAIT_MILLIS);
          }
        });
    lockAcquired.await();
    enqueueLockingCallback(new CUstream());
    checkResult(JCudaDriver.cuCtxSynchronize());
  }

  /**
   * Acquires two monitors in opposite order on two threads. The second thread is a shutdown hook if
   * {@code phase} is "hook", and otherwise the main thread.
   */
  static void deadlockOnTwoMonitors(String phase) throws InterruptedException {
    new Gpu().incrementCounter();
    Object otherMonitor = new Object();
    CountDownLatch outerMonitorsAcquired = new CountDownLatch(2);
    Threads.startDaemon(
        "worker",
        () -> acquireNestedMonitors(RESULTS_MONITOR, otherMonitor, outerMonitorsAcquired));
    Runnable acquireInReverseOrder =
        Threads.toRunnable(
            () -> acquireNestedMonitors(otherMonitor, RESULTS_MONITOR, outerMonitorsAcquired));
    System.out.println("waiting");
    if (phase.equals("hook")) {
      Threads.addShutdownHook("closer", acquireInReverseOrder);
    } else {
      acquireInReverseOrder.run();
    }
  }

  private static void acquireNestedMonitors(
      Object outerMonitor, Object innerMonitor, CountDownLatch outerMonitorsAcquired)
      throws InterruptedException {
    synchronized (outerMonitor) {
      outerMonitorsAcquired.countDown();
      outerMonitorsAcquired.await();
      synchronized (innerMonitor) {
        System.out.println("took both");
      }
    }
  }
}
