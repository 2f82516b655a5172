package io.stallwatch.collector.page;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.analysis.cause.Cause;
import io.stallwatch.collector.MonitoredProcessBuilder;
import io.stallwatch.collector.ReleaseFixtures;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.ScanResult;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Renders the status page and the status table from stored flight records. */
class PageRenderingTest {
  private static final String HEADLINE_CLASS_PATTERN = "<h1 class=\"(\\w+)\"";

  private static ScanResult scan;

  @BeforeAll
  static void scanRecords(@TempDir Path directory) throws IOException {
    scan = ReleaseFixtures.scanRecords(directory);
  }

  @Test
  void rendersOneCardPerJobAndOneRowPerProcess() {
    String html = StatusPage.renderPage("node1", scan);

    assertThat(findMatches(html, "<article [^>]*data-job=\"(\\d+) "))
        .containsExactly("4712", "4711");
    assertThat(findMatches(html, "<tr data-key=\"(\\d+)-"))
        .containsExactly("3945", "3947", "2803", "2804", "2805");
  }

  @Test
  void setsHeadlineClassFromNodeHealth() {
    ScanResult healthyScan = createScan(createProcess(2803).setLiveState("running").buildProcess());
    ScanResult incompleteScan = scan.withContents(healthyScan.processes(), Map.of("corrupt", 1));

    assertThat(findMatches(StatusPage.renderPage("node1", scan), HEADLINE_CLASS_PATTERN))
        .containsExactly("error");
    assertThat(findMatches(StatusPage.renderPage("node1", healthyScan), HEADLINE_CLASS_PATTERN))
        .containsExactly("ok");
    assertThat(findMatches(StatusPage.renderPage("node1", incompleteScan), HEADLINE_CLASS_PATTERN))
        .containsExactly("warning");
    assertThat(findMatches(StatusPage.renderPage("node1", createScan()), HEADLINE_CLASS_PATTERN))
        .containsExactly("neutral");
  }

  @Test
  void rendersEveryElementIdUsedByScript() throws IOException {
    String script = new String(StatusPage.readResource("page.js"), UTF_8);

    assertThat(findMatches(script, "getElementById\\(['\"]([\\w-]+)['\"]\\)"))
        .isNotEmpty()
        .isSubsetOf(findMatches(StatusPage.renderPage("node1", scan), " id=\"([^\"]+)\""));
  }

  @Test
  void groupsRanksWithTheSameCauseAndListsPeerWaitsLast() {
    JobGroup job = JobGroup.fromScan(scan).get(1);

    assertThat(
            job.getIncidentGroups().stream()
                .map(group -> group.stream().map(MonitoredProcess::getPid).sorted().toList()))
        .containsExactly(List.of(2805), List.of(2803, 2804));
  }

  @Test
  void separatesUsersWithTheSameJobId() {
    ScanResult twoUserScan =
        createScan(
            createProcess(2803).setUser("alice").buildProcess(),
            createProcess(2804).setUser("bob").buildProcess());

    assertThat(JobGroup.fromScan(twoUserScan)).hasSize(2);
  }

  @Test
  void separatesProcessesWithoutJobId() {
    ScanResult scanWithoutJobIds =
        createScan(
            createProcess(2803).setJob("", "").buildProcess(),
            createProcess(2804).setJob("", "").buildProcess());

    assertThat(JobGroup.fromScan(scanWithoutJobIds)).hasSize(2);
  }

  @Test
  void sortsStalledJobsBeforeFailedJobsBeforeHealthyJobs() {
    ScanResult threeJobScan =
        createScan(
            createProcess(2803).setJob("1", "").setLiveState("running").buildProcess(),
            createProcess(3947).setJob("2", "").buildProcess(),
            createProcess(2804).setJob("3", "").setLiveState("stalled").buildProcess());

    assertThat(JobGroup.fromScan(threeJobScan))
        .extracting(job -> job.getFirstProcess().job().id())
        .containsExactly("3", "2", "1");
  }

  @Test
  void escapesMarkupInUserText() {
    String markupTokenPattern = "(</?\\w+|[>\"])";
    String markup = "\"><img src=x onerror=alert(1)>&{} ";
    String html = StatusPage.renderPage(markup, createScanWithText(markup));

    assertThat(html).contains("&quot;&gt;&lt;img src=x onerror=alert(1)&gt;&amp;{}");
    assertThat(findMatches(html, markupTokenPattern))
        .isEqualTo(
            findMatches(
                StatusPage.renderPage("node1", createScanWithText("a b")), markupTokenPattern));
  }

  @Test
  void escapesControlCharactersInTable() {
    assertThat(StatusTable.formatStatus(createScanWithText("name\033[2J\r\007")))
        .contains("name")
        .doesNotContain("\033", "\r", "\007");
  }

  @Test
  void escapesTemplateValuesOnce() {
    assertThat(Html.fromTemplate("<p>{}{}</p>", Html.fromTemplate("<b>{}</b>", "a<{}"), "&"))
        .hasToString("<p><b>a&lt;{}</b>&amp;</p>");
  }

  private static MonitoredProcessBuilder createProcess(int pid) {
    return new MonitoredProcessBuilder(scan, pid);
  }

  private static ScanResult createScan(MonitoredProcess... processes) {
    return scan.withContents(List.of(processes), Map.of());
  }

  /**
   * Returns a scan of one stalled process with {@code text} as its user, job, cause and kernel
   * name.
   */
  private static ScanResult createScanWithText(String text) {
    return createScan(
        createProcess(2803)
            .setLiveState("stalled")
            .setUser(text)
            .setJob(text, text)
            .setDiagnosis(new Cause(text, text, text), text)
            .buildProcess());
  }

  private static List<String> findMatches(String text, String regex) {
    return Pattern.compile(regex).matcher(text).results().map(match -> match.group(1)).toList();
  }
}
