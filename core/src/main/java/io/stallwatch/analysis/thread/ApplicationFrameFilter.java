package io.stallwatch.analysis.thread;

import io.stallwatch.analysis.frames.CpythonRules;
import io.stallwatch.analysis.frames.CudaRules;
import io.stallwatch.analysis.frames.FrameRules;
import io.stallwatch.analysis.frames.FrameTrait;
import io.stallwatch.analysis.frames.GccRules;
import io.stallwatch.evidence.Frame;
import org.jspecify.annotations.Nullable;

/** Distinguishes the application's frames from those of its runtimes and libraries. */
public final class ApplicationFrameFilter {
  private ApplicationFrameFilter() {}

  /** Returns the innermost application frame, or the closest substitute; null if there is none. */
  public static @Nullable Frame findApplicationFrame(JobThread thread) {
    Frame fallback = null;
    for (Frame frame : thread.getPythonStack()) {
      if (!CpythonRules.isInstalled(frame)) {
        return frame;
      }
      fallback = fallback == null && CpythonRules.isInPackage(frame) ? frame : fallback;
    }
    if (!thread.getPythonStack().isEmpty()) {
      return fallback == null ? thread.getPythonStack().get(0) : fallback;
    }
    for (Frame frame : thread.getNativeCalleeFrames()) {
      if (!isLibraryFrame(frame)) {
        if (frame.line() > 0 && !GccRules.isInSystemHeader(frame)) {
          return frame;
        }
        fallback =
            fallback == null && frame.line() == 0 && isProgramFunction(frame) ? frame : fallback;
      }
    }
    for (Frame frame : thread.getJavaStack()) {
      if (!isLibraryFrame(frame) && !frame.isNativeMethod()) {
        return frame;
      }
    }
    return fallback;
  }

  /** Returns false for a thread whose Python or Java frames are all in libraries. */
  static boolean runsApplicationCode(JobThread thread) {
    return thread.getPythonStack().isEmpty()
        ? thread.getJavaStack().isEmpty() || findApplicationFrame(thread) != null
        : !thread.getPythonStack().stream().allMatch(CpythonRules::isInstalled);
  }

  private static boolean isLibraryFrame(Frame frame) {
    return FrameRules.hasTrait(frame, FrameTrait.RUNTIME)
        || FrameRules.hasTrait(frame, FrameTrait.INFRASTRUCTURE);
  }

  /** Returns true for a function of the executable, excluding statically linked runtimes. */
  private static boolean isProgramFunction(Frame frame) {
    return !frame.getLibraryFileName().contains(".so")
        && !CudaRules.isRuntimeFunction(frame)
        && !GccRules.LINKED_FUNCTION.matchesFrame(frame);
  }
}
