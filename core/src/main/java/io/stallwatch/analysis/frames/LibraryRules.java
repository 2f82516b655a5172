package io.stallwatch.analysis.frames;

import io.stallwatch.evidence.Frame;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The base of the rule classes. A subclass passes one library's rules to the constructor. */
abstract class LibraryRules {
  sealed interface Rule {}

  record WaitRule(WaitKind kind, FramePattern pattern, boolean appliesAtAnyDepth) implements Rule {}

  record TraitRule(FrameTrait trait, FramePattern pattern) implements Rule {}

  final List<Rule> rules;

  LibraryRules(Rule... rules) {
    this.rules = List.of(rules);
  }

  /** Declares a wait that is recognized only near the top of a stack; see FrameRules.findWait. */
  static Rule declareWait(WaitKind kind, FramePattern pattern) {
    return new WaitRule(kind, pattern, false);
  }

  /** Declares a wait whose frame is on the stack only during that wait, whatever it has called. */
  static Rule declareWaitAtAnyDepth(WaitKind kind, FramePattern pattern) {
    return new WaitRule(kind, pattern, true);
  }

  static Rule declareTrait(FrameTrait trait, FramePattern pattern) {
    return new TraitRule(trait, pattern);
  }

  /** Returns the call if {@code frame} is an entry point of this communication library. */
  @Nullable PeerCall findPeerCall(Frame frame) {
    return null;
  }

  /** Returns true if this library gives {@code threadName} to a thread that it starts. */
  boolean ownsThread(String threadName) {
    return false;
  }
}
