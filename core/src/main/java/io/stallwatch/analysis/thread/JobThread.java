package io.stallwatch.analysis.thread;

import io.stallwatch.analysis.frames.CpythonRules;
import io.stallwatch.analysis.frames.FrameRules;
import io.stallwatch.analysis.frames.FrameTrait;
import io.stallwatch.analysis.frames.JdkRules;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.HostThread;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.GpuThread;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * One thread of the process or of a child, combining the data from the record, the JVM and Linux.
 *
 * @param nodeId the id in the wait graph: the Java thread id, or a negative number for other
 *     threads
 */
public record JobThread(
    long nodeId,
    @Nullable GpuThread gpuThread,
    @Nullable JavaThread javaThread,
    @Nullable HostThread hostThread) {

  /**
   * Merges the threads of {@code snapshot} and {@code evidence}. Threads that have used the GPU
   * come first.
   */
  public static List<JobThread> mergeThreads(Snapshot snapshot, Evidence evidence) {
    Map<Integer, HostThread> unmatchedHostThreads = new LinkedHashMap<>();
    for (HostThread thread : evidence.hostThreads()) {
      unmatchedHostThreads.put(thread.tid(), thread);
    }
    Map<Integer, JavaThread> javaThreadsBySlot = new HashMap<>();
    for (JavaThread thread : evidence.javaThreads()) {
      javaThreadsBySlot.put(thread.slot(), thread);
    }
    List<JobThread> threads = new ArrayList<>();
    for (GpuThread gpuThread : snapshot.threads()) {
      JavaThread javaThread = javaThreadsBySlot.remove(gpuThread.slot());
      long nodeId = javaThread != null ? javaThread.id() : -1L - gpuThread.slot();
      threads.add(
          new JobThread(
              nodeId, gpuThread, javaThread, unmatchedHostThreads.remove(gpuThread.tid())));
    }
    for (JavaThread javaThread : evidence.javaThreads()) {
      boolean isMatched =
          javaThread.slot() != Layout.NONE && !javaThreadsBySlot.containsKey(javaThread.slot());
      boolean isInternalThread =
          javaThread.name().equals("stallwatch") || javaThread.name().equals("stallwatch-evidence");
      if (!isMatched && !isInternalThread) {
        threads.add(
            new JobThread(
                javaThread.id(), null, javaThread, unmatchedHostThreads.remove(javaThread.tid())));
      }
    }
    for (HostThread hostThread : unmatchedHostThreads.values()) {
      threads.add(new JobThread(-1L - Layout.NONE - hostThread.tid(), null, null, hostThread));
    }
    return threads;
  }

  public String getName() {
    if (javaThread != null) {
      return javaThread.name();
    }
    if (hostThread == null
        || (gpuThread != null
            && hostThread.pythonFrames().isEmpty()
            && hostThread.isMainThread())) {
      return gpuThread == null ? "" : gpuThread.name();
    }
    if (!hostThread.name().equals(hostThread.process().programName())) {
      return hostThread.name();
    }
    // An unnamed thread inherits the name of its program.
    return !hostThread.isMainThread()
        ? hostThread.name() + "/" + hostThread.tid()
        : hostThread.pythonFrames().isEmpty() ? hostThread.name() : "MainThread";
  }

  /** Returns the quoted name that identifies this thread in a report's sentences. */
  public String getTitle() {
    return formatTitle(
        getName(), hostThread != null && isInChildProcess() ? hostThread.process().pid() : null);
  }

  /**
   * Returns a thread's quoted name. {@code childPid} is null for a thread of the monitored process.
   */
  public static String formatTitle(String name, @Nullable Integer childPid) {
    return "\"" + name + "\"" + (childPid == null ? "" : " of child " + childPid);
  }

  /** Returns the Linux thread id; 0 if it is unknown or the thread has exited. */
  public int getTid() {
    return gpuThread != null
        ? gpuThread.tid()
        : hostThread != null ? hostThread.tid() : javaThread != null ? javaThread.tid() : 0;
  }

  public boolean isInChildProcess() {
    return hostThread != null && hostThread.process().isDescendant();
  }

  /**
   * Identifies a JVM's main thread by name, because the java launcher runs the main method on its
   * second thread.
   */
  boolean isMain() {
    return javaThread != null
        ? javaThread.name().equals("main")
        : hostThread != null && hostThread.isMainThread();
  }

  List<Frame> getJavaStack() {
    return javaThread != null
        ? javaThread.stack()
        : gpuThread != null
            ? gpuThread.javaStack().stream().map(Frame::parseFrame).toList()
            : List.of();
  }

  boolean isNativeOnly() {
    return getPythonStack().isEmpty() && getJavaStack().isEmpty();
  }

  boolean isRunningPoolTask() {
    return FrameRules.containsTrait(getJavaStack(), FrameTrait.TASK_RUNNER)
        || FrameRules.containsTrait(getPythonStack(), FrameTrait.TASK_RUNNER);
  }

  List<Frame> getPythonStack() {
    return hostThread == null ? List.of() : hostThread.pythonFrames();
  }

  public List<Frame> getNativeStack() {
    return hostThread == null ? List.of() : hostThread.nativeFrames();
  }

  /** Returns the native callee frames, then the Python and Java frames; innermost first. */
  public List<Frame> getStack() {
    List<Frame> stack = new ArrayList<>(getNativeCalleeFrames());
    stack.addAll(getPythonStack());
    stack.addAll(getJavaStack());
    return stack;
  }

  /**
   * Returns the native frames, excluding those of a JVM or an interpreter whose language-level
   * stack is known.
   */
  List<Frame> getNativeCalleeFrames() {
    List<Frame> javaStack = getJavaStack();
    List<Frame> frames = getNativeStack();
    if (!javaStack.isEmpty() && !JdkRules.isInNativeLibrary(javaStack)) {
      return List.of();
    }
    int endIndex = frames.size();
    for (int i = 0; i < endIndex && !getPythonStack().isEmpty(); i++) {
      if (CpythonRules.EVALUATION_LOOP.matchesFrame(frames.get(i))) {
        endIndex = i;
        while (endIndex > 1 && frames.get(endIndex - 1).module().equals(frames.get(i).module())) {
          endIndex--; // omit the interpreter's call dispatch frames
        }
        break;
      }
    }
    return frames.subList(0, endIndex);
  }
}
