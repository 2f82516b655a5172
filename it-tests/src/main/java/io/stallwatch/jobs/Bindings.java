package io.stallwatch.jobs;

import static io.stallwatch.jobs.Gpu.checkResult;

import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import jcuda.driver.JCudaDriver;
import jcuda.runtime.JCuda;
import org.bytedeco.cuda.cudart.CUctx_st;
import org.bytedeco.cuda.cudart.CUfunc_st;
import org.bytedeco.cuda.cudart.CUmod_st;
import org.bytedeco.cuda.global.cudart;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.LongPointer;
import org.bytedeco.javacpp.PointerPointer;

/** Jobs that launch a kernel of {@code kernelMillis} and synchronize, one for each CUDA binding. */
final class Bindings {
  private Bindings() {}

  static void runWithJcudaDriver(long kernelMillis) {
    new Gpu().launchSpinKernel(null, kernelMillis);
    checkResult(JCudaDriver.cuCtxSynchronize());
  }

  /**
   * Synchronizes with JCuda's runtime API. The launch uses the driver API, because JCuda's runtime
   * API cannot launch a kernel.
   */
  static void runWithJcudaRuntime(long kernelMillis) {
    checkResult(JCuda.cudaSetDevice(0));
    new Gpu().launchSpinKernel(null, kernelMillis);
    checkResult(JCuda.cudaDeviceSynchronize());
  }

  static void runWithJavacppDriver(long kernelMillis) {
    launchWithJavacpp(kernelMillis);
    checkResult(cudart.cuCtxSynchronize());
  }

  static void runWithJavacppRuntime(long kernelMillis) {
    launchWithJavacpp(kernelMillis);
    checkResult(cudart.cudaDeviceSynchronize());
  }

  static CUfunc_st loadKernelWithJavacpp(String kernelName) {
    CUctx_st context = new CUctx_st();
    CUmod_st module = new CUmod_st();
    CUfunc_st function = new CUfunc_st();
    checkResult(cudart.cuInit(0));
    checkResult(cudart.cuDevicePrimaryCtxRetain(context, 0));
    checkResult(cudart.cuCtxSetCurrent(context));
    checkResult(cudart.cuModuleLoadData(module, new BytePointer(Gpu.readPtx())));
    checkResult(cudart.cuModuleGetFunction(function, module, kernelName));
    return function;
  }

  private static void launchWithJavacpp(long kernelMillis) {
    CUfunc_st spinKernel = loadKernelWithJavacpp("spin");
    checkResult(
        cudart.cuLaunchKernel(
            spinKernel,
            2,
            1,
            1,
            32,
            1,
            1,
            0,
            null,
            new PointerPointer<>(new LongPointer[] {new LongPointer(new long[] {kernelMillis})}),
            null));
  }

  static void runWithForeignApi(long kernelMillis) throws Throwable {
    ForeignDriver driver = new ForeignDriver();
    driver.callFunction(
        "cuLaunchKernel",
        driver.loadKernel("spin"),
        2,
        1,
        1,
        32,
        1,
        1,
        0,
        0,
        driver.allocateLong(driver.allocateLong(kernelMillis)),
        0);
    driver.callFunction("cuCtxSynchronize");
  }

  /** Runs an OpenMP target region, which traps if {@code kernelMillis} is negative. */
  static void runWithOpenMp(long kernelMillis) {
    System.loadLibrary("region");
    checkResult(runTargetRegion(kernelMillis));
  }

  static void runWithJni(long kernelMillis) {
    runWithLibrary("linked", kernelMillis);
  }

  static void runWithProcAddress(long kernelMillis) {
    System.loadLibrary("linked");
    checkResult(runLinkedKernel(Gpu.readPtx(), kernelMillis, true));
  }

  static void runWithLibrary(String libraryName, long kernelMillis) {
    System.loadLibrary(libraryName);
    checkResult(runLinkedKernel(Gpu.readPtx(), kernelMillis, false));
  }

  /**
   * Loads JCuda in a class loader without access to the agent's classes, as a plug-in container
   * does.
   */
  static void runInIsolatedClassLoader(long kernelMillis) throws Exception {
    List<URL> jarUrls = new ArrayList<>();
    for (String jarPath : System.getProperty("java.class.path").split(":", -1)) {
      jarUrls.add(Path.of(jarPath).toUri().toURL());
    }
    try (URLClassLoader loader =
        new URLClassLoader(jarUrls.toArray(URL[]::new), ClassLoader.getPlatformClassLoader())) {
      var jobMethod =
          loader
              .loadClass(Bindings.class.getName())
              .getDeclaredMethod("runWithJcudaDriver", long.class);
      jobMethod.setAccessible(true);
      jobMethod.invoke(null, kernelMillis);
    }
  }

  private static native int runLinkedKernel(String ptx, long kernelMillis, boolean useProcAddress);

  private static native int runTargetRegion(long kernelMillis);
}
