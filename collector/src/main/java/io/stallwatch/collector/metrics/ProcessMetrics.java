package io.stallwatch.collector.metrics;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.collector.node.DiagnosisSummary;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.cuda.CallDefinition;
import io.stallwatch.cuda.CallTable;
import io.stallwatch.cuda.ResultTable;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.ProcessSummary.Counters;
import io.stallwatch.record.ProcessSummary.DurationHistogram;
import io.stallwatch.record.ProcessSummary.Gpu;
import io.stallwatch.record.ProcessSummary.Result;
import io.stallwatch.text.Text;
import java.time.Instant;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;

/**
 * Produces the time series of each process. To bound cardinality, every label either comes from a
 * fixed set or has one value per process.
 */
final class ProcessMetrics {
  /** The metric families, in scrape order. The sample name of a counter has the suffix "_total". */
  enum MetricFamily {
    PROCESS_STATE(
        "stallwatch_process_state",
        "gauge",
        "1 for the current state of the process. All states are 0 after it has exited."),
    PROCESS_INFO(
        "stallwatch_process_info", "gauge", "Process metadata as labels. The value is always 1."),
    PROCESS_CAUSE(
        "stallwatch_process_cause",
        "gauge",
        "1 while the process is unhealthy, with the likely cause as labels."),
    PROCESS_GPU("stallwatch_process_gpu", "gauge", "1 for each GPU that the process has used."),
    PROCESS_EXIT_CODE(
        "stallwatch_process_exit_code", "gauge", "Exit code of a process that has exited."),
    OLDEST_CALL_AGE_SECONDS(
        "stallwatch_oldest_call_age_seconds", "gauge", "Age of the oldest GPU call in progress."),
    CALLS("stallwatch_calls", "counter", "Number of GPU calls."),
    CALL_DURATION_SECONDS(
        "stallwatch_call_duration_seconds",
        "histogram",
        "Durations of GPU calls. The sum is sampled for calls under 0.1 s."),
    ERRORS("stallwatch_errors", "counter", "Number of failed GPU calls, by CUDA error code."),
    INCIDENTS("stallwatch_incidents", "counter", "Number of incidents, by kind."),
    REJECTED_LAUNCHES(
        "stallwatch_refused_launches",
        "counter",
        "Number of kernel launches that the driver rejected."),
    UNMONITORED_CALLS(
        "stallwatch_unwatched_calls",
        "counter",
        "Number of GPU calls that were not monitored because the maximum number of live threads was exceeded."),
    LOST_GPU_SECONDS(
        "stallwatch_lost_gpu_seconds",
        "counter",
        "Time in the states stalled, deadlocked, idle (host hang) and failed, multiplied by the number of GPUs in use."),
    LAST_PROGRESS_TIMESTAMP_SECONDS(
        "stallwatch_last_progress_timestamp_seconds",
        "gauge",
        "Unix time at which the GPU last completed work for the process."),
    LAST_INCIDENT_TIMESTAMP_SECONDS(
        "stallwatch_last_incident_timestamp_seconds",
        "gauge",
        "Unix time of the last incident of each kind."),
    UNHEALTHY_START_TIMESTAMP_SECONDS(
        "stallwatch_trouble_start_timestamp_seconds",
        "gauge",
        "Unix time at which a live process entered its current unhealthy state."),
    LAST_HEARTBEAT_TIMESTAMP_SECONDS(
        "stallwatch_last_heartbeat_timestamp_seconds",
        "gauge",
        "Unix time of the last heartbeat of the process's watchdog.");

    final String metricName;
    final String type;
    final String helpText;

    MetricFamily(String metricName, String type, String helpText) {
      this.metricName = metricName;
      this.type = type;
      this.helpText = helpText;
    }
  }

  /** Receives samples. {@code labelNames} and {@code labelValues} are parallel lists. */
  interface SampleSink {
    void addSample(
        MetricFamily family,
        String suffix,
        List<String> labelNames,
        List<String> labelValues,
        double value);
  }

  private static final List<String> IDENTITY_LABEL_NAMES =
      List.of("user", "hpc_job", "rank", "process", "gpu_uuid");
  private static final Set<String> CALL_NAMES =
      CallTable.getDefinitions().stream().map(CallDefinition::name).collect(Collectors.toSet());
  private static final Set<Integer> ERROR_CODES =
      ResultTable.listResults().stream().map(Result::code).collect(Collectors.toSet());
  private static final int BUCKET_COUNT = 6;
  private static final long FIXED_SERIES_COUNT = 70;
  private static final int ESTIMATED_LINE_BYTES = 180;
  private static final int MAX_CAUSE_LENGTH = 200;

