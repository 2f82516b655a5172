package io.stallwatch.collector.commands;

import io.stallwatch.collector.health.NvmlHealthCheck;
import io.stallwatch.collector.health.NvmlHealthCheck.HealthResult;
import io.stallwatch.collector.health.SlurmNode;
import io.stallwatch.collector.node.DiagnosisSummary;
import io.stallwatch.collector.node.LocalProcess;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.MonitoringStatus;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.concurrent.DeadlineExecutor;
import io.stallwatch.config.OptionException;
import io.stallwatch.record.Layout.Reason;
import io.stallwatch.record.PolicyDecision;
import io.stallwatch.text.Text;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

@Command(
    description =
        "Print a one-line health status. Exit codes: 0 (OK), 1 (a job is unhealthy), 2 (the node is faulty), 3 (unknown).",
    exitCodeOnInvalidInput = CheckCommand.UNKNOWN,
    exitCodeOnExecutionException = CheckCommand.UNKNOWN)
final class CheckCommand implements Callable<Integer> {
  private static final int OK = 0;
  private static final int WARNING = 1;
  private static final int CRITICAL = 2;
  static final int UNKNOWN = 3;

  /** The skip reasons that can hide a live job from the scan. */
  private static final Set<String> INCONCLUSIVE_SKIP_REASONS =
      Set.of("too_slow", "too_many", "unreadable", "newer_version", "no_permission");

  private static final List<String> STATUS_NAMES = List.of("OK", "WARNING", "CRITICAL", "UNKNOWN");

  @Option(
      names = "--pid",
      paramLabel = "PID",
      description = "Check only this process, as a liveness probe.")
  private @Nullable Integer pid;

  @Option(
      names = "--hardware",
      description = "Check only the GPUs, and read no user-writable file.")
  private boolean checksHardwareOnly;

  @Option(
      names = "--gpus",
      paramLabel = "COUNT",
      description = "Expected number of GPUs. Default: the number that the driver has detected.")
  private int expectedGpuCount;

  @Option(names = "--drain", description = "Drain the node in Slurm if it is faulty.")
  private boolean drainsNode;

  @Option(
      names = "--node",
      paramLabel = "NAME",
      description =
          "Slurm's name for this node. Default: SLURMD_NODENAME, else the short host name.")
  private @Nullable String nodeName = System.getenv("SLURMD_NODENAME");

  @Option(
      names = "--deadline",
      paramLabel = "DURATION",
      converter = OptionConverters.DurationConverter.class,
      description = "Timeout for the NVML queries. Default: 10s.")
  private Duration nvmlTimeout = Duration.ofSeconds(10);

  @Mixin private final DirectoryOptions directoryOptions = new DirectoryOptions();

  @Override
  public Integer call() throws OptionException, IOException {
    if (pid != null && (checksHardwareOnly || expectedGpuCount > 0)) {
      throw new OptionException(
          "--pid checks one process and cannot be combined with --hardware or --gpus, which check the node");
    }
    return pid == null ? checkNode() : checkProcess(pid);
  }

  /**
   * Checks the process {@code pid} as a liveness probe. A failed probe terminates the job, so the
   * probe must not fail for files of other users in the directory, for a host hang (which may be a
   * pause), or while the policy defers termination because the job is saving or computing.
   */
  private int checkProcess(int pid) throws OptionException, IOException {
    LocalProcess localProcess = LocalProcess.findByPid(pid).orElse(null);
    if (localProcess == null) {
      return printStatus(UNKNOWN, "no such process: " + pid);
    }
    ScanResult scan = directoryOptions.createScanner(Duration.ZERO).scanRecords();
    MonitoredProcess process = scan.findRecord(localProcess).orElse(null);
    if (process == null) {
      MonitoringStatus status =
          MonitoringStatus.classifyProcess(localProcess, scan.baseDirectory());
      return printStatus(
          status.kind() == MonitoringStatus.Kind.UNKNOWN ? UNKNOWN : OK,
          appendWarnings("process " + pid + " " + status.description(), scan.formatSkipWarnings()));
    }
    if (!process.isBlocked()) {
      return printStatus(OK, "process " + pid + " is " + process.state());
    }
    PolicyDecision policyDecision = process.summary().decision();
    if (!policyDecision.isPostponed() && policyDecision.reason() != Reason.INTERACTIVE) {
      return printStatus(WARNING, describeProcess(process));
    }
    return printStatus(
        OK,
        "process "
            + pid
            + " "
            + describeState(process)
            + (policyDecision.isPostponed()
                ? "; termination is deferred while it writes a checkpoint or computes"
                : "; it is interactive, so it is not terminated"));
  }

