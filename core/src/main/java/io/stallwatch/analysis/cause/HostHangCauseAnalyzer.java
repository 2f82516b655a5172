package io.stallwatch.analysis.cause;

import io.stallwatch.analysis.frames.WaitKind;
import io.stallwatch.analysis.thread.HostHangClassifier;
import io.stallwatch.analysis.thread.HostHangClassifier.Classification;
import io.stallwatch.analysis.thread.JobThread;
import io.stallwatch.analysis.thread.ThreadStateClassifier;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.Failure;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Finds the cause of a host hang: the blocked threads, their waits, and the recommended action. */
record HostHangCauseAnalyzer(Snapshot snapshot, ThreadStateClassifier classifier) {
  private static final int MAX_CLAUSE_COUNT = 3;
  private static final String NO_WORK_TEXT = "the host is not submitting work to the GPU";

  /** Returns the cause. {@code relevantThreads} is ordered most relevant first. */
  Cause findCause(List<JobThread> relevantThreads) {
    Classification classification = new HostHangClassifier(snapshot, classifier).classifyProcess();
    if (classification != Classification.HUNG || relevantThreads.isEmpty()) {
      return new Cause(
          CauseId.HOST_HANG,
          NO_WORK_TEXT
              + switch (classification) {
                case COMPUTING -> "; it is busy, and may be computing";
                case WAITING_FOR_WORK -> "; its threads wait for work";
                default -> "";
              },
          classification == Classification.UNKNOWN
              ? "check the report for the stacks of the threads that used the GPU"
              : "if this pause is expected, raise idle-timeout, or leave it at auto");
    }
    JobThread firstThread = relevantThreads.get(0);
    WaitKind wait = classifier.getWait(firstThread);
    Cause peerCause = wait == WaitKind.PEERS ? CollectiveMatcher.findCause(firstThread) : null;
    if (peerCause != null) {
      return peerCause;
    }
    Failure retriedCall = classifier.findRetriedCall(firstThread);
    if (wait == WaitKind.RETRY && retriedCall != null) {
      return createRetryCause(firstThread, retriedCall);
    }
    String waitsText = describeWaits(relevantThreads);
    if (isInCycle(firstThread)) {
      return new Cause(
          CauseId.WAIT_CYCLE,
          "these threads wait for each other until a timeout or an interrupt: " + waitsText,
          "do not wait for a thread, or for a second lock, while holding a lock that it needs");
    }
    // For a result, an input or a signal, the producer's state is more informative than the wait.
    for (JobThread thread : relevantThreads) {
      if (!wait.isSpecific() && thread.isInChildProcess()) {
        return new Cause(
            CauseId.CHILD_WAIT,
            waitsText,
            "see the child's stack: the job is probably waiting for it");
      }
      if (!wait.isInTask() && classifier.getWait(thread).isInTask()) {
        return createWaitCause(classifier.getWait(thread), waitsText);
      }
    }
    return createWaitCause(wait, waitsText);
  }

  private static Cause createWaitCause(WaitKind wait, String waitsText) {
    return switch (wait) {
      case UNINTERRUPTIBLE_SLEEP ->
          new Cause(
              CauseId.UNINTERRUPTIBLE_SLEEP,
              waitsText,
              "check the file systems that it uses, and look in dmesg");
      case SPIN ->
          new Cause(
              CauseId.SPIN,
              waitsText + ", using a CPU core without making progress",
              "find the code that should set this loop's exit condition: a thread or a rank may have skipped a barrier or a release");
      case LOCK ->
          new Cause(
              CauseId.BLOCKED_LOCK,
              waitsText,
              "check why the lock's holder does not release it; acquire locks in a consistent order");
      case PERMIT ->
          new Cause(
              CauseId.STARVED,
              waitsText,
              "release the permit on every path, and do not hold one while waiting for work that needs one");
      case RESULT ->
          new Cause(
              CauseId.STARVED,
              waitsText,
              "check that the awaited task can run: a pool whose threads all wait for its queued tasks never runs them");
      case QUEUE_FULL, BARRIER ->
          new Cause(
              CauseId.STARVED,
              waitsText,
              "check the state of the threads that it depends on, such as a queue's producers or consumers");
      case OPENMP ->
          new Cause(
              CauseId.STARVED,
              waitsText,
              "check that every thread of the team reaches each barrier, and holds no lock there");
      case READ, WRITE ->
          new Cause(
              CauseId.UNRESPONSIVE_PEER,
              waitsText,
              "check that the peer is running, and set a timeout on the call");
      case INPUT, QUEUE_EMPTY ->
          new Cause(
              CauseId.NO_INPUT,
              waitsText,
              "check the producer of the input; it may have terminated");
      case CHILD ->
          new Cause(CauseId.CHILD_WAIT, waitsText, "check the state of the child process");
      default ->
          new Cause(
              CauseId.HOST_HANG,
              NO_WORK_TEXT + ": " + waitsText,
              "check which event should complete this wait; if such pauses are expected, set idle-timeout above their duration");
    };
  }

  private Cause createRetryCause(JobThread thread, Failure call) {
    int errorCode = call.result().code();
    long failureCount = snapshot.summary().counters().errorCounts().getOrDefault(errorCode, 0L);
    return new Cause(
        CauseId.RETRY_LOOP,
        thread.getTitle()
            + " "
            + classifier.describeWait(thread)
            + (failureCount == 0 ? "" : "; " + failureCount + " calls have failed with that error"),
        errorCode == 2
            ? "free memory between retries or request less, and limit the number of retries"
            : "fix the cause of the error, and limit the number of retries");
  }

  private boolean isInCycle(JobThread firstThread) {
    Set<Long> visited = new HashSet<>();
    for (JobThread thread = firstThread;
        thread != null;
        thread = classifier.findAwaitedThread(thread)) {
      if (!visited.add(thread.nodeId())) {
        return true;
      }
    }
    return false;
  }

  /** Returns up to MAX_CLAUSE_COUNT clauses; threads with an equal wait share one clause. */
  private String describeWaits(List<JobThread> relevantThreads) {
    Map<String, List<JobThread>> groups = new LinkedHashMap<>();
    boolean isPrimaryWaitSpecific = classifier.getWait(relevantThreads.get(0)).isSpecific();
    for (JobThread thread : relevantThreads) {
      if (isPrimaryWaitSpecific
          && !classifier.getWait(thread).isInTask()
          && classifier.findAwaitedThread(thread) == null) {
        continue;
      }
      String text = classifier.describeWait(thread);
      String key =
          classifier.getWait(thread) == WaitKind.RESULT ? WaitKind.RESULT.getDescription() : text;
      groups.computeIfAbsent(key, unused -> new ArrayList<>()).add(thread);
    }
    List<String> clauses = new ArrayList<>();
    for (List<JobThread> group : groups.values()) {
      if (clauses.size() < MAX_CLAUSE_COUNT) {
        JobThread firstThread = group.get(0);
        clauses.add(
            firstThread.getTitle()
                + " "
                + classifier.describeWait(firstThread)
                + switch (group.size()) {
                  case 1 -> "";
                  case 2 -> ", as does " + group.get(1).getTitle();
                  default -> ", as do " + (group.size() - 1) + " more";
                });
      }
    }
    return String.join("; ", clauses);
  }
}
