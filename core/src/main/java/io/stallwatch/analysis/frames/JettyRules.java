package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchJava;

/** Jetty's thread pool. */
final class JettyRules extends LibraryRules {

  JettyRules() {
    super(
        declareWaitAtAnyDepth(
            WaitKind.POOL,
            matchJava("*.QueuedThreadPool *.QueuedThreadPool$Runner", "idleJobPoll")));
  }
}
