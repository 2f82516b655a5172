package io.stallwatch.format;

import io.stallwatch.evidence.MissingEvidence;
import io.stallwatch.job.Job;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.ProcessSummary.Gpu;
import io.stallwatch.report.Report;
import io.stallwatch.report.Report.Failure;
import io.stallwatch.report.Report.GpuWait;
import io.stallwatch.report.Report.ThreadState;
import io.stallwatch.report.ThreadRole;
import io.stallwatch.text.Text;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** Formats a report as text: in full, or as a brief summary for stderr. */
public final class ReportFormatter {
  private static final int BRIEF_MAX_WIDTH = 330;
  private static final int BRIEF_MAX_LAUNCHES = 4;

  /** With the watchdog's line and the two closing lines, a brief report has about 20 lines. */
  private static final int BRIEF_MAX_LINES = 14;

  private static final int MIN_STACK_LINES = 6;

  private final Report report;
  private final int maxWidth;
  private final StringBuilder output = new StringBuilder();
  private int lineCount;

  private ReportFormatter(Report report, int maxWidth) {
    this.report = report;
    this.maxWidth = maxWidth;
  }

  /**
   * Returns the lines that follow the watchdog's first line. {@code fileStatus} gives the full
   * report's path, or why it was not written.
   */
  public static String formatBrief(
      Report report, List<MissingEvidence> missingEvidence, String fileStatus) {
    ReportFormatter formatter = new ReportFormatter(report, BRIEF_MAX_WIDTH);
    formatter.appendDiagnosis(BRIEF_MAX_LAUNCHES);
    int remainingLineCount = BRIEF_MAX_LINES - formatter.lineCount;
    StackFormatter.formatStacks(
            report, missingEvidence, Math.max(MIN_STACK_LINES, remainingLineCount))
        .forEach(formatter::appendLine);
    formatter.appendLine("  to do: " + report.cause().advice());
    return formatter.output
        + Text.escapeControlCharacters("  next: " + report.nextAction() + "; " + fileStatus)
        + "\n";
  }

  public static String formatFull(Report report) {
    ReportFormatter formatter = new ReportFormatter(report, Integer.MAX_VALUE);
    formatter.appendLine("stallwatch: " + report.kind() + ": " + report.summary());
    formatter.appendDiagnosis(Integer.MAX_VALUE);
    formatter.appendLine("  to do: " + report.cause().advice());
    formatter.appendLine("  next: " + report.nextAction());
    formatter.appendProcess();
    formatter.appendCudaState();
    formatter.appendSection(
        "Incidents",
        report.incidents().stream()
            .map(
                i ->
                    i.time()
                        + "  "
                        + i.kind()
                        + ": "
                        + i.summary()
                        + (i.isRecovered() ? " (recovered)" : ""))
            .toList());
    formatter.appendSection("Missing evidence", report.missingEvidence());
    formatter.appendLine("");
    formatter.appendLine("Threads");
    formatter.appendThreads();
    return formatter.output.toString();
  }

  private void appendLine(String line) {
    lineCount++;
    output.append(Text.escapeControlCharacters(Text.truncateText(line, maxWidth))).append('\n');
  }

  private void appendSection(String title, List<String> sectionLines) {
    if (!sectionLines.isEmpty()) {
      appendLine("");
      appendLine(title);
      sectionLines.forEach(line -> appendLine("  " + line));
    }
  }

  private void appendDiagnosis(int maxItemCount) {
    appendLine("  likely cause: " + report.cause().text());
    report.deadlockCycle().stream()
        .limit(maxItemCount + 2L)
        .forEach(edge -> appendLine("    " + edge));
    PendingLaunchFormatter.formatLaunches(report, maxItemCount, maxWidth).forEach(this::appendLine);
    if (report.inspection() != null) {
      report.inspection().formatLines().stream()
          .limit(maxItemCount)
          .forEach(line -> appendLine("  " + line));
    }
    List<ThreadState> queuedThreads =
        report.threads().stream().filter(thread -> thread.hasRole(ThreadRole.QUEUED)).toList();
    if (!queuedThreads.isEmpty()) {
      appendLine(
          "  queued behind it: "
              + Text.formatCount(queuedThreads.size(), "thread", "threads")
              + ": "
              + queuedThreads.stream()
                  .limit(maxItemCount)
                  .map(ReportFormatter::formatThreadAndCall)
                  .collect(Collectors.joining(", ")));
    }
    if (report.hasKind(Kind.FATAL) || report.hasKind(Kind.ABORT)) {
      report.cuda().gpus().stream()
          .limit(2)
          .forEach(
              gpu ->
                  appendLine(
                      "  "
                          + formatGpu(gpu)
                          + "; driver for CUDA "
                          + report.cuda().driverVersion()));
    }
  }

  private static String formatThreadAndCall(ThreadState thread) {
    return "\""
        + thread.name()
        + "\""
        + (thread.gpuWait() == null ? "" : " in " + thread.gpuWait().callName());
  }

