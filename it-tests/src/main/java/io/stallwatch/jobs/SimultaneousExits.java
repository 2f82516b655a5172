package io.stallwatch.jobs;

import java.util.concurrent.Phaser;
import jcuda.driver.JCudaDriver;

/**
 * A job whose threads observe a fatal GPU error at the same time and terminate the process from
 * native code.
 */
final class SimultaneousExits {
  private SimultaneousExits() {}

  /** {@code action} is "abort", "_exit0", or the argument of {@code exit}. */
  static void exitAfterFault(long threadCount, String action) throws InterruptedException {
    Gpu gpu = new Gpu();
    NativeCalls.printBufferedOutput(); // loads the library
    Phaser barrier = new Phaser((int) threadCount + 1);
    for (int i = 0; i < threadCount; i++) {
      gpu.startThread(
          "worker-" + i,
          () -> {
            barrier.arriveAndAwaitAdvance();
            JCudaDriver.cuCtxSynchronize();
            switch (action) {
              case "abort" -> NativeCalls.abortProcess();
              case "_exit0" -> NativeCalls.exitImmediately(0);
              default -> NativeCalls.exitProcess(Integer.parseInt(action));
            }
          });
    }
    gpu.launchFaultingKernel("trap_now");
    barrier.arriveAndAwaitAdvance();
    Threads.sleepForever();
  }
}
