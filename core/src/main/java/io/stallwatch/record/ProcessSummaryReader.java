package io.stallwatch.record;

import io.stallwatch.record.Layout.Action;
import io.stallwatch.record.Layout.CallFields;
import io.stallwatch.record.Layout.CallRecordFields;
import io.stallwatch.record.Layout.DecisionEntryFields;
import io.stallwatch.record.Layout.DiagnosisFields;
import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.GpuFields;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.Layout.HeaderFields;
import io.stallwatch.record.Layout.IncidentFields;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.Layout.Reason;
import io.stallwatch.record.Layout.ReporterOutputFields;
import io.stallwatch.record.Layout.ResultFields;
import io.stallwatch.record.Layout.Section;
import io.stallwatch.record.Layout.SettingsFields;
import io.stallwatch.record.Layout.Severity;
import io.stallwatch.record.Layout.State;
import io.stallwatch.record.Layout.ThreadFields;
import io.stallwatch.record.ProcessSummary.Counters;
import io.stallwatch.record.ProcessSummary.DurationHistogram;
import io.stallwatch.record.ProcessSummary.Gpu;
import io.stallwatch.record.ProcessSummary.Identity;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.ProcessSummary.OldestCall;
import io.stallwatch.record.ProcessSummary.Policy;
import io.stallwatch.record.ProcessSummary.Result;
import io.stallwatch.record.ProcessSummary.StoredDiagnosis;
import io.stallwatch.record.Snapshot.CallType;
import io.stallwatch.text.EnvironmentBlock;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/** Reads the small part of a record that monitoring needs, and validates every count and index. */
public final class ProcessSummaryReader {
  private static final CallType NO_CALL = new CallType("", Group.SYNC, Effect.NONE, Layout.NEVER);
  private static final int EFFECT_BITS = 0xff00;

  final SectionReader sectionReader;
  final Struct header;
  final Struct reporterOutput;
  final List<Struct> threads;
  private final Map<Long, String> nameCache = new HashMap<>();
  private final Struct settings;
  private final List<Struct> callRows;
  private final List<Struct> resultRows;
  private final @Nullable CallType[] callTypeCache = new CallType[Layout.MAX_CALLS];

  ProcessSummaryReader(RecordSource source) throws IOException {
    sectionReader = new SectionReader(source);
    header = sectionReader.retainFirstEntry(Section.HEADER);
    reporterOutput = sectionReader.retainFirstEntry(Section.REPORTER_OUTPUT);
    settings = sectionReader.retainFirstEntry(Section.SETTINGS);
    callRows = sectionReader.retainEntries(Section.CALLS, Layout.MAX_CALLS);
    resultRows = sectionReader.retainEntries(Section.RESULTS, Layout.MAX_RESULTS);
    int usedSlotCount =
        SectionReader.requireInRange(
            header.getLong(HeaderFields.THREAD_SLOT_COUNT), Layout.MAX_THREADS);
    threads = sectionReader.retainEntries(Section.THREADS, usedSlotCount);
    // rereadThreadConsistently can replace each entry with a separate copy.
    sectionReader.budget.reserveBytes(
        (long) sectionReader.getStride(Section.THREADS) * threads.size());
    for (int slot = 0; slot < threads.size(); slot++) {
      if (findCurrentCall(threads.get(slot)) != null) {
        rereadThreadConsistently(slot);
      }
    }
  }

  public static ProcessSummary readSummary(RecordSource source) throws IOException {
    return new ProcessSummaryReader(source).buildSummary();
  }

  /** Returns the writer's start time in clock ticks since boot, or 0 if it is not recorded. */
  public static long readStartTicks(RecordSource source) throws IOException {
    return new SectionReader(source).readEntry(Section.HEADER, 0).getLong(HeaderFields.START_TICKS);
  }

  /**
   * Rereads the thread in {@code slot} until its call records match its sequence number (a seqlock
   * read). A thread that changes during every attempt is not in a long call, so its call records
   * are discarded.
   */
  void rereadThreadConsistently(int slot) throws IOException {
    Struct thread = threads.get(slot);
    Struct consistentThread =
        isPolling(thread)
            ? sectionReader.readConsistentEntry(Section.THREADS, slot, thread, ThreadFields.POLL)
            : sectionReader.readConsistentEntry(
                Section.THREADS, slot, thread, ThreadFields.SEQUENCE);
    if (consistentThread == null) {
      long sequence = thread.getLong(ThreadFields.SEQUENCE) & ~1L;
      thread.putLong(ThreadFields.SEQUENCE, sequence);
      thread.putLong(ThreadFields.FIRST_SEQUENCE, sequence);
      thread.putLong(ThreadFields.POLL, 0);
    } else {
      threads.set(slot, consistentThread);
    }
  }

