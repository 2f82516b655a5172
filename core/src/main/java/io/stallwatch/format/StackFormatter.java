package io.stallwatch.format;

import io.stallwatch.analysis.cause.CauseId;
import io.stallwatch.analysis.frames.FrameRules;
import io.stallwatch.analysis.frames.FrameTrait;
import io.stallwatch.analysis.frames.JdkRules;
import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.Frame.Language;
import io.stallwatch.evidence.MissingEvidence;
import io.stallwatch.evidence.MissingEvidence.Part;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.report.Report;
import io.stallwatch.report.Report.ThreadState;
import io.stallwatch.report.ThreadRole;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Formats the distinct stacks of the relevant threads for stderr, centered on the application
 * frame.
 */
final class StackFormatter {
  private static final int MAX_STACK_COUNT = 4;
  private static final int MAX_FRAME_COUNT = 8;

  private StackFormatter() {}

  /** Returns at most {@code maxLineCount} lines. */
  static List<String> formatStacks(
      Report report, List<MissingEvidence> missingEvidence, int maxLineCount) {
    if (report.hasKind(Kind.FATAL)) {
      return List.of(); // the failed call returned before any stack was captured
    }
    Map<Object, List<ThreadState>> groups = new LinkedHashMap<>();
    boolean lacksStack = false;
    for (ThreadState thread : report.threads()) {
      if (thread.activity() != null && (!thread.stack().isEmpty() || thread.osState() != null)) {
        lacksStack |= thread.stack().isEmpty();
        Object groupKey = thread.stack().isEmpty() ? thread.activity() : thread.stack();
        groups.computeIfAbsent(groupKey, key -> new ArrayList<>()).add(thread);
      }
    }
    List<String> reasons = new ArrayList<>();
    for (MissingEvidence item : missingEvidence) {
      boolean isLanguageStackMissing =
          item.part() == Part.PYTHON_STACKS
              || (item.part() == Part.JAVA_STACKS && !hasJavaFrames(report));
      if (item.part() != Part.OTHER
          && reasons.size() < 2
          && (groups.isEmpty() || lacksStack || isLanguageStackMissing)) {
        reasons.add("  no " + item.text());
      }
    }
    List<String> lines = new ArrayList<>();
    int availableLineCount = maxLineCount - reasons.size();
    int remainingStackCount =
        Math.min(groups.size(), Math.min(MAX_STACK_COUNT, availableLineCount / 2));
    // For a stall, the first line of the report already names the calling thread.
    boolean includeHeadings =
        groups.size() > 1 || !report.hasKind(Kind.STALL) || report.callName().isEmpty();
    for (List<ThreadState> group : groups.values()) {
      if (remainingStackCount > 0) {
        int stackLineCount =
            (availableLineCount - lines.size() + remainingStackCount - 1) / remainingStackCount--;
        if (includeHeadings) {
          lines.add("  " + formatHeading(report, group) + ":");
        }
        addFrames(
            report,
            group.get(0),
            Math.min(MAX_FRAME_COUNT, includeHeadings ? stackLineCount - 1 : stackLineCount),
            lines);
      }
    }
    lines.addAll(reasons);
    return lines;
  }

  private static boolean hasJavaFrames(Report report) {
    return report.threads().stream()
        .map(ThreadState::parseApplicationFrame)
        .anyMatch(frame -> frame != null && frame.language() == Language.JAVA);
  }

  private static String formatHeading(Report report, List<ThreadState> group) {
    ThreadState firstThread = group.get(0);
    if (report.hasKind(Kind.ABORT) && firstThread.hasRole(ThreadRole.INCIDENT)) {
      return firstThread.formatTitle();
    }
    return firstThread.formatTitle()
        + (report.hasKind(Kind.DEADLOCK) ? "" : " " + firstThread.activity())
        + (group.size() == 1 ? "" : " (and " + (group.size() - 1) + " more with this stack)");
  }

  private static void addFrames(
      Report report, ThreadState thread, int maxFrameCount, List<String> lines) {
    boolean hasCrashed = report.cause().hasId(CauseId.CRASH) && thread.hasRole(ThreadRole.INCIDENT);
    List<Frame> stack = selectRelevantFrames(thread.parseStack(), hasCrashed);
    if (stack.isEmpty() && thread.osState() != null) {
      lines.add("      " + formatOsState(thread.osState()));
      return;
    }
    int applicationFrameIndex =
        thread.applicationFrame() == null
            ? -1
            : stack.stream().map(Frame::formatFrame).toList().indexOf(thread.applicationFrame());
    int firstIndex =
        applicationFrameIndex >= 0
            ? Math.max(0, applicationFrameIndex - Math.min(maxFrameCount / 2, 3))
            : 0;
    while (applicationFrameIndex < 0
        && firstIndex < stack.size() - maxFrameCount
        && JdkRules.CLASS_LIBRARY.matchesFrame(stack.get(firstIndex))) {
      firstIndex++;
    }
    int remainingFrameCount = maxFrameCount;
    if (firstIndex > 0 && remainingFrameCount > 2 && hasCrashed) {
      lines.add("      at " + stack.get(0).formatFrame());
      firstIndex++;
      remainingFrameCount--;
    }
    for (int i = firstIndex;
        i < stack.size() && remainingFrameCount > 0;
        i++, remainingFrameCount--) {
      if (i > Math.max(applicationFrameIndex, firstIndex)
          && FrameRules.hasTrait(stack.get(i), FrameTrait.THREAD_START)) {
        break;
      }
      lines.add("      at " + stack.get(i).formatFrame());
    }
  }

  /**
   * Omits unnamed frames, and all but the outermost of consecutive JDK frames. Returns {@code
   * stack} if fewer than two frames remain.
   */
  private static List<Frame> selectRelevantFrames(List<Frame> stack, boolean includeTopFrame) {
    List<Frame> relevantFrames = new ArrayList<>();
    for (int i = 0; i < stack.size(); i++) {
      boolean isOmittable =
          stack.get(i).function().isEmpty()
              || (JdkRules.CLASS_LIBRARY.matchesFrame(stack.get(i))
                  && i + 1 < stack.size()
                  && JdkRules.CLASS_LIBRARY.matchesFrame(stack.get(i + 1))
                  && !FrameRules.hasTrait(stack.get(i), FrameTrait.THREAD_START));
      if (!isOmittable || (i == 0 && includeTopFrame)) {
        relevantFrames.add(stack.get(i));
      }
    }
    return relevantFrames.size() < 2 ? stack : relevantFrames;
  }

  static String formatOsState(Report.OsThreadState osState) {
    return osState.state()
        + (osState.systemCall().isEmpty() ? "" : " (" + osState.systemCall() + ")")
        + ", using "
        + Math.round(osState.cpuUsage() * 100)
        + "% of a core";
  }
}
