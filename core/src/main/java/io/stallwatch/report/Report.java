package io.stallwatch.report;

import io.stallwatch.analysis.cause.Cause;
import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.analysis.stream.RankProgress;
import io.stallwatch.analysis.thread.JobThread;
import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.GpuInspection;
import io.stallwatch.job.Job;
import io.stallwatch.record.JsonName;
import io.stallwatch.record.Layout;
import io.stallwatch.record.ProcessSummary.Gpu;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A full report. docs/report.schema.json describes its JSON form. Users store reports, so no JSON
 * member is renamed or removed within a version.
 */
public record Report(
    @JsonName("version") int version,
    @JsonName("kind") String kind,
    @JsonName("summary") String summary,
    @JsonName("time") String time,
    @JsonName("call") String callName,
    @JsonName("thread") @Nullable String threadName,
    @JsonName("age_seconds") @Nullable Double ageSeconds,
    @JsonName("limit_seconds") @Nullable Double timeoutSeconds,
    @JsonName("error") @Nullable Failure error,
    @JsonName("cause") Cause cause,
    @JsonName("next") String nextAction,
    @JsonName("suspects") List<PendingLaunch> pendingLaunches,
    @JsonName("more_suspects") boolean hasMorePendingLaunches,
    @JsonName("inspection") @Nullable GpuInspection inspection,
    @JsonName("deadlock") List<String> deadlockCycle,
    @JsonName("process") ProcessState process,
    @JsonName("job") Job job,
    @JsonName("cuda") CudaState cuda,
    @JsonName("standing") @Nullable RankProgress progress,
    @JsonName("incidents") List<Incident> incidents,
    @JsonName("threads") List<ThreadState> threads,
    @JsonName("missing") List<String> missingEvidence) {

  public static final int VERSION = 1;

  public boolean hasKind(Layout.Kind expectedKind) {
    return kind.equals(expectedKind.getExternalName());
  }

  /** A failed call. {@code severity} is "harmless", "refused", "program" or "hardware". */
  public record Failure(
      @JsonName("call") String callName,
      @JsonName("code") int code,
      @JsonName("name") String name,
      @JsonName("severity") String severity,
      @JsonName("subject") String argumentName) {}

  public record ProcessState(
      @JsonName("host") String hostname,
      @JsonName("pid") int pid,
      @JsonName("program") String program,
      @JsonName("jvm") String jvmDescription,
      @JsonName("state") String state,
      @JsonName("frozen") boolean isJvmUnresponsive,
      @JsonName("exit_code") @Nullable Integer exitCode,
      @JsonName("started") String startTime,
      @JsonName("variables") Map<String, String> variables) {}

  public record CudaState(
      @JsonName("driver_version") String driverVersion,
      @JsonName("gpus") List<Gpu> gpus,
      @JsonName("libraries") List<String> libraries,
      @JsonName("mismatch") @Nullable String versionMismatch,
      @JsonName("driver_log") List<String> driverLog,
      @JsonName("last_failure") @Nullable Failure lastFailure,
      @JsonName("calls") Map<String, Long> callCounts,
      @JsonName("refused_launches") long rejectedLaunchCount,
      @JsonName("echoes") long repeatedErrorCount,
      @JsonName("unwatched_calls") long unmonitoredCallCount) {}

  public record Incident(
      @JsonName("number") int number,
      @JsonName("kind") String kind,
      @JsonName("summary") String summary,
      @JsonName("time") String time,
      @JsonName("recovered") boolean isRecovered) {}

  /**
   * A thread of the process or of a child process. A report lists the relevant threads first.
   *
   * @param role the external name of a {@link ThreadRole}
   * @param activity the thread's activity or wait; null unless the thread is relevant to the
   *     incident
   * @param applicationFrame the innermost frame in application code
   * @param pid the process id of a child process; otherwise null, as is {@code program}
   */
  public record ThreadState(
      @JsonName("name") String name,
      @JsonName("role") String role,
      @JsonName("tid") @Nullable Integer tid,
      @JsonName("java_id") @Nullable Long javaId,
      @JsonName("virtual") boolean isVirtual,
      @JsonName("java_state") @Nullable String javaState,
      @JsonName("waiting") @Nullable GpuWait gpuWait,
      @JsonName("blocked_on") @Nullable String blockedOn,
      @JsonName("holds") List<String> heldLocks,
      @JsonName("recent_calls") List<RecentCall> recentCalls,
      @JsonName("last_failure") @Nullable Failure lastFailure,
      @JsonName("doing") @Nullable String activity,
      @JsonName("line") @Nullable String applicationFrame,
      @JsonName("pid") @Nullable Integer pid,
      @JsonName("program") @Nullable String program,
      @JsonName("os") @Nullable OsThreadState osState,
      @JsonName("stack") List<String> stack) {

    public boolean hasRole(ThreadRole expectedRole) {
      return role.equals(expectedRole.getExternalName());
    }

    /** Returns {@code stack} as typed frames, innermost first. */
    public List<Frame> parseStack() {
      return stack.stream().map(Frame::parseFrame).toList();
    }

    /** Returns {@code applicationFrame} as a typed frame. */
    public @Nullable Frame parseApplicationFrame() {
      return applicationFrame == null ? null : Frame.parseFrame(applicationFrame);
    }

    public String formatTitle() {
      return JobThread.formatTitle(name, pid);
    }
  }

  /** The state of a thread in Linux. {@code cpuUsage} is a fraction of one core. */
  public record OsThreadState(
      @JsonName("state") String state,
      @JsonName("system_call") String systemCall,
      @JsonName("cpu") double cpuUsage) {}

  /**
   * A GPU call in progress. {@code callerLibrary} made the call; {@code cpuUsage} is a fraction of
   * one core.
   */
  public record GpuWait(
      @JsonName("call") String callName,
      @JsonName("jcuda_call") String jcudaCallName,
      @JsonName("seconds") double waitSeconds,
      @JsonName("polling") boolean isPolling,
      @JsonName("library") @Nullable String callerLibrary,
      @JsonName("os_state") @Nullable String osState,
      @JsonName("cpu") @Nullable Double cpuUsage) {}

  public record RecentCall(
      @JsonName("call") String callName,
      @JsonName("kernel") String kernelName,
      @JsonName("result") int resultCode,
      @JsonName("time") String time) {}
}
