package io.stallwatch.jobs;

import static io.stallwatch.jobs.Gpu.checkResult;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Phaser;
import jcuda.CudaException;
import jcuda.Pointer;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUfunction;
import jcuda.driver.CUmodule;
import jcuda.driver.JCudaDriver;

/**
 * Jobs whose GPU calls fail. Passing "finish" as the kernel name gives the healthy control case.
 */
final class Faults {
  private Faults() {}

  /**
   * Launches {@code kernelName} and synchronizes without throwing. Returns true if the
   * synchronization failed.
   */
  static boolean launchAndIgnoreError(Gpu gpu, String kernelName) {
    gpu.launchFaultingKernel(kernelName);
    return JCudaDriver.cuCtxSynchronize() != 0;
  }

  /**
   * Launches {@code kernelName}. If the kernel faults, performs {@code nextAction}: returns,
   * sleeps, halts, aborts, hangs during exit, or exits with that numeric code.
   */
  static void faultAndContinue(String kernelName, String nextAction) throws InterruptedException {
    Gpu gpu = new Gpu();
    Threads.addShutdownHook("saver", () -> System.out.println("hook ran"));
    NativeCalls.printBufferedOutput();
    if (nextAction.equals("no-threads")) {
      gpu.incrementCounter(); // makes the driver start its threads
      checkResult(JCudaDriver.cuCtxSynchronize());
      checkResult(NativeCalls.disableThreadCreation() ? 0 : -1);
    }
    if (!launchAndIgnoreError(gpu, kernelName)) {
      return;
    }
    switch (nextAction) {
      case "return" -> {}
      case "linger", "no-threads" -> Threads.sleepForever();
      case "halt" -> Runtime.getRuntime().halt(0);
      case "_exit" -> NativeCalls.exitImmediately(0);
      case "native-exit" -> NativeCalls.exitProcess(1);
      case "native-exit-locked" -> NativeCalls.exitHoldingMutex(1);
      case "abort" -> NativeCalls.abortProcess();
      case "hook-hangs" -> {
        Threads.addShutdownHook("spinner", NativeCalls::blockForever);
        System.exit(1);
      }
      case "atexit-hangs" -> {
        NativeCalls.hangAtExit();
        System.exit(1);
      }
      default -> System.exit(Integer.parseInt(nextAction));
    }
  }

  /**
   * Launches {@code kernelName} and exits while another thread is blocked in a call that the
   * simulated driver never completes.
   */
  static void faultDuringOtherWait(String kernelName) throws InterruptedException {
    Gpu gpu = new Gpu();
    Thread waitingThread = gpu.startThread("waiter", () -> JCudaDriver.cuStreamSynchronize(null));
    Threads.addShutdownHook("joiner", Threads.toRunnable(waitingThread::join));
    Thread.sleep(200);
    System.exit(launchAndIgnoreError(gpu, kernelName) ? 1 : 0);
  }

  /**
   * Runs {@code taskCount} tasks after the fault, like a worker that catches each exception and
   * continues.
   */
  static void continueTasksAfterFault(String kernelName, long taskCount)
      throws InterruptedException {
    Gpu gpu = new Gpu();
    JCudaDriver.setExceptionsEnabled(true);
    gpu.launchFaultingKernel(kernelName);
    for (long i = 0; i < taskCount; i++) {
      try {
        JCudaDriver.cuCtxSynchronize();
      } catch (CudaException e) {
        System.out.println("task failed");
      }
      Thread.sleep(50);
    }
  }

  /**
   * Does not synchronize after the faulting kernel, so cuMemFree is the first call to return the
   * error.
   */
  static void surfaceFaultInFree(String kernelName) {
    Gpu gpu = new Gpu();
    CUfunction faultingKernel = Gpu.getKernel(gpu.module, kernelName);
    gpu.incrementCounter();
    checkResult(JCudaDriver.cuCtxSynchronize());
    Pointer kernelParameters = Pointer.to(Pointer.to(new long[] {8}));
    JCudaDriver.cuLaunchKernel(
        gpu.prepareKernel, 1, 1, 1, 1, 1, 1, 0, null, kernelParameters, null);
    JCudaDriver.cuLaunchKernel(faultingKernel, 4, 1, 1, 64, 1, 1, 0, null, kernelParameters, null);
    JCudaDriver.cuMemFree(gpu.deviceCounter);
  }

  /**
   * Ignores the fault, and then loads a valid module on six threads; each load returns the sticky
   * error.
   */
  static void repeatStickyError(String kernelName) throws InterruptedException {
    Gpu gpu = new Gpu();
    gpu.launchFaultingKernel(kernelName);
    Thread.sleep(700);
    List<Thread> loaderThreads = new ArrayList<>();
    for (int i = 0; i < 6; i++) {
      loaderThreads.add(
          gpu.startThread(
              "loader-" + i, () -> JCudaDriver.cuModuleLoadData(new CUmodule(), Gpu.readPtx())));
    }
    for (Thread loaderThread : loaderThreads) {
      loaderThread.join();
    }
    Threads.sleepForever();
  }

  static void holdLease(String path) throws InterruptedException {
    System.out.println("lease " + NativeCalls.acquireLease(path));
    Threads.sleepForever();
  }

