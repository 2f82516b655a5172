package io.stallwatch.jvm;

import io.stallwatch.jni.NativeCore;
import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.AbstractOwnableSynchronizer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Read-only access to JDK state that has no public API. If a JDK renames a member, the report omits
 * the corresponding detail.
 */
public final class JdkInternals {
  private JdkInternals() {}

  /** Returns the JDK's table of shutdown hooks, which retains its entries while the hooks run. */
  public static Map<?, ?> getShutdownHooks() {
    Object hooks = readField(findClass("java.lang.ApplicationShutdownHooks"), null, "hooks");
    return hooks instanceof Map<?, ?> map ? map : new IdentityHashMap<>();
  }

  /**
   * Returns the JNIEnv address of {@code thread}, or -1. HotSpot stores the JNIEnv at a fixed
   * offset in JavaThread.
   */
  static long getJniEnv(Thread thread) {
    long currentThreadAddress = getThreadAddress(Thread.currentThread());
    return currentThreadAddress == 0
        ? -1
        : getThreadAddress(thread) + NativeCore.getJniEnv() - currentThreadAddress;
  }

  /** Returns the address of HotSpot's JavaThread for {@code thread}, or 0 if there is none. */
  static long getThreadAddress(Thread thread) {
    try {
      Field addressField = Thread.class.getDeclaredField("eetop");
      return addressField.getType() == long.class
          ? NativeCore.readLongField(thread, addressField)
          : 0;
    } catch (NoSuchFieldException e) {
      return 0;
    }
  }

  /**
   * Returns the MBean that runs jcmd commands, without initializing the platform MBean server,
   * which the application may configure.
   */
  static @Nullable Object getDiagnosticCommandBean() {
    Class<?> type = findClass("com.sun.management.internal.DiagnosticCommandImpl");
    return invokeMethod(type, null, "getDiagnosticCommandMBean");
  }

  /** Returns the virtual thread that is mounted on {@code carrier}, or null. */
  static @Nullable Thread getMountedThread(Thread carrier) {
    Object continuation =
        carrier.getClass().getName().equals("jdk.internal.misc.CarrierThread")
            ? readField(Thread.class, carrier, "cont")
            : null;
    Object task =
        continuation == null
            ? null
            : readField(findClass("jdk.internal.vm.Continuation"), continuation, "target");
    return task != null && readField(task.getClass(), task, "val$vthread") instanceof Thread thread
        ? thread
        : null;
  }

  static @Nullable Thread getLockOwner(Object synchronizer) {
    Class<?> synchronizerClass = AbstractOwnableSynchronizer.class;
    return synchronizerClass.isInstance(synchronizer)
            && readField(synchronizerClass, synchronizer, "exclusiveOwnerThread")
                instanceof Thread owner
        ? owner
        : null;
  }

  static List<Thread> listVirtualThreads(int maxCount) {
    List<Thread> threads = new ArrayList<>();
    Object root = invokeMethod(findClass("jdk.internal.vm.ThreadContainers"), null, "root");
    if (root != null) {
      collectVirtualThreads(root, threads, maxCount);
    }
    return threads;
  }

  private static void collectVirtualThreads(Object container, List<Thread> threads, int maxCount) {
    Class<?> type = findClass("jdk.internal.vm.ThreadContainer");
    if (threads.size() < maxCount
        && invokeMethod(type, container, "threads") instanceof Stream<?> containerThreads) {
      containerThreads
          .filter(thread -> thread.getClass().getName().equals("java.lang.VirtualThread"))
          .limit((long) maxCount - threads.size())
          .forEach(thread -> threads.add((Thread) thread));
      if (invokeMethod(type, container, "children") instanceof Stream<?> children) {
        children.forEach(child -> collectVirtualThreads(child, threads, maxCount));
      }
    }
  }

  private static Class<?> findClass(String name) {
    try {
      return Class.forName(name, false, null);
    } catch (ClassNotFoundException e) {
      return Void.class; // a placeholder on which member lookups fail
    }
  }

  /**
   * Returns true if JNI can read {@code member} of {@code instance} (null if static) as an object.
   */
  private static boolean isCompatible(
      Member member, Class<?> valueType, @Nullable Object instance) {
    return !valueType.isPrimitive()
        && (instance == null
            ? Modifier.isStatic(member.getModifiers())
            : member.getDeclaringClass().isInstance(instance));
  }

  private static @Nullable Object readField(Class<?> type, @Nullable Object instance, String name) {
    try {
      Field field = type.getDeclaredField(name);
      return isCompatible(field, field.getType(), instance)
          ? NativeCore.readObjectField(instance == null ? type : instance, field, instance == null)
          : null;
    } catch (NoSuchFieldException e) {
      return null;
    }
  }

  private static @Nullable Object invokeMethod(
      Class<?> type, @Nullable Object instance, String name) {
    try {
      Method method = type.getDeclaredMethod(name);
      return isCompatible(method, method.getReturnType(), instance)
          ? NativeCore.invokeMethod(instance == null ? type : instance, method, instance == null)
          : null;
    } catch (NoSuchMethodException e) {
      return null;
    }
  }
}
