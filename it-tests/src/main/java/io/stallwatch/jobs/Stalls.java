package io.stallwatch.jobs;

import static io.stallwatch.jobs.Gpu.checkResult;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.function.IntSupplier;
import jcuda.Pointer;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUevent;
import jcuda.driver.CUfunction;
import jcuda.driver.CUgraph;
import jcuda.driver.CUgraphExec;
import jcuda.driver.CUstream;
import jcuda.driver.JCudaDriver;

/** Jobs that wait for a kernel. A short {@code kernelMillis} gives the healthy control case. */
final class Stalls {
  @SuppressWarnings("unused") // prevents elimination of the allocations
  private static volatile byte[] garbage = new byte[0];

  private Stalls() {}

  /**
   * Blocks in the driver function {@code functionName} until a kernel of {@code kernelMillis}
   * completes.
   */
  static void waitInCall(String functionName, long kernelMillis) throws InterruptedException {
    Gpu gpu = new Gpu();
    CUstream stream = Gpu.createStream(true);
    gpu.launchSpinKernel(stream, kernelMillis);
    CUevent event = Gpu.recordEvent(stream);
    switch (functionName) {
      case "cuCtxSynchronize" -> checkResult(JCudaDriver.cuCtxSynchronize());
      case "cuStreamSynchronize" -> checkResult(JCudaDriver.cuStreamSynchronize(stream));
      case "cuEventSynchronize" -> checkResult(JCudaDriver.cuEventSynchronize(event));
      case "cuStreamQuery" -> pollUntilReady(() -> JCudaDriver.cuStreamQuery(stream), 0);
      case "cuEventQuery" -> pollUntilReady(() -> JCudaDriver.cuEventQuery(event), 300);
      case "cuMemcpyDtoH" ->
          checkResult(
              JCudaDriver.cuMemcpyDtoH(
                  Pointer.to(ByteBuffer.allocateDirect(4)), gpu.deviceCounter, 4));
      case "cuMemcpyDtoHAsync" ->
          checkResult(
              JCudaDriver.cuMemcpyDtoHAsync(
                  Pointer.to(ByteBuffer.allocateDirect(4)), gpu.deviceCounter, 4, stream));
      case "cuMemFree" -> checkResult(JCudaDriver.cuMemFree(gpu.deviceCounter));
      case "cuLaunchKernel" ->
          repeatAction(5000, () -> checkResult(Gpu.launchKernel(gpu.finishKernel, stream, 0)));
      default -> throw new IllegalArgumentException(functionName);
    }
  }

  static void repeatAction(long repeatCount, Runnable action) {
    for (long i = 0; i < repeatCount; i++) {
      action.run();
    }
  }

  private static void pollUntilReady(IntSupplier query, long intervalMillis)
      throws InterruptedException {
    while (query.getAsInt() == 600) {
      Thread.sleep(intervalMillis);
    }
  }

  static void pollWhileLaunching(long kernelMillis) throws InterruptedException {
    Gpu gpu = new Gpu();
    CUstream slowStream = Gpu.createStream(false);
    CUstream otherStream = Gpu.createStream(false);
    gpu.launchSpinKernel(slowStream, kernelMillis);
    pollUntilReady(
        () ->
            Gpu.launchKernel(gpu.prepareKernel, otherStream, 0)
                + JCudaDriver.cuStreamQuery(slowStream),
        50);
  }

  /**
   * Polls three streams in round-robin order: a continuously busy stream, an empty stream, and a
   * stream with one kernel.
   */
  static void pollRoundRobin(long kernelMillis) throws InterruptedException {
    Gpu gpu = new Gpu();
    CUstream busyStream = Gpu.createStream(false);
    CUstream emptyStream = Gpu.createStream(false);
    CUstream slowStream = Gpu.createStream(false);
    startLaunchLoop(gpu, busyStream, Math.max(kernelMillis, 3500));
    gpu.launchSpinKernel(slowStream, kernelMillis);
    pollUntilReady(
        () ->
            JCudaDriver.cuStreamQuery(busyStream)
                | JCudaDriver.cuStreamQuery(emptyStream)
                | JCudaDriver.cuStreamQuery(slowStream),
        20);
  }

