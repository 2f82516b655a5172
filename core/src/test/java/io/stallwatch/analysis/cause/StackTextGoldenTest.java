package io.stallwatch.analysis.cause;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.evidence.MissingEvidence;
import io.stallwatch.format.Json;
import io.stallwatch.format.ReportFormatter;
import io.stallwatch.record.Layout;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.record.StoredFixtures;
import io.stallwatch.report.Report;
import io.stallwatch.report.ReportFactory;
import java.io.IOException;
import java.io.StringReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Compares the stderr text of reports that have stack frames with golden files. To rewrite the
 * golden files after an intended change, run the test with -Dgolden.update=true and review the
 * diff.
 */
class StackTextGoldenTest {
  private static final Path RESOURCE_DIRECTORY = Path.of("src/test/resources");

  @ParameterizedTest
  @CsvSource({
    "c-child, HOST_HANG",
    "c-two-mutexes, DEADLOCK",
    "java-full-pool, HOST_HANG",
    "java-in-library, HOST_HANG",
    "java-mutex-and-monitor, DEADLOCK",
    "java-semaphore, HOST_HANG",
    "python-loader, HOST_HANG"
  })
  void formatsStacksOfRelevantThreads(String fixtureName, Kind kind) throws IOException {
    Report report = createReport(readFixture(fixtureName), kind);

    assertMatchesGoldenFile(report, List.of(), fixtureName);
  }

  @Test
  void formatsThreadStateAndReasonIfStackIsMissing() throws IOException {
    String fixtureWithoutStacks = readFixture("c-dead-peer").replaceAll("(?m)^ +native: .*\n", "");
    MissingEvidence missingStacks =
        new MissingEvidence(MissingEvidence.Part.STACKS, "native stacks: attaching is forbidden");

    assertMatchesGoldenFile(
        createReport(fixtureWithoutStacks, Kind.HOST_HANG), List.of(missingStacks), "no-stacks");
  }

  /** The cause and the advice come from the stored report, so they have its release's wording. */
  @Test
  void formatsLaunchSiteAndStackOfStall() throws IOException {
    String json = new String(StoredFixtures.readBytes(2, "stall.json"), UTF_8);

    assertMatchesGoldenFile(Json.readReport(new StringReader(json)), List.of(), "stored-stall");
  }

  private static String readFixture(String fixtureName) throws IOException {
    return Files.readString(RESOURCE_DIRECTORY.resolve("host-evidence/" + fixtureName + ".txt"));
  }

  private static Report createReport(String fixtureText, Kind kind) throws IOException {
    Incident incident =
        new Incident(1, kind, "", Layout.NONE, 0, "", null, true, 0, 0, 0, false, null, null);
    HostEvidenceFixture fixture = HostEvidenceFixture.parseFixture(fixtureText, incident);
    return ReportFactory.createReport(fixture.snapshot(), fixture.evidence(), incident, true);
  }

  /** Omits the "next:" line, because a fixture has no policy decision of its own. */
  private static void assertMatchesGoldenFile(
      Report report, List<MissingEvidence> missingEvidence, String goldenName) throws IOException {
    String text =
        ReportFormatter.formatBrief(report, missingEvidence, "")
            .replaceAll("(?m)^  next: .*\n", "");
    Path goldenFile = RESOURCE_DIRECTORY.resolve("stack-text/" + goldenName + ".txt");
    if (Boolean.getBoolean("golden.update")) {
      Files.writeString(goldenFile, text);
    }
    assertThat(text).isEqualTo(Files.readString(goldenFile));
  }
}
