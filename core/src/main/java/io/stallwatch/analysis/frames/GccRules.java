package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchFunction;
import static io.stallwatch.analysis.frames.FramePattern.matchLibrary;

import io.stallwatch.evidence.Frame;

/** The C++ and Fortran runtimes, and the code that the toolchain links into a program. */
public final class GccRules extends LibraryRules {
  public static final FramePattern LIBSTDCXX = matchLibrary("libstdc++");

  /** Matches template instances and start-up code, which are linked into the executable. */
  public static final FramePattern LINKED_FUNCTION = matchFunction("std::* _start");

  GccRules() {
    super(
        declareWait(WaitKind.SIGNAL, matchFunction("std::condition_variable*")),
        declareWait(WaitKind.LOCK, matchFunction("__cxa_guard_acquire")),
        declareWait(
            WaitKind.RESULT,
            matchFunction("std::__atomic_futex* std::future* std::__basic_future*")),
        declareWait(WaitKind.JOIN, matchFunction("std::thread::join")),
        declareTrait(FrameTrait.RUNTIME, LIBSTDCXX),
        declareTrait(FrameTrait.RUNTIME, matchLibrary("libgcc_s libgfortran")));
  }

  /** Returns true if the source of {@code frame} is a header of the system or the compiler. */
  public static boolean isInSystemHeader(Frame frame) {
    return frame.file().startsWith("/usr/include/")
        || frame.file().contains("/include/c++/")
        || frame.file().contains("/lib/gcc/");
  }
}