  /** Polls a stream that another thread keeps non-empty for {@code durationMillis}. */
  static void pollBusyStream(long durationMillis) throws InterruptedException {
    Gpu gpu = new Gpu();
    CUstream stream = Gpu.createStream(false);
    startLaunchLoop(gpu, stream, durationMillis);
    pollUntilReady(() -> JCudaDriver.cuStreamQuery(stream), 5);
  }

  private static void startLaunchLoop(Gpu gpu, CUstream stream, long durationMillis) {
    gpu.launchSpinKernel(stream, 300);
    gpu.startThread(
        "feeder",
        () -> {
          for (long i = 0; i < durationMillis / 100; i++) {
            gpu.launchSpinKernel(stream, 100);
            Thread.sleep(100);
          }
        });
  }

  static void waitForGraph(long kernelMillis) {
    Gpu gpu = new Gpu();
    CUstream stream = Gpu.createStream(false);
    CUgraph graph = new CUgraph();
    CUgraphExec executableGraph = new CUgraphExec();
    checkResult(JCudaDriver.cuStreamBeginCapture(stream, 0));
    gpu.launchSpinKernel(stream, kernelMillis);
    checkResult(
        JCudaDriver.cuLaunchHostFunc(stream, userData -> System.out.println("callback"), null));
    checkResult(JCudaDriver.cuStreamEndCapture(stream, graph));
    checkResult(JCudaDriver.cuGraphInstantiate(executableGraph, graph, 0));
    checkResult(JCudaDriver.cuGraphLaunch(executableGraph, stream));
    checkResult(JCudaDriver.cuStreamSynchronize(stream));
  }

  /**
   * Launches three kernels on a thread named {@code threadName}. The second kernel runs for {@code
   * kernelMillis}.
   */
  static void runSolver(String threadName, long kernelMillis) throws InterruptedException {
    Gpu gpu = new Gpu();
    CUfunction relaxKernel = Gpu.getKernel(gpu.module, "_ZN6solver5relaxEx");
    gpu.startThread(
            threadName,
            () -> {
              checkResult(Gpu.launchKernel(gpu.prepareKernel, null, 0));
              checkResult(Gpu.launchKernel(relaxKernel, null, kernelMillis));
              checkResult(Gpu.launchKernel(gpu.finishKernel, null, 0));
              checkResult(JCudaDriver.cuCtxSynchronize());
            })
        .join();
  }

  static void waitOnVirtualThread(long kernelMillis) throws Exception {
    Gpu gpu = new Gpu();
    Threads.startVirtualThread("parked-7", Threads.toRunnable(Threads::sleepForever));
    Threads.startVirtualThread(
            "request-42",
            gpu.wrapWithContext(
                () -> {
                  gpu.launchSpinKernel(null, kernelMillis);
                  checkResult(JCudaDriver.cuCtxSynchronize());
                }))
        .join();
  }

  static void copyToPinnedArray(long kernelMillis) {
    Gpu gpu = new Gpu();
    Threads.addShutdownHook("saver", () -> System.out.println("hook ran"));
    gpu.launchSpinKernel(null, kernelMillis);
    gpu.readCounter();
  }

  /**
   * Blocks the JVM: JCuda pins the destination array during the copy, while another thread needs a
   * garbage collection.
   */
  static void blockGcDuringCopy(long kernelMillis) throws InterruptedException {
    Gpu gpu = new Gpu();
    int[] result = new int[1024];
    CUdeviceptr source = new CUdeviceptr();
    checkResult(JCudaDriver.cuMemAlloc(source, 4L * result.length));
    Threads.addShutdownHook("saver", () -> System.out.println("hook ran"));
    gpu.launchSpinKernel(null, kernelMillis);
    startAllocatorThread();
    gpu.startThread(
            "copier-with-a-long-name",
            () ->
                checkResult(
                    JCudaDriver.cuMemcpyDtoH(Pointer.to(result), source, 4L * result.length)))
        .join();
  }

