package io.stallwatch.job;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.job.RecordRetention.RetentionCandidate;
import java.io.File;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class RecordRetentionTest {
  private static final long MILLIS_PER_MINUTE = 60_000;

  private final List<RetentionCandidate> staleRecords = new ArrayList<>();

  private void addFailedJob(String jobId, int rankCount, long ageMillis) {
    for (int rank = 0; rank < rankCount; rank++) {
      staleRecords.add(
          new RetentionCandidate(
              new File("" + staleRecords.size()), jobId, "" + rank, ageMillis + rank, 500));
    }
  }

  @Test
  void retainsAllRecordsOfRecentlyFailedJob() {
    addFailedJob("big", 300, 5 * MILLIS_PER_MINUTE);
    for (int jobIndex = 0; jobIndex < 20; jobIndex++) {
      addFailedJob("small" + jobIndex, 1, jobIndex * 1000L);
    }
    assertThat(RecordRetention.selectExpiredRecords(staleRecords)).isEmpty();
  }

  @Test
  void retainsOnlyLatestJobForOneDay() {
    addFailedJob("older", 64, 120 * MILLIS_PER_MINUTE);
    addFailedJob("last", 64, 60 * MILLIS_PER_MINUTE);
    assertThat(RecordRetention.selectExpiredRecords(staleRecords))
        .hasSize(64)
        .allMatch(expiredRecord -> expiredRecord.jobKey().equals("older"));

    staleRecords.clear();
    addFailedJob("last", 64, 25 * 60 * MILLIS_PER_MINUTE);
    assertThat(RecordRetention.selectExpiredRecords(staleRecords)).hasSize(64);
  }

  @Test
  void limitsRecordCountOfRepeatedlyFailingJob() {
    for (int attempt = 0; attempt < 100; attempt++) {
      addFailedJob("loop", 8, attempt * 1000L);
    }
    assertThat(staleRecords.size() - RecordRetention.selectExpiredRecords(staleRecords).size())
        .isEqualTo(16);

    staleRecords.clear();
    for (int restart = 0; restart < 100; restart++) {
      addFailedJob("restart" + restart, 8, restart * 1000L);
    }
    assertThat(staleRecords.size() - RecordRetention.selectExpiredRecords(staleRecords).size())
        .isEqualTo(256);
  }

  @Test
  void retainsOnlyNewestRecordsWithoutJobId() {
    addFailedJob("", 20, 0);
    assertThat(RecordRetention.selectExpiredRecords(staleRecords))
        .hasSize(12)
        .allMatch(expiredRecord -> expiredRecord.ageMillis() >= 8);
  }
}
