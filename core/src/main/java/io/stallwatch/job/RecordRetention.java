package io.stallwatch.job;

import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.RecordDirectory;
import io.stallwatch.record.RecordDirectory.StaleRecord;
import java.io.File;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;

/**
 * Deletes old records of exited processes, which occupy a node's memory. A job report needs all
 * ranks, so the records of one job are retained or deleted together.
 */
public final class RecordRetention {
  /**
   * This many of the newest records, and the other records of their jobs, are retained for
   * MAX_AGE_MILLIS.
   */
  private static final int MIN_RETAINED_COUNT = 8;

  private static final long MAX_AGE_MILLIS = 24 * 3_600_000L;

  /** A job that failed within this period is retained even if newer jobs have failed. */
  private static final long RECENT_JOB_MILLIS = 15 * 60_000L;

  /** No further job is retained once this many records are retained. */
  private static final int MAX_RETAINED_COUNT = 256;

  /**
   * For a rank that restarts repeatedly, only the records of this many last attempts are retained.
   */
  private static final int MAX_ATTEMPTS_PER_RANK = 2;

  /**
   * The record of an exited process.
   *
   * @param jobKey empty if the process belongs to no job
   * @param ageMillis the time since the last heartbeat
   * @param lifetimeMillis the time from the start of the process to its last heartbeat
   */
  record RetentionCandidate(
      File file, String jobKey, String rank, long ageMillis, long lifetimeMillis) {}

  /** The oldest attempt of a rank visited so far. {@code ordinal} is 1 for the newest attempt. */
  private record RankAttempt(int ordinal, long startAgeMillis) {}

  private RecordRetention() {}

  /** Applies the retention limits to {@code primaryDirectory} and its alternates together. */
  public static void pruneRecords(File primaryDirectory, int userId, long nowMillis) {
    List<File> directories = RecordDirectory.listOwnedDirectories(primaryDirectory, userId);
    int fileCount = 0;
    boolean hasExpiredFile = false;
    for (File directory : directories) {
      for (File file : Objects.requireNonNullElse(directory.listFiles(), new File[0])) {
        fileCount++;
        hasExpiredFile |= nowMillis - file.lastModified() > MAX_AGE_MILLIS;
      }
    }
    if (fileCount > MIN_RETAINED_COUNT || hasExpiredFile) {
      List<RetentionCandidate> candidates =
          directories.stream()
              .flatMap(
                  directory ->
                      RecordDirectory.listStaleRecords(directory, userId, nowMillis).stream())
              .map(RecordRetention::createCandidate)
              .toList();
      selectExpiredRecords(candidates).forEach(candidate -> candidate.file().delete());
    }
  }

  private static RetentionCandidate createCandidate(StaleRecord staleRecord) {
    ProcessSummary summary = staleRecord.summary();
    if (summary == null) {
      return new RetentionCandidate(staleRecord.file(), "", "", staleRecord.ageMillis(), 0);
    }
    Job job = Job.identifyJob(summary.identity().variables());
    String launchId = RankInfo.fromVariables(summary.identity().variables()).launchId();
    return new RetentionCandidate(
        staleRecord.file(),
        job.id().isEmpty() && job.rank().isEmpty()
            ? ""
            : job.id() + "/" + job.restartCount() + "/" + launchId,
        job.rank(),
        staleRecord.ageMillis(),
        (summary.heartbeatNanos() - summary.startNanos()) / 1_000_000);
  }

  static List<RetentionCandidate> selectExpiredRecords(List<RetentionCandidate> candidates) {
    List<RetentionCandidate> newestFirst = new ArrayList<>(candidates);
    newestFirst.sort(Comparator.comparingLong(RetentionCandidate::ageMillis));
    List<RetentionCandidate> expiredRecords = new ArrayList<>();
    Set<String> retainedJobs = new HashSet<>();
    Map<List<String>, RankAttempt> attemptsByRank = new HashMap<>();
    int retainedCount = 0;
    for (RetentionCandidate candidate : newestFirst) {
      if (retainedCount < MIN_RETAINED_COUNT
          || (candidate.ageMillis() < RECENT_JOB_MILLIS && retainedCount < MAX_RETAINED_COUNT)) {
        retainedJobs.add(candidate.jobKey());
      }
      RankAttempt attempt =
          attemptsByRank.merge(
              List.of(candidate.jobKey(), candidate.rank()),
              new RankAttempt(1, candidate.ageMillis() + candidate.lifetimeMillis()),
              (newerAttempt, currentAttempt) ->
                  candidate.ageMillis() > newerAttempt.startAgeMillis()
                      ? new RankAttempt(newerAttempt.ordinal() + 1, currentAttempt.startAgeMillis())
                      : newerAttempt);
      boolean isRetainedWithJob =
          !candidate.jobKey().isEmpty()
              && retainedJobs.contains(candidate.jobKey())
              && attempt.ordinal() <= MAX_ATTEMPTS_PER_RANK;
      if (candidate.ageMillis() <= MAX_AGE_MILLIS
          && (retainedCount < MIN_RETAINED_COUNT || isRetainedWithJob)) {
        retainedCount++;
      } else {
        expiredRecords.add(candidate);
      }
    }
    return expiredRecords;
  }
}
