package io.stallwatch.jobs;

import static io.stallwatch.jobs.Gpu.checkResult;

import java.io.IOException;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.logging.LogManager;
import java.util.stream.Stream;
import jcuda.Pointer;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.JCudaDriver;
import jcuda.runtime.JCuda;

/** Healthy jobs, for which the agent must report no incident. */
final class HealthyJobs {
  private HealthyJobs() {}

  /** The log manager that the application configures. */
  public static final class CustomLogManager extends LogManager {}

  static void runWithoutGpu() throws IOException {
    System.setProperty("java.util.logging.manager", CustomLogManager.class.getName());
    System.out.println(LogManager.getLogManager().getClass().getSimpleName());
    System.out.println(new Thread(() -> {}).getName());
    try (Stream<Path> taskDirectories = Files.list(Path.of("/proc/self/task"))) {
      for (Path taskDirectory : taskDirectories.toList()) {
        System.out.print(
            Files.readString(taskDirectory.resolve("comm")).startsWith("stallwatch")
                ? "a thread of the agent\n"
                : "");
      }
    }
  }

  /**
   * Increments the GPU counter {@code launchCount} times on each of {@code threadCount} threads,
   * and exits with code 5.
   */
  static void countOnGpu(long threadCount, long launchCount) throws InterruptedException {
    Gpu gpu = new Gpu();
    List<Thread> workers = new ArrayList<>();
    for (long i = 0; i < threadCount; i++) {
      workers.add(
          gpu.startThread(
              "worker-" + i, () -> Stalls.repeatAction(launchCount, gpu::incrementCounter)));
    }
    for (Thread worker : workers) {
      worker.join();
    }
    System.out.println("counted " + gpu.readCounter());
    System.exit(5);
  }

  /**
   * Passes null to JCuda, which throws. The agent must leave the exception unchanged and record the
   * end of the call.
   */
  @SuppressWarnings("NullAway")
  static void throwInJcuda(long sleepMillis) throws InterruptedException {
    new Gpu().incrementCounter();
    try {
      JCudaDriver.cuEventSynchronize(null);
    } catch (NullPointerException e) {
      System.out.println(e.getMessage() + " " + e.getStackTrace()[0] + " " + e.getStackTrace()[1]);
    }
    Thread.sleep(sleepMillis);
  }

  static void callRuntimeApi() throws InterruptedException {
    JCuda.cudaMalloc(new Pointer(), 4);
    System.out.println("ready");
    Threads.sleepForever();
  }

  static void retryAfterOutOfMemory() {
    new Gpu().incrementCounter();
    System.out.println(JCudaDriver.cuMemAlloc(new CUdeviceptr(), 1L << 46));
    System.out.println(JCudaDriver.cuMemAlloc(new CUdeviceptr(), 1L << 20));
  }

  static void failOnceAndSynchronize() {
    retryAfterOutOfMemory();
    checkResult(JCudaDriver.cuCtxSynchronize());
  }

  /**
   * Makes no GPU call for long enough that the agent runs its deadlock check, and then prints the
   * thread count.
   */
  static void printThreadCount() throws InterruptedException {
    Bindings.runWithJcudaDriver(0);
    Thread.sleep(2500);
    System.out.println(Thread.activeCount());
  }

  static void runPersistentKernel(long sleepMillis) throws InterruptedException {
    new Gpu().launchSpinKernel(Gpu.createStream(false), Gpu.STALL_MILLIS);
    Thread.sleep(sleepMillis);
  }

  /** Prints "ready", waits for a kernel of {@code kernelMillis}, and then sleeps for 300 ms. */
  static void printReadyAndSynchronize(long kernelMillis) throws InterruptedException {
    new Gpu().launchSpinKernel(null, kernelMillis);
    System.out.println("ready");
    checkResult(JCudaDriver.cuCtxSynchronize());
    Thread.sleep(300);
  }

  /**
   * Causes long stop-the-world collections of a linked list while another thread makes GPU calls.
   */
  static void triggerLongGcPauses() {
    Gpu gpu = new Gpu();
    Object[] linkedList = {};
    for (int i = 0; i < 25_000_000; i++) {
      linkedList = new Object[] {linkedList};
    }
    gpu.startThread(
        "caller",
        () -> {
          while (true) {
            gpu.launchSpinKernel(null, 5);
            checkResult(JCudaDriver.cuCtxSynchronize());
          }
        });
    // System.gc() is skipped while a launch has pinned its arguments, so the loop counts completed
    // collections.
    GarbageCollectorMXBean fullCollector =
        ManagementFactory.getGarbageCollectorMXBeans().stream()
            .filter(collector -> collector.getName().equals("MarkSweepCompact"))
            .findAny()
            .orElseThrow();
    long maxPauseNanos = 0;
    for (long targetCount = fullCollector.getCollectionCount() + 3;
        fullCollector.getCollectionCount() < targetCount; ) {
      long startNanos = System.nanoTime();
      System.gc();
      maxPauseNanos = Math.max(maxPauseNanos, System.nanoTime() - startNanos);
    }
    System.out.println(
        "longest pause " + maxPauseNanos / 1_000_000 + " ms over " + linkedList.length + " chain");
  }

  static void runChildProcesses(long kernelMillis) throws Exception {
    Gpu gpu = new Gpu();
    System.out.println(
        new ProcessBuilder("sh", "-c", "ls -l /proc/self/fd | grep -c '[.]rec'; exit 6")
            .inheritIO()
            .start()
            .waitFor());
    System.out.println(NativeCalls.forkChild(false) + " " + NativeCalls.forkChild(true));
    gpu.launchSpinKernel(null, kernelMillis);
    checkResult(JCudaDriver.cuCtxSynchronize());
  }

  static void runWithoutThreadCreation() {
    checkResult(NativeCalls.disableThreadCreation() ? 0 : -1);
    Gpu gpu = new Gpu();
    System.out.println("counted " + gpu.readCounter());
  }
}
