package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.StreamSupport;

/** Assertions on the members of a JSON report, which do not depend on the wording of messages. */
final class ReportAssert {
  private final JsonNode report;

  private ReportAssert(JsonNode report) {
    this.report = report;
  }

  /** Checks that {@code run} logged an incident of {@code kind}, and selects its only report. */
  static ReportAssert assertThatReport(ProcessRun run, String kind) {
    assertThat(run.getLogLines(kind)).as("the %s lines of %s", kind, run).isNotEmpty();
    return new ReportAssert(run.readReport(kind));
  }

  JsonNode getJson() {
    return report;
  }

  /** Compares the text form of the member at the JSON pointer {@code pointer}. */
  ReportAssert hasMember(String pointer, Object expected) {
    assertThat(report.at(pointer).asText())
        .as("%s of %s", pointer, report)
        .isEqualTo(String.valueOf(expected));
    return this;
  }

  /**
   * Checks that the text member at the JSON pointer {@code pointer} contains all {@code values}.
   */
  ReportAssert hasMemberContaining(String pointer, String... values) {
    assertThat(report.at(pointer).asText()).as("%s of %s", pointer, report).contains(values);
    return this;
  }

  ReportAssert hasCause(String causeId) {
    return hasMember("/cause/id", causeId);
  }

  ReportAssert hasCall(String call) {
    return hasMember("/call", call);
  }

  ReportAssert hasThread(String threadName) {
    return hasMember("/thread", threadName);
  }

  ReportAssert hasErrorCode(int errorCode) {
    return hasMember("/error/code", errorCode);
  }

  ReportAssert hasTimeoutSeconds(double timeoutSeconds) {
    return hasMember("/limit_seconds", timeoutSeconds);
  }

  /** Checks the timeout, and that the incident was detected less than 1 s after it expired. */
  ReportAssert wasDetectedAtTimeout(double timeoutSeconds) {
    assertThat(report.path("age_seconds").asDouble())
        .isGreaterThanOrEqualTo(timeoutSeconds)
        .isLessThan(timeoutSeconds + 1);
    return hasTimeoutSeconds(timeoutSeconds);
  }

  /** Checks that the incident's thread is inside {@code call}, which has not returned. */
  ReportAssert isBlockedIn(String call) {
    return hasCall(call).hasMember("/threads/0/waiting/polling", false);
  }

  /** Checks that the incident's thread calls {@code call} repeatedly without success. */
  ReportAssert isPolling(String call) {
    return hasCall(call).hasMember("/threads/0/waiting/polling", true);
  }

  /** Checks that {@code kernel} is a candidate, but is not known to be running. */
  ReportAssert hasPendingLaunch(String kernel) {
    return hasCandidate(kernel).hasNoRunningKernel();
  }

  /** Checks that the incident's call may be waiting for {@code kernel}, running or not. */
  ReportAssert hasCandidate(String kernel) {
    assertThat(findCandidates(pendingLaunch -> pendingLaunch.path("awaited").asBoolean()))
        .extracting(pendingLaunch -> pendingLaunch.path("kernel").asText())
        .contains(kernel);
    return this;
  }

  /** Checks that markers show {@code kernel} as running, and that its grid was recorded. */
  ReportAssert hasRunningKernel(String kernel) {
    assertThat(
            findCandidates(
                pendingLaunch ->
                    isRunning(pendingLaunch) && pendingLaunch.path("grid").size() == 3))
        .extracting(pendingLaunch -> pendingLaunch.path("kernel").asText())
        .contains(kernel);
    return hasCandidate(kernel);
  }

  /** Checks that a candidate has recorded launch dimensions. */
  ReportAssert hasLaunchDimensions(String kernel) {
    assertThat(findCandidates(pendingLaunch -> pendingLaunch.path("grid").size() == 3))
        .extracting(pendingLaunch -> pendingLaunch.path("kernel").asText())
        .contains(kernel);
    return this;
  }

  /** Checks the sizes in x of the first pending launch, and that its sizes in y and z are 1. */
  ReportAssert hasFirstLaunchDimensions(int gridSize, int blockSize) {
    assertThat(report.at("/suspects/0/grid")).map(JsonNode::asInt).containsExactly(gridSize, 1, 1);
    assertThat(report.at("/suspects/0/block"))
        .map(JsonNode::asInt)
        .containsExactly(blockSize, 1, 1);
    return this;
  }

  ReportAssert hasNoRunningKernel() {
    assertThat(findCandidates(ReportAssert::isRunning)).isEmpty();
    return this;
  }

  /** Checks that a candidate was launched in the Java method {@code method}. */
  ReportAssert hasLaunchSite(String method) {
    assertThat(findCandidates(pendingLaunch -> pendingLaunch.path("site_is_exact").asBoolean()))
        .extracting(pendingLaunch -> pendingLaunch.path("site").asText())
        .anyMatch(site -> site.startsWith(method));
    return this;
  }

  /** Checks that the application frame of a relevant thread contains {@code location}. */
  ReportAssert hasApplicationFrame(String location) {
    assertThat(findRelevantThreads())
        .extracting(thread -> thread.path("line").asText())
        .as("the application frames of %s", report)
        .anyMatch(frame -> frame.contains(location));
    return this;
  }

  /** Checks that the stack of a relevant thread contains {@code frames}, innermost first. */
  ReportAssert hasStackFrames(String... frames) {
    assertThat(findRelevantThreads())
        .anySatisfy(
            thread -> assertThat(thread.path("stack").toString()).containsSubsequence(frames));
    return this;
  }

  /** Checks that a relevant thread's text {@code member} has a match of {@code regex}. */
  ReportAssert hasThreadMember(String threadName, String member, String regex) {
    assertThat(findRelevantThreads())
        .filteredOn(thread -> thread.path("name").asText().equals(threadName))
        .as("the relevant threads named %s in %s", threadName, report)
        .anySatisfy(thread -> assertThat(thread.path(member).asText()).containsPattern(regex));
    return this;
  }

  /** Returns the threads that are relevant to the incident: those that have the member "doing". */
  List<JsonNode> findRelevantThreads() {
    return StreamSupport.stream(report.path("threads").spliterator(), false)
        .filter(thread -> thread.hasNonNull("doing"))
        .toList();
  }

  private List<JsonNode> findCandidates(Predicate<JsonNode> filter) {
    return StreamSupport.stream(report.path("suspects").spliterator(), false)
        .filter(pendingLaunch -> pendingLaunch.path("candidate").asBoolean(true))
        .filter(filter)
        .toList();
  }

  private static boolean isRunning(JsonNode pendingLaunch) {
    return pendingLaunch.path("running").asBoolean() && pendingLaunch.path("seconds").isNumber();
  }
}