  ProcessSummary buildSummary() throws IOException {
    return new ProcessSummary(
        readIdentity(),
        new Policy(
            settings.getLong(SettingsFields.KILL_AFTER_NS),
            settings.getLong(SettingsFields.INSPECT) != 0,
            settings.getString(SettingsFields.REPORT_DIR)),
        readDecision(),
        SectionReader.requireConstant(State.values(), header.getLong(HeaderFields.STATE)),
        header.getLong(HeaderFields.JVM_UNRESPONSIVE) != 0,
        header.getInt(HeaderFields.TERMINATION_CODE),
        header.getLong(HeaderFields.HAS_EXITED) == 0 ? null : header.getInt(HeaderFields.EXIT_CODE),
        header.getLong(HeaderFields.STARTED_AT),
        header.getLong(HeaderFields.HEARTBEAT_AT),
        header.getLong(HeaderFields.PROGRESS_AT),
        header.getLong(HeaderFields.WALL_OFFSET),
        Math.max(0, header.getLong(HeaderFields.LOST_TIME_NS)),
        readGpus(),
        readIncidents(),
        reporterOutput.getInt(ReporterOutputFields.LAST_REPORTED_INCIDENT),
        findOldestCall(),
        readLastKernel(),
        readCounters());
  }

  private PolicyDecision readDecision() throws IOException {
    Struct entry = sectionReader.readEntry(Section.POLICY_DECISION, 0);
    // The watchdog's update takes nanoseconds, but the process may have been stopped or killed
    // during it.
    for (int attempt = 0;
        attempt < 3 && entry.getLong(DecisionEntryFields.SEQUENCE) % 2 != 0;
        attempt++) {
      entry = sectionReader.readEntry(Section.POLICY_DECISION, 0);
    }
    entry =
        Objects.requireNonNullElse(
            sectionReader.readConsistentEntry(
                Section.POLICY_DECISION, 0, entry, DecisionEntryFields.SEQUENCE),
            entry);
    return new PolicyDecision(
        SectionReader.requireConstant(Action.values(), entry.getLong(DecisionEntryFields.ACTION)),
        Objects.requireNonNullElse(
            SectionReader.findConstant(Reason.values(), entry.getLong(DecisionEntryFields.REASON)),
            Reason.HEALTHY),
        entry.getInt(DecisionEntryFields.EXIT_CODE),
        Math.max(0, entry.getLong(DecisionEntryFields.DELAY_NS)),
        entry.getLong(DecisionEntryFields.DEFERRED) != 0);
  }

  private Identity readIdentity() {
    Map<String, String> variables =
        EnvironmentBlock.parseVariables(
            String.join("\0", header.getStrings(HeaderFields.ENVIRONMENT)));
    return new Identity(
        header.getString(HeaderFields.HOST),
        header.getInt(HeaderFields.PID),
        header.getLong(HeaderFields.PID_NAMESPACE),
        settings.getString(SettingsFields.PROGRAM),
        settings.getString(SettingsFields.RUNTIME),
        header.getInt(HeaderFields.DRIVER_VERSION),
        variables);
  }

  private List<Gpu> readGpus() throws IOException {
    List<Gpu> gpus = new ArrayList<>();
    List<Struct> entries = sectionReader.readEntries(Section.GPUS, 0, Layout.MAX_GPUS);
    for (int i = 0; i < entries.size(); i++) {
      Struct gpu = entries.get(i);
      if (gpu.getLong(GpuFields.INIT_STATE) != 1) {
        continue;
      }
      long[] uuidHalves = new long[2];
      for (int byteIndex = 0; byteIndex < 16; byteIndex++) {
        uuidHalves[byteIndex / 8] =
            (uuidHalves[byteIndex / 8] << 8) | (gpu.getLong(GpuFields.UUID, byteIndex) & 0xff);
      }
      long pageableAttribute = gpu.getLong(GpuFields.PAGEABLE_MEMORY_ACCESS);
      gpus.add(
          new Gpu(
              i,
              gpu.getString(GpuFields.NAME),
              "GPU-" + new UUID(uuidHalves[0], uuidHalves[1]),
              gpu.getLong(GpuFields.MAJOR) + "." + gpu.getLong(GpuFields.MINOR),
              pageableAttribute < 0 ? null : pageableAttribute > 0,
              gpu.getLong(GpuFields.MPS_ENABLED) == 1 ? true : null));
    }
    return gpus;
  }

