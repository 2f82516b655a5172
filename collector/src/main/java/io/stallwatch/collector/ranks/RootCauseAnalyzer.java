package io.stallwatch.collector.ranks;

import io.stallwatch.collector.ranks.RankActivity.ActivityKind;
import io.stallwatch.collector.ranks.RootCause.Certainty;
import io.stallwatch.collector.ranks.RootCause.Kind;
import java.util.BitSet;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Finds the rank that the other ranks wait for. The analysis allows for two cases: a rank without a
 * file can be the culprit, and a rank with a different role, such as a logger, can be outside the
 * collectives without being the culprit.
 */
final class RootCauseAnalyzer {
  private final RankTable rankTable;
  private final RankLifetimes lifetimes;

  /**
   * The ranks that wait for peers. If no peer wait is recognized, the majority of ranks with
   * identical activity.
   */
  private final List<RankSnapshot> waitingRanks;

  private final List<RankSnapshot> nonWaitingRanks;
  private final Set<Long> waitingCollectiveCounts = new HashSet<>();
  private final Set<String> waitingProgramNames = new HashSet<>();
  private final Set<String> waitingKernelNames = new HashSet<>();

  private RootCauseAnalyzer(RankTable rankTable) {
    this.rankTable = rankTable;
    lifetimes = new RankLifetimes(rankTable.ranks());
    List<RankSnapshot> survivingRanks =
        filterRanks(rankTable.ranks(), rank -> !lifetimes.hasDiedEarly(rank));
    boolean hasKnownPeerWait =
        survivingRanks.stream().anyMatch(rank -> rank.activity().isWaitingForPeers());
    RankActivity majorityActivity = hasKnownPeerWait ? null : findMajorityActivity(survivingRanks);
    Predicate<RankSnapshot> isWaiting =
        rank ->
            (rank.activity().isWaitingForPeers() || rank.activity().equals(majorityActivity))
                && !lifetimes.hasDiedEarly(rank);
    waitingRanks = filterRanks(rankTable.ranks(), isWaiting);
    nonWaitingRanks = filterRanks(rankTable.ranks(), isWaiting.negate());
    for (RankSnapshot waitingRank : waitingRanks) {
      if (waitingRank.timeline().launchedCollectiveCount() > 0) {
        waitingCollectiveCounts.add(waitingRank.activity().completedCollectiveCount());
      }
      waitingProgramNames.add(waitingRank.identity().program());
      waitingKernelNames.addAll(waitingRank.recentKernelNames());
    }
  }

  static RootCause analyzeRanks(RankTable rankTable) {
    return new RootCauseAnalyzer(rankTable).findRootCause();
  }

  /**
   * Returns the activity that a majority of {@code ranks} share, or null. Ranks in an unrecognized
   * wait, such as a library's custom barrier, still have identical activities.
   */
  private static @Nullable RankActivity findMajorityActivity(List<RankSnapshot> ranks) {
    for (List<RankSnapshot> group : RankTable.groupRanks(ranks, RankSnapshot::activity).values()) {
      RankActivity activity = group.get(0).activity();
      boolean isKernelOrHostActivity =
          activity.kind() == ActivityKind.APPLICATION_KERNEL
              || activity.kind() == ActivityKind.HOST;
      if (isKernelOrHostActivity && group.size() > 1 && 2 * group.size() > ranks.size()) {
        return activity;
      }
    }
    return null;
  }

