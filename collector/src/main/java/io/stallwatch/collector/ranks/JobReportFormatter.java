package io.stallwatch.collector.ranks;

import io.stallwatch.collector.ranks.JobReport.RankGroup;
import io.stallwatch.collector.ranks.JobReport.RootCauseSummary;
import io.stallwatch.text.Text;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.stream.Collectors;

/**
 * Formats job reports for a terminal or a job's log: the root cause first, and then the evidence.
 */
public final class JobReportFormatter {
  private static final int MAX_GROUP_COUNT = 12;
  private static final int MAX_FRAME_COUNT = 12;
  private static final int MAX_NON_RANK_COUNT = 4;
  private static final int MAX_FUNCTION_NAME_LENGTH = 100;
  private static final int MAX_LINE_LENGTH = 1000;

  private final List<String> lines = new ArrayList<>();

  private final boolean showsOwner;

  private JobReportFormatter(boolean showsOwner) {
    this.showsOwner = showsOwner;
  }

  public static String formatReports(List<JobReport> jobReports) {
    boolean hasSeveralOwners = jobReports.stream().map(JobReport::owner).distinct().count() > 1;
    return jobReports.stream()
        .map(new JobReportFormatter(hasSeveralOwners)::formatReport)
        .collect(Collectors.joining("\n"));
  }

  private String formatReport(JobReport jobReport) {
    lines.clear();
    appendRootCause(jobReport);
    appendGroups(jobReport);
    return lines.stream()
        .map(line -> Text.escapeControlCharacters(Text.truncateText(line, MAX_LINE_LENGTH)) + "\n")
        .collect(Collectors.joining());
  }

  private void appendRootCause(JobReport jobReport) {
    RootCauseSummary rootCause = jobReport.rootCause();
    String certainty = rootCause.certainty();
    lines.add("root cause (" + certainty + "): " + rootCause.text());
    if (rootCause.process() != null) {
      lines.add("  process: " + rootCause.process().formatDescription());
    }
    List<String> stack = rootCause.stack();
    // The frames around the application's source line are the most relevant.
    int firstFrameIndex =
        Math.max(0, stack.indexOf(String.valueOf(rootCause.sourceLine())) - MAX_FRAME_COUNT / 2);
    stack.stream()
        .skip(firstFrameIndex)
        .limit(MAX_FRAME_COUNT)
        .forEach(frame -> lines.add("      at " + truncateFrame(frame)));
    if (!rootCause.advice().isEmpty()) {
      lines.add("  to do: " + rootCause.advice());
    }
  }

  private void appendGroups(JobReport jobReport) {
    lines.add(
        (jobReport.jobId().isEmpty() ? "job without an id" : "job " + jobReport.jobId())
            + (showsOwner ? " of user " + jobReport.owner() : "")
            + (jobReport.attempt().isEmpty() ? "" : ", " + jobReport.attempt())
            + ": "
            + Text.formatCount(jobReport.rankCount(), "rank", "ranks"));
    List<RankGroup> groups = jobReport.groups();
    // With too many groups, print the largest (typical behavior) and the smallest (outliers).
    int omittedGroupCount = Math.max(0, groups.size() - MAX_GROUP_COUNT);
    for (int i = 0; i < groups.size(); i++) {
      RankGroup group = groups.get(i);
      if (i < MAX_GROUP_COUNT / 2 || i >= MAX_GROUP_COUNT / 2 + omittedGroupCount) {
        lines.add(
            "  " + createRankSet(group.ranks(), group.unnumberedProcesses()) + ": " + group.text());
      } else if (i == MAX_GROUP_COUNT / 2) {
        lines.add(
            "  ("
                + Text.formatCount(omittedGroupCount, "more group", "more groups")
                + "; --json lists all)");
      }
    }
    if (!jobReport.missingRanks().isEmpty()) {
      lines.add(
          "  "
              + createRankSet(jobReport.missingRanks(), List.of())
              + ": no record or report; may have been killed, exited, or never used a GPU");
    }
    if (!jobReport.nonRankProcesses().isEmpty()) {
      int omittedProcessCount = jobReport.nonRankProcesses().size() - MAX_NON_RANK_COUNT;
      lines.add(
          "  other processes: "
              + jobReport.nonRankProcesses().stream()
                  .limit(MAX_NON_RANK_COUNT)
                  .map(JobReport.ProcessInfo::formatDescription)
                  .collect(Collectors.joining("; "))
              + (omittedProcessCount > 0 ? "; and " + omittedProcessCount + " more" : ""));
    }
  }

  /**
   * Truncates the function name in {@code frame}, but not the source location that follows it. A
   * C++ template name can have thousands of characters.
   */
  private static String truncateFrame(String frame) {
    int locationIndex = frame.lastIndexOf(" (");
    return locationIndex < 0
        ? frame
        : Text.truncateText(frame.substring(0, locationIndex), MAX_FUNCTION_NAME_LENGTH)
            + frame.substring(locationIndex);
  }

  private static RankSet createRankSet(List<Integer> ranks, List<String> unnumberedProcesses) {
    BitSet rankNumbers = new BitSet();
    ranks.forEach(rankNumbers::set);
    return new RankSet(rankNumbers, unnumberedProcesses);
  }
}
