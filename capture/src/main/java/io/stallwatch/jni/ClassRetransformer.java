package io.stallwatch.jni;

/** The entry point of class_transformer.c. {@link NativeLibraryLoader} loads it. */
public final class ClassRetransformer {
  private ClassRetransformer() {}

  /**
   * Passes JCuda's entry classes, if already loaded, to the static method {@code transformClass} of
   * {@code agentClass}. Returns 0 or a JVMTI error code.
   */
  public static native int retransformJCuda(Class<?> agentClass);
}