  private RootCause findRootCause() {
    List<RankSnapshot> faultedRanks = filterByActivityKind(ActivityKind.FAULTED);
    List<RankSnapshot> deadRanks =
        filterRanks(nonWaitingRanks, rank -> lifetimes.hasDiedEarly(rank) && isParticipant(rank));
    List<RankSnapshot> stalledRanks =
        filterRanks(
            filterByActivityKind(ActivityKind.APPLICATION_KERNEL),
            rank ->
                lifetimes.isStalled(rank) && (!lifetimes.isSnapshotStale(rank) || isAwaited(rank)));
    List<RankSnapshot> awaitedRanks = filterRanks(nonWaitingRanks, this::isAwaited);
    if (faultedRanks.size() > 1 && faultedRanks.size() == rankTable.rankCount()) {
      return createRootCause(Kind.ALL_IDENTICAL, rankTable.isExact(), List.of());
    }
    if (!faultedRanks.isEmpty()) {
      // A rank can fault because a peer has died, and an unrelated rank can fault while another
      // rank hangs.
      boolean hasOtherCandidate =
          !deadRanks.isEmpty()
              || !stalledRanks.isEmpty()
              || awaitedRanks.stream()
                  .anyMatch(rank -> rank.activity().kind() != ActivityKind.FAULTED);
      return createRootCause(
          Kind.FAULTED,
          faultedRanks.size() == 1 && isRankTableComplete() && !hasOtherCandidate,
          faultedRanks);
    }
    if (!lifetimes.isJobHung() && stalledRanks.isEmpty()) {
      return analyzeWithoutHang(
          RankLifetimes.selectFirstDeadRank(filterRanks(nonWaitingRanks, lifetimes::hasDiedEarly)));
    }
    if (!deadRanks.isEmpty()) {
      return classifyNonWaitingCulprits(deadRanks);
    }
    if (!stalledRanks.isEmpty()
        && (stalledRanks.size() == 1 || stalledRanks.size() < rankTable.rankCount())) {
      return classifyNonWaitingCulprits(stalledRanks);
    }
    if (!awaitedRanks.isEmpty()) {
      return classifyNonWaitingCulprits(awaitedRanks);
    }
    RootCause mismatch = findCollectiveMismatch();
    return mismatch != null ? mismatch : analyzeByElimination();
  }

  /**
   * Analyzes a job that exited, or was sampled, before any rank had waited long enough to indicate
   * a hang.
   */
  private RootCause analyzeWithoutHang(List<RankSnapshot> deadRanks) {
    List<RankSnapshot> abortedRanks = filterByActivityKind(ActivityKind.ABORTED);
    List<RankSnapshot> candidateRanks =
        Stream.concat(deadRanks.stream(), abortedRanks.stream()).toList();
    if (candidateRanks.size() == 1 && rankTable.missingRanks().isEmpty()) {
      return createRootCause(
          deadRanks.isEmpty() ? Kind.FAULTED : Kind.DEAD,
          rankTable.rankCount() == 1,
          candidateRanks);
    }
    boolean areAllHealthy =
        rankTable.ranks().stream()
            .allMatch(
                rank ->
                    rank.activity().kind() == ActivityKind.EXITED_NORMALLY
                        || (!rank.timeline().hasExited()
                            && rank.activity().kind() != ActivityKind.ABORTED));
    return areAllHealthy
        ? createRootCause(Kind.NONE, isRankTableComplete(), List.of())
        : createUnknownCause(candidateRanks);
  }

  /**
   * Creates the root cause for {@code culprits} that have not entered the wait of the other ranks.
   */
  private RootCause classifyNonWaitingCulprits(List<RankSnapshot> culprits) {
    RankSnapshot firstCulprit = culprits.get(0);
    Kind kind =
        firstCulprit.activity().kind() == ActivityKind.ABORTED
            ? Kind.FAULTED
            : lifetimes.hasDiedEarly(firstCulprit)
                ? Kind.DEAD
                : firstCulprit.activity().kind() == ActivityKind.APPLICATION_KERNEL
                        && lifetimes.isStalled(firstCulprit)
                    ? Kind.APPLICATION_KERNEL
                    : Kind.NEVER_ARRIVED;
    // Ranks in point-to-point calls can also deadlock with each other.
    boolean allInCollectives =
        waitingRanks.stream()
            .map(RankSnapshot::activity)
            .distinct()
            .allMatch(
                activity ->
                    activity.isWaitingForPeers()
                        && activity.kind() != ActivityKind.QUEUED
                        && !activity.isPointToPoint());
    boolean isCertain =
        nonWaitingRanks.size() == 1
            && isRankTableComplete()
            && lifetimes.hasTimedOutRank()
            && allInCollectives
            && waitingRanks.stream().noneMatch(lifetimes::isSnapshotStale)
            && (waitingRanks.isEmpty() || isAwaited(firstCulprit))
            && isKnownNotWaiting(firstCulprit);
    return createRootCause(kind, isCertain, culprits);
  }

