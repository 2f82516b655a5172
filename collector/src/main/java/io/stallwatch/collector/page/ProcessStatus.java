package io.stallwatch.collector.page;

import io.stallwatch.analysis.cause.Cause;
import io.stallwatch.analysis.stream.KernelNames;
import io.stallwatch.collector.node.DiagnosisSummary;
import io.stallwatch.collector.node.LongRunningKernel;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.job.Job;
import io.stallwatch.record.JsonName;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.ProcessSummary.Gpu;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The publicly visible status of a process. It contains no stack trace, file path or environment
 * variable. Its components are the members of {@code status --json}.
 */
public record ProcessStatus(
    @JsonName("user") String user,
    @JsonName("pid") int pid,
    @JsonName("process") String processId,
    @JsonName("program") String program,
    @JsonName("job") Job job,
    @JsonName("state") String state,
    @JsonName("exit_code") @Nullable Integer exitCode,
    @JsonName("trouble") @Nullable DiagnosisStatus diagnosis,
    @JsonName("gpus") List<String> gpuUuids,
    @JsonName("oldest_call") @Nullable String oldestCall,
    @JsonName("oldest_call_seconds") double oldestCallAgeSeconds,
    @JsonName("last_progress") String lastProgressTime,
    @JsonName("running_kernel") @Nullable String runningKernel,
    @JsonName("last_kernel") String lastKernel,
    @JsonName("calls") long callCount,
    @JsonName("incidents") List<IncidentStatus> incidents) {

  /**
   * The diagnosis of an unhealthy process. If {@code areKernelsRunning} is false, {@code
   * kernelNames} are only candidates.
   */
  public record DiagnosisStatus(
      @JsonName("since") String startTime,
      @JsonName("cause") Cause cause,
      @JsonName("kernels") List<String> kernelNames,
      @JsonName("running") boolean areKernelsRunning) {}

  /** A recent incident of the process. */
  public record IncidentStatus(
      @JsonName("time") String time,
      @JsonName("kind") String kind,
      @JsonName("summary") String summary,
      @JsonName("recovered") boolean isRecovered) {}

  public static ProcessStatus fromProcess(MonitoredProcess monitoredProcess) {
    ProcessSummary processSummary = monitoredProcess.summary();
    DiagnosisSummary diagnosisSummary = monitoredProcess.diagnosis();
    return new ProcessStatus(
        monitoredProcess.getUserName(),
        monitoredProcess.getPid(),
        monitoredProcess.getUniqueId(),
        processSummary.identity().program(),
        monitoredProcess.job(),
        monitoredProcess.state(),
        monitoredProcess.isAlive() ? null : processSummary.exitCode(),
        diagnosisSummary == null
            ? null
            : new DiagnosisStatus(
                formatTimestamp(monitoredProcess.getUnhealthyStartTime()),
                diagnosisSummary.cause(),
                diagnosisSummary.kernelNames(),
                diagnosisSummary.areKernelsRunning()),
        processSummary.gpus().stream().map(Gpu::uuid).toList(),
        monitoredProcess.isAlive() && processSummary.oldestCall() != null
            ? processSummary.oldestCall().callName()
            : null,
        monitoredProcess.getOldestCallAgeSeconds(),
        formatTimestamp(monitoredProcess.getLastProgressTime()),
        monitoredProcess.longRunningKernel() == null
            ? null
            : monitoredProcess.longRunningKernel().name(),
        processSummary.lastKernel().isEmpty()
            ? ""
            : KernelNames.formatShortName(processSummary.lastKernel()),
        processSummary.counters().callCounts().values().stream().mapToLong(Long::longValue).sum(),
        processSummary.incidents().stream()
            .map(
                incident ->
                    new IncidentStatus(
                        formatTimestamp(processSummary.toInstant(incident.timeNanos())),
                        incident.kind().getExternalName(),
                        incident.message(),
                        incident.isClosed()))
            .toList());
  }

  private static String formatTimestamp(Instant time) {
    return time.truncatedTo(ChronoUnit.SECONDS).toString();
  }

  /**
   * Formats the current activity, such as "running relax for 4 min". Calls shorter than 1 s are
   * omitted.
   */
  static String formatActivity(MonitoredProcess monitoredProcess, Instant now) {
    ProcessSummary processSummary = monitoredProcess.summary();
    if (!monitoredProcess.isAlive()) {
      return "terminated "
          + StatusFormatter.formatDuration(monitoredProcess.getLastHeartbeatTime(), now)
          + " ago";
    }
    if (monitoredProcess.state().equals("suspended")) {
      return "suspended for "
          + StatusFormatter.formatDuration(monitoredProcess.getLastHeartbeatTime(), now);
    }
    LongRunningKernel kernel = monitoredProcess.longRunningKernel();
    if (kernel != null) {
      return "running "
          + kernel.name()
          + " for "
          + StatusFormatter.formatDuration(
              (processSummary.heartbeatNanos() - kernel.startNanos()) / 1e9);
    }
    ProcessSummary.OldestCall oldestCall = processSummary.oldestCall();
    if (oldestCall != null && monitoredProcess.getOldestCallAgeSeconds() >= 1) {
      return "in "
          + oldestCall.callName()
          + " for "
          + StatusFormatter.formatDuration(monitoredProcess.getOldestCallAgeSeconds());
    }
    return monitoredProcess.isUnhealthy() || processSummary.lastKernel().isEmpty()
        ? ""
        : "last launched " + KernelNames.formatShortName(processSummary.lastKernel());
  }

  /** Formats the time since the GPU last completed work for the process. */
  static String formatLastProgress(MonitoredProcess monitoredProcess, Instant now) {
    if (!monitoredProcess.isAlive()) {
      return "";
    }
    return monitoredProcess.getLastProgressTime().plusSeconds(2).isAfter(now)
        ? "now"
        : StatusFormatter.formatDuration(monitoredProcess.getLastProgressTime(), now) + " ago";
  }

  /** Returns the first hexadecimal group of the UUID of {@code gpu}. */
  static String getUuidPrefix(Gpu gpu) {
    return gpu.uuid().split("-", 3)[1];
  }
}
