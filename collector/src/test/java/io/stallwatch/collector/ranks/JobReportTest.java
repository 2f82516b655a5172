package io.stallwatch.collector.ranks;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;

class JobReportTest {
  private final List<RankFixtureBuilder> fixtures = new ArrayList<>();

  /** Adds a rank that has completed three collectives. */
  private RankFixtureBuilder addRank(int rank, int worldSize) {
    fixtures.add(new RankFixtureBuilder(rank, worldSize).addCollectives(3, "AllReduce"));
    return fixtures.get(fixtures.size() - 1);
  }

  /** Adds ranks 0, 1 and 3 of a four-rank job, each waiting in the fourth collective. */
  private void addWaitingRanks() {
    List.of(0, 1, 3).forEach(rank -> addRank(rank, 4).blockInCollective("AllReduce"));
  }

  private String formatJobReport() {
    return JobReportFormatter.formatReports(RankFixtureBuilder.createJobReports(fixtures));
  }

  private String analyzeWithRankTwo(Consumer<RankFixtureBuilder> configureRank) {
    fixtures.clear();
    addWaitingRanks();
    configureRank.accept(addRank(2, 4));
    return formatJobReport();
  }

  @Test
  void printsRootCauseBeforeRankGroups() {
    assertThat(analyzeWithRankTwo(rank -> rank.setStack("read (libc.so.6)", "load (data.py:41)")))
        .isEqualTo(
            """
            root cause (certain): rank 2 did not reach the synchronization point: it was on the host, after 3 collectives, at load (data.py:41); \
            ranks 0-1,3 are blocked in AllReduce (collective 4)
              process: train.py, pid 1002 on node
                  at read (libc.so.6)
                  at load (data.py:41)
              to do: check what blocks that rank, and whether it skipped a collective that the other ranks called
            job 7: 4 ranks
              ranks 0-1,3: blocked in AllReduce (collective 4)
              rank 2: on the host, after 3 collectives, at load (data.py:41)
            """);
  }

  @Test
  void distinguishesEachRootCauseKind() {
    assertThat(analyzeWithRankTwo(rank -> rank.blockInCollective("Broadcast")))
        .startsWith(
            "root cause (certain): rank 2 is in a mismatched collective: blocked in Broadcast");
    assertThat(
            analyzeWithRankTwo(
                rank -> rank.blockInKernel("relax").addQueuedCollective("AllReduce")))
        .startsWith(
            "root cause (certain): rank 2 is stalled in an application kernel: waiting for the kernel relax");
    assertThat(analyzeWithRankTwo(RankFixtureBuilder::setGpuFault))
        .startsWith("root cause (certain): rank 2 failed with error 700, after launching scatter");
    assertThat(analyzeWithRankTwo(rank -> rank.setKilledAt(100_100)))
        .startsWith("root cause (certain): rank 2 terminated abnormally with no exit code");
    assertThat(
            analyzeWithRankTwo(rank -> rank.blockInCollective("AllReduce").setExitedAt(100_100, 1)))
        .startsWith("root cause (certain): rank 2 terminated with exit code 1");
    assertThat(analyzeWithRankTwo(rank -> rank.setExitedAt(100_100, 0)))
        .startsWith(
            "root cause (certain): rank 2 did not reach the synchronization point: it exited with code 0");
    assertThat(analyzeWithRankTwo(rank -> rank.blockInCollective("AllReduce")))
        .startsWith(
            "root cause (certain): all ranks are in the same state: blocked in AllReduce (collective 4)");
  }

  @Test
  void classifiesRankKilledWithJobAsNeverArrived() {
    assertThat(analyzeWithRankTwo(rank -> rank.setKilledAt(165_000)))
        .startsWith("root cause (certain): rank 2 did not reach the synchronization point")
        .contains("no stack was captured");
  }

  @Test
  void treatsRankWithoutFileAsCulpritCandidate() {
    addWaitingRanks();
    assertThat(formatJobReport())
        .startsWith("root cause (likely): rank 2 has no record or report")
        .contains("  rank 2: no record or report");

    fixtures.remove(2);
    assertThat(formatJobReport())
        .startsWith("root cause (unknown): no culprit rank identified; check ranks 2-3 first");
  }

