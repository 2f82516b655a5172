package io.stallwatch.analysis.stream;

import io.stallwatch.analysis.frames.NcclRules;
import io.stallwatch.record.JsonName;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.Snapshot;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Objects;

/**
 * The progress of a process, for comparison with the other ranks of its job.
 *
 * @param heartbeatTime the last heartbeat before the report was written, by the node's wall clock
 * @param secondsWithoutProgress the time from the last GPU progress to {@code heartbeatTime}
 * @param completedCollectiveCount the number of launched collectives that are known to have
 *     completed
 * @param recentCollectives the operation names of the most recent collectives, oldest first
 */
public record RankProgress(
    @JsonName("seen") String heartbeatTime,
    @JsonName("still_seconds") double secondsWithoutProgress,
    @JsonName("collectives") long launchedCollectiveCount,
    @JsonName("completed_collectives") long completedCollectiveCount,
    @JsonName("last_collectives") List<String> recentCollectives) {

  public static RankProgress fromSnapshot(Snapshot snapshot) {
    ProcessSummary summary = snapshot.summary();
    Snapshot.Collectives collectives = snapshot.collectives();
    long nanosWithoutProgress =
        summary.heartbeatNanos() - Math.max(summary.lastProgressNanos(), summary.startNanos());
    return new RankProgress(
        summary.toInstant(summary.heartbeatNanos()).truncatedTo(ChronoUnit.MILLIS).toString(),
        Math.max(0, nanosWithoutProgress / 1_000_000) / 1e3,
        collectives.launchCount(),
        Math.max(0, collectives.launchCount() - new PendingOperations(snapshot).countCollectives()),
        collectives.recentSymbols().stream()
            .map(symbol -> Objects.toString(NcclRules.findOperation(symbol), ""))
            .toList());
  }
}
