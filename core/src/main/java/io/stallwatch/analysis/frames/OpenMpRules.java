package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchFunction;
import static io.stallwatch.analysis.frames.FramePattern.matchLibrary;

import io.stallwatch.evidence.Frame;
import java.util.List;

/** The OpenMP runtimes of GCC, LLVM and Intel. */
public final class OpenMpRules extends LibraryRules {
  private static final FramePattern HOST_RUNTIME =
      matchLibrary("libgomp libgomp-plugin-* libomp libiomp5");

  OpenMpRules() {
    super(
        declareWait(WaitKind.LOCK, matchFunction("GOMP_critical_* omp_set_lock omp_set_lock_")),
        declareWait(WaitKind.BARRIER, matchFunction("GOMP_barrier* __kmpc_barrier*")),
        declareTrait(FrameTrait.RUNTIME, HOST_RUNTIME),
        declareTrait(FrameTrait.RUNTIME, matchLibrary("libomptarget")),
        declareTrait(
            FrameTrait.BUSY_WAIT,
            matchFunction(
                "GOMP_barrier* gomp_barrier_wait* gomp_team_barrier_wait*"
                    + " __kmpc_barrier* __kmp_wait* __kmp_fork_barrier __kmp_join_barrier")));
  }

  /**
   * Returns true if other code has called the OpenMP runtime, whose wait functions are often
   * unnamed. An idle thread of a team has no such caller.
   */
  public static boolean isCalledByApplication(List<Frame> nativeStack) {
    boolean isInRuntime = false;
    for (Frame frame : nativeStack) {
      if (HOST_RUNTIME.matchesFrame(frame)) {
        isInRuntime = true;
      } else if (!GlibcRules.LIBC.matchesFrame(frame)) {
        return isInRuntime;
      }
    }
    return false;
  }
}
