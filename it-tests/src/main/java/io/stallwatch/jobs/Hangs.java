package io.stallwatch.jobs;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Pipe;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.Phaser;
import java.util.concurrent.Semaphore;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.JCudaDriver;

/**
 * Jobs that hang on the host after some GPU work. With {@code healthyFlag} set to 1, each job
 * completes.
 */
final class Hangs {
  private static final Phaser START_BARRIER = new Phaser(2);
  private static volatile boolean isConcurrent;

  private Hangs() {}

  private static native void lockMutex();

  private static native void unlockMutex();

  private static native void awaitLicence(int seconds);

  private static native void openSession();

  private static native void useSession();

  private static native void closeSession();

  private static Gpu initializeGpu() {
    System.loadLibrary("hangs");
    Gpu gpu = new Gpu();
    runKernel(gpu);
    System.out.println("ready");
    return gpu;
  }

  static void runKernel(Gpu gpu) {
    Gpu.checkResult(JCudaDriver.cuCtxSetCurrent(gpu.context));
    gpu.launchSpinKernel(null, 0);
    Gpu.checkResult(JCudaDriver.cuCtxSynchronize());
  }

  private static void awaitOtherThread() {
    if (isConcurrent) {
      START_BARRIER.arriveAndAwaitAdvance();
    }
  }

  private static final class FirstCyclicClass {
    static {
      awaitOtherThread();
      SecondCyclicClass.initializeClass();
    }

    static void initializeClass() {}
  }

  private static final class SecondCyclicClass {
    static {
      awaitOtherThread();
      FirstCyclicClass.initializeClass();
    }

    static void initializeClass() {}
  }

  static void deadlockInClassInit(long healthyFlag) throws InterruptedException {
    initializeGpu();
    isConcurrent = healthyFlag == 0;
    if (isConcurrent) {
      Threads.startDaemon("task", () -> FirstCyclicClass.initializeClass());
    }
    Threads.startDaemon("other", () -> SecondCyclicClass.initializeClass()).join();
  }

  /** The thread that initializes Derived waits for Base with no frame of Derived on its stack. */
  @SuppressWarnings("ClassInitializationDeadlock")
  private static class Base {
    static {
      awaitOtherThread();
      try {
        Thread.sleep(isConcurrent ? 1000 : 0);
      } catch (InterruptedException e) {
        throw new IllegalStateException(e);
      }
      Derived.initializeSubclass();
    }

    static void initializeClass() {}
  }

  private static final class Derived extends Base {
    static void initializeSubclass() {}
  }

  static void deadlockInSubclassInit(long healthyFlag) {
    initializeGpu();
    isConcurrent = healthyFlag == 0;
    if (isConcurrent) {
      Threads.startDaemon("task", () -> Base.initializeClass());
      awaitOtherThread();
    }
    Derived.initializeSubclass();
  }

  static void blockOnSemaphore(long healthyFlag) throws InterruptedException {
    Gpu gpu = initializeGpu();
    Semaphore permits = new Semaphore(1 + (int) healthyFlag);
    Threads.CheckedRunnable writerTask =
        () -> {
          permits.acquire();
          runKernel(gpu);
        };
    Threads.startDaemon(
            "task",
            () -> {
              permits.acquire();
              runKernel(gpu);
              Threads.startDaemon("writer", writerTask).join();
            })
        .join();
  }

  static void readFromUnresponsivePeer(long healthyFlag) throws IOException {
    initializeGpu();
    Pipe peerPipe = Pipe.open();
    peerPipe.sink().write(ByteBuffer.allocate((int) healthyFlag));
    peerPipe.source().read(ByteBuffer.allocate(1));
  }

  static void retryAllocation(long healthyFlag) throws InterruptedException {
    initializeGpu();
    for (int attemptCount = 0;
        JCudaDriver.cuMemAlloc(
                new CUdeviceptr(), healthyFlag == 1 && attemptCount > 50 ? 64 : 1L << 50)
            != 0;
        attemptCount++) {
      Thread.sleep(1);
    }
  }

  /** Each pool thread waits for a task that is queued after the task that the thread is running. */
  static void exhaustThreadPool(long healthyFlag) throws Exception {
    Gpu gpu = initializeGpu();
    ExecutorService pool = Executors.newFixedThreadPool(4 + (int) healthyFlag);
    CountDownLatch allStarted = new CountDownLatch(4);
    Callable<Integer> task =
        () -> {
          runKernel(gpu);
          allStarted.countDown();
          allStarted.await();
          return pool.submit(() -> 1).get();
        };
    for (Future<Integer> result : pool.invokeAll(List.of(task, task, task, task))) {
      result.get();
    }
    pool.shutdown();
  }

