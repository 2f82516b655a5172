package io.stallwatch.jni;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** The JNI entry points of the native core. {@link NativeLibraryLoader} loads the library. */
public final class NativeCore {
  private NativeCore() {}

  /**
   * Applies {@code settings} and installs the driver probe. The watchdog calls {@code
   * serveRequests(int)} of {@code reporterClass} on a thread of {@code threadGroup}.
   */
  public static native void configureCore(
      ByteBuffer settings, Class<?> reporterClass, ThreadGroup threadGroup);

  /** Returns the mapped flight record, or null before the first GPU call. */
  public static native @Nullable ByteBuffer getRecordBuffer();

  public static native int getUserId();

  /**
   * Returns the address of the current thread's JNIEnv, which identifies a Java thread in the
   * flight record.
   */
  public static native long getJniEnv();

  public static native void notifyExitStarted();

  /**
   * Replaces this process with a command. Returns errno on failure, and does not return on success.
   *
   * @param arguments the argv strings, each NUL-terminated
   * @param environment the NAME=VALUE strings, each NUL-terminated
   * @param descriptorsToClose the file descriptors that the command must not inherit
   * @param signalMask the blocked signals, in the format of SigBlk in /proc
   */
  public static native int execCommand(
      byte[] arguments, byte[] environment, int[] descriptorsToClose, long signalMask);

  /** Queues UTF-8 {@code lines} for stderr, in order with the watchdog's messages. Never blocks. */
  public static native void printLines(byte[] lines);

  /**
   * Registers the native methods of the JCuda hooks: on {@code hooksClass} if {@code classBytes} is
   * null, else on the class that {@code classBytes} defines in {@code loader}.
   */
  public static native void bindHooks(
      Class<?> callbackClass,
      Class<?> hooksClass,
      @Nullable ClassLoader loader,
      byte @Nullable [] classBytes);

  public static native long readLongField(Object instance, Field field);

  public static native @Nullable Object readObjectField(
      Object instance, Field field, boolean isStatic);

  public static native @Nullable Object invokeMethod(
      Object instance, Method method, boolean isStatic);

  /**
   * Demangles {@code name} with the C++ runtime. Returns null if no demangler is available or
   * {@code name} is not mangled.
   */
  public static native @Nullable String demangleName(byte[] name);

  /**
   * Returns the offset of {@code fieldName} in HotSpot's C++ type {@code typeName}, the address of
   * a static field, or -1 if the field is unknown.
   */
  public static native long findHotSpotField(byte[] typeName, byte[] fieldName);

  /** Creates an anonymous in-memory file. Returns its file descriptor, or -1 on failure. */
  public static native int openMemoryFile(byte[] name);

  public static native void closeMemoryFile(int descriptor);

  /**
   * Takes a perf sample of thread {@code tid} of another process, without stopping the thread.
   * Writes its registers and up to {@code maxStackBytes} of its stack to the direct buffer {@code
   * sampleBuffer}. Returns the number of stack bytes, or a negated errno: ETIMEDOUT if the thread
   * was not sampled in user space within {@code timeoutMillis}.
   */
  public static native int sampleThread(
      int tid, ByteBuffer sampleBuffer, int maxStackBytes, int timeoutMillis);
}
