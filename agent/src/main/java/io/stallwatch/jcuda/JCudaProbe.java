package io.stallwatch.jcuda;

import io.stallwatch.jni.NativeCore;
import io.stallwatch.jni.NativeLibraryLoader;
import io.stallwatch.text.Text;
import java.io.IOException;
import java.util.Collections;
import java.util.Set;
import java.util.WeakHashMap;
import org.jspecify.annotations.Nullable;

/** Instruments JCudaDriver and JCuda when any class loader loads them. */
public final class JCudaProbe {
  private final Set<@Nullable ClassLoader> boundLoaders =
      Collections.newSetFromMap(new WeakHashMap<>());

  /**
   * Returns the instrumented bytecode, or null if {@code className} is not a JCuda entry class or
   * instrumentation fails.
   */
  public byte @Nullable [] transformClass(
      @Nullable ClassLoader loader, @Nullable String className, byte[] classBytes) {
    if (className == null
        || !(className.equals("jcuda/driver/JCudaDriver")
            || className.equals("jcuda/runtime/JCuda"))) {
      return null;
    }
    try {
      byte[] instrumentedBytes = JCudaClassVisitor.instrumentClass(classBytes);
      bindHooks(loader);
      return instrumentedBytes;
    } catch (IOException | RuntimeException | LinkageError e) {
      System.err.println(
          "stallwatch: cannot instrument "
              + className.replace('/', '.')
              + " ("
              + Text.escapeControlCharacters(e.toString())
              + "): only the driver probe monitors its calls");
      return null;
    }
  }

  /**
   * Defines the hooks in JCuda's {@code loader}, which needs no boot class path entry and works
   * with loaders that do not delegate to their parent.
   */
  private synchronized void bindHooks(@Nullable ClassLoader loader) throws IOException {
    if (!boundLoaders.contains(loader)) {
      boolean isAgentLoader = JCudaHooks.class.getClassLoader() == loader;
      NativeCore.bindHooks(
          CallerResolver.class,
          JCudaHooks.class,
          loader,
          isAgentLoader
              ? null
              : NativeLibraryLoader.readResource(JCudaClassVisitor.HOOKS_CLASS_NAME + ".class"));
      boundLoaders.add(loader);
    }
  }
}
