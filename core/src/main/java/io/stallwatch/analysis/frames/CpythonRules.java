package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchFunction;
import static io.stallwatch.analysis.frames.FramePattern.matchLibrary;
import static io.stallwatch.analysis.frames.FramePattern.matchPython;

import io.stallwatch.evidence.Frame;
import java.util.List;

/** CPython's interpreter and standard library. */
public final class CpythonRules extends LibraryRules {
  /** The native function that executes Python frames. */
  public static final FramePattern EVALUATION_LOOP = matchFunction("_PyEval_EvalFrame*");

  private static final FramePattern QUEUE_MODULE = matchLibrary("_queue");
  private static final FramePattern QUEUE_FUNCTION = matchFunction("_queue_SimpleQueue_*");
  private static final FramePattern CONDITION_WRAPPER = matchFunction("PyCOND_*");
  private static final FramePattern ACQUIRE_GIL =
      matchFunction(
          "take_gil PyEval_RestoreThread PyEval_AcquireThread _PyEval_AcquireThread PyGILState_Ensure");

  CpythonRules() {
    super(
        declareWait(WaitKind.SIGNAL, matchPython("threading.py synchronize.py", "wait")),
        declareWait(WaitKind.SIGNAL, matchPython("resource_sharer.py", "_serve")),
        declareWait(WaitKind.JOIN, matchPython("threading.py", "join _wait_for_tstate_lock")),
        declareWait(WaitKind.PERMIT, matchPython("threading.py", "acquire")),
        declareWait(WaitKind.PERMIT, matchPython("synchronize.py", "__enter__")),
        declareWait(WaitKind.BARRIER, matchPython("threading.py", "_wait")),
        declareWait(WaitKind.RESULT, matchPython("_base.py", "result wait as_completed")),
        declareWait(WaitKind.RESULT, matchPython("pool.py", "get wait next")),
        declareWait(WaitKind.RESULT, matchPython("queue.py", "join")),
        declareWait(WaitKind.QUEUE_EMPTY, matchPython("queue.py queues.py", "get")),
        declareWait(WaitKind.QUEUE_FULL, matchPython("queue.py queues.py", "put")),
        declareWait(WaitKind.CHILD, matchPython("process.py", "join")),
        declareWait(WaitKind.CHILD, matchPython("subprocess.py", "wait communicate")),
        declareWait(WaitKind.EVENTS, matchPython("base_events.py", "_run_once")),
        declareWait(WaitKind.REQUEST, matchPython("socket.py", "accept")),
        declareWait(WaitKind.REQUEST, matchPython("socketserver.py", "serve_forever")),
        declareWait(
            WaitKind.POOL,
            matchPython("futures/thread.py futures/process.py", "_worker _process_worker")),
        declareWait(WaitKind.POOL, matchPython("pool.py", "worker")),
        declareWait(WaitKind.REPL, matchPython("code.py", "raw_input interact")),
        declareWait(WaitKind.REPL, matchPython("unix_console.py", "wait get_event")),
        declareWait(WaitKind.TERMINATED, matchPython("threading.py", "_shutdown")),
        declareTrait(
            FrameTrait.WAIT_IMPLEMENTATION,
            matchPython(
                "threading.py queue.py selectors.py socket.py ssl.py subprocess.py"
                    + " futures/_base.py multiprocessing/connection.py"
                    + " multiprocessing/queues.py multiprocessing/synchronize.py"
                    + " multiprocessing/popen_fork.py _pyrepl/unix_console.py",
                "*")),
        declareTrait(
            FrameTrait.RUNTIME,
            matchLibrary("python python2 python3 libpython2 libpython3 libffi")),
        declareTrait(FrameTrait.ITERATOR, matchPython("*", "__next__")),
        declareTrait(FrameTrait.TASK_RUNNER, matchPython("futures/thread.py", "run")),
        declareTrait(FrameTrait.THREAD_START, matchPython("threading.py", "run")));
  }

  /** Returns true if {@code nativeStack} is inside queue.SimpleQueue, which has no Python frame. */
  public static boolean isInSimpleQueue(List<Frame> nativeStack) {
    return QUEUE_MODULE.matchesAny(nativeStack) || QUEUE_FUNCTION.matchesAny(nativeStack);
  }

  /** Returns true if the first named caller of a timed condition wait acquires the GIL. */
  public static boolean isWaitingForGil(List<Frame> nativeStack) {
    boolean isInTimedWait = false;
    for (Frame frame : nativeStack) {
      if (GlibcRules.TIMED_CONDITION_WAIT.matchesFrame(frame)) {
        isInTimedWait = true;
      } else if (isInTimedWait
          && !frame.function().isEmpty()
          && !CONDITION_WRAPPER.matchesFrame(frame)) {
        return ACQUIRE_GIL.matchesFrame(frame);
      }
    }
    return false;
  }

  /** Returns true if the Python {@code frame} is in site-packages or dist-packages. */
  public static boolean isInPackage(Frame frame) {
    return frame.file().contains("-packages/");
  }

  /** Returns true if the Python {@code frame} is in a package or in the standard library. */
  public static boolean isInstalled(Frame frame) {
    return isInPackage(frame)
        || frame.file().contains("/lib/python")
        || frame.file().contains("/lib64/python")
        || frame.file().startsWith("<frozen");
  }
}