  @Test
  void reportsNoCulpritForTwoMismatchedRanks() {
    addRank(0, 2).blockInCollective("AllReduce");
    addRank(1, 2).blockInCollective("Broadcast");
    assertThat(formatJobReport())
        .startsWith(
            "root cause (unknown): the ranks are blocked in different operations: rank 0 is blocked in AllReduce"
                + " (collective 4), rank 1 is blocked in Broadcast (collective 4)\n");
  }

  @Test
  void treatsAbortedWaitingRanksAsBlocked() {
    analyzeWithRankTwo(rank -> rank.setStack("load (data.py:41)"));
    for (int blockedRank : List.of(0, 1, 3)) {
      RankFixtureBuilder laterSnapshot =
          addRank(blockedRank, 4).addCollectives(1, "AllReduce").setAborted();
      laterSnapshot.lastProgressMillis = laterSnapshot.lastHeartbeatMillis = 700_000;
    }
    assertThat(formatJobReport())
        .startsWith("root cause (certain): rank 2 did not reach the synchronization point");
  }

  @Test
  void reportsStalledKernelThatCompletesDuringTermination() {
    analyzeWithRankTwo(rank -> rank.blockInKernel("relax").setStack("step (train.py:9)"));
    RankFixtureBuilder finalRecord = addRank(2, 4).blockInKernel("later");
    finalRecord.incidentMillis = 160_000;
    finalRecord.lastProgressMillis = finalRecord.lastHeartbeatMillis = 165_000;
    assertThat(formatJobReport())
        .contains("an application kernel: waiting for the kernel relax", "train.py:9");
  }

  @Test
  void ignoresRecoveredStall() {
    RankFixtureBuilder earlierSnapshot = addRank(2, 4).blockInKernel("slow_once");
    earlierSnapshot.lastProgressMillis = 10_000;
    earlierSnapshot.lastHeartbeatMillis = 70_000;
    addWaitingRanks();
    addRank(2, 4).setKilledAt(100_100);
    assertThat(formatJobReport())
        .startsWith("root cause (certain): rank 2 terminated")
        .doesNotContain("slow_once");
  }

  @Test
  void excludesLauncherAndChildProcessesFromRanks() {
    analyzeWithRankTwo(rank -> rank.setStack("load (data.py:41)"));
    RankFixtureBuilder launcher = new RankFixtureBuilder(0, 4).setStack("wait (torchrun:8)");
    launcher.variables.remove("RANK");
    launcher.variables.put("SLURM_PROCID", "0");
    launcher.program = "torchrun";
    launcher.pid = 900;
    RankFixtureBuilder dataLoader = new RankFixtureBuilder(1, 4).setStack("get (queues.py:3)");
    dataLoader.pid = 901;
    fixtures.addAll(List.of(launcher, dataLoader));

    assertThat(formatJobReport())
        .startsWith("root cause (certain): rank 2 did not reach the synchronization point")
        .endsWith("  other processes: torchrun, pid 900 on node; train.py, pid 901 on node\n");
  }

  @Test
  void ordersReportsByRestartDespiteClockSkew() {
    analyzeWithRankTwo(RankFixtureBuilder::setGpuFault);
    for (int rank = 0; rank < 4; rank++) {
      RankFixtureBuilder restartedRank = addRank(rank, 4).blockInCollective("AllReduce");
      restartedRank.variables.put("SLURM_RESTART_COUNT", "1");
      restartedRank.clockSkewMillis = -3_600_000;
    }
    assertThat(formatJobReport())
        .containsSubsequence("rank 2 failed", "job 7:", "same state", "job 7, restart 1:");
  }

  @Test
  void reportsNoCulpritForCancelledHealthyJob() {
    List.of(0, 1, 3)
        .forEach(rank -> addRank(rank, 4).blockInCollective("AllReduce").setKilledAt(100_050));
    addRank(2, 4).setKilledAt(100_000);
    assertThat(formatJobReport())
        .startsWith("root cause (unknown): no culprit rank identified; ranks");
  }

  @Test
  void clampsWorldSizeAndEscapesProgramName() {
    addRank(0, Integer.MAX_VALUE).blockInCollective("AllReduce");
    addRank(Integer.MAX_VALUE, 2).setGpuFault().program = "a\\u001b[2J\\nverdict";
    assertThat(formatJobReport())
        .contains("a\\x1b[2J\\x0averdict", "ranks 1-1048575: no record or report");
  }
}
