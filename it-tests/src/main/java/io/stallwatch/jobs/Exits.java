package io.stallwatch.jobs;

import static io.stallwatch.jobs.Gpu.checkResult;

import java.lang.reflect.Proxy;
import jcuda.driver.JCudaDriver;

/** Jobs whose exit is slow or never completes. */
final class Exits {
  private Exits() {}

  /**
   * Exits with code 3. For {@code hookMillis}, a shutdown hook sleeps, writes a checkpoint or waits
   * for a kernel, as {@code hookAction} selects.
   */
  static void exitWithSlowHook(String hookAction, long hookMillis) {
    Gpu gpu = new Gpu();
    gpu.incrementCounter();
    Threads.addShutdownHook(
        "slow-hook",
        gpu.wrapWithContext(
            () -> {
              switch (hookAction) {
                case "sleeps" -> Thread.sleep(hookMillis);
                case "writes" -> Faults.writeCheckpoint(hookMillis);
                default -> {
                  gpu.launchSpinKernel(null, hookMillis);
                  System.out.println("counted " + gpu.readCounter());
                }
              }
              System.out.println("hook ran");
            }));
    System.exit(3);
  }

  static void exitNativelyHoldingMutex() {
    new Gpu().incrementCounter();
    NativeCalls.exitHoldingMutex(0);
  }

  static void hangInAtexitHandler() {
    new Gpu().incrementCounter();
    NativeCalls.hangAtExit();
  }

  /**
   * Stalls on a kernel. The shutdown hook frees GPU memory, joins the stalled thread, writes a
   * checkpoint or sleeps, as {@code hookAction} selects.
   */
  static void stallWithHook(String hookAction) throws InterruptedException {
    Gpu gpu = new Gpu();
    gpu.launchSpinKernel(null, Gpu.STALL_MILLIS);
    Thread solverThread =
        gpu.startThread("solver", () -> checkResult(JCudaDriver.cuCtxSynchronize()));
    Threads.addShutdownHook(
        "cleaner",
        gpu.wrapWithContext(
            () -> {
              switch (hookAction) {
                case "frees" -> JCudaDriver.cuMemFree(gpu.deviceCounter);
                case "joins" -> solverThread.join();
                case "writes" -> Faults.writeCheckpoint(3000);
                default -> Thread.sleep(3000);
              }
              System.out.println("hook ran");
            }));
    solverThread.join();
  }

  /**
   * Hangs in context creation if SIM_HANG names that call. An atexit handler also hangs, like a
   * handler that calls the blocked driver.
   */
  static void hangInSetup() {
    System.load(System.getProperty("toolkit"));
    NativeCalls.hangAtExit();
    new Gpu().incrementCounter();
  }

  /**
   * Waits for a kernel of {@code kernelMillis}, chains a SIGTERM handler to the JVM's handler as
   * Spark does, and then stalls until SIGTERM arrives.
   */
  static void chainSigtermHandler(long kernelMillis) throws Exception {
    Bindings.runWithJcudaDriver(kernelMillis);
    Thread.sleep(500);
    Threads.addShutdownHook("saver", () -> System.out.println("hook ran"));
    Class<?> signalClass = Class.forName("sun.misc.Signal");
    Class<?> handlerInterface = Class.forName("sun.misc.SignalHandler");
    Object[] previousHandler = new Object[1];
    Object applicationHandler =
        Proxy.newProxyInstance(
            Exits.class.getClassLoader(),
            new Class<?>[] {handlerInterface},
            (proxy, method, arguments) -> {
              System.out.println("application handler ran");
              return method.invoke(previousHandler[0], arguments);
            });
    previousHandler[0] =
        signalClass
            .getMethod("handle", signalClass, handlerInterface)
            .invoke(
                null,
                signalClass.getConstructor(String.class).newInstance("TERM"),
                applicationHandler);
    System.out.println("ready");
    Bindings.runWithJcudaDriver(Gpu.STALL_MILLIS);
  }
}
