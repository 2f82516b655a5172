package io.stallwatch.collector.ranks;

import io.stallwatch.collector.ranks.RankActivity.ActivityKind;
import io.stallwatch.collector.ranks.RankSnapshot.RankTimeline;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.ToLongFunction;

/**
 * Distinguishes stalled ranks from ranks that died, although the scheduler eventually kills all of
 * them. Clocks differ between nodes, so timestamps are compared only within a node, and durations
 * are compared across nodes.
 */
final class RankLifetimes {
  /**
   * A rank that has waited for less than this duration, and has not timed out, may be working
   * normally.
   */
  private static final long MIN_HANG_MILLIS = 10_000;

  /**
   * The last heartbeats of processes that one signal terminates differ by less than this duration.
   */
  private static final long SIMULTANEOUS_EXIT_MILLIS = 500;

  private final Map<String, Long> lastHeartbeatMillisByHost = new HashMap<>();
  private final boolean hasTimedOutRank;
  private final long medianWaitMillis;
  private final long medianLifetimeMillis;
  private final long medianActiveMillis;

  RankLifetimes(List<RankSnapshot> ranks) {
    ranks.forEach(
        rank ->
            lastHeartbeatMillisByHost.merge(
                rank.identity().hostname(), rank.timeline().lastHeartbeatMillis(), Math::max));
    List<RankSnapshot> timedOutRanks =
        ranks.stream().filter(rank -> rank.timeline().isTimedOut()).toList();
    hasTimedOutRank = !timedOutRanks.isEmpty();
    medianWaitMillis =
        computeMedian(
            hasTimedOutRank ? timedOutRanks : ranks, rank -> rank.timeline().progressAgeMillis());
    medianLifetimeMillis =
        computeMedian(hasTimedOutRank ? timedOutRanks : ranks, RankLifetimes::getLifetimeMillis);
    medianActiveMillis =
        computeMedian(ranks, rank -> getLifetimeMillis(rank) - rank.timeline().progressAgeMillis());
  }

  static long computeMedian(List<RankSnapshot> ranks, ToLongFunction<RankSnapshot> valueFunction) {
    return ranks.stream().mapToLong(valueFunction).sorted().toArray()[ranks.size() / 2];
  }

  private static long getLifetimeMillis(RankSnapshot rank) {
    return rank.timeline().lastHeartbeatMillis() - rank.identity().startMillis();
  }

  /** Returns true if some rank made no progress for longer than its timeout. */
  boolean hasTimedOutRank() {
    return hasTimedOutRank;
  }

  boolean isJobHung() {
    return hasTimedOutRank || medianWaitMillis >= MIN_HANG_MILLIS;
  }

  boolean isStalled(RankSnapshot rank) {
    RankTimeline timeline = rank.timeline();
    return timeline.isTimedOut()
        || timeline.progressAgeMillis() >= MIN_HANG_MILLIS
        || (hasTimedOutRank && 2 * timeline.progressAgeMillis() > medianWaitMillis);
  }

  /**
   * Returns true if the last snapshot of {@code rank} was taken while the other ranks were still
   * progressing, so {@code rank} may have recovered since.
   */
  boolean isSnapshotStale(RankSnapshot rank) {
    return !rank.timeline().hasExited()
        && rank.timeline().isTimedOut()
        && getLifetimeMillis(rank) + MIN_HANG_MILLIS < medianActiveMillis;
  }

  /**
   * Returns true if {@code rank} exited before the wait of the other ranks could terminate the job,
   * and therefore was not killed with them.
   */
  boolean hasDiedEarly(RankSnapshot rank) {
    ActivityKind activityKind = rank.activity().kind();
    if (!rank.timeline().hasExited()
        || isStalled(rank)
        || activityKind == ActivityKind.EXITED_NORMALLY
        || activityKind == ActivityKind.ABORTED
        || activityKind == ActivityKind.FAULTED) {
      return false;
    }
    long marginMillis = Math.max(SIMULTANEOUS_EXIT_MILLIS, medianWaitMillis / 2);
    boolean diedBeforeLocalPeers =
        lastHeartbeatMillisByHost.getOrDefault(rank.identity().hostname(), 0L)
                - rank.timeline().lastHeartbeatMillis()
            > marginMillis;
    // Ranks start at about the same time, so their lifetimes are comparable even if a whole node
    // has failed.
    return rank.hasFailureExitCode()
        || diedBeforeLocalPeers
        || (hasTimedOutRank && medianLifetimeMillis - getLifetimeMillis(rank) > marginMillis);
  }

  /**
   * Returns the rank that died first if the timestamps of one node show the order, and otherwise
   * all of {@code deadRanks}. The death of one rank causes other ranks to exit.
   */
  static List<RankSnapshot> selectFirstDeadRank(List<RankSnapshot> deadRanks) {
    List<RankSnapshot> sortedRanks =
        deadRanks.stream()
            .sorted(Comparator.comparingLong(rank -> rank.timeline().lastHeartbeatMillis()))
            .toList();
    boolean isOrderKnown =
        RankTable.groupRanks(deadRanks, rank -> rank.identity().hostname()).size() == 1
            && deadRanks.size() > 1
            && sortedRanks.get(1).timeline().lastHeartbeatMillis()
                    - sortedRanks.get(0).timeline().lastHeartbeatMillis()
                > SIMULTANEOUS_EXIT_MILLIS;
    return isOrderKnown ? sortedRanks.subList(0, 1) : deadRanks;
  }
}
