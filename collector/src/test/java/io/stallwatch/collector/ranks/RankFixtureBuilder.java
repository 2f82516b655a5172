package io.stallwatch.collector.ranks;

import io.stallwatch.format.Json;
import java.io.IOException;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** Builds the JSON report of a synthetic rank process for tests. */
final class RankFixtureBuilder {
  private static final long JOB_START_MILLIS = Instant.parse("2027-01-01T00:00:00Z").toEpochMilli();

  final Map<String, String> variables = new TreeMap<>(Map.of("SLURM_JOB_ID", "7"));
  String program = "train.py";
  String hostname = "node";
  int pid;
  String recentKernelName = "step";

  /**
   * The offset of the node's clock. The timestamp fields below are relative to the start of the
   * job.
   */
  long clockSkewMillis;

  long startMillis;
  long lastProgressMillis = 100_000;
  long lastHeartbeatMillis = 160_000;

  /** The detection time of the incident if it precedes the last heartbeat; otherwise 0. */
  long incidentMillis;

  private final List<String> collectives = new ArrayList<>();
  private final List<String> pendingLaunchesJson = new ArrayList<>();
  private String reportKind = "running";
  private String state = "running";
  private String causeId = "none";
  private String errorJson = "null";
  private String exitCodeJson = "null";
  private List<String> stack = List.of();

  RankFixtureBuilder(int rank, int worldSize) {
    pid = 1000 + rank;
    variables.put("RANK", "" + rank);
    variables.put("WORLD_SIZE", "" + worldSize);
  }

  RankFixtureBuilder addCollectives(int count, String operation) {
    collectives.addAll(Collections.nCopies(count, operation));
    return this;
  }

  private RankFixtureBuilder addPendingLaunch(String symbol, boolean isRunning) {
    pendingLaunchesJson.add(
        """
        {"kernel": "%1$s", "symbol": "%1$s", "call": "cuLaunchKernel", "grid": [], "block": [], "stream": 1,
         "launches": 1, "awaited": true, "site_is_exact": false, "running": %2$s, "candidate": %2$s}"""
            .formatted(symbol, isRunning));
    return this;
  }

  /** Adds a collective that the host has enqueued after the running kernel. */
  RankFixtureBuilder addQueuedCollective(String operation) {
    return addCollectives(1, operation)
        .addPendingLaunch("ncclDevKernel_" + operation + "_Sum_f32_RING_LL", false);
  }

  RankFixtureBuilder blockInCollective(String operation) {
    reportKind = "stall";
    return addCollectives(1, operation)
        .addPendingLaunch("ncclDevKernel_" + operation + "_Sum_f32_RING_LL", true);
  }

  RankFixtureBuilder blockInMpiCall(String callName) {
    return setStack(
        "opal_progress (libopen-pal.so.40)", "P" + callName + " (libmpi.so.40)", "main (a.c:9)");
  }

  RankFixtureBuilder blockInKernel(String kernelName) {
    reportKind = "stall";
    return addPendingLaunch(kernelName, true);
  }

  /**
   * Sets the stack to {@code frames}, innermost first. The last frame is the application's source
   * line.
   */
  RankFixtureBuilder setStack(String... frames) {
    stack = List.of(frames);
    return this;
  }

  RankFixtureBuilder setGpuFault() {
    reportKind = "fatal";
    errorJson =
        """
        {"call": "cuCtxSynchronize", "code": 700, "name": "", "severity": "program", "subject": ""}""";
    return addPendingLaunch("scatter", true);
  }

  RankFixtureBuilder setAborted() {
    reportKind = "abort";
    return this;
  }

  RankFixtureBuilder setCrashed() {
    causeId = "crash";
    return setAborted();
  }

  /**
   * Simulates SIGKILL at {@code timeMillis}: only the flight record remains, which has no stacks.
   */
  RankFixtureBuilder setKilledAt(long timeMillis) {
    reportKind = state = "vanished";
    lastHeartbeatMillis = timeMillis;
    return setStack();
  }

  RankFixtureBuilder setExitedAt(long timeMillis, int exitCodeValue) {
    setKilledAt(timeMillis);
    reportKind = state = "ended";
    exitCodeJson = "" + exitCodeValue;
    return this;
  }

  private String formatTimestamp(long offsetMillis) {
    return Instant.ofEpochMilli(JOB_START_MILLIS + clockSkewMillis + offsetMillis).toString();
  }

  private static String joinQuotedStrings(List<String> items) {
    return items.stream().map(item -> '"' + item + '"').collect(Collectors.joining(", "));
  }

  String toJson() {
    return """
    {"version": 1, "kind": "%s", "summary": "", "time": "%s", "call": "", "error": %s,
     "cause": {"id": "%s", "text": "", "advice": ""}, "next": "", "suspects": [%s], "more_suspects": false, "deadlock": [],
     "process": {"host": "%s", "pid": %d, "program": "%s", "jvm": "", "state": "%s", "frozen": false,
                 "exit_code": %s, "started": "%s", "variables": %s},
     "job": {"scheduler": "", "id": "", "name": "", "step": "", "rank": "0", "restarts": ""},
     "cuda": {"driver_version": "", "gpus": [], "libraries": [], "driver_log": [], "calls": {},
              "refused_launches": 0, "echoes": 0, "unwatched_calls": 0},
     "incidents": [], "standing": {"seen": "%s", "still_seconds": %s, "collectives": %d, "completed_collectives": %d, "last_collectives": [%s]},
     "threads": [{"name": "main", "role": "gpu", "virtual": false, "holds": [], "stack": [%s], "line": %s,
                  "recent_calls": [{"call": "cuLaunchKernel", "kernel": "%s", "result": 0, "time": ""}]}],
     "missing": []}
    """
        .formatted(
            reportKind,
            formatTimestamp(incidentMillis == 0 ? lastHeartbeatMillis : incidentMillis),
            errorJson,
            causeId,
            String.join(", ", pendingLaunchesJson),
            hostname,
            pid,
            program,
            state,
            exitCodeJson,
            formatTimestamp(startMillis),
            Json.toJson(variables),
            formatTimestamp(lastHeartbeatMillis),
            (lastHeartbeatMillis - lastProgressMillis) / 1e3,
            collectives.size(),
            collectives.size()
                - pendingLaunchesJson.stream()
                    .filter(launchJson -> launchJson.contains("nccl"))
                    .count(),
            joinQuotedStrings(
                collectives.subList(Math.max(0, collectives.size() - 8), collectives.size())),
            joinQuotedStrings(stack),
            stack.isEmpty() ? "null" : '"' + stack.get(stack.size() - 1) + '"',
            recentKernelName);
  }

  RankSnapshot buildSnapshot() {
    try {
      return RankSnapshot.fromReport(
          Json.readAbridgedReport(new StringReader(toJson())), reportKind.equals("running"));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static List<JobReport> createJobReports(List<RankFixtureBuilder> fixtures) {
    return JobReportLoader.createReports(
        fixtures.stream().map(RankFixtureBuilder::buildSnapshot).toList(), "");
  }
}