  /**
   * Returns true if {@code rank} is known to be outside the wait of the other ranks. Without a
   * stack, a rank that is blocked on the host may be in the same MPI call.
   */
  private boolean isKnownNotWaiting(RankSnapshot rank) {
    return !rank.stack().isEmpty()
        || rank.activity().kind() != ActivityKind.HOST
        || !lifetimes.isStalled(rank)
        || waitingRanks.stream()
            .allMatch(waitingRank -> waitingRank.activity().kind() == ActivityKind.COLLECTIVE);
  }

  /**
   * Finds ranks that have the same collective history but now wait in different collectives.
   * Returns null if the evidence shows no mismatch.
   */
  private @Nullable RootCause findCollectiveMismatch() {
    record CollectiveHistory(
        String program, long completedCollectiveCount, String previousOperation) {}
    List<RankSnapshot> ranksInCollectives =
        filterRanks(
            waitingRanks,
            rank -> rank.activity().isWaitingForPeers() && !rank.activity().isPointToPoint());
    Collection<List<RankSnapshot>> historyGroups =
        RankTable.groupRanks(
                ranksInCollectives,
                rank ->
                    new CollectiveHistory(
                        rank.identity().program(),
                        rank.activity().completedCollectiveCount(),
                        rank.activity().previousOperation()))
            .values();
    List<List<List<RankSnapshot>>> mismatches =
        historyGroups.stream()
            .map(
                historyGroup ->
                    sortBySize(
                        RankTable.groupRanks(historyGroup, rank -> rank.activity().detail())
                            .values()))
            .filter(operationGroups -> operationGroups.size() > 1)
            .toList();
    if (mismatches.isEmpty()) {
      return null;
    }
    List<List<RankSnapshot>> operationGroups = mismatches.get(0);
    List<RankSnapshot> minorityRanks = operationGroups.get(0);
    boolean isCountedCollective = minorityRanks.get(0).activity().kind() == ActivityKind.COLLECTIVE;
    boolean areAllRanksWaiting = nonWaitingRanks.isEmpty() && rankTable.missingRanks().isEmpty();
    // Without a collective count, a collective of another communicator is indistinguishable from a
    // mismatch.
    if (!areAllRanksWaiting
        && !(isCountedCollective
            && minorityRanks.get(0).activity().completedCollectiveCount() > 0)) {
      return null;
    }
    if (mismatches.size() > 1 || !hasClearMinority(operationGroups)) {
      return new RootCause(
          Kind.COLLECTIVE_MISMATCH, Certainty.UNKNOWN, List.of(), new BitSet(), waitingRanks);
    }
    boolean isCertain =
        isCountedCollective
            && areAllRanksWaiting
            && rankTable.isExact()
            && lifetimes.hasTimedOutRank()
            && minorityRanks.size() == 1
            && operationGroups.size() == 2
            && operationGroups.get(1).size() + 1 == rankTable.rankCount()
            && minorityRanks.get(0).activity().completedCollectiveCount() > 0;
    return new RootCause(
        Kind.COLLECTIVE_MISMATCH,
        isCertain ? Certainty.CERTAIN : Certainty.LIKELY,
        minorityRanks,
        new BitSet(),
        operationGroups.get(operationGroups.size() - 1));
  }

