package io.stallwatch.collector.ranks;

import io.stallwatch.collector.ranks.RankActivity.ActivityKind;
import io.stallwatch.text.Text;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Collectors;

/** Formats the description of a root cause and the recommended action. */
record RootCauseFormatter(RankTable rankTable, RootCause rootCause, RankSet culpritSet) {
  private static final int MAX_WAIT_GROUP_COUNT = 3;

  String formatDescription() {
    return switch (rootCause.kind()) {
      case NEVER_ARRIVED ->
          (rankTable.rankCount() == 1
                  ? culpritSet + " is "
                  : culpritSet + " did not reach the synchronization point: " + formatCulpritName())
              + getFirstCulprit().activity().formatDescription()
              + formatBlockedRanks();
      case COLLECTIVE_MISMATCH ->
          rootCause.culprits().isEmpty()
              ? "the ranks are blocked in different operations: "
                  + formatWaitGroups(rootCause.blockedRanks())
              : culpritSet.formatWithVerb("is", "are")
                  + " in a mismatched collective: "
                  + getFirstCulprit().activity().formatDescription()
                  + formatBlockedRanks();
      case APPLICATION_KERNEL ->
          culpritSet.formatWithVerb(
                  "is stalled in an application kernel: ", "are stalled in application kernels: ")
              + getFirstCulprit().activity().formatDescription()
              + formatBlockedRanks();
      case FAULTED ->
          culpritSet
              + " "
              + getFirstCulprit().activity().formatDescription()
              + formatBlockedRanks();
      case DEAD -> formatDeadRanks() + formatBlockedRanks();
      case ALL_IDENTICAL -> "all ranks are in the same state: " + formatCommonActivity();
      case NONE -> "none; no rank with a record or report is unhealthy";
      case UNKNOWN ->
          "no culprit rank identified"
              + (culpritSet.getSize() == 0 ? "" : "; check " + culpritSet + " first")
              + formatBlockedRanks();
    };
  }

  private String formatCulpritName() {
    boolean hasExitedNormally = getFirstCulprit().activity().kind() == ActivityKind.EXITED_NORMALLY;
    return culpritSet.getSize() > 1
        ? "the first " + (hasExitedNormally ? "" : "was ")
        : hasExitedNormally ? "it " : "it was ";
  }

  private RankSnapshot getFirstCulprit() {
    return rootCause.culprits().get(0);
  }

  private String formatDeadRanks() {
    if (rootCause.culprits().isEmpty()) {
      return culpritSet + " has no record or report, and was probably killed or exited early";
    }
    long collectiveCount = getFirstCulprit().activity().completedCollectiveCount();
    return culpritSet
        + " terminated"
        + (getFirstCulprit().hasFailureExitCode()
            ? " with exit code " + getFirstCulprit().timeline().exitCode()
            : " abnormally with no exit code")
        + (collectiveCount == 0
            ? ""
            : ", after " + Text.formatCount(collectiveCount, "collective", "collectives"));
  }

  private String formatCommonActivity() {
    List<RankActivity> activities =
        rankTable.ranks().stream().map(RankSnapshot::activity).distinct().toList();
    RankActivity firstActivity = activities.get(0);
    return activities.size() == 1
        ? firstActivity.formatDescription()
        : firstActivity.isWaitingForPeers()
            ? "blocked in " + firstActivity.formatWait()
            : "each has failed";
  }

  private String formatBlockedRanks() {
    return rootCause.blockedRanks().isEmpty()
        ? ""
        : "; " + formatWaitGroups(rootCause.blockedRanks());
  }

  private String formatWaitGroups(List<RankSnapshot> waitingRanks) {
    List<List<RankSnapshot>> groups =
        RankTable.groupRanks(
                waitingRanks,
                rank -> rank.activity().isWaitingForPeers() ? rank.activity().formatWait() : "")
            .values()
            .stream()
            .sorted(Comparator.comparingInt(group -> -group.size()))
            .toList();
    return groups.stream()
            .limit(MAX_WAIT_GROUP_COUNT)
            .map(this::formatWaitGroup)
            .collect(Collectors.joining(", "))
        + (groups.size() > MAX_WAIT_GROUP_COUNT ? ", and other ranks are in other operations" : "");
  }

  private String formatWaitGroup(List<RankSnapshot> group) {
    RankActivity activity = group.get(0).activity();
    RankSet rankSet = rankTable.createRankSet(group);
    return activity.isWaitingForPeers()
        ? rankSet.formatWithVerb("is blocked in ", "are blocked in ") + activity.formatWait()
        : rankSet.formatWithVerb("is ", "are all ") + activity.formatDescription();
  }

  String formatAdvice() {
    return switch (rootCause.kind()) {
      case NEVER_ARRIVED ->
          "check what blocks that rank, and whether it skipped a collective that the other ranks called";
      case COLLECTIVE_MISMATCH ->
          "every rank of a communicator must call the same collectives in the same order; check for a branch that only some ranks take";
      case APPLICATION_KERNEL ->
          "check that kernel for an infinite loop, or a barrier that some threads skip";
      case FAULTED -> "see that rank's report";
      case DEAD -> "check that rank's output, and its node's dmesg for the out-of-memory killer";
      case ALL_IDENTICAL ->
          rootCause.blockedRanks().stream().anyMatch(rank -> rank.activity().isWaitingForPeers())
              ? "check that all ranks pass the same sizes and communicator, then check the network; set NCCL_DEBUG=INFO for details"
              : "all ranks have the same cause; see the report of any rank";
      case NONE -> "";
      case UNKNOWN ->
          rankTable.missingRanks().isEmpty()
              ? "compare the rank groups below"
              : "if the missing ranks' nodes still have their records, add them with \"stallwatch report --job ID --save\" on each node";
    };
  }
}