  /**
   * One task leaks the permit. The next task waits for the permit on a thread that has made no GPU
   * call.
   */
  static void waitForLeakedPermit(long healthyFlag) throws Exception {
    ExecutorService pool = Executors.newFixedThreadPool(2);
    Semaphore permits = new Semaphore(1 + (int) healthyFlag);
    pool.submit(
            () -> {
              permits.acquire();
              return initializeGpu();
            })
        .get();
    pool.submit(() -> permits.tryAcquire(100, SECONDS)).get();
    pool.shutdown();
  }

  /**
   * Joins a thread that needs the caller's monitor. Starts {@code unrelatedThreadCount} other
   * threads, which could interrupt the join.
   */
  static void joinHoldingMonitor(long unrelatedThreadCount, long healthyFlag)
      throws InterruptedException {
    initializeGpu();
    for (int i = 0; i < unrelatedThreadCount; i++) {
      Threads.startDaemon("timer", Threads::sleepForever);
    }
    Object resultsMonitor = new Object();
    synchronized (resultsMonitor) {
      Threads.startDaemon(
              "writer", () -> writeResults(healthyFlag == 1 ? new Object() : resultsMonitor))
          .join();
    }
  }

  private static void writeResults(Object resultsMonitor) {
    synchronized (resultsMonitor) {
      System.out.println("written");
    }
  }

  static void deadlockOnMutexAndMonitor(long healthyFlag) throws InterruptedException {
    initializeGpu();
    isConcurrent = true;
    Object resultsMonitor = new Object();
    Thread otherThread;
    synchronized (resultsMonitor) {
      otherThread =
          Threads.startDaemon(
              "other",
              () -> {
                lockMutex();
                awaitOtherThread();
                writeResults(healthyFlag == 1 ? new Object() : resultsMonitor);
                unlockMutex();
              });
      awaitOtherThread();
      lockMutex();
    }
    otherThread.join();
  }

  static void hangInNativeLibrary(long healthyFlag) {
    initializeGpu();
    awaitLicence(healthyFlag == 1 ? 0 : 100);
  }

  static void waitForChildProcess(long healthyFlag) throws IOException, InterruptedException {
    initializeGpu();
    new ProcessBuilder("sleep", healthyFlag == 1 ? "0" : "100").start().waitFor();
  }

  /**
   * Ignores an allocation error. A shutdown hook later frees a native session that another thread
   * still uses.
   */
  static void freeSessionInHook(long healthyFlag) throws InterruptedException {
    initializeGpu();
    JCudaDriver.cuMemAlloc(new CUdeviceptr(), 1L << 50);
    openSession();
    Thread loaderThread =
        Threads.startDaemon(
            "loader",
            () -> {
              while (true) {
                useSession();
                Thread.sleep(1);
              }
            });
    if (healthyFlag == 0) {
      Threads.addShutdownHook(
          "closer",
          Threads.toRunnable(
              () -> {
                closeSession();
                loaderThread.join(10_000);
              }));
    }
  }

  /**
   * Fills the heap except for {@code freeMegabytes}, and waits for a kernel while 2,000 threads
   * sleep.
   */
  static void stallWithFullHeap(long freeMegabytes, long kernelMillis) throws InterruptedException {
    Gpu gpu = initializeGpu();
    CountDownLatch threadsStarted = new CountDownLatch(2000);
    for (int i = 0; i < 2000; i++) {
      Threads.startDaemon("idle-" + i, () -> sleepAtStackDepth(40, threadsStarted));
    }
    threadsStarted.await();
    Runtime runtime = Runtime.getRuntime();
    List<byte[]> retainedArrays = new ArrayList<>();
    for (int iteration = 0; iteration < 3; iteration++) {
      System.gc();
      long freeBytes = runtime.maxMemory() - runtime.totalMemory() + runtime.freeMemory();
      for (long remainingBytes = freeBytes - (freeMegabytes << 20);
          remainingBytes > 0;
          remainingBytes -= 4096) {
        retainedArrays.add(new byte[4000]);
      }
    }
    gpu.launchSpinKernel(null, kernelMillis);
    Gpu.checkResult(JCudaDriver.cuCtxSynchronize());
    System.out.println("retained " + retainedArrays.size());
  }

  private static void sleepAtStackDepth(int depth, CountDownLatch threadsStarted)
      throws InterruptedException {
    if (depth > 0) {
      sleepAtStackDepth(depth - 1, threadsStarted);
    } else {
      threadsStarted.countDown();
      Threads.sleepForever();
    }
  }
}
