package io.stallwatch.analysis.cause;

import io.stallwatch.analysis.thread.ApplicationFrameFilter;
import io.stallwatch.analysis.thread.HostHangClassifier;
import io.stallwatch.analysis.thread.JobThread;
import io.stallwatch.cuda.CallTable;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.evidence.Evidence.Blocker;
import io.stallwatch.evidence.Evidence.JavaThread;
import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.HostThread;
import io.stallwatch.evidence.HostThread.CpuUsage;
import io.stallwatch.evidence.HostThread.NativeWait;
import io.stallwatch.evidence.HostThread.ProcessInfo;
import io.stallwatch.evidence.HostThread.SamplingResult;
import io.stallwatch.evidence.SystemCall;
import io.stallwatch.evidence.SystemCall.WaitTarget;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.Layout.Severity;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.ProcessSummary.Counters;
import io.stallwatch.record.ProcessSummary.DurationHistogram;
import io.stallwatch.record.ProcessSummary.Identity;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.ProcessSummary.Result;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.Snapshot.CallType;
import io.stallwatch.record.Snapshot.Failure;
import io.stallwatch.record.Snapshot.GpuThread;
import io.stallwatch.record.StoredFixtures;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** The saved evidence of one process. host-evidence/README.md describes the text format. */
record HostEvidenceFixture(Snapshot snapshot, Evidence evidence, List<String> expectedResults) {
  static final int JOB_PID = 100;

  static final Map<String, WaitTarget> WAIT_TARGETS_BY_NAME =
      Map.of(
          "time",
          WaitTarget.TIMER,
          "thread",
          WaitTarget.THREAD,
          "child",
          WaitTarget.CHILD_EXIT,
          "client",
          WaitTarget.CONNECTION,
          "prompt",
          WaitTarget.STANDARD_INPUT,
          "events",
          WaitTarget.EVENTS,
          "sender",
          WaitTarget.INCOMING_DATA,
          "receiver",
          WaitTarget.BUFFER_SPACE,
          "lock",
          WaitTarget.LOCK,
          "other",
          WaitTarget.OTHER);
  static final Map<String, Blocker.Kind> BLOCKER_KINDS_BY_NAME =
      Map.of(
          "lock",
          Blocker.Kind.LOCK,
          "join",
          Blocker.Kind.JOIN,
          "class-initialization",
          Blocker.Kind.CLASS_INITIALIZATION);

  private static final long NOW_NANOS = 1_000_000_000_000L;
  private static final Incident HOST_HANG_INCIDENT =
      new Incident(
          1,
          Kind.HOST_HANG,
          "",
          Layout.NONE,
          0,
          "",
          null,
          true,
          NOW_NANOS,
          0,
          0,
          false,
          null,
          null);

  /** Runs the classifier and the cause analysis, and returns the values of the "expect" lines. */
  static List<String> analyzeEvidence(Snapshot snapshot, Evidence evidence) {
    Diagnosis diagnosis = Diagnosis.diagnoseIncident(snapshot, evidence, HOST_HANG_INCIDENT);
    List<String> results = new ArrayList<>();
    results.add(
        "classification "
            + switch (new HostHangClassifier(snapshot, evidence).classifyProcess()) {
              case COMPUTING -> "computing";
              case WAITING_FOR_WORK -> "waiting-for-work";
              case HUNG -> "hung";
              case UNKNOWN -> "unknown";
            });
    results.add("cause " + diagnosis.cause().id() + " | " + diagnosis.cause().text());
    for (JobThread thread : diagnosis.relevantThreads()) {
      Frame frame = ApplicationFrameFilter.findApplicationFrame(thread);
      results.add(
          "thread "
              + thread.getTitle()
              + " | "
              + diagnosis.classifier().getWait(thread).getId()
              + (frame == null ? "" : " | " + frame.formatFrame()));
    }
    return results;
  }

  static HostEvidenceFixture parseFixture(String text) throws IOException {
    return parseFixture(text, HOST_HANG_INCIDENT);
  }

