package io.stallwatch.collector.metrics;

import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.ScanResult;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * Limits the scrape size per user, so that one user's records cannot make the scrape fail for all
 * users.
 */
final class UserMetricsQuota {
  /** Sufficient for the series of 1,000 typical processes. */
  private static final long MAX_BYTES_PER_USER = 24_000_000;

  private UserMetricsQuota() {}

  /**
   * Removes the processes that exceed their user's quota. {@code scan} lists unhealthy processes
   * first, so they are the last to be removed.
   */
  static ScanResult applyQuota(ScanResult scan) {
    Map<String, Long> bytesByUser = new HashMap<>();
    List<MonitoredProcess> acceptedProcesses = new ArrayList<>();
    Map<String, Integer> skippedCounts = new TreeMap<>(scan.skippedCounts());
    for (MonitoredProcess process : scan.processes()) {
      if (bytesByUser.merge(
              process.getUserName(), ProcessMetrics.estimateScrapeBytes(process), Long::sum)
          <= MAX_BYTES_PER_USER) {
        acceptedProcesses.add(process);
      } else {
        skippedCounts.merge("too_many", 1, Integer::sum);
      }
    }
    return scan.withContents(acceptedProcesses, skippedCounts);
  }
}
