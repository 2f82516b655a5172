package io.stallwatch.collector.ranks;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.collector.ranks.JobReport.RootCauseSummary;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import org.junit.jupiter.api.Test;

/**
 * Injects one faulty rank into each of many random synthetic jobs, with the clock skew and missing
 * files of real clusters.
 */
class RandomizedRootCauseTest {
  private static final int JOB_COUNT = 800;

  private enum InjectedFault {
    HOST_HANG("never-arrived"),
    CONTINUED_PROGRESS("never-arrived"),
    COLLECTIVE_MISMATCH("other-collective"),
    STALLED_KERNEL("own-kernel"),
    GPU_FAULT("faulted"),
    CRASH("faulted"),
    KILLED("dead"),
    ERROR_EXIT("dead");

    final String expectedKind;

    InjectedFault(String expectedKind) {
      this.expectedKind = expectedKind;
    }
  }

  private static final class JobScenario {
    final Random random;
    final int worldSize;
    final int culpritRank;
    final InjectedFault injectedFault;
    final boolean usesMpi;
    final int iterationCount;

    /** True if each half of the ranks runs different collectives, like the stages of a pipeline. */
    final boolean hasPipelineStages;

    /** The number of ranks that only log or evaluate. They wait on the host, like a hung rank. */
    final int nonParticipantCount;

    final double missingFileProbability;

    /**
     * True if some ranks have no stacks because no helper process was available, and some have
     * reports of an earlier, recovered stall.
     */
    final boolean hasIncompleteReports;

    final List<RankFixtureBuilder> fixtures = new ArrayList<>();

    JobScenario(int seed) {
      random = new Random(seed * 0x9E3779B97F4A7C15L);
      worldSize = seed % 200 == 0 ? 4096 : 8 + random.nextInt(seed % 20 == 0 ? 1000 : 40);
      injectedFault =
          List.of(InjectedFault.values()).get(random.nextInt(InjectedFault.values().length));
      usesMpi = random.nextInt(3) == 0;
      iterationCount = 1 + random.nextInt(50);
      hasPipelineStages = random.nextInt(3) == 0;
      nonParticipantCount = random.nextInt(3) == 0 ? 1 + random.nextInt(2) : 0;
      missingFileProbability = random.nextBoolean() ? 0 : random.nextDouble() * 0.4;
      hasIncompleteReports = random.nextInt(3) == 0;
      culpritRank = nonParticipantCount + random.nextInt(worldSize - nonParticipantCount);
      int ranksPerNode = 1 << random.nextInt(4);
      long[] clockSkewsMillis = random.longs(worldSize, -7_200_000, 7_200_000).toArray();
      for (int rank = 0; rank < worldSize; rank++) {
        RankFixtureBuilder fixture = new RankFixtureBuilder(rank, worldSize);
        fixture.hostname = "node" + rank / ranksPerNode;
        fixture.clockSkewMillis = clockSkewsMillis[rank / ranksPerNode];
        fixture.startMillis = random.nextInt(5000);
        fixture.lastProgressMillis += random.nextInt(2000);
        fixture.lastHeartbeatMillis = fixture.lastProgressMillis + 60_000;
        configureRank(rank, fixture);
        if (hasIncompleteReports && rank != culpritRank && random.nextInt(10) == 0) {
          fixture.setKilledAt(170_000);
        }
        if (random.nextDouble() >= missingFileProbability) {
          fixtures.add(fixture);
        }
        if (hasIncompleteReports && rank >= nonParticipantCount && random.nextInt(10) == 0) {
          fixtures.add(createRecoveredStall(rank, fixture));
        }
      }
      Collections.shuffle(fixtures, random);
    }

    private RankFixtureBuilder createRecoveredStall(int rank, RankFixtureBuilder laterFixture) {
      RankFixtureBuilder earlierFixture =
          new RankFixtureBuilder(rank, worldSize).blockInKernel("slow_once");
      earlierFixture.hostname = laterFixture.hostname;
      earlierFixture.clockSkewMillis = laterFixture.clockSkewMillis;
      earlierFixture.startMillis = laterFixture.startMillis;
      earlierFixture.lastProgressMillis = 10_000;
      earlierFixture.lastHeartbeatMillis = 70_000;
      return earlierFixture;
    }