  /** Parses {@code text} as the evidence of a process whose only incident is {@code incident}. */
  static HostEvidenceFixture parseFixture(String text, Incident incident) throws IOException {
    List<FixtureSection> sections = FixtureSection.parseAll(text);
    FixtureSection header = sections.get(0);
    List<GpuThread> gpuThreads = new ArrayList<>();
    List<JavaThread> javaThreads = new ArrayList<>();
    List<HostThread> hostThreads = new ArrayList<>();
    for (FixtureSection thread : sections.subList(1, sections.size())) {
      int slot = thread.hasKey("gpu-name") ? gpuThreads.size() : Layout.NONE;
      if (slot != Layout.NONE) {
        gpuThreads.add(parseGpuThread(thread, slot));
      }
      if (thread.hasKey("java-name")) {
        javaThreads.add(parseJavaThread(thread, slot));
      }
      if (thread.hasKey("name")) {
        hostThreads.add(parseHostThread(thread, header));
      }
    }
    HostEvidenceFixture fixture =
        new HostEvidenceFixture(
            new Snapshot(
                parseProcessSummary(header, incident),
                gpuThreads,
                Map.of(),
                Map.of(),
                null,
                List.of(),
                new Snapshot.Collectives(0, List.of()),
                false),
            new Evidence(javaThreads, hostThreads, List.of(), Map.of(), List.of()),
            header.getAll("expect"));
    sections.forEach(FixtureSection::requireAllKeysRead);
    return fixture;
  }

  private static ProcessSummary parseProcessSummary(FixtureSection header, Incident incident)
      throws IOException {
    ProcessSummary storedSummary = StoredFixtures.readSnapshot().summary();
    Map<Integer, Long> errorCounts = new HashMap<>();
    header
        .getRows("error-count")
        .forEach(row -> errorCounts.put(Integer.valueOf(row[0]), Long.valueOf(row[1])));
    DurationHistogram launches =
        new DurationHistogram(header.getInt("launch-and-copy-count", 1), List.of(), 0);
    return new ProcessSummary(
        new Identity(
            "",
            JOB_PID,
            0,
            header.getString("program", ""),
            header.getFlag("jvm") ? "JVM" : "",
            0,
            Map.of()),
        storedSummary.policy(),
        storedSummary.decision(),
        Layout.State.HOST_HANG,
        false,
        0,
        null,
        0,
        NOW_NANOS,
        0,
        0,
        0,
        List.of(),
        List.of(incident),
        0,
        null,
        "",
        new Counters(Map.of(), errorCounts, Map.of(), Map.of(Group.LAUNCH, launches), 0, 0, 0));
  }

  private static GpuThread parseGpuThread(FixtureSection thread, int slot) {
    List<Snapshot.CallRecord> calls =
        thread.getRows("gpu-call").stream().map(HostEvidenceFixture::parseCall).toList();
    Snapshot.CallRecord currentCall =
        thread.hasKey("gpu-current-call")
            ? parseCall(thread.getRows("gpu-current-call").get(0))
            : null;
    String[] failure = thread.hasKey("gpu-failure") ? thread.getRows("gpu-failure").get(0) : null;
    return new GpuThread(
        slot,
        thread.getInt("thread", 0),
        thread.getString("gpu-name", ""),
        0,
        2,
        currentCall,
        thread.getFlag("gpu-polling"),
        0,
        calls,
        failure == null
            ? null
            : new Failure(failure[0], parseResult(failure), "", parseTime(failure[1])),
        null,
        List.of());
  }

  private static Snapshot.CallRecord parseCall(String[] row) {
    CallType type =
        CallTable.getDefinitions().stream()
            .filter(call -> call.name().equals(row[0]))
            .map(call -> new CallType(call.name(), call.group(), call.effect(), Layout.NEVER))
            .findFirst()
            .orElseThrow(() -> new IllegalArgumentException("unknown GPU call \"" + row[0] + "\""));
    return new Snapshot.CallRecord(
        type,
        false,
        "",
        parseTime(row[1]),
        0,
        "",
        0,
        Layout.NONE,
        Layout.NONE,
        parseResult(row),
        false,
        0);
  }

