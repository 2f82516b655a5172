package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchPython;

/** Ray's worker processes. */
final class RayRules extends LibraryRules {

  RayRules() {
    super(declareWait(WaitKind.POOL, matchPython("worker.py", "main_loop")));
  }
}