  private Map<Integer, StoredDiagnosis> readDiagnoses() throws IOException {
    Map<Integer, StoredDiagnosis> diagnoses = new HashMap<>();
    for (Struct entry :
        sectionReader.readStableEntries(Section.DIAGNOSES, Layout.KINDS, DiagnosisFields.NUMBER)) {
      diagnoses.put(
          entry.getInt(DiagnosisFields.NUMBER),
          new StoredDiagnosis(
              entry.getString(DiagnosisFields.CAUSE),
              entry.getString(DiagnosisFields.TEXT),
              entry.getString(DiagnosisFields.ADVICE)));
    }
    return diagnoses;
  }

  private List<Incident> readIncidents() throws IOException {
    Map<Integer, StoredDiagnosis> diagnoses = readDiagnoses();
    Map<Integer, Incident> incidentsByNumber = new TreeMap<>();
    for (Struct entry :
        sectionReader.readStableEntries(
            Section.INCIDENTS, Layout.INCIDENT_ENTRIES, IncidentFields.NUMBER)) {
      int signal = entry.getInt(IncidentFields.SIGNAL);
      int number = entry.getInt(IncidentFields.NUMBER);
      int code = entry.getInt(IncidentFields.CODE);
      if (number > 0) {
        incidentsByNumber.put(
            number,
            new Incident(
                number,
                SectionReader.requireConstant(Kind.values(), entry.getLong(IncidentFields.KIND)),
                entry.getString(IncidentFields.MESSAGE),
                entry.getInt(IncidentFields.THREAD),
                entry.getInt(IncidentFields.TID),
                readCallType(entry.getLong(IncidentFields.CALL)).name(),
                code == 0 ? null : readResult(code),
                entry.getLong(IncidentFields.IS_LOGGED) != 0,
                entry.getLong(IncidentFields.TIME_NS),
                entry.getLong(IncidentFields.AGE_NS),
                entry.getLong(IncidentFields.TIMEOUT_NS),
                entry.getLong(IncidentFields.CLOSED_AT) != 0,
                signal == 0 ? null : signal,
                diagnoses.get(number)));
      }
    }
    return List.copyOf(incidentsByNumber.values());
  }

  /**
   * Returns the entry of the call in progress on {@code thread}, or of the query that it polls;
   * otherwise null.
   */
  static @Nullable Struct findCurrentCall(Struct thread) {
    long sequence = thread.getLong(ThreadFields.SEQUENCE);
    if (isPolling(thread)) {
      return thread.getStruct(ThreadFields.CALL_RECORDS, Layout.CALL_HISTORY_LENGTH);
    }
    return (sequence & 1) == 0 ? null : getCallEntry(thread, sequence);
  }

  static boolean isPolling(Struct thread) {
    return thread.getLong(ThreadFields.POLLING) != 0
        && thread.getLong(ThreadFields.WAIT_AGE_NS) > 0
        && (thread.getLong(ThreadFields.POLL) & 1) == 1;
  }

  static Struct getCallEntry(Struct thread, long sequence) {
    return thread.getStruct(
        ThreadFields.CALL_RECORDS, (int) ((sequence >>> 1) % Layout.CALL_HISTORY_LENGTH));
  }

  /**
   * Returns the wait time, capped at the call's age because the stored value may be from the
   * previous call.
   */
  long getWaitNanos(Struct thread, Struct callEntry) {
    long elapsedNanos =
        header.getLong(HeaderFields.HEARTBEAT_AT) - callEntry.getLong(CallRecordFields.STARTED_AT);
    return Math.max(0, Math.min(thread.getLong(ThreadFields.WAIT_AGE_NS), elapsedNanos));
  }

  private @Nullable OldestCall findOldestCall() throws RecordException {
    OldestCall oldestCall = null;
    for (Struct thread : threads) {
      Struct callEntry = findCurrentCall(thread);
      if (callEntry != null
          && (oldestCall == null || getWaitNanos(thread, callEntry) > oldestCall.ageNanos())) {
        oldestCall =
            new OldestCall(
                readCallType(callEntry.getLong(CallRecordFields.CALL)).name(),
                thread.getString(ThreadFields.NAME),
                getWaitNanos(thread, callEntry));
      }
    }
    return oldestCall;
  }

  private String readLastKernel() throws IOException {
    Struct lastLaunchingThread =
        threads.stream()
            .max(Comparator.comparingLong(thread -> thread.getLong(ThreadFields.LAUNCHED_AT)))
            .orElse(null);
    return lastLaunchingThread == null
        ? ""
        : readName(lastLaunchingThread.getLong(ThreadFields.KERNELS));
  }

