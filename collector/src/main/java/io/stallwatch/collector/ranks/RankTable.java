package io.stallwatch.collector.ranks;

import io.stallwatch.collector.ranks.RankActivity.ActivityKind;
import io.stallwatch.collector.ranks.RankSnapshot.RankIdentity;
import io.stallwatch.job.RankInfo;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Collectors;

/**
 * The processes of one attempt of a job, partitioned into ranks and other processes.
 *
 * @param rankCount the number of ranks; a lower bound unless {@code isExact} is true
 * @param missingRanks the rank numbers that have no file
 * @param duplicateRanks the rank numbers that several working processes have
 * @param nonRankProcesses launchers, child processes of ranks, and processes of an earlier run
 * @param isExact true if the launcher provided the world size and each rank number identifies one
 *     process
 */
record RankTable(
    JobAttempt attempt,
    int rankCount,
    List<RankSnapshot> ranks,
    BitSet missingRanks,
    BitSet duplicateRanks,
    List<RankSnapshot> nonRankProcesses,
    boolean isExact) {
  /** Larger rank numbers are ignored, so that an invalid value cannot exhaust the heap. */
  private static final int MAX_RANK_COUNT = 1 << 20;

  /** Identifies one attempt of a job. Ranks wait for each other only within the same attempt. */
  record JobAttempt(String jobId, String restarts, String launchId) {
    static JobAttempt fromRank(RankSnapshot rank) {
      return new JobAttempt(
          rank.identity().job().id(),
          rank.identity().job().restartCount(),
          rank.identity().rankInfo().launchId());
    }

    String formatDescription() {
      String restartText = restarts.isEmpty() || restarts.equals("0") ? "" : "restart " + restarts;
      // Without a scheduler, mpirun's id is also the job id.
      String launchText = launchId.equals("mpirun " + jobId) ? "" : launchId;
      return restartText + (restartText.isEmpty() || launchText.isEmpty() ? "" : ", ") + launchText;
    }
  }

  private record ProcessKey(String hostname, int pid, long startMillis, RankInfo rankInfo) {}

  /** Returns one table for each job attempt in {@code snapshots}, oldest first. */
  static List<RankTable> fromSnapshots(List<RankSnapshot> snapshots) {
    List<RankSnapshot> processes =
        groupRanks(snapshots, RankTable::getProcessKey).values().stream()
            .map(RankSnapshot::mergeSnapshots)
            .toList();
    boolean hasWorkingProcess =
        processes.stream().anyMatch(process -> !process.identity().hasOnlyQueriedDriver());
    return groupRanks(processes, JobAttempt::fromRank).values().stream()
        .filter(
            attemptProcesses ->
                !hasWorkingProcess
                    || !attemptProcesses.stream()
                        .allMatch(rank -> rank.identity().hasOnlyQueriedDriver()))
        .map(RankTable::fromAttempt)
        .sorted(
            Comparator.comparing((RankTable rankTable) -> rankTable.attempt.jobId())
                .thenComparingInt(rankTable -> rankTable.attempt.restarts().length())
                .thenComparing(rankTable -> rankTable.attempt.restarts())
                .thenComparingLong(RankTable::getMedianStartMillis))
        .toList();
  }

  private static ProcessKey getProcessKey(RankSnapshot snapshot) {
    RankIdentity identity = snapshot.identity();
    return new ProcessKey(
        identity.hostname(), identity.pid(), identity.startMillis(), identity.rankInfo());
  }

  /** Returns the median start time of the ranks, which a few incorrect clocks do not affect. */
  private long getMedianStartMillis() {
    return RankLifetimes.computeMedian(ranks, rank -> rank.identity().startMillis());
  }

  static <K> Map<K, List<RankSnapshot>> groupRanks(
      List<RankSnapshot> ranks, Function<RankSnapshot, K> keyFunction) {
    return ranks.stream()
        .collect(Collectors.groupingBy(keyFunction, LinkedHashMap::new, Collectors.toList()));
  }

  private static RankTable fromAttempt(List<RankSnapshot> processes) {
    int maxLauncherDepth =
        processes.stream()
            .mapToInt(rank -> rank.identity().rankInfo().launcherDepth())
            .max()
            .orElse(0);
    Map<Boolean, List<RankSnapshot>> processesByIsInnermost =
        groupRanks(
            processes, rank -> rank.identity().rankInfo().launcherDepth() == maxLauncherDepth);
    List<RankSnapshot> nonRankProcesses =
        new ArrayList<>(processesByIsInnermost.getOrDefault(false, List.of()));
    List<RankSnapshot> ranks = new ArrayList<>();
    BitSet presentRanks = new BitSet();
    BitSet duplicateRanks = new BitSet();
    int worldSize = 0;
    boolean hasEarlierRun = false;
    for (List<RankSnapshot> sameRankProcesses :
        groupRanks(processesByIsInnermost.getOrDefault(true, List.of()), RankTable::getRankNumber)
            .values()) {
      int rankNumber = getRankNumber(sameRankProcesses.get(0));
      if (rankNumber < 0) {
        ranks.addAll(sameRankProcesses);
        continue;
      }
      List<RankSnapshot> currentRunProcesses = excludeEarlierRuns(sameRankProcesses);
      List<RankSnapshot> workingProcesses = selectWorkingProcesses(currentRunProcesses);
      hasEarlierRun |= currentRunProcesses.size() < sameRankProcesses.size();
      ranks.addAll(workingProcesses);
      if (workingProcesses.size() < sameRankProcesses.size()) {
        sameRankProcesses.stream()
            .filter(process -> !workingProcesses.contains(process))
            .forEach(nonRankProcesses::add);
      }
      presentRanks.set(rankNumber);
      duplicateRanks.set(rankNumber, workingProcesses.size() > 1);
      worldSize =
          Math.max(
              worldSize,
              Math.min(workingProcesses.get(0).identity().rankInfo().worldSize(), MAX_RANK_COUNT));
    }
    boolean isExact =
        worldSize >= presentRanks.length()
            && ranks.size() == presentRanks.cardinality()
            && !hasEarlierRun;
    BitSet missingRanks = new BitSet();
    missingRanks.set(0, Math.max(worldSize, presentRanks.length()));
    missingRanks.andNot(presentRanks);
    ranks.sort(
        Comparator.comparingInt(RankTable::getRankNumber)
            .thenComparing(rank -> JobReport.ProcessInfo.fromRank(rank).formatDescription()));
    return new RankTable(
        JobAttempt.fromRank(processes.get(0)),
        ranks.size() + missingRanks.cardinality(),
        ranks,
        missingRanks,
        duplicateRanks,
        nonRankProcesses,
        isExact);
  }

  /** Returns the rank number of {@code rank}, or -1 if it has no valid number. */
  static int getRankNumber(RankSnapshot rank) {
    String rankText = rank.identity().rankInfo().rank();
    int rankNumber = rankText.isEmpty() ? -1 : Integer.parseInt(rankText);
    return rankNumber < MAX_RANK_COUNT ? rankNumber : -1;
  }

  /**
   * Excludes each process that exited before another process with the same rank number started on
   * the same node.
   */
  private static List<RankSnapshot> excludeEarlierRuns(List<RankSnapshot> sameRankProcesses) {
    List<RankSnapshot> currentRunProcesses = new ArrayList<>();
    for (List<RankSnapshot> nodeProcesses :
        groupRanks(sameRankProcesses, rank -> rank.identity().hostname()).values()) {
      long latestStartMillis =
          nodeProcesses.stream().mapToLong(rank -> rank.identity().startMillis()).max().orElse(0);
      nodeProcesses.stream()
          .filter(
              rank ->
                  rank.timeline().lastHeartbeatMillis() >= latestStartMillis
                      || rank.identity().startMillis() == latestStartMillis)
          .forEach(currentRunProcesses::add);
    }
    return currentRunProcesses;
  }

  /**
   * Excludes the child processes of a rank, such as data loaders, which inherit its rank number but
   * do not participate in collectives.
   */
  private static List<RankSnapshot> selectWorkingProcesses(List<RankSnapshot> sameRankProcesses) {
    List<RankSnapshot> activeProcesses =
        sameRankProcesses.stream()
            .filter(
                rank ->
                    rank.timeline().launchedCollectiveCount() > 0
                        || rank.activity().isWaitingForPeers()
                        || rank.activity().kind() == ActivityKind.APPLICATION_KERNEL
                        || rank.activity().kind() == ActivityKind.FAULTED)
            .toList();
    return activeProcesses.isEmpty()
        ? sameRankProcesses.stream()
            .max(Comparator.comparingLong(rank -> rank.timeline().callCount()))
            .stream()
            .toList()
        : activeProcesses;
  }

  /**
   * Returns the union of {@code processes} and {@code missingRankNumbers}, which are ranks without
   * a file.
   */
  RankSet createRankSet(List<RankSnapshot> processes, BitSet missingRankNumbers) {
    BitSet rankNumbers = (BitSet) missingRankNumbers.clone();
    List<String> unnumberedProcesses = new ArrayList<>();
    for (RankSnapshot rank : processes) {
      int rankNumber = getRankNumber(rank);
      if (rankNumber >= 0 && !duplicateRanks.get(rankNumber)) {
        rankNumbers.set(rankNumber);
      } else {
        String schedulerRank = rank.identity().job().rank();
        boolean isYarnJob = rank.identity().job().scheduler().equals("yarn");
        unnumberedProcesses.add(
            isYarnJob
                ? "container " + schedulerRank
                : "pid " + rank.identity().pid() + " on " + rank.identity().hostname());
      }
    }
    return new RankSet(rankNumbers, unnumberedProcesses);
  }

  RankSet createRankSet(List<RankSnapshot> processes) {
    return createRankSet(processes, new BitSet());
  }
}
