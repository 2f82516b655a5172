package io.stallwatch.format;

import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.analysis.stream.PendingOperations;
import io.stallwatch.report.Report;
import io.stallwatch.text.Text;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** Formats the launches of a report that are not known to have completed. */
public final class PendingLaunchFormatter {
  /** The number of launches between two markers. Even a brief report lists this many candidates. */
  private static final int MAX_UNABRIDGED_COUNT = 16;

  /** Longer kernel names consist mostly of template arguments. */
  private static final int MAX_FULL_NAME_LENGTH = 80;

  private PendingLaunchFormatter() {}

  /**
   * Returns the lines for the candidates, then for the queued launches. A long list is abridged to
   * {@code maxCount} entries, and names are truncated to fit {@code maxWidth}.
   */
  static List<String> formatLaunches(Report report, int maxCount, int maxWidth) {
    boolean isBrief = maxCount < Integer.MAX_VALUE;
    boolean hasFatalError = report.error() != null;
    List<PendingLaunch> candidates =
        report.pendingLaunches().stream().filter(PendingLaunch::isCandidate).toList();
    if (candidates.size() > maxCount) {
      candidates = candidates.stream().filter(PendingLaunch::isAwaited).toList();
    }
    List<String> lines = new ArrayList<>();
    if (report.hasMorePendingLaunches() && !candidates.isEmpty()) {
      lines.add("  (older launches may also be pending)");
    }
    int countAtEachEnd =
        candidates.size() <= MAX_UNABRIDGED_COUNT ? MAX_UNABRIDGED_COUNT : maxCount / 2;
    for (int i = 0; i < candidates.size(); i++) {
      PendingLaunch launch = candidates.get(i);
      if (i < countAtEachEnd || i >= candidates.size() - countAtEachEnd) {
        lines.add(
            "  "
                + formatLabel(launch)
                + ": "
                + formatLaunchLine(launch, formatKernelName(launch, isBrief, maxWidth)));
      } else if (i == countAtEachEnd) {
        lines.add("  ... " + (candidates.size() - 2 * countAtEachEnd) + " more in the full report");
      }
    }
    List<PendingLaunch> queuedLaunches =
        report.pendingLaunches().stream().filter(s -> !s.isCandidate()).toList();
    long queuedCount = queuedLaunches.stream().mapToLong(PendingLaunch::launchCount).sum();
    if (queuedCount > 0) {
      lines.add(
          "  "
              + (hasFatalError ? "less likely, launched later: " : "queued, not started: ")
              + Text.formatCount(queuedCount, "launch", "launches"));
    }
    if (!isBrief) {
      lines.addAll(formatLaunchCounts(queuedLaunches));
    }
    return lines;
  }

  private static String formatLabel(PendingLaunch launch) {
    if (!launch.isAwaited()) {
      return "also pending";
    }
    return launch.isRunning() && launch.pendingSeconds() != null
        ? "running for " + Text.formatSeconds(launch.pendingSeconds())
        : "suspect";
  }

  private static String formatKernelName(PendingLaunch launch, boolean isBrief, int maxWidth) {
    boolean isAbridged = isBrief && launch.kernelName().length() > MAX_FULL_NAME_LENGTH;
    return Text.truncateText(
        isAbridged ? launch.formatShortName() : launch.kernelName(), Math.min(maxWidth, 5000) / 2);
  }

  /** Returns one line for each pair of kernel and stream, in order of first launch. */
  private static List<String> formatLaunchCounts(List<PendingLaunch> launches) {
    Map<List<String>, Long> counts = new LinkedHashMap<>();
    for (PendingLaunch launch : launches) {
      counts.merge(
          List.of(
              formatKernelName(launch, true, Integer.MAX_VALUE),
              PendingOperations.formatStreamName(launch.streamNumber())),
          launch.launchCount(),
          Long::sum);
    }
    List<String> lines = new ArrayList<>();
    counts.forEach(
        (key, count) -> lines.add("    " + key.get(0) + " x " + count + " on " + key.get(1)));
    return lines;
  }

  private static String formatLaunchLine(PendingLaunch launch, String kernelName) {
    return kernelName
        + (launch.grid().isEmpty()
            ? ""
            : "<<<"
                + formatDimensions(launch.grid())
                + ","
                + formatDimensions(launch.block())
                + ">>>")
        + (launch.launchCount() > 1 ? " x " + launch.launchCount() : "")
        + (launch.callName().equals("cuGraphLaunch") && !launch.symbol().isEmpty()
            ? " in a graph"
            : "")
        + " on "
        + PendingOperations.formatStreamName(launch.streamNumber())
        + (launch.callSite() == null
            ? ""
            : launch.isCallSiteExact()
                ? ", launched at " + launch.callSite()
                : ", an earlier launch was at " + launch.callSite());
  }

  private static String formatDimensions(List<Long> sizes) {
    return sizes.stream().map(String::valueOf).collect(Collectors.joining(",", "(", ")"));
  }
}
