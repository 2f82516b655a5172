package io.stallwatch.record;

import io.stallwatch.record.Layout.Action;
import io.stallwatch.record.Layout.Reason;
import io.stallwatch.text.Text;

/**
 * The next action of the watchdog's policy if the state does not change. The watchdog decides; Java
 * only formats the decision.
 *
 * @param delayNanos the time from the watchdog's last poll until the action
 * @param isPostponed true if host progress has postponed the action, which repeats while that
 *     progress continues
 */
public record PolicyDecision(
    Action action, Reason reason, int exitCode, long delayNanos, boolean isPostponed) {
  private static final long DECISECOND_NANOS = 100_000_000;

  /** Returns the text that follows "next:" in a report. */
  public String formatDescription() {
    String exitCodeClause = " with exit code " + exitCode;
    if (action == Action.NONE) {
      return switch (reason) {
        case KILL_AFTER -> "the job keeps running (kill-after=off)";
        case KILL_IDLE_AFTER -> "the job keeps running (kill-idle-after=off)";
        case ON_FATAL -> "CUDA is unusable, and the job keeps running (on-fatal=report)";
        case GRACE_OFF -> "CUDA is unusable, and the job keeps running (grace=off)";
        case INTERACTIVE ->
            "CUDA is unusable until this process is restarted; it is interactive, so it keeps running";
        case ABORT -> "the signal is delivered normally";
        case SLOW_EXIT -> "the exit is allowed to finish (kill-after=off)";
        case NOT_RECORDED ->
            "no termination has been decided; release 0.1.0 recorded no further detail";
        default -> "the job keeps running";
      };
    }
    if (reason == Reason.ABORT) {
      return "the signal is delivered: unless the job handles it, the process terminates"
          + exitCodeClause;
    }
    if (action == Action.FORCE) {
      return "the process will be forced to exit "
          + formatDelay()
          + exitCodeClause
          + (isPostponed ? ", or later if it is still making progress" : "");
    }
    if (reason == Reason.ON_FATAL) {
      return "CUDA is unusable; unless the job exits first, it will be terminated "
          + formatDelay()
          + exitCodeClause
          + ", or later if it is writing data or computing";
    }
    return "the job will be terminated "
        + formatDelay()
        + exitCodeClause
        + (isPostponed ? ", or later if it is still writing" : "")
        + (delayNanos < DECISECOND_NANOS ? "" : ", unless it recovers");
  }

  private String formatDelay() {
    return delayNanos < DECISECOND_NANOS ? "now" : "in " + Text.formatSeconds(delayNanos / 1e9);
  }
}
