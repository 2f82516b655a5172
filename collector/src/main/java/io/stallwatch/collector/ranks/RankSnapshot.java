package io.stallwatch.collector.ranks;

import io.stallwatch.analysis.stream.RankProgress;
import io.stallwatch.collector.ranks.RankActivity.ActivityKind;
import io.stallwatch.evidence.Frame;
import io.stallwatch.job.Job;
import io.stallwatch.job.RankInfo;
import io.stallwatch.record.Layout;
import io.stallwatch.report.Report;
import io.stallwatch.report.Report.RecentCall;
import io.stallwatch.report.Report.ThreadState;
import io.stallwatch.report.ThreadRole;
import java.time.Instant;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The state of one process of a job, as read from its flight record and JSON reports.
 *
 * @param stack the stack of the most relevant thread, innermost frame first
 * @param recentKernelNames the most recently launched kernels, which indicate the role of the
 *     process in the job
 */
record RankSnapshot(
    RankIdentity identity,
    RankActivity activity,
    RankTimeline timeline,
    List<String> stack,
    Set<String> recentKernelNames) {
  /** Two GPU progress timestamps that differ by less than this duration are treated as equal. */
  private static final long PROGRESS_TOLERANCE_MILLIS = 300;

  private static final Set<String> EXITED_STATES = Set.of("vanished", "ended");

  /**
   * The identity of a process.
   *
   * @param hasOnlyQueriedDriver true if the process has used the driver only for queries, as a
   *     launcher does
   */
  record RankIdentity(
      Job job,
      RankInfo rankInfo,
      String hostname,
      int pid,
      String program,
      long startMillis,
      boolean hasOnlyQueriedDriver) {}

  /**
   * The timing and exit status of a process. Timestamps are epoch milliseconds on the clock of the
   * process's node, which is not synchronized with other nodes.
   *
   * @param progressAgeMillis the time without GPU progress at the last heartbeat
   * @param isTimedOut true if the process made no progress for longer than its timeout
   * @param incidentMillis the detection time of the open stall, host hang or deadlock; 0 if there
   *     is none
   * @param launchedCollectiveCount the number of collectives launched, including pending
   *     collectives
   * @param callCount the number of GPU calls
   */
  record RankTimeline(
      long lastHeartbeatMillis,
      long progressAgeMillis,
      boolean isTimedOut,
      long incidentMillis,
      boolean hasExited,
      @Nullable Integer exitCode,
      long launchedCollectiveCount,
      long callCount) {
    long getLastProgressMillis() {
      return lastHeartbeatMillis - progressAgeMillis;
    }
  }

  /**
   * Creates a snapshot from {@code report}. {@code isPrecautionarySnapshot} is true if the process
   * wrote the report after a timeout without raising an incident.
   */
  static RankSnapshot fromReport(Report report, boolean isPrecautionarySnapshot) {
    Report.ProcessState process = report.process();
    Map<String, String> variables = process.variables();
    RankInfo rankInfo = RankInfo.fromVariables(variables);
    RankIdentity identity =
        new RankIdentity(
            Job.identifyJob(variables),
            rankInfo,
            process.hostname(),
            process.pid(),
            process.program(),
            parseEpochMillis(process.startTime()),
            report.job().rank().isEmpty() && !rankInfo.rank().isEmpty());
    ThreadState relevantThread = findMostRelevantThread(report);
    List<String> stack = relevantThread == null ? List.of() : relevantThread.stack();
    String sourceLine =
        relevantThread == null || relevantThread.applicationFrame() == null
            ? ""
            : relevantThread.applicationFrame();
    Set<String> recentKernelNames = new HashSet<>();
    for (ThreadState thread : report.threads()) {
      for (RecentCall call : thread.recentCalls()) {
        recentKernelNames.add(call.kernelName());
      }
    }
    recentKernelNames.remove("");
    List<Frame> frames = relevantThread == null ? List.of() : relevantThread.parseStack();
    return new RankSnapshot(
        identity,
        RankActivity.fromReport(report, frames, sourceLine),
        createTimeline(report, isPrecautionarySnapshot),
        stack,
        recentKernelNames);
  }

  private static RankTimeline createTimeline(Report report, boolean isPrecautionarySnapshot) {
    RankProgress progress = report.progress();
    Double ageSeconds = report.ageSeconds();
    double progressAgeSeconds =
        progress != null ? progress.secondsWithoutProgress() : ageSeconds == null ? 0 : ageSeconds;
    boolean hasOpenIncident =
        (report.hasKind(Layout.Kind.STALL)
                || report.hasKind(Layout.Kind.HOST_HANG)
                || report.hasKind(Layout.Kind.DEADLOCK))
            && report.incidents().stream()
                .noneMatch(
                    incident -> incident.isRecovered() && incident.time().equals(report.time()));
    long callCount = 0;
    for (Long count : report.cuda().callCounts().values()) {
      callCount += count == null ? 0 : count;
    }
    return new RankTimeline(
        parseEpochMillis(progress == null ? report.time() : progress.heartbeatTime()),
        (long) (progressAgeSeconds * 1000),
        isPrecautionarySnapshot || hasOpenIncident,
        hasOpenIncident ? parseEpochMillis(report.time()) : 0,
        EXITED_STATES.contains(report.process().state()),
        report.process().exitCode(),
        progress == null ? 0 : progress.launchedCollectiveCount(),
        callCount);
  }

  private static long parseEpochMillis(String timestamp) {
    return Instant.parse(timestamp).toEpochMilli();
  }

  /**
   * Returns the first thread with an application frame, else the first with a stack; {@code report}
   * lists threads by relevance. Threads of child processes are excluded.
   */
  private static @Nullable ThreadState findMostRelevantThread(Report report) {
    if (report.hasKind(Layout.Kind.FATAL)) {
      return null; // no captured stack belongs to the failed call
    }
    List<ThreadState> rankThreads =
        report.threads().stream()
            .filter(thread -> !thread.stack().isEmpty() && !thread.hasRole(ThreadRole.CHILD))
            .toList();
    return rankThreads.stream()
        .filter(thread -> thread.applicationFrame() != null)
        .findFirst()
        .orElse(rankThreads.isEmpty() ? null : rankThreads.get(0));
  }

  /**
   * Merges the {@code snapshots} of one process. The latest snapshot provides the exit status. The
   * activity comes from a snapshot taken during the final stall if possible, because only those
   * snapshots have stacks.
   */
  static RankSnapshot mergeSnapshots(List<RankSnapshot> snapshots) {
    List<RankSnapshot> sortedSnapshots =
        snapshots.stream()
            .sorted(Comparator.comparingLong(snapshot -> snapshot.timeline.lastHeartbeatMillis()))
            .toList();
    RankSnapshot lastSnapshot = sortedSnapshots.get(sortedSnapshots.size() - 1);
    RankSnapshot bestSnapshot = lastSnapshot;
    boolean isTimedOut = false;
    for (RankSnapshot snapshot : sortedSnapshots) {
      if (snapshot.hasSameProgressAs(lastSnapshot)) {
        isTimedOut |= snapshot.timeline.isTimedOut();
        bestSnapshot =
            snapshot.computeEvidenceScore() >= bestSnapshot.computeEvidenceScore()
                ? snapshot
                : bestSnapshot;
      }
    }
    RankTimeline finalTimeline = lastSnapshot.timeline;
    for (RankSnapshot snapshot : sortedSnapshots) {
      finalTimeline = snapshot.timeline.hasExited() ? snapshot.timeline : finalTimeline;
    }
    return new RankSnapshot(
        lastSnapshot.identity,
        bestSnapshot.activity,
        new RankTimeline(
            lastSnapshot.timeline.lastHeartbeatMillis(),
            lastSnapshot.timeline.progressAgeMillis(),
            isTimedOut,
            lastSnapshot.timeline.incidentMillis(),
            finalTimeline.hasExited(),
            finalTimeline.exitCode(),
            finalTimeline.launchedCollectiveCount(),
            finalTimeline.callCount()),
        bestSnapshot.stack,
        bestSnapshot.recentKernelNames);
  }

  /**
   * Returns true if the process made no progress between this snapshot and {@code lastSnapshot}.
   */
  private boolean hasSameProgressAs(RankSnapshot lastSnapshot) {
    // A library that aborts a collective first makes its kernel return, which does not count as
    // progress.
    boolean wasCollectiveAborted =
        activity.kind() == ActivityKind.COLLECTIVE
            && timeline.launchedCollectiveCount() == lastSnapshot.timeline.launchedCollectiveCount()
            && (lastSnapshot.activity.kind() == ActivityKind.ABORTED
                || lastSnapshot.hasFailureExitCode());
    // Work that completes while the process is being terminated does not close the incident.
    boolean isSameIncident =
        timeline.incidentMillis() != 0
            && timeline.incidentMillis() == lastSnapshot.timeline.incidentMillis();
    return wasCollectiveAborted
        || isSameIncident
        || activity.kind() == ActivityKind.FAULTED
        || Math.abs(
                timeline.getLastProgressMillis() - lastSnapshot.timeline.getLastProgressMillis())
            < PROGRESS_TOLERANCE_MILLIS;
  }

  private int computeEvidenceScore() {
    int activityScore =
        switch (activity.kind()) {
          case FAULTED, EXITED_NORMALLY -> 4;
          case COLLECTIVE, APPLICATION_KERNEL, PEER_CALL -> 3;
          case ABORTED -> 2;
          case HOST, QUEUED -> timeline.isTimedOut() && !stack.isEmpty() ? 3 : 0;
        };
    return 3 * activityScore + (stack.isEmpty() ? 0 : activity.sourceLine().isEmpty() ? 1 : 2);
  }

  /**
   * Returns a copy with an {@code exitCode} that the launcher observed and the process could not
   * record.
   */
  RankSnapshot withExitCode(int exitCode) {
    return new RankSnapshot(
        identity,
        activity,
        new RankTimeline(
            timeline.lastHeartbeatMillis(),
            timeline.progressAgeMillis(),
            timeline.isTimedOut(),
            timeline.incidentMillis(),
            true,
            exitCode,
            timeline.launchedCollectiveCount(),
            timeline.callCount()),
        stack,
        recentKernelNames);
  }

  /** Returns true if the process has a nonzero exit code. */
  boolean hasFailureExitCode() {
    return timeline.exitCode() != null && timeline.exitCode() != 0;
  }
}