  private final SampleSink sink;
  private final List<String> identityLabelValues;

  private ProcessMetrics(SampleSink sink, List<String> identityLabelValues) {
    this.sink = sink;
    this.identityLabelValues = identityLabelValues;
  }

  static void collectSamples(List<MonitoredProcess> processes, SampleSink sink) {
    Set<List<String>> exportedProcessKeys = new HashSet<>();
    for (MonitoredProcess process : processes) {
      ProcessSummary summary = process.summary();
      String processId = process.getUniqueId();
      List<String> identityLabelValues =
          List.of(
              sanitizeLabelValue(process.getUserName()),
              sanitizeLabelValue(process.job().id()),
              sanitizeLabelValue(process.job().rank()),
              processId,
              summary.gpus().isEmpty() ? "" : summary.gpus().get(0).uuid());
      if (exportedProcessKeys.add(
          List.of(
              identityLabelValues.get(0),
              processId))) { // duplicate series would invalidate the whole scrape
        ProcessMetrics processMetrics = new ProcessMetrics(sink, identityLabelValues);
        processMetrics.addStateSamples(process);
        processMetrics.addCounterSamples(summary.counters());
      }
    }
  }

  /**
   * Estimates the size of the series of {@code process} in a scrape. Only the parts whose size the
   * user controls are counted individually.
   */
  static long estimateScrapeBytes(MonitoredProcess process) {
    Counters counters = process.summary().counters();
    long seriesCount =
        FIXED_SERIES_COUNT
            + process.summary().gpus().size()
            + counters.callCounts().size()
            + counters.errorCounts().size();
    String labelText =
        sanitizeLabelValue(process.job().id()) + sanitizeLabelValue(process.job().rank());
    return seriesCount * (ESTIMATED_LINE_BYTES + labelText.getBytes(UTF_8).length)
        + 4 * MAX_CAUSE_LENGTH;
  }

  private static String sanitizeLabelValue(String text) {
    return Text.truncateText(Text.escapeControlCharacters(text), 80);
  }

  private void addSample(
      MetricFamily family, String suffix, double value, String... extraLabelPairs) {
    List<String> labelNames = new ArrayList<>(IDENTITY_LABEL_NAMES);
    List<String> labelValues = new ArrayList<>(identityLabelValues);
    for (int i = 0; i < extraLabelPairs.length; i += 2) {
      if (extraLabelPairs[i].equals("gpu_uuid")) {
        labelValues.set(IDENTITY_LABEL_NAMES.indexOf(extraLabelPairs[i]), extraLabelPairs[i + 1]);
      } else {
        labelNames.add(extraLabelPairs[i]);
        labelValues.add(extraLabelPairs[i + 1]);
      }
    }
    sink.addSample(family, suffix, labelNames, labelValues, value);
  }

  private void addGauge(MetricFamily family, double value, String... extraLabelPairs) {
    addSample(family, "", value, extraLabelPairs);
  }

  private void addCounter(MetricFamily family, double value, String... extraLabelPairs) {
    addSample(family, "_total", value, extraLabelPairs);
  }

  private static double toEpochSeconds(Instant time) {
    return time.toEpochMilli() / 1e3;
  }

  private void addStateSamples(MonitoredProcess process) {
    ProcessSummary summary = process.summary();
    for (String state : MonitoredProcess.STATES) {
      addGauge(MetricFamily.PROCESS_STATE, state.equals(process.state()) ? 1 : 0, "state", state);
    }
    addGauge(
        MetricFamily.PROCESS_INFO,
        1,
        "pid",
        String.valueOf(process.getPid()),
        "program",
        sanitizeLabelValue(summary.identity().program()),
        "scheduler",
        process.job().scheduler(),
        "step",
        sanitizeLabelValue(process.job().step()),
        "restarts",
        sanitizeLabelValue(process.job().restartCount()));
    summary.gpus().stream()
        .map(Gpu::uuid)
        .distinct()
        .forEach(
            uuid ->
                addGauge(MetricFamily.PROCESS_GPU, process.isAlive() ? 1 : 0, "gpu_uuid", uuid));
    if (!process.isAlive() && summary.exitCode() != null) {
      addGauge(MetricFamily.PROCESS_EXIT_CODE, summary.exitCode());
    }
    addGauge(MetricFamily.OLDEST_CALL_AGE_SECONDS, process.getOldestCallAgeSeconds());
    addCounter(
        MetricFamily.LOST_GPU_SECONDS,
        summary.lostNanos() / 1e9 * Math.max(1, summary.gpus().size()));
    addGauge(
        MetricFamily.LAST_PROGRESS_TIMESTAMP_SECONDS,
        toEpochSeconds(process.getLastProgressTime()));
    addGauge(
        MetricFamily.LAST_HEARTBEAT_TIMESTAMP_SECONDS,
        toEpochSeconds(process.getLastHeartbeatTime()));
    if (process.diagnosis() != null) {
      addDiagnosisSamples(process, process.diagnosis());
    }
    Map<Kind, Instant> lastIncidentTimes = new EnumMap<>(Kind.class);
    summary
        .incidents()
        .forEach(
            incident ->
                lastIncidentTimes.put(incident.kind(), summary.toInstant(incident.timeNanos())));
    lastIncidentTimes.forEach(
        (kind, time) ->
            addGauge(
                MetricFamily.LAST_INCIDENT_TIMESTAMP_SECONDS,
                toEpochSeconds(time),
                "kind",
                kind.getExternalName()));
  }

