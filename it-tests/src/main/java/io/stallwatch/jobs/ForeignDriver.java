package io.stallwatch.jobs;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodType;
import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Optional;

/**
 * Calls the CUDA driver through java.lang.foreign, or on Java 17 through jdk.incubator.foreign.
 * Uses reflection, so that one jar runs on both versions.
 */
final class ForeignDriver {
  private static final boolean HAS_FINAL_API = Runtime.version().feature() >= 22;

  private final List<ByteBuffer> retainedBuffers = new ArrayList<>();
  private final Object symbolLookup;

  ForeignDriver() throws ReflectiveOperationException {
    if (HAS_FINAL_API) {
      Object arena = loadApiClass("Arena").getMethod("global").invoke(null);
      symbolLookup =
          loadApiClass("SymbolLookup")
              .getMethod("libraryLookup", String.class, loadApiClass("Arena"))
              .invoke(null, "libcuda.so.1", arena);
    } else {
      System.loadLibrary("cuda");
      symbolLookup = loadApiClass("SymbolLookup").getMethod("loaderLookup").invoke(null);
    }
  }

  private static Class<?> loadApiClass(String simpleName) throws ClassNotFoundException {
    return Class.forName(
        (HAS_FINAL_API ? "java.lang.foreign." : "jdk.incubator.foreign.") + simpleName);
  }

  private static Object getValueLayout(String typeName) throws ReflectiveOperationException {
    return loadApiClass(HAS_FINAL_API ? "ValueLayout" : "CLinker")
        .getField((HAS_FINAL_API ? "JAVA_" : "C_") + typeName)
        .get(null);
  }

  /**
   * Returns a handle for a driver function that takes {@code parameterCount} integers or pointers
   * and returns an int.
   */
  MethodHandle findFunction(String functionName, int parameterCount)
      throws ReflectiveOperationException {
    Object symbol =
        ((Optional<?>)
                loadApiClass("SymbolLookup")
                    .getMethod(HAS_FINAL_API ? "find" : "lookup", String.class)
                    .invoke(symbolLookup, functionName))
            .orElseThrow();
    Object[] parameterLayouts =
        (Object[]) Array.newInstance(loadApiClass("MemoryLayout"), parameterCount);
    Arrays.fill(parameterLayouts, getValueLayout("LONG"));
    Object descriptor =
        loadApiClass("FunctionDescriptor")
            .getMethod("of", loadApiClass("MemoryLayout"), parameterLayouts.getClass())
            .invoke(null, getValueLayout("INT"), parameterLayouts);
    if (HAS_FINAL_API) {
      Object options = Array.newInstance(loadApiClass("Linker$Option"), 0);
      return (MethodHandle)
          loadApiClass("Linker")
              .getMethod(
                  "downcallHandle",
                  loadApiClass("MemorySegment"),
                  loadApiClass("FunctionDescriptor"),
                  options.getClass())
              .invoke(
                  loadApiClass("Linker").getMethod("nativeLinker").invoke(null),
                  symbol,
                  descriptor,
                  options);
    }
    MethodType signature =
        MethodType.methodType(int.class, Collections.<Class<?>>nCopies(parameterCount, long.class));
    return (MethodHandle)
        loadApiClass("CLinker")
            .getMethod(
                "downcallHandle",
                loadApiClass("Addressable"),
                MethodType.class,
                loadApiClass("FunctionDescriptor"))
            .invoke(
                loadApiClass("CLinker").getMethod("getInstance").invoke(null),
                symbol,
                signature,
                descriptor);
  }

  void callFunction(String functionName, long... arguments) throws Throwable {
    Gpu.checkResult(
        (int)
            findFunction(functionName, arguments.length)
                .invokeWithArguments(Arrays.stream(arguments).boxed().toList()));
  }

  /** Calls a function whose first parameter is an output handle, and returns that handle. */
  long createHandle(String functionName, long... arguments) throws Throwable {
    ByteBuffer handleBuffer = allocateBuffer(8);
    long[] allArguments = new long[arguments.length + 1];
    allArguments[0] = NativeCalls.getBufferAddress(handleBuffer);
    System.arraycopy(arguments, 0, allArguments, 1, arguments.length);
    callFunction(functionName, allArguments);
    return handleBuffer.getLong(0);
  }

  long allocateString(String text) {
    byte[] bytes = text.getBytes(UTF_8);
    return NativeCalls.getBufferAddress(allocateBuffer(bytes.length + 1).put(bytes));
  }

  long allocateLong(long value) {
    return NativeCalls.getBufferAddress(allocateBuffer(8).putLong(value));
  }

  /** Makes the primary context current, and returns the function handle of {@code kernelName}. */
  long loadKernel(String kernelName) throws Throwable {
    callFunction("cuInit", 0);
    callFunction("cuCtxSetCurrent", createHandle("cuDevicePrimaryCtxRetain", 0));
    return createHandle(
        "cuModuleGetFunction",
        createHandle("cuModuleLoadData", allocateString(Gpu.readPtx())),
        allocateString(kernelName));
  }

  private ByteBuffer allocateBuffer(int byteCount) {
    ByteBuffer buffer = ByteBuffer.allocateDirect(byteCount).order(ByteOrder.nativeOrder());
    retainedBuffers.add(buffer);
    return buffer;
  }
}