    private void configureRank(int rank, RankFixtureBuilder fixture) {
      if (rank < nonParticipantCount) {
        fixture.program = random.nextBoolean() ? "logger.py" : fixture.program;
        fixture.recentKernelName = "evaluate";
        fixture.setStack("poll (libc.so.6)", "serve (logger.py:7)");
        return;
      }
      boolean isSecondStage = hasPipelineStages && rank >= worldSize / 2;
      String expectedOperation = isSecondStage ? "Reduce" : "AllReduce";
      fixture.addCollectives(
          usesMpi ? 0 : isSecondStage ? 2 * iterationCount : iterationCount, expectedOperation);
      if (rank == culpritRank) {
        injectFault(fixture, expectedOperation);
      } else if (usesMpi) {
        fixture.blockInMpiCall(isSecondStage ? "MPI_Reduce" : "MPI_Allreduce");
      } else {
        fixture
            .blockInCollective(expectedOperation)
            .setStack("step (train.py:" + (20 + random.nextInt(2)) + ")");
        for (int queuedCount = random.nextInt(3); queuedCount > 0; queuedCount--) {
          fixture.addQueuedCollective(expectedOperation);
        }
      }
    }

    private void injectFault(RankFixtureBuilder fixture, String expectedOperation) {
      switch (injectedFault) {
        case HOST_HANG -> fixture.setStack("read (libc.so.6)", "load (data.py:41)");
        case CONTINUED_PROGRESS -> fixture.setKilledAt(170_000).lastProgressMillis = 170_000;
        case COLLECTIVE_MISMATCH -> {
          if (usesMpi) {
            fixture.blockInMpiCall("MPI_Bcast");
          } else {
            fixture.blockInCollective("Broadcast");
          }
        }
        case STALLED_KERNEL -> {
          fixture.blockInKernel("relax");
          if (!usesMpi) {
            fixture.addQueuedCollective(expectedOperation);
          }
        }
        case GPU_FAULT -> fixture.setGpuFault().lastHeartbeatMillis = fixture.lastProgressMillis;
        case CRASH -> fixture.setCrashed().lastHeartbeatMillis = fixture.lastProgressMillis;
        case KILLED -> fixture.setKilledAt(fixture.lastProgressMillis + 50);
        case ERROR_EXIT -> fixture.setExitedAt(fixture.lastProgressMillis + 50, 1);
      }
    }

    boolean isUnambiguous() {
      return fixtures.size() == worldSize
          && nonParticipantCount == 0
          && !hasPipelineStages
          && !hasIncompleteReports;
    }
  }

  @Test
  void identifiesCulpritOrReportsUnknown() {
    Map<String, Integer> certaintyCounts = new TreeMap<>();
    for (int seed = 0; seed < JOB_COUNT; seed++) {
      JobScenario scenario = new JobScenario(seed);
      List<JobReport> jobReports = RankFixtureBuilder.createJobReports(scenario.fixtures);
      RootCauseSummary rootCause = jobReports.get(0).rootCause();
      String failureMessage =
          "seed %d: rank %d %s\n%s"
              .formatted(
                  seed,
                  scenario.culpritRank,
                  scenario.injectedFault,
                  JobReportFormatter.formatReports(jobReports));
      certaintyCounts.merge(rootCause.certainty(), 1, Integer::sum);

      assertThat(jobReports).as(failureMessage).hasSize(1);
      if (rootCause.certainty().equals("unknown")) {
        assertThat(scenario.isUnambiguous())
            .as("an unambiguous job must have a known root cause: %s", failureMessage)
            .isFalse();
        continue;
      }
      assertThat(rootCause.ranks()).as(failureMessage).containsExactly(scenario.culpritRank);
      if (!jobReports.get(0).missingRanks().contains(scenario.culpritRank)) {
        assertThat(rootCause.kind())
            .as(failureMessage)
            .isEqualTo(scenario.injectedFault.expectedKind);
      }
    }
    // An analyzer that always returned "unknown" would pass the assertions above.
    assertThat(certaintyCounts.get("certain"))
        .as("%s", certaintyCounts)
        .isGreaterThan(JOB_COUNT / 4);
    assertThat(certaintyCounts.get("unknown")).as("%s", certaintyCounts).isLessThan(JOB_COUNT / 4);
  }
}
