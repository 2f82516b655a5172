package io.stallwatch.collector.drill;

import com.sun.jna.Callback;
import com.sun.jna.Memory;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import java.util.concurrent.locks.LockSupport;

/**
 * The workloads of the self-test. Each runs in a separate JVM, and uses the GPU for at most 10 s.
 */
public final class SelfTestWorkload {
  static final String READY_MESSAGE = "ready";

  private static final String PTX =
      """
      .version 6.0
      .target sm_50
      .address_size 64
      .visible .entry drill_spin(.param .u64 nanos) {
        .reg .u64 %end, %now;
        .reg .pred %early;
        ld.param.u64 %end, [nanos];
        mov.u64 %now, %globaltimer;
        add.u64 %end, %end, %now;
      again:
        mov.u64 %now, %globaltimer;
        setp.lt.u64 %early, %now, %end;
        @%early bra again;
        ret;
      }
      .visible .entry drill_trap(.param .u64 unused) { trap; }
      """;

  /** The CUDA driver's callback type CUhostFn. */
  public interface HostFunction extends Callback {
    void invokeCallback(Pointer userData);
  }

  private static final Object LOCK = new Object();
  private static final HostFunction LOCKING_HOST_FUNCTION =
      userData -> {
        synchronized (LOCK) {
          LOCK.notifyAll();
        }
      };

  private final NativeLibrary driver = NativeLibrary.getInstance("libcuda.so.1");

  private SelfTestWorkload() {}

  public static void main(String[] arguments) {
    try {
      new SelfTestWorkload().runScenario(arguments[0]);
    } catch (UnsatisfiedLinkError e) {
      System.out.println("cannot load the CUDA driver (libcuda.so.1)");
      System.exit(1);
    } catch (IllegalStateException e) {
      System.out.println(e.getMessage());
      System.exit(1);
    }
  }

  private void callDriver(String functionName, Object... arguments) {
    int result = driver.getFunction(functionName).invokeInt(arguments);
    if (result != 0) {
      throw new IllegalStateException(functionName + " returned " + result);
    }
  }

  private void runScenario(String scenarioName) {
    long[] context = new long[1];
    long[] module = new long[1];
    long[] kernel = new long[1];
    callDriver("cuInit", 0);
    callDriver("cuDevicePrimaryCtxRetain", context, 0);
    callDriver("cuCtxSetCurrent", context[0]);
    callDriver("cuModuleLoadData", module, PTX);
    callDriver(
        "cuModuleGetFunction",
        kernel,
        module[0],
        scenarioName.equals("fault") ? "drill_trap" : "drill_spin");
    try (Memory spinDurationNanos = new Memory(8)) {
      spinDurationNanos.setLong(0, scenarioName.equals("stall") ? 10_000_000_000L : 1_000_000);
      callDriver(
          "cuLaunchKernel",
          kernel[0],
          1,
          1,
          1,
          1,
          1,
          1,
          0,
          0L,
          new Pointer[] {spinDurationNanos},
          0L);
    }
    System.out.println(READY_MESSAGE);
    synchronized (LOCK) {
      if (scenarioName.equals("deadlock")) {
        callDriver("cuLaunchHostFunc", 0L, LOCKING_HOST_FUNCTION, 0L);
      }
      driver.getFunction("cuCtxSynchronize").invokeInt(new Object[0]);
    }
    if (scenarioName.equals("abort")) {
      NativeLibrary libc = NativeLibrary.getInstance("c");
      libc.getFunction("setrlimit").invokeInt(new Object[] {4 /* RLIMIT_CORE */, new long[2]});
      libc.getFunction("abort").invokeVoid(new Object[0]);
    }
    if (scenarioName.equals("exit")) {
      Runtime.getRuntime()
          .addShutdownHook(new Thread(SelfTestWorkload::blockShutdown, "drill-hook"));
    }
  }

  private static void blockShutdown() {
    for (long deadlineNanos = System.nanoTime() + 20_000_000_000L;
        System.nanoTime() < deadlineNanos; ) {
      LockSupport.parkNanos(deadlineNanos - System.nanoTime());
    }
  }
}
