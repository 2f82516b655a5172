package io.stallwatch.analysis.cause;

import io.stallwatch.analysis.frames.CpythonRules;
import io.stallwatch.analysis.thread.JobThread;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.Evidence.Blocker;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.HostThread;
import io.stallwatch.evidence.SystemCall;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.ProcessSummary.DurationHistogram;
import io.stallwatch.record.ProcessSummary.Result;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.GpuThread;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Formats evidence as a fixture, without machine-specific paths, process ids and times. */
public final class FixtureWriter {
  /** The directories that the rules depend on. All other directories are removed. */
  private static final Pattern SIGNIFICANT_DIRECTORY =
      Pattern.compile(
          "/(?:\\w+-packages|lib(?:64)?/python[^/]*|usr/include|include/c\\+\\+|lib/gcc)/");

  private final Snapshot snapshot;
  private final Map<Integer, Integer> renumberedIds = new HashMap<>(Map.of(0, 0));
  private final StringBuilder text = new StringBuilder();
  private String indent = "";

  private FixtureWriter(Snapshot snapshot) {
    this.snapshot = snapshot;
    renumberId(snapshot.summary().identity().pid());
  }

  /** Returns the fixture's text, whose "expect" lines contain the current analysis results. */
  public static String formatFixture(Snapshot snapshot, Evidence evidence) throws IOException {
    FixtureWriter writer = new FixtureWriter(snapshot);
    writer.writeHeader(evidence);
    for (JobThread thread : JobThread.mergeThreads(snapshot, evidence)) {
      if (evidence.javaThreads().isEmpty() || !isIdleJvmThread(thread)) {
        writer.writeThread(thread);
      }
    }
    HostEvidenceFixture fixture = HostEvidenceFixture.parseFixture(writer.text.toString());
    return HostEvidenceFixture.analyzeEvidence(fixture.snapshot(), fixture.evidence()).stream()
            .map(result -> "expect: " + result + "\n")
            .collect(Collectors.joining())
        + "\n"
        + writer.text;
  }

  private static boolean isIdleJvmThread(JobThread thread) {
    return thread.gpuThread() == null
        && !thread.isInChildProcess()
        && (thread.javaThread() == null || thread.javaThread().isServiceThread())
        && (thread.hostThread() == null || !thread.hostThread().usage().isBusy());
  }

  private int renumberId(int id) {
    renumberedIds.putIfAbsent(id, HostEvidenceFixture.JOB_PID + renumberedIds.size() - 1);
    return renumberedIds.get(id);
  }

  private void writeLine(String key, Object... fields) {
    String value = Arrays.stream(fields).map(String::valueOf).collect(Collectors.joining(" | "));
    text.append(indent).append((key + ": " + value).replaceAll("[ |]+$", "")).append('\n');
  }

  private void writeFlag(String key, boolean isSet) {
    if (isSet) {
      writeLine(key, "yes");
    }
  }

  private void writeHeader(Evidence evidence) {
    ProcessSummary.Counters counters = snapshot.summary().counters();
    evidence.hostThreads().stream()
        .limit(1)
        .forEach(thread -> writeLine("program", thread.process().programName()));
    writeFlag("jvm", !snapshot.summary().identity().runtime().isEmpty());
    writeLine(
        "launch-and-copy-count",
        List.of(Group.LAUNCH, Group.COPY).stream()
            .map(counters.durations()::get)
            .filter(Objects::nonNull)
            .mapToLong(DurationHistogram::callCount)
            .sum());
    counters
        .errorCounts()
        .forEach(
            (code, count) -> {
              if (count > 0) {
                writeLine("error-count", code, count);
              }
            });
  }

  private void writeThread(JobThread thread) {
    indent = "\n";
    writeLine("thread", renumberId(thread.getTid()));
    indent = "  ";
    if (thread.hostThread() != null) {
      writeHostThread(thread, thread.hostThread());
    }
    if (thread.javaThread() != null) {
      writeJavaThread(thread.javaThread(), thread.hostThread());
    }
    if (thread.gpuThread() != null) {
      writeGpuThread(thread.gpuThread());
    }
  }