  static void startAllocatorThread() {
    Threads.startDaemon(
        "allocator",
        () -> {
          Thread.sleep(100);
          while (true) {
            garbage = new byte[1 << 14];
          }
        });
  }

  /**
   * Launches 5,000 short kernels and one kernel of {@code kernelMillis}, and synchronizes on three
   * threads.
   */
  static void waitAfterManyLaunches(long kernelMillis) throws InterruptedException {
    Gpu gpu = new Gpu();
    for (int i = 0; i <= 5000; i++) {
      gpu.launchSpinKernel(null, i < 5000 ? 0 : kernelMillis);
    }
    List<Thread> waitingThreads = new ArrayList<>();
    for (String threadName : List.of("first", "second", "third")) {
      waitingThreads.add(
          gpu.startThread(threadName, () -> checkResult(JCudaDriver.cuCtxSynchronize())));
      Thread.sleep(300);
    }
    for (Thread waitingThread : waitingThreads) {
      waitingThread.join();
    }
  }

  static void waitRepeatedly(long repeatCount, long kernelMillis) throws InterruptedException {
    Gpu gpu = new Gpu();
    for (long i = 0; i < repeatCount; i++) {
      gpu.launchSpinKernel(null, kernelMillis);
      checkResult(JCudaDriver.cuCtxSynchronize());
      Thread.sleep(200);
    }
  }

  static void sleepBeforeLaunch(long sleepMillis) throws InterruptedException {
    Gpu gpu = new Gpu();
    Thread.sleep(sleepMillis);
    gpu.incrementCounter();
    Thread.sleep(500);
  }

  /**
   * Runs {@code threadCount} threads that each make one GPU call and exit, and then waits for a
   * kernel on a new thread.
   */
  static void waitAfterShortLivedThreads(long threadCount, long kernelMillis)
      throws InterruptedException {
    Gpu gpu = new Gpu();
    for (long i = 0; i < threadCount; i++) {
      gpu.startThread("short-" + i, () -> checkResult(JCudaDriver.cuStreamSynchronize(null)))
          .join();
    }
    gpu.launchSpinKernel(null, kernelMillis);
    gpu.startThread("last", () -> checkResult(JCudaDriver.cuCtxSynchronize())).join();
  }

  /**
   * Waits for a kernel while {@code threadCount} threads sleep. The first {@code callerCount}
   * threads have made a GPU call.
   */
  static void waitWithLiveThreads(long threadCount, long callerCount, long kernelMillis)
      throws InterruptedException {
    Gpu gpu = new Gpu();
    CountDownLatch threadsStarted = new CountDownLatch((int) threadCount);
    for (long i = 0; i < threadCount; i++) {
      boolean makesGpuCall = i < callerCount;
      gpu.startThread(
          "live-" + i,
          () -> {
            checkResult(makesGpuCall ? JCudaDriver.cuStreamSynchronize(null) : 0);
            threadsStarted.countDown();
            Threads.sleepForever();
          });
    }
    threadsStarted.await();
    gpu.launchSpinKernel(null, kernelMillis);
    checkResult(JCudaDriver.cuCtxSynchronize());
  }

  /**
   * Waits for a kernel whose name need not be an identifier. Only the simulated driver accepts such
   * a name.
   */
  static void waitForNamedKernel(String kernelName, long kernelMillis) {
    Gpu gpu = new Gpu();
    checkResult(JCudaDriver.cuModuleLoadData(gpu.module, kernelName));
    checkResult(Gpu.launchKernel(Gpu.getKernel(gpu.module, kernelName), null, kernelMillis));
    Thread.currentThread().setName(kernelName);
    checkResult(JCudaDriver.cuCtxSynchronize());
  }
}
