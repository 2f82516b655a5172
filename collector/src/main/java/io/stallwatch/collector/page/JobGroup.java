package io.stallwatch.collector.page;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;

import io.stallwatch.collector.node.DiagnosisSummary;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.job.RankRangeFormatter;
import io.stallwatch.text.Text;
import java.util.BitSet;
import java.util.Collection;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;

/**
 * The processes of one job of one user, sorted by rank. A process without a job id forms a separate
 * group.
 */
record JobGroup(List<MonitoredProcess> processes) {
  private static final String RANK_PATTERN = "\\d{1,6}";

  /** Sorts the most urgent processes first: unhealthy before healthy, and live before dead. */
  private static final Comparator<MonitoredProcess> URGENCY_ORDER =
      Comparator.comparing((MonitoredProcess p) -> !p.isUnhealthy())
          .thenComparing(p -> !p.isAlive())
          .thenComparing(p -> !p.state().equals("unkillable"))
          .thenComparing(p -> !p.isBlocked())
          .thenComparing(JobGroup::getTimeSortKey)
          .thenComparing(MonitoredProcess::getUserName)
          .thenComparing(p -> p.job().id().length())
          .thenComparing(p -> p.job().id())
          .thenComparing(MonitoredProcess::getPid);

  /**
   * Returns a key that sorts live processes by the longest unhealthy time, and dead processes by
   * the most recent exit.
   */
  private static long getTimeSortKey(MonitoredProcess process) {
    if (!process.isAlive()) {
      return -process.getLastHeartbeatTime().toEpochMilli();
    }
    return process.isUnhealthy() ? process.getUnhealthyStartTime().toEpochMilli() : 0;
  }

  /** Groups the processes of {@code scan} by job, with unhealthy jobs first. */
  static List<JobGroup> fromScan(ScanResult scan) {
    Comparator<MonitoredProcess> rankOrder =
        Comparator.comparing((MonitoredProcess p) -> p.job().rank().length())
            .thenComparing(p -> p.job().rank())
            .thenComparing(MonitoredProcess::getPid);
    return groupProcesses(
            scan.processes().stream().sorted(URGENCY_ORDER).toList(), JobGroup::getJobKey)
        .stream()
        .map(processes -> new JobGroup(processes.stream().sorted(rankOrder).toList()))
        .toList();
  }

  private static Collection<List<MonitoredProcess>> groupProcesses(
      List<MonitoredProcess> allProcesses, Function<MonitoredProcess, ?> keyFunction) {
    return allProcesses.stream()
        .collect(groupingBy(keyFunction, LinkedHashMap::new, toList()))
        .values();
  }

  static String getJobKey(MonitoredProcess process) {
    String jobId = process.job().id();
    return process.getUserName()
        + (jobId.isEmpty() ? " process " + process.getUniqueId() : " job " + jobId);
  }

  MonitoredProcess getFirstProcess() {
    return processes.get(0);
  }

  boolean isUnhealthy() {
    return processes.stream().anyMatch(MonitoredProcess::isUnhealthy);
  }

  /** Returns a title such as "job 4711", or the program name if there is no job id. */
  String formatTitle() {
    String jobId = getFirstProcess().job().id();
    return Text.truncateText(
        jobId.isEmpty() ? getFirstProcess().summary().identity().program() : "job " + jobId, 80);
  }

  /**
   * Groups the unhealthy processes by state and diagnosis. Ranks that wait for a peer come last,
   * because they are not the culprit.
   */
  List<List<MonitoredProcess>> getIncidentGroups() {
    List<MonitoredProcess> unhealthyProcesses =
        processes.stream()
            .filter(process -> process.diagnosis() != null)
            .sorted(
                Comparator.comparing(StatusFormatter::isWaitingForPeer)
                    .thenComparing(URGENCY_ORDER))
            .toList();
    return List.copyOf(groupProcesses(unhealthyProcesses, JobGroup::getIncidentKey));
  }

  private static List<Object> getIncidentKey(MonitoredProcess process) {
    DiagnosisSummary diagnosis = Objects.requireNonNull(process.diagnosis());
    return List.of(
        StatusFormatter.formatState(process),
        diagnosis.cause().id(),
        diagnosis.kernelNames(),
        process.job().step(),
        process.job().restartCount());
  }

  /** Formats {@code processes} as, for example, "ranks 0-1,3" or "process 812". */
  static String formatRanksOrPids(List<MonitoredProcess> processes) {
    boolean isPlural = processes.size() > 1;
    if (processes.stream().allMatch(process -> process.job().rank().matches(RANK_PATTERN))) {
      BitSet ranks = new BitSet();
      processes.forEach(process -> ranks.set(Integer.parseInt(process.job().rank())));
      return RankRangeFormatter.formatRanks(ranks, 80);
    }
    String pidList =
        processes.stream().map(process -> "" + process.getPid()).collect(joining(", "));
    return (isPlural ? "processes " : "process ") + Text.truncateText(pidList, 80);
  }
}
