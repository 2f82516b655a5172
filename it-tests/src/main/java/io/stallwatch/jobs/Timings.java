package io.stallwatch.jobs;

import static io.stallwatch.jobs.Gpu.checkResult;

import com.sun.management.ThreadMXBean;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CyclicBarrier;
import jcuda.Pointer;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUevent;
import jcuda.driver.CUfunction;
import jcuda.driver.CUstream;
import jcuda.driver.JCudaDriver;
import jcuda.runtime.JCuda;
import org.bytedeco.cuda.global.cudart;

/** Benchmark jobs. Each job prints its measurements as "name=value" lines. */
final class Timings {
  private static final List<String> CALL_NAMES =
      List.of(
          "stream-wait",
          "context-wait",
          "event-query",
          "launch",
          "many-streams",
          "few-kernels",
          "many-kernels",
          "graph",
          "async-copy",
          "small-copy",
          "large-copy");
  private static final int ROUND_COUNT = 301;
  private static final int AGENT_WRAPPER = 0;
  private static final int MINIMAL_WRAPPER = 1;
  private static final int CUPTI_CALLBACK = 2;

  /** JCuda's native methods, which the JCuda probe does not wrap. */
  private static final class UninstrumentedMethods {
    static final MethodHandle STREAM_SYNCHRONIZE =
        findNativeMethod("cuStreamSynchronizeNative", CUstream.class);
    static final MethodHandle LAUNCH_KERNEL =
        findNativeMethod(
            "cuLaunchKernelNative",
            CUfunction.class,
            int.class,
            int.class,
            int.class,
            int.class,
            int.class,
            int.class,
            int.class,
            CUstream.class,
            Pointer.class,
            Pointer.class);

    static MethodHandle findNativeMethod(String name, Class<?>... parameterTypes) {
      try {
        return MethodHandles.privateLookupIn(JCudaDriver.class, MethodHandles.lookup())
            .findStatic(JCudaDriver.class, name, MethodType.methodType(int.class, parameterTypes));
      } catch (ReflectiveOperationException e) {
        throw new IllegalStateException(e);
      }
    }
  }

  private interface DriverCall {
    int invokeDriver() throws Throwable;
  }

  private Timings() {}

  private static native double[] measureDriverCall(
      int callKind, int threadCount, int instrumentation);

  /**
   * Bypasses the agent's driver wrappers if {@code mode} is 0, and restores the wrappers if {@code
   * mode} is 1. Implemented in libmode_switch.c.
   */
  private static native void setInstrumentationMode(int mode);

  private static void printMeasurement(String name, double... values) {
    System.out.println(name + "=" + values[0]);
    if (values.length > 1) {
      System.out.println(name + ".added=" + values[1]);
    }
  }

  static void measureDriverCalls(long threadCount, String comparisonTool) {
    System.loadLibrary("call_timer");
    for (String callName : CALL_NAMES) {
      printMeasurement(callName, measureDriverCall(CALL_NAMES.indexOf(callName), 1, AGENT_WRAPPER));
      printMeasurement(
          "floor-" + callName, measureDriverCall(CALL_NAMES.indexOf(callName), 1, MINIMAL_WRAPPER));
    }
    printMeasurement("threads", measureDriverCall(0, (int) threadCount, AGENT_WRAPPER));
    if (comparisonTool.equals("cupti")) {
      printMeasurement("cupti", measureDriverCall(0, 1, CUPTI_CALLBACK));
      printMeasurement(
          "cupti-launch", measureDriverCall(CALL_NAMES.indexOf("launch"), 1, CUPTI_CALLBACK));
    }
  }

