package io.stallwatch.collector.ranks;

import io.stallwatch.analysis.cause.CauseId;
import io.stallwatch.analysis.frames.FrameRules;
import io.stallwatch.analysis.frames.MpiRules;
import io.stallwatch.analysis.frames.NcclRules;
import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.analysis.stream.RankProgress;
import io.stallwatch.evidence.Frame;
import io.stallwatch.record.Layout;
import io.stallwatch.report.Report;
import io.stallwatch.text.Text;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The last known activity of a rank. Ranks that are blocked in the same way have equal activities.
 *
 * @param detail the name of the operation, kernel or error, depending on {@code kind}
 * @param completedCollectiveCount the number of collectives that the rank has completed
 * @param previousOperation the operation of the last completed collective; empty if unknown
 * @param sourceLine the location in the application's source; empty if unknown
 */
record RankActivity(
    ActivityKind kind,
    String detail,
    long completedCollectiveCount,
    String previousOperation,
    String sourceLine) {
  enum ActivityKind {
    /** The kernel of a collective is running, and therefore waits for the other ranks. */
    COLLECTIVE("collective"),
    /** A collective is pending, but it is unknown whether its kernel has started. */
    QUEUED("queued"),
    /** A thread is inside a call to MPI or a similar communication library. */
    PEER_CALL("peer-call"),
    APPLICATION_KERNEL("own-kernel"),
    HOST("host"),
    /** An application kernel has faulted, or the application's host code has crashed. */
    FAULTED("faulted"),
    /** The rank aborted, or a collective faulted. Both also happen when a rank loses a peer. */
    ABORTED("gave-up"),
    EXITED_NORMALLY("ended-well");

    private final String externalName;

    ActivityKind(String externalName) {
      this.externalName = externalName;
    }

    String getExternalName() {
      return externalName;
    }
  }

  private static final Set<ActivityKind> PEER_WAIT_KINDS =
      Set.of(ActivityKind.COLLECTIVE, ActivityKind.QUEUED, ActivityKind.PEER_CALL);
  private static final int MAX_KERNEL_NAME_LENGTH = 80;
  private static final int MAX_KERNEL_NAME_COUNT = 3;

  /**
   * Classifies the activity in {@code report}. {@code stack} is the stack of the most relevant
   * thread, and {@code sourceLine} is its application frame.
   */
  static RankActivity fromReport(Report report, List<Frame> stack, String sourceLine) {
    RankProgress progress = report.progress();
    long completedCollectiveCount = progress == null ? 0 : progress.completedCollectiveCount();
    long pendingCollectiveCount =
        progress == null ? 0 : progress.launchedCollectiveCount() - completedCollectiveCount;
    List<String> recentCollectives = progress == null ? List.of() : progress.recentCollectives();
    boolean isPreviousRecorded =
        pendingCollectiveCount >= 0 && pendingCollectiveCount < recentCollectives.size();
    String previousOperation =
        isPreviousRecorded
            ? recentCollectives.get(recentCollectives.size() - 1 - (int) pendingCollectiveCount)
            : "";
    ActivityClassification classification = classifyActivity(report, stack);
    return new RankActivity(
        classification.kind(),
        classification.detail(),
        completedCollectiveCount,
        previousOperation,
        sourceLine);
  }

  private record ActivityClassification(ActivityKind kind, String detail) {}

  private static ActivityClassification classifyActivity(Report report, List<Frame> stack) {
    Report.Failure error = report.error();
    if (error != null) {
      List<PendingLaunch> oldestLaunches = findOldestPendingLaunches(report);
      return new ActivityClassification(
          !oldestLaunches.isEmpty() && oldestLaunches.stream().allMatch(RankActivity::isCollective)
              ? ActivityKind.ABORTED
              : ActivityKind.FAULTED,
          "error "
              + error.code()
              + (error.name().isEmpty() ? "" : " (" + error.name() + ")")
              + (oldestLaunches.isEmpty()
                  ? ""
                  : ", after launching " + formatKernelNames(oldestLaunches)));
    }
    if (report.cause().hasId(CauseId.CRASH)) {
      return new ActivityClassification(ActivityKind.FAULTED, "a crash");
    }
    if (Integer.valueOf(0).equals(report.process().exitCode())) {
      return new ActivityClassification(ActivityKind.EXITED_NORMALLY, "");
    }
    ActivityClassification waitClassification = classifyWait(report, stack);
    if (report.hasKind(Layout.Kind.ABORT)
        && (waitClassification == null || waitClassification.kind() != ActivityKind.COLLECTIVE)) {
      return new ActivityClassification(ActivityKind.ABORTED, "an abort");
    }
    if (waitClassification != null) {
      return waitClassification;
    }
    return new ActivityClassification(
        ActivityKind.HOST,
        report.hasKind(Layout.Kind.DEADLOCK)
            ? "deadlocked"
            : report.hasKind(Layout.Kind.STALL) ? "stalled in " + report.callName() : "");
  }

  /**
   * Classifies the rank's wait for the GPU or for its peers. Returns null if it waits for neither.
   */
  private static @Nullable ActivityClassification classifyWait(Report report, List<Frame> stack) {
    boolean isWaitingForGpu =
        report.hasKind(Layout.Kind.STALL)
            || report.threads().stream().anyMatch(thread -> thread.gpuWait() != null);
    String peerCall = FrameRules.findPeerCall(stack);
    List<PendingLaunch> oldestLaunches = findOldestPendingLaunches(report);
    // Without a marker or a blocked call, work may be listed as pending only because its
    // completion was never queried.
    boolean isStalled =
        isWaitingForGpu || oldestLaunches.stream().anyMatch(RankActivity::hasMarkerEvidence);
    PendingLaunch collectiveLaunch =
        oldestLaunches.stream().filter(RankActivity::isCollective).findFirst().orElse(null);
    if (collectiveLaunch != null && (isStalled || peerCall == null)) {
      boolean hasOnlyCollectives =
          oldestLaunches.stream()
              .filter(
                  launch ->
                      launch.streamNumber() == collectiveLaunch.streamNumber()
                          || !hasMarkerEvidence(collectiveLaunch))
              .allMatch(RankActivity::isCollective);
      return new ActivityClassification(
          isStalled && hasOnlyCollectives ? ActivityKind.COLLECTIVE : ActivityKind.QUEUED,
          getOperationName(collectiveLaunch));
    }
    // A kernel that blocks no other work may be a persistent kernel.
    boolean blocksOtherWork =
        isWaitingForGpu || report.pendingLaunches().stream().anyMatch(RankActivity::isCollective);
    if (!oldestLaunches.isEmpty()
        && isStalled
        && blocksOtherWork
        && !report.hasKind(Layout.Kind.DEADLOCK)) {
      return new ActivityClassification(
          ActivityKind.APPLICATION_KERNEL, formatKernelNames(oldestLaunches));
    }
    return peerCall == null ? null : new ActivityClassification(ActivityKind.PEER_CALL, peerCall);
  }

  /**
   * Returns the launches that may be the oldest pending operation of a stream. If markers identify
   * any of them, returns only those.
   */
  private static List<PendingLaunch> findOldestPendingLaunches(Report report) {
    List<PendingLaunch> candidates =
        report.pendingLaunches().stream().filter(PendingLaunch::isCandidate).toList();
    List<PendingLaunch> markedLaunches =
        candidates.stream().filter(RankActivity::hasMarkerEvidence).toList();
    return markedLaunches.isEmpty() ? candidates : markedLaunches;
  }

  private static boolean hasMarkerEvidence(PendingLaunch launch) {
    return launch.isRunning() || launch.pendingSeconds() != null;
  }

  private static String formatKernelNames(List<PendingLaunch> oldestLaunches) {
    List<String> kernelNames =
        oldestLaunches.stream()
            .map(launch -> Text.truncateText(launch.formatShortName(), MAX_KERNEL_NAME_LENGTH))
            .distinct()
            .toList();
    return kernelNames.size() <= MAX_KERNEL_NAME_COUNT
        ? String.join(" or ", kernelNames)
        : kernelNames.get(0) + " or one of " + (kernelNames.size() - 1) + " others";
  }

  private static boolean isCollective(PendingLaunch launch) {
    return NcclRules.findOperation(launch.symbol()) != null;
  }

  private static String getOperationName(PendingLaunch launch) {
    return String.valueOf(NcclRules.findOperation(launch.symbol()));
  }

  boolean isWaitingForPeers() {
    return PEER_WAIT_KINDS.contains(kind);
  }

  /**
   * Returns true if the call may wait for individual peers, as a receive does. Healthy ranks can be
   * in different point-to-point calls.
   */
  boolean isPointToPoint() {
    return detail.equals(MpiRules.UNNAMED_CALL)
        || detail.matches(
            "(?i)SendRecv|.*[_.](\\w*(send|recv|probe)\\w*|(wait|test)\\w*)|ncclGroupEnd");
  }

  /** Formats the awaited operation, such as "AllReduce (collective 4)" or "MPI_Barrier". */
  String formatWait() {
    return kind == ActivityKind.PEER_CALL
        ? detail
        : detail + " (collective " + (completedCollectiveCount + 1) + ")";
  }

  String formatDescription() {
    String collectiveCountSuffix =
        completedCollectiveCount == 0
            ? ""
            : ", after " + Text.formatCount(completedCollectiveCount, "collective", "collectives");
    return switch (kind) {
          case COLLECTIVE -> "blocked in " + formatWait();
          case QUEUED -> "blocked in or before " + formatWait();
          case PEER_CALL -> "blocked in " + detail + collectiveCountSuffix;
          case APPLICATION_KERNEL -> "waiting for the kernel " + detail + collectiveCountSuffix;
          case HOST -> (detail.isEmpty() ? "on the host" : detail) + collectiveCountSuffix;
          case FAULTED, ABORTED -> "failed with " + detail + collectiveCountSuffix;
          case EXITED_NORMALLY -> "exited with code 0" + collectiveCountSuffix;
        }
        + (sourceLine.isEmpty() ? "" : ", at " + sourceLine);
  }
}
