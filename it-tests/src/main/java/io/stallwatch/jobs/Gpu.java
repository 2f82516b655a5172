package io.stallwatch.jobs;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Objects;
import jcuda.Pointer;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUevent;
import jcuda.driver.CUfunction;
import jcuda.driver.CUmodule;
import jcuda.driver.CUstream;
import jcuda.driver.JCudaDriver;
import org.jspecify.annotations.Nullable;

/**
 * A CUDA context with the test kernels loaded. Uses JCuda's driver API with exceptions disabled.
 */
final class Gpu {
  /** A kernel duration that exceeds every test timeout, but is short enough for a shared GPU. */
  static final long STALL_MILLIS = 25_000;

  final CUcontext context = new CUcontext();
  final CUmodule module = new CUmodule();
  final CUdeviceptr deviceCounter = new CUdeviceptr();
  final CUfunction spinKernel;
  final CUfunction prepareKernel;
  final CUfunction finishKernel;
  final CUfunction addOneKernel;

  Gpu() {
    CUdevice device = new CUdevice();
    checkResult(JCudaDriver.cuInit(0));
    checkResult(JCudaDriver.cuDeviceGet(device, 0));
    checkResult(JCudaDriver.cuDevicePrimaryCtxRetain(context, device));
    checkResult(JCudaDriver.cuCtxSetCurrent(context));
    checkResult(JCudaDriver.cuModuleLoadData(module, readPtx()));
    checkResult(JCudaDriver.cuMemAlloc(deviceCounter, 4));
    checkResult(JCudaDriver.cuMemcpyHtoD(deviceCounter, Pointer.to(new int[1]), 4));
    // A kernel lookup loads the kernel, which can wait for running kernels, so all lookups precede
    // the first launch.
    spinKernel = getKernel(module, "spin");
    prepareKernel = getKernel(module, "prepare");
    finishKernel = getKernel(module, "finish");
    addOneKernel = getKernel(module, "add_one");
  }

  static String readPtx() {
    try (InputStream input =
        Objects.requireNonNull(Gpu.class.getResourceAsStream("/kernels.ptx"))) {
      return new String(input.readAllBytes(), UTF_8);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static void checkResult(int result) {
    if (result != 0) {
      throw new IllegalStateException("CUDA error " + result);
    }
  }

  static CUfunction getKernel(CUmodule module, String kernelName) {
    CUfunction function = new CUfunction();
    checkResult(JCudaDriver.cuModuleGetFunction(function, module, kernelName));
    return function;
  }

  static int launchKernel(CUfunction kernel, @Nullable CUstream stream, long argument) {
    return JCudaDriver.cuLaunchKernel(
        kernel, 2, 1, 1, 32, 1, 1, 0, stream, Pointer.to(Pointer.to(new long[] {argument})), null);
  }

  void launchSpinKernel(@Nullable CUstream stream, long kernelMillis) {
    checkResult(launchKernel(spinKernel, stream, kernelMillis));
  }

  /** Launches {@code kernelName}: trap_now, write_astray or fail_assert. */
  void launchFaultingKernel(String kernelName) {
    checkResult(launchKernel(getKernel(module, kernelName), null, 8));
  }

  void incrementCounter() {
    checkResult(
        JCudaDriver.cuLaunchKernel(
            addOneKernel, 1, 1, 1, 1, 1, 1, 0, null, Pointer.to(Pointer.to(deviceCounter)), null));
  }

  int readCounter() {
    int[] value = new int[1];
    checkResult(JCudaDriver.cuMemcpyDtoH(Pointer.to(value), deviceCounter, 4));
    return value[0];
  }

  static CUstream createStream(boolean isBlocking) {
    CUstream stream = new CUstream();
    checkResult(JCudaDriver.cuStreamCreate(stream, isBlocking ? 0 : 1));
    return stream;
  }

  static CUevent recordEvent(@Nullable CUstream stream) {
    CUevent event = new CUevent();
    checkResult(JCudaDriver.cuEventCreate(event, 0));
    checkResult(JCudaDriver.cuEventRecord(event, stream));
    return event;
  }

  /**
   * Returns a Runnable that makes this context current on the calling thread and then runs {@code
   * task}.
   */
  Runnable wrapWithContext(Threads.CheckedRunnable task) {
    return Threads.toRunnable(
        () -> {
          checkResult(JCudaDriver.cuCtxSetCurrent(context));
          task.run();
        });
  }

  Thread startThread(String threadName, Threads.CheckedRunnable task) {
    return Threads.startDaemon(threadName, wrapWithContext(task)::run);
  }
}
