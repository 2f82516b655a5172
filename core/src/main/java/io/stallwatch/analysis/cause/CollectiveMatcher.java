package io.stallwatch.analysis.cause;

import io.stallwatch.analysis.frames.FrameRules;
import io.stallwatch.analysis.frames.NcclRules;
import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.analysis.thread.JobThread;
import org.jspecify.annotations.Nullable;

/** Creates the cause for a rank that is blocked by other ranks, on the GPU or on the host. */
final class CollectiveMatcher {
  private CollectiveMatcher() {}

  /** Returns the cause of a stall at {@code launch}; null unless its kernel is a collective. */
  static @Nullable Cause findCause(PendingLaunch launch) {
    String operation = NcclRules.findOperation(launch.symbol());
    return operation == null ? null : createCause("the collective " + operation);
  }

  /** Returns the cause for {@code thread}; null unless it is in a call that waits for peers. */
  static @Nullable Cause findCause(JobThread thread) {
    String callName = FrameRules.findPeerCall(thread.getStack());
    return callName == null ? null : createCause(callName);
  }

  private static Cause createCause(String callName) {
    return new Cause(
        CauseId.PEER_WAIT,
        "this rank waits for a peer in " + callName,
        "this rank is probably not at fault; \"stallwatch report --job\" identifies the rank that it waits for");
  }
}