  private void writeHostThread(JobThread thread, HostThread hostThread) {
    writeLine("name", hostThread.name());
    if (thread.isInChildProcess()) {
      writeLine("child-pid", renumberId(hostThread.process().pid()));
      writeLine("child-program", hostThread.process().programName());
      writeFlag("child-monitored", hostThread.process().isMonitored());
    }
    writeFlag("short-lived-children", hostThread.process().hasShortLivedChildren());
    if (hostThread.usage().state() != 'S') {
      writeLine("state", hostThread.usage().state());
    }
    if (hostThread.usage().state() == 'D') {
      writeLine("wait-channel", hostThread.usage().waitChannel());
    }
    writeFlag("busy", hostThread.usage().isBusy());
    writeFlag("repeats", hostThread.samplingResult().isSpinning());
    writeFlag("holds-gil", hostThread.holdsGil());
    SystemCall call = hostThread.systemCall();
    if (call != null) {
      writeLine(
          "system-call",
          findName(HostEvidenceFixture.WAIT_TARGETS_BY_NAME, call.waitTarget()),
          call.name(),
          scrubPath(call.resource()));
    }
    if (hostThread.nativeWait() != null) {
      writeLine(
          "native-wait",
          renumberId(hostThread.nativeWait().ownerTid()),
          "0x" + Long.toHexString(hostThread.nativeWait().mutexAddress()));
    }
    writeNativeStack("native", trimInterpreterFrames(hostThread.nativeFrames()));
    for (int i = 0; i < hostThread.samplingResult().sampledStacks().size(); i++) {
      writeNativeStack(
          "sample-" + (i + 1),
          trimInterpreterFrames(hostThread.samplingResult().sampledStacks().get(i)));
    }
    hostThread
        .pythonFrames()
        .forEach(
            frame -> writeLine("python", frame.function(), scrubPath(frame.file()), frame.line()));
  }

  /** Removes the frames outside the innermost call of Python's evaluation loop. */
  private static List<Frame> trimInterpreterFrames(List<Frame> stack) {
    int index = 0;
    while (index < stack.size() - 1
        && !CpythonRules.EVALUATION_LOOP.matchesFrame(stack.get(index))) {
      index++;
    }
    return stack.subList(0, Math.min(stack.size(), index + 1));
  }

  private void writeNativeStack(String key, List<Frame> stack) {
    for (Frame frame : stack) {
      writeLine(
          key,
          frame.function().isEmpty() ? "0x" + Long.toHexString(frame.offset()) : frame.function(),
          frame.getLibraryFileName(),
          frame.line() > 0 ? scrubPath(frame.file()) : "",
          frame.line() > 0 ? frame.line() : "");
    }
  }

  private void writeJavaThread(JavaThread javaThread, @Nullable HostThread hostThread) {
    writeLine("java-name", javaThread.name());
    writeLine("java-id", javaThread.id());
    writeLine("java-state", javaThread.state());
    writeFlag("java-virtual", javaThread.virtual());
    writeFlag("java-internal", javaThread.isServiceThread());
    writeFlag(
        "java-ran-since-dump",
        hostThread != null
            && hostThread.nativeWait() != null
            && javaThread.initialCpuNanos() != hostThread.usage().initialCpuNanos());
    Blocker blocker = javaThread.blocker();
    if (blocker != null) {
      writeLine(
          "java-blocker",
          findName(HostEvidenceFixture.BLOCKER_KINDS_BY_NAME, blocker.kind()),
          blocker.lockName());
      if (blocker.ownerId() >= 0) {
        writeLine("java-blocker-owner", blocker.ownerId());
      }
      writeFlag("java-blocker-timed", blocker.hasTimeout());
      writeFlag("java-blocker-certain", blocker.isUnconditional());
    }
    javaThread.stack().forEach(frame -> writeLine("java", frame.formatFrame()));
  }

  private void writeGpuThread(GpuThread gpuThread) {
    writeLine("gpu-name", gpuThread.name());
    writeFlag("gpu-polling", gpuThread.isPolling());
    gpuThread
        .recentCalls()
        .forEach(
            call ->
                writeCall("gpu-call", call.callType().name(), call.startNanos(), call.result()));
    if (gpuThread.currentCall() != null) {
      writeCall(
          "gpu-current-call",
          gpuThread.currentCall().callType().name(),
          gpuThread.currentCall().startNanos(),
          gpuThread.currentCall().result());
    }
    if (gpuThread.lastFailure() != null) {
      writeCall(
          "gpu-failure",
          gpuThread.lastFailure().callName(),
          gpuThread.lastFailure().timeNanos(),
          gpuThread.lastFailure().result());
    }
  }

  private void writeCall(String key, String name, long startNanos, Result result) {
    long ageMicros = (snapshot.summary().heartbeatNanos() - startNanos) / 1000;
    writeLine(
        key, name, ageMicros, result.code() == 0 ? "" : result.code() + " | " + result.name());
  }

  private static String scrubPath(String path) {
    var directory = SIGNIFICANT_DIRECTORY.matcher(path);
    return directory.find()
        ? path.substring(directory.start())
        : path.replaceFirst("^[/.].*/", "/app/");
  }

  private static <T> String findName(Map<String, T> valuesByName, T value) {
    return valuesByName.keySet().stream()
        .filter(name -> valuesByName.get(name) == value)
        .findFirst()
        .orElseThrow();
  }
}
