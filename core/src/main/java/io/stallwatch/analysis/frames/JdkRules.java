package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchJava;
import static io.stallwatch.analysis.frames.FramePattern.matchLibrary;

import io.stallwatch.evidence.Frame;
import java.util.List;

/** The JDK's class library, HotSpot's threads, and the foreign function bridges for Java. */
public final class JdkRules extends LibraryRules {
  public static final FramePattern CLASS_LIBRARY =
      matchJava("java.* jdk.* sun.* javax.* com.sun.management.* com.sun.net.*", "*");

  /** Matches a frame of the thread that runs the shutdown sequence. */
  public static final FramePattern SHUTDOWN = matchJava("java.lang.Shutdown", "*");

  /** The innermost frame of a thread that waits for a child process to exit. */
  public static final FramePattern PROCESS_REAPER =
      matchJava("java.lang.ProcessHandleImpl", "waitForProcessExit0");

  /** The pool name, as {@link #getPoolName} returns it, of the carriers of virtual threads. */
  public static final String CARRIER_POOL_NAME = "ForkJoinPool--worker-";

  /** The name that the main thread has after the main method has returned. */
  public static final String FINISHED_MAIN_THREAD_NAME = "DestroyJavaVM";

  private static final FramePattern FOREIGN_CALL = matchJava("jdk.internal.foreign.abi.*", "*");
  private static final NameSet COMPILER_THREADS =
      new NameSet("C1 CompilerThre*", "C2 CompilerThre*");
  private static final NameSet COLLECTOR_THREADS = new NameSet("GC *", "G1 *", "VM *", "Z*");

  private static final String QUEUE_CLASSES = "java.*Queue java.*Deque jdk.*Queue sun.*Queue";

  JdkRules() {
    super(
        declareWait(
            WaitKind.SLEEP, matchJava("java.lang.Thread java.lang.VirtualThread", "sleep*")),
        declareWait(
            WaitKind.JOIN, matchJava("java.lang.Thread java.lang.VirtualThread", "join joinNanos")),
        declareWait(WaitKind.SIGNAL, matchJava("java.lang.Object", "wait wait0")),
        declareWait(WaitKind.SIGNAL, matchJava("java.util.concurrent.locks.LockSupport", "park*")),
        declareWait(
            WaitKind.SIGNAL,
            matchJava(
                "java.util.concurrent.CountDownLatch" + " java.util.concurrent.*$ConditionObject",
                "await*")),
        declareWait(WaitKind.SIGNAL, matchJava("java.* jdk.* sun.*", "awaitTermination")),
        declareWait(
            WaitKind.LOCK,
            matchJava("java.util.concurrent.locks.*Lock jdk.internal.*Lock", "lock* tryLock*")),
        declareWait(WaitKind.LOCK, matchJava("java.util.concurrent.locks.StampedLock", "*")),
        declareWait(
            WaitKind.PERMIT, matchJava("java.util.concurrent.Semaphore", "acquire* tryAcquire")),
        declareWait(
            WaitKind.BARRIER,
            matchJava(
                "java.util.concurrent.CyclicBarrier java.util.concurrent.Phaser"
                    + " java.util.concurrent.Exchanger",
                "await* arrive* exchange")),
        declareWait(
            WaitKind.RESULT,
            matchJava(
                "java.util.concurrent.FutureTask java.util.concurrent.ForkJoinTask"
                    + " java.*Future jdk.*Future sun.*Future",
                "get join invoke")),
        declareWait(WaitKind.RESULT, matchJava("java.* jdk.* sun.*", "invokeAll invokeAny")),
        declareWait(
            WaitKind.RESULT, matchJava("java.util.concurrent.ExecutorCompletionService", "take")),
        declareWait(WaitKind.RESULT, matchJava("jdk.internal.net.http.HttpClientImpl", "send")),
        declareWait(
            WaitKind.QUEUE_EMPTY,
            matchJava(QUEUE_CLASSES, "take takeFirst takeLast poll pollFirst pollLast")),
        declareWait(
            WaitKind.QUEUE_FULL, matchJava(QUEUE_CLASSES, "put putFirst putLast offer transfer")),
        declareWait(WaitKind.READ, matchJava("java.io.PipedInputStream", "read")),
        declareWait(
            WaitKind.CHILD, matchJava("java.lang.ProcessImpl", "waitFor waitForProcessExit")),
        declareWait(
            WaitKind.REQUEST,
            matchJava("java.net.ServerSocket sun.nio.ch.ServerSocketChannelImpl", "accept")),
        declareWait(
            WaitKind.REPL,
            matchJava("java.io.*Console jdk.internal.jshell.tool.ConsoleIOContext", "read*")),
        declareWait(
            WaitKind.REPL,
            matchJava("jdk.jshell.execution.ExecutionControlForwarder", "commandLoop")),
        declareWait(
            WaitKind.POOL, matchJava("java.util.concurrent.ForkJoinPool", "awaitWork runWorker")),
        declareWait(WaitKind.POOL, matchJava("java.util.TimerThread", "mainLoop")),
        declareWaitAtAnyDepth(
            WaitKind.POOL, matchJava("java.util.concurrent.ThreadPoolExecutor", "getTask")),
        declareTrait(FrameTrait.WAIT_IMPLEMENTATION, CLASS_LIBRARY),
        declareTrait(FrameTrait.RUNTIME, CLASS_LIBRARY),
        declareTrait(FrameTrait.RUNTIME, matchJava("org.bytedeco.* com.sun.jna.*", "*")),
        declareTrait(FrameTrait.RUNTIME, matchLibrary("libjvm libjava libjli libnio")),
        declareTrait(FrameTrait.ITERATOR, matchJava("*", "next hasNext")),
        declareTrait(
            FrameTrait.TASK_RUNNER,
            matchJava(
                "java.util.concurrent.ThreadPoolExecutor" + " java.util.concurrent.ForkJoinTask",
                "runWorker doExec")),
        declareTrait(
            FrameTrait.THREAD_START,
            matchJava("java.lang.Thread java.lang.VirtualThread", "run runWith runContinuation")),
        declareTrait(FrameTrait.THREAD_START, matchJava("jdk.internal.reflect.*", "*")));
  }

  /** Returns true if the Java {@code stack} has called native code that is not the JDK's. */
  public static boolean isInNativeLibrary(List<Frame> stack) {
    for (int i = 0; i < stack.size(); i++) {
      if (FOREIGN_CALL.matchesFrame(stack.get(i))) {
        return true; // the foreign function interface calls out from a stub that has no frame
      }
      if (!CLASS_LIBRARY.matchesFrame(stack.get(i))) {
        return i == 0 && stack.get(0).isNativeMethod();
      }
    }
    return false;
  }

  public static boolean isCompilerThread(String threadName) {
    return COMPILER_THREADS.containsName(threadName);
  }

  public static boolean isGarbageCollectorThread(String threadName) {
    return COLLECTOR_THREADS.containsName(threadName);
  }

  /** Returns {@code threadName} without the numbers that distinguish the threads of one pool. */
  public static String getPoolName(String threadName) {
    return threadName.replaceAll(threadName.startsWith("pool-") ? "\\d+$" : "\\d+", "");
  }
}
