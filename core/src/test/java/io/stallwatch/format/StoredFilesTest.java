package io.stallwatch.format;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.stallwatch.analysis.stream.PendingLaunch;
import io.stallwatch.evidence.Evidence;
import io.stallwatch.record.Snapshot;
import io.stallwatch.record.StoredFixtures;
import io.stallwatch.report.Report;
import io.stallwatch.report.ReportFactory;
import java.io.IOException;
import java.io.StringReader;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks that stored version 1 records and reports are read without data loss. */
class StoredFilesTest {
  private static final String STORED_JSON =
      new String(StoredFixtures.readBytes("stall.json"), UTF_8);

  @Test
  void preservesReportThroughJsonRoundTrip() throws IOException {
    assertThat(listNonNullLines(Json.toJson(Json.readReport(new StringReader(STORED_JSON)))))
        .isEqualTo(listNonNullLines(STORED_JSON));
  }

  /** Omits null members, because members that were added after version 1 are serialized as null. */
  private static List<String> listNonNullLines(String json) {
    return json.lines()
        .map(line -> line.replaceAll(",$", ""))
        .filter(line -> !line.endsWith(": null"))
        .toList();
  }

  @Test
  void reproducesStoredReportFromRecord() throws IOException {
    Snapshot snapshot = StoredFixtures.readSnapshot();
    Report reportFromRecord =
        ReportFactory.createReport(
            snapshot, Evidence.EMPTY, snapshot.summary().incidents().get(0), false);
    Report storedReport = Json.readReport(new StringReader(STORED_JSON));

    assertThat(reportFromRecord)
        .usingRecursiveComparison()
        .comparingOnlyFields(
            "kind",
            "summary",
            "callName",
            "threadName",
            "timeoutSeconds",
            "cause.id",
            "cause.text",
            "job",
            "cuda.gpus",
            "cuda.callCounts",
            "cuda.driverVersion",
            "process.variables",
            "process.jvmDescription")
        .isEqualTo(storedReport);
    assertThat(reportFromRecord.pendingLaunches())
        .usingRecursiveFieldByFieldElementComparatorIgnoringFields(
            "kernelName", "running", "candidate")
        .isEqualTo(storedReport.pendingLaunches());
    assertThat(reportFromRecord.pendingLaunches())
        .extracting(PendingLaunch::grid)
        .containsOnly(List.of(2L, 1L, 1L));
    assertThat(reportFromRecord.threads().get(0).stack())
        .isNotEmpty()
        .isEqualTo(storedReport.threads().get(0).stack());
    assertThat(reportFromRecord.process().exitCode()).isEqualTo(81);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"", "[]", "{\"version\": \"one\"}", "{\"version\": 1, \"kind\": []}", "{"})
  void rejectsJsonThatIsNotAReport(String text) {
    assertThatThrownBy(() -> Json.readReport(new StringReader(text)))
        .isInstanceOf(IOException.class)
        .hasMessageStartingWith("it is not a Stallwatch report");
  }

  @Test
  void rejectsNewerVersionAndExcessiveNesting() {
    assertThatThrownBy(() -> Json.readReport(new StringReader("{\"version\": 2}")))
        .hasMessageContaining("use a newer Stallwatch");
    assertThatThrownBy(() -> Json.readReport(new StringReader("[".repeat(1_000_000))))
        .isInstanceOf(IOException.class);
  }
}