  private static double measureBatchNanos(DriverCall call, int callCount) {
    try {
      int combinedResult = 0;
      long startNanos = System.nanoTime();
      for (int i = 0; i < callCount; i++) {
        combinedResult |= call.invokeDriver();
      }
      double nanosPerCall = (double) (System.nanoTime() - startNanos) / callCount;
      checkResult(combinedResult | JCudaDriver.cuCtxSynchronize());
      return nanosPerCall;
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
  }

  private static double computeMedian(double[] values) {
    Arrays.sort(values);
    return values[values.length / 2];
  }

  /**
   * Times both calls in alternating batches of {@code callCount}. Returns the median nanoseconds
   * per baseline call, and the median overhead of {@code instrumentedCall}.
   */
  private static double[] compareCalls(
      DriverCall baselineCall,
      DriverCall instrumentedCall,
      int callCount,
      Threads.CheckedRunnable beforeBatch)
      throws Exception {
    double[] baselineNanos = new double[ROUND_COUNT];
    double[] overheadNanos = new double[ROUND_COUNT];
    for (int round = -ROUND_COUNT / 2; round < ROUND_COUNT; round++) {
      double[] nanosByVariant = new double[2];
      for (int variantIndex : round % 2 == 0 ? new int[] {0, 1} : new int[] {1, 0}) {
        beforeBatch.run();
        nanosByVariant[variantIndex] =
            measureBatchNanos(variantIndex == 0 ? baselineCall : instrumentedCall, callCount);
      }
      baselineNanos[Math.max(0, round)] = nanosByVariant[0];
      overheadNanos[Math.max(0, round)] = nanosByVariant[1] - nanosByVariant[0];
    }
    return new double[] {computeMedian(baselineNanos), computeMedian(overheadNanos)};
  }

  private static double[] compareSynchronizeCalls(Threads.CheckedRunnable beforeBatch)
      throws Exception {
    CUstream stream = Gpu.createStream(false);
    return compareCalls(
        () -> (int) UninstrumentedMethods.STREAM_SYNCHRONIZE.invokeExact(stream),
        () -> JCudaDriver.cuStreamSynchronize(stream),
        2000,
        beforeBatch);
  }

  /** Measures the overhead that the JCuda probe adds to the driver probe. */
  static void measureJcudaCalls(long threadCount) throws Exception {
    Gpu gpu = new Gpu();
    CUstream stream = Gpu.createStream(false);
    Pointer kernelParameters = Pointer.to(Pointer.to(new long[1]));
    DriverCall baselineCall =
        () ->
            (int)
                UninstrumentedMethods.LAUNCH_KERNEL.invokeExact(
                    gpu.finishKernel,
                    1,
                    1,
                    1,
                    1,
                    1,
                    1,
                    0,
                    stream,
                    kernelParameters,
                    (Pointer) null);
    printMeasurement("wait", compareSynchronizeCalls(() -> {}));
    printMeasurement(
        "launch",
        compareCalls(
            baselineCall,
            () ->
                JCudaDriver.cuLaunchKernel(
                    gpu.finishKernel, 1, 1, 1, 1, 1, 1, 0, stream, kernelParameters, null),
            200,
            () -> {}));

    ThreadMXBean threadBean = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    DriverCall synchronizeCall = () -> JCudaDriver.cuStreamSynchronize(stream);
    long initialAllocatedBytes = threadBean.getCurrentThreadAllocatedBytes();
    measureBatchNanos(synchronizeCall, 1_000_000);
    printMeasurement(
        "bytes", (threadBean.getCurrentThreadAllocatedBytes() - initialAllocatedBytes) / 1e6);

    CyclicBarrier batchBarrier = new CyclicBarrier((int) threadCount);
    double[] overheadNanos = new double[(int) threadCount];
    List<Thread> workers = new ArrayList<>();
    for (int i = 0; i < threadCount; i++) {
      int index = i;
      workers.add(
          gpu.startThread(
              "worker",
              () -> overheadNanos[index] = compareSynchronizeCalls(batchBarrier::await)[1]));
    }
    for (Thread worker : workers) {
      worker.join();
    }
    printMeasurement("threads.added", computeMedian(overheadNanos));
  }

  /**
   * Measures xpu_timer's method, a pair of timing events around each launch. Runs without the
   * agent.
   */
  static void measureEventPairs() throws Exception {
    Gpu gpu = new Gpu();
    CUstream stream = Gpu.createStream(false);
    CUevent startEvent = Gpu.recordEvent(stream);
    CUevent endEvent = Gpu.recordEvent(stream);
    Pointer kernelParameters = Pointer.to(Pointer.to(new long[1]));
    DriverCall launchCall =
        () ->
            JCudaDriver.cuLaunchKernel(
                gpu.finishKernel, 1, 1, 1, 1, 1, 1, 0, stream, kernelParameters, null);
    printMeasurement(
        "events",
        compareCalls(
            launchCall,
            () ->
                JCudaDriver.cuEventRecord(startEvent, stream)
                    | launchCall.invokeDriver()
                    | JCudaDriver.cuEventRecord(endEvent, stream),
            200,
            () -> {}));
  }

  /**
   * Times a Jacobi solver in steps of 200 iterations and one synchronization. Baseline, monitored
   * and control steps run in random order. Prints the baseline time in milliseconds and the
   * overhead of the other modes in percent.
   */
  static void measureSolver(long pointCount) throws Throwable {
    System.loadLibrary("mode_switch");
    Gpu gpu = new Gpu();
    CUfunction smoothKernel = Gpu.getKernel(gpu.module, "smooth");
    CUstream stream = Gpu.createStream(false);
    CUdeviceptr[] buffers = {new CUdeviceptr(), new CUdeviceptr()};
    Pointer[] kernelParameters = new Pointer[2];
    for (int i = 0; i < 2; i++) {
      checkResult(JCudaDriver.cuMemAlloc(buffers[i], 4 * pointCount));
      checkResult(JCudaDriver.cuMemsetD32(buffers[i], 0, 1));
    }
    for (int i = 0; i < 2; i++) {
      kernelParameters[i] =
          Pointer.to(
              Pointer.to(buffers[i]),
              Pointer.to(buffers[1 - i]),
              Pointer.to(new int[] {(int) pointCount}));
    }
    int blockCount = (int) (pointCount / 256);
    List<String> modes = new ArrayList<>(List.of("bare", "watched", "control"));
    double[][] overheadPercent = new double[2][ROUND_COUNT];
    double[] baselineMillis = new double[ROUND_COUNT];
    Random random = new Random(1);
    for (int round = -ROUND_COUNT / 3; round < ROUND_COUNT; round++) {
      Collections.shuffle(modes, random);
      Map<String, Double> millisByMode = new HashMap<>();
      for (String mode : modes) {
        boolean isMonitored = mode.equals("watched");
        setInstrumentationMode(isMonitored ? 1 : 0);
        long startNanos = System.nanoTime();
        for (int iteration = 0; iteration < 200; iteration++) {
          checkResult(
              isMonitored
                  ? JCudaDriver.cuLaunchKernel(
                      smoothKernel,
                      blockCount,
                      1,
                      1,
                      256,
                      1,
                      1,
                      0,
                      stream,
                      kernelParameters[iteration % 2],
                      null)
                  : (int)
                      UninstrumentedMethods.LAUNCH_KERNEL.invokeExact(
                          smoothKernel,
                          blockCount,
                          1,
                          1,
                          256,
                          1,
                          1,
                          0,
                          stream,
                          kernelParameters[iteration % 2],
                          (Pointer) null));
        }
        checkResult(
            isMonitored
                ? JCudaDriver.cuStreamSynchronize(stream)
                : (int) UninstrumentedMethods.STREAM_SYNCHRONIZE.invokeExact(stream));
        millisByMode.put(mode, (System.nanoTime() - startNanos) / 1e6);
      }
      int sampleIndex = Math.max(0, round);
      baselineMillis[sampleIndex] = millisByMode.getOrDefault("bare", 0.0);
      overheadPercent[0][sampleIndex] =
          100 * (millisByMode.getOrDefault("watched", 0.0) / baselineMillis[sampleIndex] - 1);
      overheadPercent[1][sampleIndex] =
          100 * (millisByMode.getOrDefault("control", 0.0) / baselineMillis[sampleIndex] - 1);
    }
    setInstrumentationMode(1);
    printMeasurement("solver.bare", computeMedian(baselineMillis));
    printMeasurement("solver.watched", computeMedian(overheadPercent[0]));
    printMeasurement("solver.control", computeMedian(overheadPercent[1]));
  }

  /** Times loops of GPU calls. The benchmark runs this job with and without the agent. */
  static void measureLoops(String includeRuntimeApi) throws Throwable {
    Gpu gpu = new Gpu();
    Pointer hostBuffer = Pointer.to(ByteBuffer.allocateDirect(4));
    MethodHandle foreignSynchronize = new ForeignDriver().findFunction("cuStreamSynchronize", 1);
    measureLoop("launches", () -> Gpu.launchKernel(gpu.finishKernel, null, 0), 2000);
    measureLoop("copies", () -> JCudaDriver.cuMemcpyDtoH(hostBuffer, gpu.deviceCounter, 4), 1000);
    measureLoop("jcuda", () -> JCudaDriver.cuStreamSynchronize(null), 10_000);
    measureLoop("javacpp", () -> cudart.cuStreamSynchronize(null), 10_000);
    measureLoop("foreign", () -> (int) foreignSynchronize.invokeExact(0L), 10_000);
    if (includeRuntimeApi.equals("true")) {
      measureLoop("runtime", () -> JCuda.cudaStreamSynchronize(null), 10_000);
    }
    Threads.CheckedRunnable synchronizeCall =
        () -> checkResult(JCudaDriver.cuStreamSynchronize(null));
    measureLoop("threads", () -> joinThread(gpu.startThread("short", synchronizeCall)), 40);
    measureLoop(
        "virtual",
        () -> joinThread(Threads.startVirtualThread("short", gpu.wrapWithContext(synchronizeCall))),
        200);
  }

  private static int joinThread(Thread thread) throws InterruptedException {
    thread.join();
    return 0;
  }

  private static void measureLoop(String name, DriverCall call, int callCount) {
    double[] batchNanos = new double[21];
    for (int round = -15; round < batchNanos.length; round++) {
      batchNanos[Math.max(0, round)] = measureBatchNanos(call, callCount);
    }
    printMeasurement(name, computeMedian(batchNanos));
  }

  /** Stalls, and prints the start time on the monotonic clock, which all processes share. */
  static void stallOnKernel(String stallKind) {
    Gpu gpu = new Gpu();
    gpu.launchSpinKernel(null, Gpu.STALL_MILLIS);
    if (stallKind.equals("unresponsive")) {
      Stalls.startAllocatorThread();
    }
    System.out.println("waiting");
    System.out.println("start=" + System.nanoTime());
    checkResult(
        stallKind.equals("unresponsive") ? gpu.readCounter() : JCudaDriver.cuCtxSynchronize());
  }

  static void returnImmediately() {}

  static void initializeDriver() {
    checkResult(JCudaDriver.cuInit(0));
  }

  /**
   * Makes a tenth of {@code callCount} calls and then the remainder, and sleeps for {@code
   * sleepMillis} after each phase.
   */
  static void makeManyCalls(long callCount, long sleepMillis) throws InterruptedException {
    Gpu gpu = new Gpu();
    Pointer kernelParameters = Pointer.to(Pointer.to(new long[1]));
    for (long phaseCallCount : new long[] {callCount / 10, callCount - callCount / 10}) {
      Stalls.repeatAction(
          phaseCallCount / 10,
          () -> {
            JCudaDriver.cuLaunchKernel(
                gpu.finishKernel, 1, 1, 1, 1, 1, 1, 0, null, kernelParameters, null);
            for (int i = 0; i < 9; i++) {
              JCudaDriver.cuStreamSynchronize(null);
            }
          });
      System.out.println("idle after " + phaseCallCount);
      Thread.sleep(sleepMillis);
    }
  }
}
