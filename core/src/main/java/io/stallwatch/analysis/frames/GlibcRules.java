package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchFunction;
import static io.stallwatch.analysis.frames.FramePattern.matchLibrary;

import io.stallwatch.evidence.Frame;

/** The GNU C library and its dynamic loader. */
public final class GlibcRules extends LibraryRules {
  /** The C library, including libpthread, which is separate before glibc 2.34. */
  public static final FramePattern LIBC = matchLibrary("libc libpthread");

  public static final FramePattern EXIT = matchFunction("exit");

  static final FramePattern TIMED_CONDITION_WAIT =
      matchFunction(
          "pthread_cond_timedwait* ___pthread_cond_timedwait* __GI___pthread_cond_timedwait*");

  GlibcRules() {
    super(
        declareWait(WaitKind.SIGNAL, matchFunction("pthread_cond_* cnd_wait")),
        declareWait(
            WaitKind.LOCK,
            matchFunction(
                "pthread_mutex_lock* pthread_mutex_timedlock* pthread_mutex_clocklock*"
                    + " pthread_rwlock_* pthread_once*")),
        declareWait(
            WaitKind.PERMIT,
            matchFunction("sem_wait sem_timedwait sem_timedwait64 sem_clockwait sem_clockwait64")),
        declareWait(WaitKind.BARRIER, matchFunction("pthread_barrier_wait")),
        declareWait(WaitKind.JOIN, matchFunction("pthread_join pthread_timedjoin_*")),
        declareTrait(FrameTrait.RUNTIME, LIBC),
        declareTrait(FrameTrait.RUNTIME, matchLibrary("libm libdl ld ld-linux ld-linux-* [vdso]")),
        declareTrait(FrameTrait.BUSY_WAIT, matchFunction("pthread_spin_lock")),
        declareTrait(FrameTrait.THREAD_START, matchFunction("__libc_start_* start_thread")));
  }

  /** Returns true if {@code path} is a file of the C library. */
  public static boolean isLibcFile(String path) {
    return LIBC.matchesFrame(Frame.createNative("", path, 0, "", 0));
  }
}
