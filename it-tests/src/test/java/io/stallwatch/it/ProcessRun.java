package io.stallwatch.it;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.networknt.schema.JsonSchema;
import com.networknt.schema.JsonSchemaFactory;
import com.networknt.schema.SpecVersion;
import io.stallwatch.record.ProcessSummary;
import io.stallwatch.record.ProcessSummaryReader;
import io.stallwatch.record.RecordSource;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.awaitility.Awaitility;
import org.awaitility.core.ConditionTimeoutException;

/** A process that a test has started, with access to its output, exit code and files. */
public final class ProcessRun implements AutoCloseable {
  /**
   * Shorter than the duration of a stalled test kernel, so that no test passes because the kernel
   * finishes.
   */
  public static final Duration DEFAULT_TIMEOUT = Duration.ofSeconds(20);

  private static final class SchemaHolder {
    static final JsonSchema REPORT_SCHEMA =
        JsonSchemaFactory.getInstance(SpecVersion.VersionFlag.V202012)
            .getSchema(ProcessRun.class.getResourceAsStream("/report.schema.json"));
  }

  private final Process process;
  private final Path directory;

  ProcessRun(ProcessBuilder builder, Path directory) {
    this.directory = directory;
    process =
        callUnchecked(
            builder
                    .redirectOutput(directory.resolve("stdout").toFile())
                    .redirectError(directory.resolve("stderr").toFile())
                ::start);
  }

  public static <T> T callUnchecked(Callable<T> task) {
    try {
      return task.call();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    } catch (Exception e) {
      throw new IllegalStateException(e);
    }
  }

  public long getPid() {
    return process.pid();
  }

  public Path getDirectory() {
    return directory;
  }

  public boolean isAlive() {
    return process.isAlive();
  }

  public String getStdout() {
    return readFile(directory.resolve("stdout"));
  }

  public String getStderr() {
    return readFile(directory.resolve("stderr"));
  }

  public static String readFile(Path file) {
    return callUnchecked(() -> new String(Files.readAllBytes(file), UTF_8));
  }

  /** Returns the lines of stderr that start with "stallwatch: KIND:". */
  public List<String> getLogLines(String kind) {
    return getStderr()
        .lines()
        .filter(line -> line.startsWith("stallwatch: " + kind + ":"))
        .toList();
  }

  public ProcessRun waitUntil(String description, Callable<Boolean> condition) {
    return waitUntil(description, DEFAULT_TIMEOUT, condition);
  }

  public ProcessRun waitUntil(String description, Duration timeout, Callable<Boolean> condition) {
    try {
      Awaitility.await()
          .pollInSameThread()
          .dontCatchUncaughtExceptions()
          .pollDelay(Duration.ZERO)
          .pollInterval(Duration.ofMillis(20))
          .atMost(timeout)
          .until(condition);
      return this;
    } catch (ConditionTimeoutException e) {
      throw new AssertionError("timed out waiting for " + description + "\n" + this, e);
    }
  }

  public ProcessRun awaitStderr(String text) {
    return waitUntil("\"" + text + "\" on stderr", () -> getStderr().contains(text));
  }

  public ProcessRun awaitStdout(String text) {
    return waitUntil("\"" + text + "\" on stdout", () -> getStdout().contains(text));
  }

  /** Waits for the startup line, and returns the path of the flight record that it names. */
  public Path awaitRecordPath() {
    return Path.of(
        awaitStderr(".rec").getStderr().replaceAll("(?s).*flight record (\\S+).*", "$1"));
  }

  public int awaitExitCode() {
    return awaitExitCode(DEFAULT_TIMEOUT);
  }

  public int awaitExitCode(Duration timeout) {
    return waitUntil("the process to exit", timeout, () -> !process.isAlive()).process.exitValue();
  }

  public ProcessRun assertExitCode(int expectedExitCode) {
    assertThat(awaitExitCode()).as("the exit code of %s", this).isEqualTo(expectedExitCode);
    return this;
  }

  /**
   * Asserts that the process exits with code 0, that Stallwatch logs only its startup line, and
   * that no report or record remains.
   */
  public ProcessRun assertHealthy() {
    assertExitCode(0);
    assertThat(getStderr().lines().filter(line -> line.contains("stallwatch")))
        .as("%s", this)
        .singleElement()
        .asString()
        .startsWith("stallwatch: monitoring ");
    assertThat(listFiles(".json")).isEmpty();
    assertThat(listFiles(".rec")).isEmpty();
    return this;
  }

  /**
   * Asserts that the process is still alive after the watchdog heartbeat has advanced by {@code
   * duration}.
   */
  public ProcessRun assertAliveAfter(Duration duration) {
    long deadlineNanos = readSummary().heartbeatNanos() + duration.toNanos();
    waitUntil(
        "the watchdog heartbeat",
        () -> !isAlive() || readSummary().heartbeatNanos() >= deadlineNanos);
    assertThat(isAlive()).as("still running: %s", this).isTrue();
    return this;
  }

  public ProcessRun sendSignal(String signalName) {
    assertThat(trySendSignal(signalName)).as("SIG%s reached %s", signalName, this).isTrue();
    return this;
  }

  boolean trySendSignal(String signalName) {
    return callUnchecked(
            () ->
                new ProcessBuilder("sh", "-c", "kill -s $0 $1", signalName, "" + getPid())
                    .start()
                    .waitFor())
        == 0;
  }

  public List<Path> listFiles(String suffix) {
    return callUnchecked(
        () -> {
          try (Stream<Path> files = Files.walk(directory)) {
            return files.filter(file -> file.toString().endsWith(suffix)).sorted().toList();
          }
        });
  }

  public ProcessSummary readSummary() {
    return callUnchecked(
        () -> {
          try (FileChannel record = FileChannel.open(listFiles(".rec").get(0))) {
            return ProcessSummaryReader.readSummary(RecordSource.createFrom(record));
          }
        });
  }

  /**
   * Returns the only JSON report of {@code kind}, after validating all reports against the
   * published schema.
   */
  public JsonNode readReport(String kind) {
    List<JsonNode> reports =
        listFiles(".json").stream()
            .map(file -> parseValidatedReport(readFile(file)))
            .filter(json -> json.path("kind").asText().equals(kind))
            .toList();
    assertThat(reports).as("%s reports of %s", kind, this).hasSize(1);
    return reports.get(0);
  }

  public static JsonNode parseJson(String text) {
    return callUnchecked(() -> new ObjectMapper().readTree(text));
  }

  public static JsonNode parseValidatedReport(String text) {
    JsonNode report = parseJson(text);
    assertThat(SchemaHolder.REPORT_SCHEMA.validate(report)).isEmpty();
    return report;
  }

  @Override
  public void close() {
    process.descendants().forEach(ProcessHandle::destroyForcibly);
    callUnchecked(() -> process.destroyForcibly().waitFor());
  }

  @Override
  public String toString() {
    return "the process in "
        + directory
        + "\n--- stdout\n"
        + getTail(getStdout())
        + "--- stderr\n"
        + getTail(getStderr());
  }

  private static String getTail(String text) {
    return text.substring(Math.max(0, text.length() - 6000));
  }
}
