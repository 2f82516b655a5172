package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.getBaseName;
import static io.stallwatch.analysis.frames.FramePattern.matchJava;
import static io.stallwatch.analysis.frames.FramePattern.matchLibrary;

import io.stallwatch.evidence.Frame;
import java.util.regex.Pattern;

/** NVIDIA's driver, toolkit and HPC SDK libraries, and JCuda. */
public final class CudaRules extends LibraryRules {
  public static final FramePattern DRIVER = matchLibrary("libcuda");

  /** The JCuda classes whose native calls the flight record describes. */
  public static final FramePattern JCUDA_API = matchJava("jcuda.driver.* jcuda.runtime.*", "*");

  private static final Pattern RUNTIME_FUNCTION =
      Pattern.compile("cuda[A-Z]\\w*|cudart::.*|libcudart_static_\\w+");

  CudaRules() {
    super(
        declareTrait(
            FrameTrait.INFRASTRUCTURE,
            matchLibrary(
                "libcuda libcudart libcudadebugger libcudadevice libcudafor libcudafor2"
                    + " libcudafor_* libcudanvhpc libnvidia-* libnvrtc libnvrtc-builtins"
                    + " libnvJitLink libnvfatbin libnvvm libnvToolsExt libnvblas libnvcomp"
                    + " libnvcuvid libnvjpeg libnvjpeg2k libnvoptix libnvinfer libnvinfer_*"
                    + " libnvperf_* libnvshmem libnvshmem_* libnvc libnvf libnvomp"
                    + " libnvcpumath libnvhpcatm libnvhpcman")),
        declareTrait(
            FrameTrait.RUNTIME,
            matchLibrary(
                "libcublas libcublasLt libcublasmp libcudnn libcudnn_* libcudss libcufft"
                    + " libcufftw libcufftMp libcufile libcufile_rdma libcupti libcurand"
                    + " libcusolver libcusolverMg libcusolverMp libcusparse libcusparseLt"
                    + " libcutensor libcutensorMg libcutensornet libcustatevec libcudf"
                    + " libcugraph libcuml libcuml++ libcuvs")),
        declareTrait(
            FrameTrait.RUNTIME,
            matchLibrary(
                "libJCudaDriver libJCudaRuntime libJCublas libJCublas2 libJCudnn"
                    + " libJCufft libJCurand libJCusolver libJCusparse")),
        declareTrait(FrameTrait.RUNTIME, matchJava("jcuda.*", "*")));
  }

  /** Returns true for a function of the CUDA runtime, which nvcc links into the program. */
  public static boolean isRuntimeFunction(Frame frame) {
    return RUNTIME_FUNCTION.matcher(getBaseName(frame)).matches();
  }

  /** Returns true for an API call that only reads a property, such as cuMemGetInfo. */
  public static boolean isInfoQuery(String callName) {
    return callName.endsWith("GetInfo");
  }

  /** Returns true for an API call of the JIT compiler or linker. */
  public static boolean isJitCall(String callName) {
    return callName.startsWith("cuLink") || callName.equals("cuModuleLoadDataJIT");
  }

  @Override
  boolean ownsThread(String threadName) {
    return threadName.startsWith("cuda");
  }
}
