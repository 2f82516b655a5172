package io.stallwatch.analysis.stream;

import io.stallwatch.record.JsonName;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Consecutive launches of one kernel that are not known to have completed.
 *
 * @param kernelName the source-level name; in parentheses for other operations, such as "(host
 *     callback)"
 * @param streamNumber assigned in order of first use; 0 is the legacy default stream
 * @param isAwaited true if the incident's call may be waiting for these launches
 * @param callSite the Java source line of the launch
 * @param isCallSiteExact false if {@code callSite} was sampled at an earlier launch of the same
 *     kernel
 * @param running true if the kernel is known to be executing
 * @param candidate true if the launch may be executing; false if it is known to be queued
 * @param pendingSeconds for a candidate, the time for which markers show no progress in its stream
 */
public record PendingLaunch(
    @JsonName("kernel") String kernelName,
    @JsonName("symbol") String symbol,
    @JsonName("call") String callName,
    @JsonName("grid") List<Long> grid,
    @JsonName("block") List<Long> block,
    @JsonName("stream") int streamNumber,
    @JsonName("gpu") @Nullable Integer gpuIndex,
    @JsonName("launches") long launchCount,
    @JsonName("awaited") boolean isAwaited,
    @JsonName("site") @Nullable String callSite,
    @JsonName("site_is_exact") boolean isCallSiteExact,
    @JsonName("running") @Nullable Boolean running,
    @JsonName("candidate") @Nullable Boolean candidate,
    @JsonName("seconds") @Nullable Double pendingSeconds) {

  public boolean isRunning() {
    return Boolean.TRUE.equals(running);
  }

  /** Returns true also if {@code candidate} is null, as in the reports of release 0.1.0. */
  public boolean isCandidate() {
    return !Boolean.FALSE.equals(candidate);
  }

  /** Derives the name from the symbol, so that a flight record and a JSON report give the same. */
  public String formatShortName() {
    return symbol.isEmpty() ? kernelName : KernelNames.formatShortName(symbol);
  }
}