  String readName(long nameOffset) throws IOException {
    long distanceFromEnd = header.getLong(HeaderFields.NAMES_END) - nameOffset;
    if (nameOffset > 0
        && distanceFromEnd > 0
        && distanceFromEnd <= Layout.NAME_BYTES
        && !nameCache.containsKey(nameOffset)) {
      String text =
          sectionReader.readString(
              Section.NAMES, (int) (nameOffset % Layout.NAME_BYTES), Layout.MAX_NAME_BYTES);
      sectionReader.budget.reserveCacheEntry((long) text.length() * Character.BYTES);
      nameCache.put(nameOffset, text);
    }
    return nameCache.getOrDefault(nameOffset, "");
  }

  private Counters readCounters() throws RecordException {
    Map<String, Long> countsByCall = new TreeMap<>();
    long[] countsByGroup = new long[Layout.GROUPS];
    for (int callId = 0; callId < callRows.size(); callId++) {
      long count = 0;
      for (Struct thread : threads) {
        count += thread.getLong(ThreadFields.CALL_COUNTS, callId);
      }
      if (count > 0) {
        countsByCall.put(readCallType(callId).name(), count);
        countsByGroup[readCallType(callId).group().getCode()] += count;
      }
    }
    Map<Integer, Long> errorCounts = new TreeMap<>();
    for (int row = 0; row <= Layout.MAX_RESULTS; row++) {
      long count = header.getLong(HeaderFields.ERROR_COUNTS, row);
      if (count > 0) {
        errorCounts.put(
            row < resultRows.size() ? resultRows.get(row).getInt(ResultFields.CODE) : -1, count);
      }
    }
    Map<Kind, Long> incidentCounts = new EnumMap<>(Kind.class);
    for (Kind kind : Kind.values()) {
      incidentCounts.put(kind, readCounter(HeaderFields.INCIDENTS_BY_KIND, kind.getCode()));
    }
    Map<Group, DurationHistogram> durations = new EnumMap<>(Group.class);
    for (Group group : Group.values()) {
      List<Long> bucketCounts = new ArrayList<>();
      for (int bucket = 0; bucket < Layout.DURATION_BUCKET_COUNT; bucket++) {
        bucketCounts.add(
            readCounter(
                HeaderFields.SLOW_CALL_COUNTS,
                group.getCode() * Layout.DURATION_BUCKET_COUNT + bucket));
      }
      durations.put(
          group,
          new DurationHistogram(
              Math.max(0, countsByGroup[group.getCode()]),
              bucketCounts,
              readCounter(HeaderFields.CALL_TIME_NS, group.getCode())));
    }
    return new Counters(
        countsByCall,
        errorCounts,
        incidentCounts,
        durations,
        readCounter(HeaderFields.UNMONITORED_CALLS, 0),
        readCounter(HeaderFields.FAILED_LAUNCHES, 0),
        readCounter(HeaderFields.STICKY_ERROR_COUNT, 0));
  }

  private long readCounter(Field field, int index) {
    return Math.max(0, header.getLong(field, index));
  }

  CallType readCallType(long callId) throws RecordException {
    if (callId == Layout.NONE) {
      return NO_CALL;
    }
    int index = SectionReader.requireInRange(callId, callRows.size() - 1);
    CallType callType = callTypeCache[index];
    if (callType == null) {
      Struct row = callRows.get(index);
      callType =
          new CallType(
              row.getString(CallFields.NAME),
              SectionReader.requireConstant(Group.values(), row.getLong(CallFields.GROUP)),
              decodeEffect(row.getInt(CallFields.EFFECT)),
              row.getLong(CallFields.TIMEOUT_NS));
      callTypeCache[index] = callType;
    }
    return callType;
  }

  Result readResult(int code) throws RecordException {
    for (int i = 0; i < resultRows.size() && code != 0; i++) {
      Struct row = resultRows.get(i);
      if (row.getLong(ResultFields.CODE) == code) {
        return new Result(
            code,
            row.getString(ResultFields.NAME),
            SectionReader.requireConstant(Severity.values(), row.getLong(ResultFields.SEVERITY)));
      }
    }
    return new Result(code, "", Severity.HARMLESS);
  }

  /**
   * Decodes {@code code}. An effect from a later release maps to the base effect with the same flag
   * bits.
   */
  private static Effect decodeEffect(int code) {
    Effect effect = SectionReader.findConstant(Effect.values(), code);
    effect =
        effect != null ? effect : SectionReader.findConstant(Effect.values(), code & EFFECT_BITS);
    return effect != null ? effect : Effect.NONE;
  }
}