  private void addDiagnosisSamples(MonitoredProcess process, DiagnosisSummary diagnosis) {
    String causeId = diagnosis.cause().id();
    addGauge(
        MetricFamily.PROCESS_CAUSE,
        1,
        "cause",
        causeId.matches("[a-z-]{1,32}") ? causeId : "other",
        "why",
        Text.truncateText(Text.escapeControlCharacters(diagnosis.cause().text()), MAX_CAUSE_LENGTH),
        "kernel",
        diagnosis.areKernelsRunning() ? sanitizeLabelValue(diagnosis.kernelNames().get(0)) : "");
    if (process.isAlive()) {
      addGauge(
          MetricFamily.UNHEALTHY_START_TIMESTAMP_SECONDS,
          toEpochSeconds(process.getUnhealthyStartTime()));
    }
  }

  private void addCounterSamples(Counters counters) {
    Map<String, Long> callCounts = new TreeMap<>();
    counters
        .callCounts()
        .forEach(
            (call, count) ->
                callCounts.merge(CALL_NAMES.contains(call) ? call : "other", count, Long::sum));
    callCounts.forEach(
        (call, count) -> addCounter(MetricFamily.CALLS, count.doubleValue(), "call", call));
    Map<String, Long> errorCounts = new TreeMap<>();
    counters
        .errorCounts()
        .forEach(
            (code, count) ->
                errorCounts.merge(
                    ERROR_CODES.contains(code) ? code.toString() : "other", count, Long::sum));
    errorCounts.forEach(
        (code, count) -> addCounter(MetricFamily.ERRORS, count.doubleValue(), "code", code));
    counters
        .incidentCounts()
        .forEach(
            (kind, count) ->
                addCounter(
                    MetricFamily.INCIDENTS, count.doubleValue(), "kind", kind.getExternalName()));
    addCounter(MetricFamily.REJECTED_LAUNCHES, (double) counters.rejectedLaunchCount());
    addCounter(MetricFamily.UNMONITORED_CALLS, (double) counters.unmonitoredCallCount());
    counters.durations().forEach(this::addHistogram);
  }

  private void addHistogram(Group group, DurationHistogram durations) {
    double slowCallCount = durations.bucketCounts().stream().mapToDouble(Long::doubleValue).sum();
    double callCount = Math.max(slowCallCount, (double) durations.callCount());
    if (callCount == 0) {
      return;
    }
    String groupName = group.getExternalName();
    double cumulativeCount = callCount - slowCallCount;
    for (int bucketIndex = 0; bucketIndex < BUCKET_COUNT; bucketIndex++) {
      addSample(
          MetricFamily.CALL_DURATION_SECONDS,
          "_bucket",
          cumulativeCount,
          "group",
          groupName,
          "le",
          String.valueOf(DurationHistogram.getLowerBoundSeconds(bucketIndex)));
      cumulativeCount += durations.bucketCounts().get(bucketIndex).doubleValue();
    }
    addSample(
        MetricFamily.CALL_DURATION_SECONDS, "_bucket", callCount, "group", groupName, "le", "+Inf");
    addSample(MetricFamily.CALL_DURATION_SECONDS, "_count", callCount, "group", groupName);
    addSample(
        MetricFamily.CALL_DURATION_SECONDS,
        "_sum",
        durations.totalNanos() / 1e9,
        "group",
        groupName);
  }
}
