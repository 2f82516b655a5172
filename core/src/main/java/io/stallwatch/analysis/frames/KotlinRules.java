package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchJava;

/** Kotlin's standard library and coroutine scheduler. */
final class KotlinRules extends LibraryRules {

  KotlinRules() {
    super(
        declareWaitAtAnyDepth(WaitKind.POOL, matchJava("*.CoroutineScheduler$Worker", "park")),
        declareTrait(FrameTrait.RUNTIME, matchJava("kotlin.* kotlinx.*", "*")));
  }
}