  private static String describeState(MonitoredProcess process) {
    if (!process.state().equals("failed")) {
      return "is " + process.state();
    }
    return process.summary().findFatalIncident() != null
        ? "had a fatal GPU error"
        : "has aborted or crashed";
  }

  private int checkNode() throws OptionException, IOException {
    var nvmlTask =
        new DeadlineExecutor(nvmlTimeout.toMillis()).submitTask(NvmlHealthCheck::checkHealth);
    ScanResult scan =
        checksHardwareOnly ? null : directoryOptions.createScanner(Duration.ZERO).scanRecords();
    List<String> inconclusiveChecks = new ArrayList<>();
    HealthResult health =
        nvmlTask.getOrDefault(
            HealthResult.NO_GPUS,
            failureReason ->
                inconclusiveChecks.add(
                    "NVML: " + failureReason.replace("java.io.IOException: ", "")));
    List<String> faults = new ArrayList<>(health.faults());
    if (faults.isEmpty() && inconclusiveChecks.isEmpty() && health.gpuCount() < expectedGpuCount) {
      faults.add(
          "NVML detects "
              + health.gpuCount()
              + " of "
              + Text.formatCount(expectedGpuCount, "GPU", "GPUs"));
    }
    if (!faults.isEmpty()) {
      String reason = String.join("; ", faults);
      String slurmNodeName =
          Objects.requireNonNullElse(nodeName, CommandSupport.readHostName().split("\\.", 2)[0]);
      return printStatus(
          CRITICAL,
          reason
              + (drainsNode
                  ? "; " + new SlurmNode(slurmNodeName).drainNode("stallwatch: " + reason)
                  : ""));
    }
    String healthySummary = Text.formatCount(health.gpuCount(), "healthy GPU", "healthy GPUs");
    List<String> warnings = new ArrayList<>(health.warnings());
    if (scan != null) {
      // Any user can write a record, so a record never makes the node's status CRITICAL.
      List<MonitoredProcess> unhealthyProcesses =
          scan.processes().stream().filter(MonitoredProcess::isUnhealthy).toList();
      if (!unhealthyProcesses.isEmpty()) {
        String countSuffix =
            unhealthyProcesses.size() > 1
                ? "; " + (unhealthyProcesses.size() - 1) + " more unhealthy"
                : "";
        return printStatus(
            WARNING,
            appendWarnings(
                describeProcess(unhealthyProcesses.get(0)) + countSuffix, inconclusiveChecks));
      }
      scan.skippedCounts()
          .forEach(
              (failureReason, count) ->
                  (INCONCLUSIVE_SKIP_REASONS.contains(failureReason)
                          ? inconclusiveChecks
                          : warnings)
                      .add(scan.formatSkipWarnings(failureReason, count)));
      healthySummary =
          Text.formatCount(scan.processes().size(), "monitored process", "monitored processes")
              + ", "
              + healthySummary;
    }
    return inconclusiveChecks.isEmpty()
        ? printStatus(OK, appendWarnings(healthySummary, warnings))
        : printStatus(UNKNOWN, String.join("; ", inconclusiveChecks));
  }

  private static String describeProcess(MonitoredProcess process) {
    String jobId = process.job().id();
    DiagnosisSummary diagnosis = process.diagnosis();
    return "process "
        + process.getPid()
        + " of "
        + process.getUserName()
        + (jobId.isEmpty() ? "" : " in job " + Text.truncateText(jobId, 40))
        + " is "
        + process.state()
        + (diagnosis == null ? "" : ": " + Text.truncateText(diagnosis.cause().text(), 200));
  }

  private static String appendWarnings(String message, List<String> warnings) {
    return warnings.isEmpty() ? message : message + "; " + String.join("; ", warnings);
  }

  /**
   * Prints the status line and returns {@code exitCode}. Each '|' is replaced, because Nagios
   * parses the text after it as performance data.
   */
  private static int printStatus(int exitCode, String message) {
    Main.STDOUT.println(
        STATUS_NAMES.get(exitCode)
            + ": "
            + Text.escapeControlCharacters(message).replace('|', '/'));
    return exitCode;
  }
}