  private void appendProcess() {
    Report.ProcessState process = report.process();
    Job job = report.job();
    appendSection(
        "Process",
        List.of(
            process.program()
                + ", pid "
                + process.pid()
                + " on "
                + process.hostname()
                + ", "
                + process.state()
                + (process.isJvmUnresponsive() ? ", JVM unresponsive" : ""),
            "first GPU call at " + process.startTime() + "; report created at " + report.time()));
    if (!process.jvmDescription().isEmpty()) {
      appendLine("  " + process.jvmDescription());
    }
    if (!job.id().isEmpty() || !job.rank().isEmpty()) {
      appendLine(
          "  "
              + (job.scheduler() + " job " + job.id()).strip()
              + formatOptionalField(" ", job.name())
              + formatOptionalField(", step ", job.step())
              + formatOptionalField(", rank ", job.rank())
              + formatOptionalField(", restarts ", job.restartCount()));
    }
    process.variables().forEach((name, value) -> appendLine("  " + name + "=" + value));
  }

  private static String formatOptionalField(String label, String value) {
    return value.isEmpty() ? "" : label + value;
  }

  private void appendCudaState() {
    Report.CudaState cuda = report.cuda();
    appendSection(
        "CUDA",
        List.of(
            cuda.driverVersion().isEmpty()
                ? "driver version unknown"
                : "driver for CUDA " + cuda.driverVersion()));
    for (Gpu gpu : cuda.gpus()) {
      appendLine(
          "  "
              + formatGpu(gpu)
              + ", "
              + gpu.uuid()
              + (gpu.canAccessPageableMemory() == null
                  ? ""
                  : (gpu.canAccessPageableMemory() ? ", can" : ", cannot")
                      + " access pageable host memory"));
    }
    cuda.libraries().forEach(library -> appendLine("  " + library));
    if (cuda.versionMismatch() != null) {
      appendLine("  mismatch: " + cuda.versionMismatch());
    }
    if (cuda.lastFailure() != null) {
      appendLine("  last failed call: " + formatFailure(cuda.lastFailure()));
    }
    appendLine(
        "  refused launches: "
            + cuda.rejectedLaunchCount()
            + "; repeats of the fatal error: "
            + cuda.repeatedErrorCount()
            + "; unmonitored calls: "
            + cuda.unmonitoredCallCount());
    appendSection("Driver log", cuda.driverLog());
    appendSection(
        "Calls",
        cuda.callCounts().entrySet().stream()
            .map(call -> call.getKey() + " " + call.getValue())
            .toList());
  }

  private static String formatGpu(Gpu gpu) {
    return "GPU "
        + gpu.index()
        + ": "
        + gpu.name()
        + ", compute capability "
        + gpu.computeCapability();
  }

  private static String formatFailure(Failure failure) {
    return failure.callName()
        + " returned "
        + failure.code()
        + (failure.name().isEmpty() ? "" : " (" + failure.name() + ")")
        + (failure.argumentName().isEmpty() ? "" : " for \"" + failure.argumentName() + "\"");
  }

  /**
   * Appends all threads. A stack that equals an earlier thread's stack is replaced by a reference
   * to that thread.
   */
  private void appendThreads() {
    Map<List<String>, ThreadState> firstThreadByStack = new HashMap<>();
    for (ThreadState thread : report.threads()) {
      appendThread(thread);
      ThreadState threadWithSameStack =
          thread.stack().size() < 2 ? null : firstThreadByStack.putIfAbsent(thread.stack(), thread);
      if (threadWithSameStack == null) {
        thread.stack().forEach(frame -> appendLine("      at " + frame));
      } else {
        appendLine("      the same stack as " + threadWithSameStack.formatTitle());
      }
    }
  }

  private void appendThread(ThreadState thread) {
    appendLine(
        "  "
            + thread.formatTitle()
            + (thread.isVirtual() ? " virtual" : "")
            + (thread.tid() == null ? "" : " tid " + thread.tid())
            + (thread.javaState() == null ? "" : " " + thread.javaState())
            + (thread.hasRole(ThreadRole.OTHER) ? "" : " [" + thread.role() + "]"));
    GpuWait wait = thread.gpuWait();
    if (wait != null) {
      appendLine(
          "    "
              + (wait.isPolling() ? "polling " : "in ")
              + wait.callName()
              + formatOptionalField(" inside ", wait.jcudaCallName())
              + " for "
              + Text.formatSeconds(wait.waitSeconds())
              + (wait.callerLibrary() == null ? "" : ", called from " + wait.callerLibrary()));
    }
    if (thread.osState() != null) {
      appendLine("    " + StackFormatter.formatOsState(thread.osState()));
    } else if (wait != null && wait.osState() != null && wait.cpuUsage() != null) {
      appendLine(
          "    "
              + StackFormatter.formatOsState(
                  new Report.OsThreadState(wait.osState(), "", wait.cpuUsage())));
    }
    if (thread.blockedOn() != null) {
      appendLine("    waits for " + thread.blockedOn());
    } else if (thread.activity() != null && wait == null) {
      appendLine("    " + thread.activity());
    }
    thread.heldLocks().forEach(lock -> appendLine("    holds " + lock));
    if (thread.lastFailure() != null) {
      appendLine("    last failed call: " + formatFailure(thread.lastFailure()));
    }
    thread
        .recentCalls()
        .forEach(
            call ->
                appendLine(
                    "    "
                        + call.time()
                        + "  "
                        + call.callName()
                        + formatOptionalField(" ", call.kernelName())
                        + " = "
                        + call.resultCode()));
  }
}
