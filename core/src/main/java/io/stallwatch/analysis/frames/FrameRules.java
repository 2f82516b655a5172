package io.stallwatch.analysis.frames;

import io.stallwatch.analysis.frames.LibraryRules.TraitRule;
import io.stallwatch.analysis.frames.LibraryRules.WaitRule;
import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.Frame.Language;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Applies the rules of all known libraries. Every stack is ordered innermost frame first. */
public final class FrameRules {
  /** The number of innermost frames that are searched for a native wait or an iterator. */
  private static final int SEARCH_DEPTH = 12;

  /**
   * The rule sets, in alphabetical order. No result depends on the order. FrameRulesTest fails if a
   * class is missing.
   */
  static final List<LibraryRules> LIBRARIES =
      List.of(
          new CpythonRules(),
          new CudaRules(),
          new GccRules(),
          new GlibcRules(),
          new JaxRules(),
          new JdkRules(),
          new JettyRules(),
          new KafkaRules(),
          new KotlinRules(),
          new MpiRules(),
          new NcclRules(),
          new NettyRules(),
          new OpenMpRules(),
          new PyTorchRules(),
          new RayRules(),
          new SparkRules());

  private static final List<WaitRule> WAIT_RULES = collectRules(WaitRule.class);
  private static final List<TraitRule> TRAIT_RULES = collectRules(TraitRule.class);

  private FrameRules() {}

  private static <T> List<T> collectRules(Class<T> type) {
    return LIBRARIES.stream()
        .flatMap(library -> library.rules.stream())
        .filter(type::isInstance)
        .map(type::cast)
        .toList();
  }

  /**
   * Returns the wait of a blocked thread, given its frames of one language; null if none matches.
   *
   * <p>Waits are layered (a pool's on a queue's, and that on a condition's), so the outermost match
   * wins. A Java or Python frame is eligible if it has called only {@link
   * FrameTrait#WAIT_IMPLEMENTATION} frames, and a native frame if it is within SEARCH_DEPTH.
   */
  public static @Nullable WaitKind findWait(List<Frame> stack) {
    WaitKind result = null;
    boolean calledOnlyWaits = true;
    for (int i = 0; i < stack.size(); i++) {
      Frame frame = stack.get(i);
      WaitKind match =
          matchWait(
              frame, frame.language() == Language.NATIVE ? i < SEARCH_DEPTH : calledOnlyWaits);
      // A Java worker loop is also on the stack during a task, which may consist of JDK code only.
      boolean isInJavaTask =
          frame.language() == Language.JAVA && result != null && result.isStarved();
      if (match != null && !(isInJavaTask && match == WaitKind.POOL)) {
        result = match;
      }
      calledOnlyWaits = calledOnlyWaits && hasTrait(frame, FrameTrait.WAIT_IMPLEMENTATION);
    }
    return result;
  }

  private static @Nullable WaitKind matchWait(Frame frame, boolean isNearTop) {
    WaitKind bestMatch = null;
    for (WaitRule rule : WAIT_RULES) {
      if ((isNearTop || rule.appliesAtAnyDepth())
          && (bestMatch == null || rule.kind().getPriority() > bestMatch.getPriority())
          && rule.pattern().matchesFrame(frame)) {
        bestMatch = rule.kind();
      }
    }
    return bestMatch;
  }

  public static boolean hasTrait(Frame frame, FrameTrait trait) {
    for (TraitRule rule : TRAIT_RULES) {
      if (rule.trait() == trait && rule.pattern().matchesFrame(frame)) {
        return true;
      }
    }
    return false;
  }

  public static boolean containsTrait(List<Frame> stack, FrameTrait trait) {
    return stack.stream().anyMatch(frame -> hasTrait(frame, trait));
  }

  /** Returns true if the innermost frames fetch the next item of an iteration. */
  public static boolean isInIterator(List<Frame> stack) {
    return containsTrait(
        stack.subList(0, Math.min(stack.size(), SEARCH_DEPTH)), FrameTrait.ITERATOR);
  }

  /** Returns the name of the outermost communication call if that waits for peers; else null. */
  public static @Nullable String findPeerCall(List<Frame> stack) {
    for (int i = stack.size() - 1; i >= 0; i--) {
      for (LibraryRules library : LIBRARIES) {
        PeerCall call = library.findPeerCall(stack.get(i));
        if (call != null) {
          return call.waitsForPeers() ? call.name() : null;
        }
      }
    }
    return MpiRules.containsUnnamedFrame(stack) ? MpiRules.UNNAMED_CALL : null;
  }

  /** Returns true if a known library gives {@code threadName} to a thread that it starts. */
  public static boolean isLibraryThreadName(String threadName) {
    return LIBRARIES.stream().anyMatch(library -> library.ownsThread(threadName));
  }
}