  static void launchWithBlockSize(long blockSize) {
    Gpu gpu = new Gpu();
    Pointer kernelParameters = Pointer.to(Pointer.to(new long[1]));
    Stalls.repeatAction(
        100,
        () ->
            JCudaDriver.cuLaunchKernel(
                gpu.finishKernel, 1, 1, 1, (int) blockSize, 1, 1, 0, null, kernelParameters, null));
    checkResult(JCudaDriver.cuCtxSynchronize());
  }

  static void allocateWithoutContext(long callCount) throws InterruptedException {
    new Gpu().incrementCounter();
    Threads.startDaemon(
            "pool-worker",
            () ->
                Stalls.repeatAction(callCount, () -> JCudaDriver.cuMemAlloc(new CUdeviceptr(), 4)))
        .join();
  }

  /**
   * Aborts if {@code symbolName} cannot be loaded, as libomptarget does for a missing module or
   * entry.
   */
  static void abortAfterLookup(String symbolName) {
    try {
      Gpu.getKernel(new Gpu().module, symbolName);
    } catch (IllegalStateException e) {
      System.err.println("fatal error: offloading is mandatory");
      NativeCalls.abortProcess();
    }
  }

  static void exitAfterLookup(String symbolName) {
    Gpu gpu = new Gpu();
    if (JCudaDriver.cuModuleGetFunction(new CUfunction(), gpu.module, symbolName) != 0) {
      NativeCalls.exitProcess(1);
    }
  }

  /**
   * Aborts if the kernel faults. {@code abortHandler} selects the SIGABRT disposition: "none",
   * "hangs", "handles" or "ignores".
   */
  static void abortAfterFault(String abortHandler, String kernelName) throws InterruptedException {
    switch (abortHandler) {
      case "hangs" -> NativeCalls.hangOnAbort();
      case "handles" -> NativeCalls.handleAbort();
      case "ignores" -> NativeCalls.ignoreAbort();
      default -> {}
    }
    if (launchAndIgnoreError(new Gpu(), kernelName)) {
      NativeCalls.abortProcess();
    }
    System.out.println("ready");
    Thread.sleep(3000);
  }

  /**
   * Writes a checkpoint for {@code checkpointMillis} after a fault. {@code checkpointMode} selects
   * the writer: "main", "hook", or "calling" (a second thread, while the main thread repeats GPU
   * calls). Mode "stdout" only prints.
   */
  static void checkpointAfterFault(String checkpointMode, long checkpointMillis) throws Exception {
    Gpu gpu = new Gpu();
    if (checkpointMode.equals("hook")) {
      Threads.addShutdownHook(
          "checkpoint", Threads.toRunnable(() -> writeCheckpoint(checkpointMillis)));
    }
    launchAndIgnoreError(gpu, "trap_now");
    if (checkpointMode.equals("main")) {
      writeCheckpoint(checkpointMillis);
    }
    if (checkpointMode.equals("calling")) {
      gpu.startThread("saver", () -> writeCheckpoint(checkpointMillis));
    }
    while (checkpointMode.equals("calling") && JCudaDriver.cuCtxSynchronize() != 0) {
      Thread.sleep(50);
    }
    while (checkpointMode.equals("stdout")) {
      System.out.println("still here");
      Thread.sleep(50);
    }
    Threads.sleepForever();
  }

  static void writeCheckpoint(long checkpointMillis) throws IOException, InterruptedException {
    try (OutputStream output = new FileOutputStream("checkpoint")) {
      for (long i = 0; i < checkpointMillis / 50; i++) {
        output.write(new byte[1000]);
        Thread.sleep(50);
      }
    }
    System.out.println("checkpoint whole");
  }

  /**
   * Renames the current thread to {@code threadName} before the fault, as a thread pool does for
   * each task.
   */
  static void faultOnRenamedThread(String threadName) {
    Gpu gpu = new Gpu();
    gpu.incrementCounter();
    Thread.currentThread().setName(threadName);
    gpu.launchFaultingKernel("trap_now");
    JCudaDriver.cuCtxSynchronize();
  }

  /** Ignores a fault of {@code kernelName}, and then synchronizes the default stream. */
  static void synchronizeAfterFault(String kernelName) {
    launchAndIgnoreError(new Gpu(), kernelName);
    JCudaDriver.cuStreamSynchronize(null);
  }

  /**
   * Stalls once, deadlocks two other threads, and stalls {@code stallCount} more times after the
   * file "go" is created.
   */
  static void stallDuringDeadlock(long stallCount) throws InterruptedException {
    Gpu gpu = new Gpu();
    gpu.launchSpinKernel(null, 400);
    checkResult(JCudaDriver.cuCtxSynchronize());
    Object[] monitors = {new Object(), new Object()};
    Phaser barrier = new Phaser(2);
    for (int i = 0; i < 2; i++) {
      int firstIndex = i;
      Thread thread =
          new Thread(
              () -> {
                synchronized (monitors[firstIndex]) {
                  barrier.arriveAndAwaitAdvance();
                  synchronized (monitors[1 - firstIndex]) {
                    System.out.println("got both");
                  }
                }
              });
      thread.setDaemon(true);
      thread.start();
    }
    while (!new File("go").exists()) {
      Thread.sleep(20);
    }
    for (long i = 0; i < stallCount; i++) {
      gpu.launchSpinKernel(null, 500);
      checkResult(JCudaDriver.cuCtxSynchronize());
    }
  }
}