  private static long parseTime(String ageMicros) {
    return NOW_NANOS - 1000 * Long.parseLong(ageMicros);
  }

  private static Result parseResult(String[] row) {
    return new Result(
        row.length > 2 ? Integer.parseInt(row[2]) : 0,
        row.length > 3 ? row[3] : "",
        Severity.HARMLESS);
  }

  private static JavaThread parseJavaThread(FixtureSection thread, int slot) {
    String[] blocker = thread.hasKey("java-blocker") ? thread.getRows("java-blocker").get(0) : null;
    return new JavaThread(
        thread.getInt("java-id", 1),
        thread.getString("java-name", ""),
        thread.getFlag("java-virtual"),
        false,
        slot,
        Thread.State.valueOf(thread.getString("java-state", "RUNNABLE")),
        thread.getAll("java").stream().map(Frame::parseFrame).toList(),
        blocker == null
            ? null
            : new Blocker(
                blocker[1],
                thread.getInt("java-blocker-owner", -1),
                thread.getFlag("java-blocker-timed"),
                thread.getFlag("java-blocker-certain"),
                getRequiredValue(BLOCKER_KINDS_BY_NAME, blocker[0])),
        List.of(),
        thread.getFlag("java-internal"),
        thread.getInt("thread", 0),
        thread.getFlag("java-ran-since-dump") ? 1 : 0);
  }

  private static HostThread parseHostThread(FixtureSection thread, FixtureSection header) {
    int pid = thread.getInt("child-pid", JOB_PID);
    ProcessInfo process =
        new ProcessInfo(
            pid,
            thread.getString("child-program", header.getString("program", "")),
            pid != JOB_PID,
            thread.getFlag("child-monitored"),
            thread.getFlag("short-lived-children"));
    String[] call = thread.hasKey("system-call") ? thread.getRows("system-call").get(0) : null;
    String[] wait = thread.hasKey("native-wait") ? thread.getRows("native-wait").get(0) : null;
    List<List<Frame>> samples = new ArrayList<>();
    while (thread.hasKey("sample-" + (samples.size() + 1))) {
      samples.add(parseNativeStack(thread, "sample-" + (samples.size() + 1)));
    }
    return new HostThread(
        process,
        thread.getInt("thread", 0),
        thread.getString("name", ""),
        new CpuUsage(
            thread.getString("state", "S").charAt(0),
            thread.getString("wait-channel", ""),
            0,
            thread.getFlag("busy"),
            0),
        call == null
            ? null
            : new SystemCall(
                call[1],
                getRequiredValue(WAIT_TARGETS_BY_NAME, call[0]),
                call.length > 2 ? call[2] : ""),
        parseNativeStack(thread, "native"),
        thread.getRows("python").stream()
            .map(
                row ->
                    Frame.createPython(
                        row[0], row[1], row[1].replaceAll(".*/", ""), Integer.parseInt(row[2])))
            .toList(),
        thread.getFlag("holds-gil"),
        wait == null ? null : new NativeWait(Integer.parseInt(wait[0]), Long.decode(wait[1])),
        new SamplingResult(thread.getFlag("repeats"), samples));
  }

  private static List<Frame> parseNativeStack(FixtureSection thread, String key) {
    List<Frame> stack = new ArrayList<>();
    for (String[] row : thread.getRows(key)) {
      boolean isUnnamed = row[0].startsWith("0x");
      stack.add(
          Frame.createNative(
              isUnnamed ? "" : row[0],
              row[1],
              isUnnamed ? Long.decode(row[0]) : 0,
              row.length > 2 ? row[2] : "",
              row.length > 2 ? Integer.parseInt(row[3]) : 0));
    }
    return stack;
  }

  private static <T> T getRequiredValue(Map<String, T> valuesByName, String name) {
    return Objects.requireNonNull(
        valuesByName.get(name), "\"" + name + "\" is not one of " + valuesByName.keySet());
  }
}