  /**
   * Handles the case without direct evidence against any rank: a culprit is named only if all other
   * ranks are excluded.
   */
  private RootCause analyzeByElimination() {
    int candidateCount = nonWaitingRanks.size() + rankTable.missingRanks().cardinality();
    if (waitingRanks.isEmpty()
        && RankTable.groupRanks(nonWaitingRanks, RankSnapshot::activity).size() == 1) {
      return rankTable.missingRanks().isEmpty()
          ? createRootCause(Kind.ALL_IDENTICAL, rankTable.isExact(), List.of())
          : createUnknownCause(List.of());
    }
    if (waitingRanks.isEmpty() || candidateCount > 1) {
      return createUnknownCause(waitingRanks.isEmpty() ? List.of() : nonWaitingRanks);
    }
    List<List<RankSnapshot>> operationGroups =
        sortBySize(
            RankTable.groupRanks(waitingRanks, rank -> rank.activity().formatWait()).values());
    if (nonWaitingRanks.size() == 1) {
      return operationGroups.size() == 1 && isKnownNotWaiting(nonWaitingRanks.get(0))
          ? classifyNonWaitingCulprits(nonWaitingRanks)
          : createUnknownCause(nonWaitingRanks);
    }
    if (candidateCount == 1) {
      boolean isPeerWaitKnown = waitingRanks.get(0).activity().isWaitingForPeers();
      return operationGroups.size() == 1 && isPeerWaitKnown
          ? new RootCause(
              Kind.DEAD, Certainty.LIKELY, List.of(), rankTable.missingRanks(), waitingRanks)
          : createUnknownCause(List.of());
    }
    if (operationGroups.size() == 1) {
      return createRootCause(Kind.ALL_IDENTICAL, rankTable.isExact(), List.of());
    }
    boolean hasOutlier =
        operationGroups.size() == 2
            && hasClearMinority(operationGroups)
            && waitingProgramNames.size() == 1
            && !operationGroups.get(0).get(0).activity().isPointToPoint();
    return hasOutlier
        ? new RootCause(
            Kind.COLLECTIVE_MISMATCH,
            Certainty.LIKELY,
            operationGroups.get(0),
            new BitSet(),
            operationGroups.get(1))
        : new RootCause(
            Kind.COLLECTIVE_MISMATCH, Certainty.UNKNOWN, List.of(), new BitSet(), waitingRanks);
  }

  /**
   * Returns true if the first of {@code operationGroups} is a single rank or a small minority, and
   * all other groups are larger.
   */
  private static boolean hasClearMinority(List<List<RankSnapshot>> operationGroups) {
    int minoritySize = operationGroups.get(0).size();
    return minoritySize < operationGroups.get(1).size()
        && (minoritySize == 1
            || (operationGroups.size() == 2 && 8 * minoritySize <= operationGroups.get(1).size()));
  }

  private static List<List<RankSnapshot>> sortBySize(Collection<List<RankSnapshot>> groups) {
    return groups.stream().sorted(Comparator.comparingInt(List::size)).toList();
  }

  /**
   * Returns true if {@code rank} has completed as many collectives as some waiting rank, which
   * therefore waits in the collective that {@code rank} has not entered.
   */
  private boolean isAwaited(RankSnapshot rank) {
    if (waitingRanks.isEmpty() || !isParticipant(rank)) {
      return false;
    }
    if (!waitingCollectiveCounts.isEmpty()) {
      return waitingCollectiveCounts.contains(rank.activity().completedCollectiveCount());
    }
    // MPI calls are not counted, so only a stack or an exit shows that a rank is outside them.
    return !lifetimes.isSnapshotStale(rank)
        && (rank.activity().kind() != ActivityKind.HOST
            || !rank.stack().isEmpty()
            || lifetimes.hasDiedEarly(rank));
  }

  /** Returns true if {@code rank} runs the same workload as the waiting ranks. */
  private boolean isParticipant(RankSnapshot rank) {
    if (waitingRanks.isEmpty()) {
      return true;
    }
    if (waitingCollectiveCounts.stream().anyMatch(count -> count > 0)) {
      return rank.timeline().launchedCollectiveCount() > 0;
    }
    return waitingProgramNames.contains(rank.identity().program())
        && (waitingKernelNames.isEmpty()
            || rank.recentKernelNames().stream().anyMatch(waitingKernelNames::contains));
  }

  private boolean isRankTableComplete() {
    return rankTable.missingRanks().isEmpty()
        && (rankTable.isExact() || rankTable.rankCount() == 1);
  }

  private List<RankSnapshot> filterByActivityKind(ActivityKind activityKind) {
    return filterRanks(nonWaitingRanks, rank -> rank.activity().kind() == activityKind);
  }

  private static List<RankSnapshot> filterRanks(
      List<RankSnapshot> ranks, Predicate<RankSnapshot> predicate) {
    return ranks.stream().filter(predicate).toList();
  }

  private RootCause createRootCause(Kind kind, boolean isCertain, List<RankSnapshot> culprits) {
    return new RootCause(
        kind,
        isCertain ? Certainty.CERTAIN : Certainty.LIKELY,
        culprits,
        new BitSet(),
        waitingRanks);
  }

  private RootCause createUnknownCause(List<RankSnapshot> candidateRanks) {
    return new RootCause(
        Kind.UNKNOWN, Certainty.UNKNOWN, candidateRanks, rankTable.missingRanks(), waitingRanks);
  }
}
