package io.stallwatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import org.junit.jupiter.api.Test;

/** Tests the status page in a real browser. */
@Simulated
class StatusPageIT extends NodeTest {
  private static final int DESKTOP_WIDTH = 1280;
  private static final int PHONE_WIDTH = 360;

  /** The WebDriver key sequence for Control-V. */
  private static final String PASTE_KEYS = "\uE009v";

  /**
   * JavaScript that returns the minimum WCAG contrast ratio between any text and its background.
   */
  private static final String MIN_CONTRAST_SCRIPT =
      """
      (() => {
        const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((c) => c / 255)
          .map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
          .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
        const behind = (e) => getComputedStyle(e).backgroundColor === 'rgba(0, 0, 0, 0)'
          ? behind(e.parentElement) : getComputedStyle(e).backgroundColor;
        return Math.min(...[...document.querySelectorAll('body *')]
          .map((e) => light(getComputedStyle(e).color) / light(behind(e))).map((r) => Math.max(r, 1 / r)));
      })()\
      """;

  private final int port = HttpTestClient.findFreePort();
  private final String address = "http://127.0.0.1:" + port + "/";

  private Browser openPage(int width) {
    return new Browser(createLaunch()).emulateScreen(width, "light").openUrl(address);
  }

  private static String getCardSelector(int jobId) {
    return ".job[id$=\"job-" + jobId + "\"]";
  }

  @Test
  void showsStateDurationOwnerCauseAndAdviceOfEachJob() {
    startHealthyJob(createRankLaunch(1, 0));
    ProcessRun suspendedRun = startHealthyJob(createRankLaunch(2, 0)).sendSignal("STOP");
    startHealthyJob(createRankLaunch(3, 0)).sendSignal("KILL");
    startTrainingJob(
            createRankLaunch(4, 0), "timeout=1s,kill-after=0s", "spin", LONG_KERNEL_MILLIS, 1)
        .assertExitCode(81);
    startTrainingJob(createRankLaunch(5, 0), "", "write_astray", 8, 1).assertExitCode(83);
    createRankLaunch(6, 0)
        .addAgent("")
        .startJob("Deadlocks.deadlockOnTwoMonitors", "now")
        .awaitStderr("next: ");
    ProcessRun stalledRun =
        startStalledJob(createRankLaunch(7, 2).setEnv("SLURM_JOB_NAME", "ocean"), RELAX_SYMBOL);
    startStalledJob(
        createRankLaunch(7, 0).setEnv("SLURM_JOB_NAME", "ocean"), "ncclDevKernel_AllReduce");
    startStalledJob(
        createRankLaunch(7, 1).setEnv("SLURM_JOB_NAME", "ocean"), "ncclDevKernel_AllReduce");
    startCollector(port);
    Browser page = openPage(DESKTOP_WIDTH);

    assertThat(page.evaluateScript("document.title")).startsWith("5 unhealthy · ");
    assertThat(page.getVisibleText("h1")).isEqualTo("5 unhealthy jobs");
    assertThat(page.getVisibleText("h3").lines())
        .containsExactly("Job 6", "Job 7 ocean", "Job 5", "Job 4", "Job 3", "Job 1", "Job 2");
    assertThat(page.getVisibleText(getCardSelector(7) + " header"))
        .contains(System.getProperty("user.name"), "3 processes");
    assertThat(page.getVisibleText(getCardSelector(7) + " .problem:first-child"))
        .containsPattern("Stalled for \\d+ (s|min) +rank 2 · since ")
        .containsPattern("Likely cause\\s+a kernel is still running")
        .containsPattern("Kernel\\s+solver::relax\\n")
        .containsPattern("To do\\s+check for an infinite loop")
        .containsPattern("Next\\s+the job keeps running");
    assertThat(page.getVisibleText(getCardSelector(7) + " .problem:last-child"))
        .contains("Waiting for a peer for", "ranks 0-1", "AllReduce", "--job=7");
    assertThat(page.getVisibleText(getCardSelector(7) + " tbody tr"))
        .hasLineCount(3)
        .contains("51515151");
    assertThat(page.getVisibleText(getCardSelector(6)))
        .contains("Deadlocked for", "\"main\"", "\"worker\"");
    assertThat(page.getVisibleText(getCardSelector(5)))
        .contains("Failed ", "exit code 83", "out-of-bounds", "write_astray");
    assertThat(page.getVisibleText(getCardSelector(4)))
        .contains("Killed by Stallwatch", "exit code 81");
    assertThat(page.getVisibleText(getCardSelector(3)))
        .contains("Terminated abnormally ", "out-of-memory killer");
    page.awaitText(getCardSelector(2), "suspended for");
    suspendedRun.sendSignal("CONT");
    page.awaitText(getCardSelector(2), "running");

    // The only path on the page is the record directory that the operator configured.
    assertThat(
            HttpTestClient.fetchBody(address).replace(tempDirectory.resolve("node").toString(), ""))
        .doesNotContain(
            tempDirectory.toString(),
            TestEnvironment.STAGE_DIRECTORY.toString(),
            ".java:",
            ".py:",
            "SLURM_");

    // The copied command prints the report of the stalled rank.
    page.clickElement(getCardSelector(7) + " .problem:first-child button");
    page.sendKeys("input[name=job]", PASTE_KEYS);
    ProcessRun report =
        createLaunch()
            .setEnv("PATH", TestEnvironment.INSTALL_DIRECTORY + "/bin:" + System.getenv("PATH"))
            .startCommand("sh", "-c", page.evaluateScript("document.querySelector('input').value"));
    assertThat(report.assertExitCode(0).getStdout())
        .contains("solver::relax", "" + stalledRun.getPid());
    assertThat(page.readConsoleErrors()).isEmpty();
  }

  @Test
  void escapesNamesAndFitsEveryScreenWidth() {
    String kernel = "spin<script>document.title='A'+'B'</script>" + "k".repeat(300);
    String name = "\"><img src=x onerror=alert(1)>\033[2J\u202e" + "n".repeat(200);
    startCollector(port);
    Browser page = openPage(DESKTOP_WIDTH);
    // The jobs first appear through a live update; the loop below also checks them after a page
    // load.
    for (String id : new String[] {"7\"<i>{}", "8'; rm -r " + "x".repeat(100), "9"}) {
      startStalledJob(
          createRankLaunch(id, 0).setEnv("SLURM_JOB_NAME", name).setEnv("RANK", "<u>"), kernel);
    }
    page.awaitText("h1", "3 unhealthy jobs");

    for (int width : new int[] {DESKTOP_WIDTH, PHONE_WIDTH}) {
      for (String scheme : new String[] {"light", "dark"}) {
        assertThat(page.emulateScreen(width, scheme).getVisibleText("main"))
            .contains(
                "Job 7\"<i>{}",
                "spin<script>document.title=",
                "<img src=x onerror=alert(1)>\\x1b[2J\\u202e");
        assertThat(
                page.evaluateScript(
                    "document.querySelectorAll('body :is(script, img, i, u)').length"))
            .isEqualTo("0");
        assertThat(
                page.evaluateScript(
                    "document.documentElement.scrollWidth <= document.documentElement.clientWidth"))
            .as("the page fits a width of %d pixels", width)
            .isEqualTo("true");
        assertThat(Double.parseDouble(page.evaluateScript(MIN_CONTRAST_SCRIPT)))
            .as(scheme)
            .isGreaterThan(4.5);
        assertThat(page.evaluateScript("getComputedStyle(document.body).backgroundColor"))
            .matches(scheme.equals("dark") ? "rgb\\(\\d\\d,.*" : "rgb\\(2\\d\\d,.*");
        page.openUrl(address);
      }
    }
    assertThat(page.readConsoleErrors()).isEmpty();
    assertThat(
            page.evaluateScript(
                "performance.getEntries().filter(e => e.name.includes('//')).every(e => e.name.startsWith(location))"))
        .isEqualTo("true");
    assertThat(getStatus()).contains("\\x1b[2J").doesNotContain("\033");
  }

  @Test
  void updatesWithoutReloadAndStoresFilterInUrl() {
    startStalledJob(createRankLaunch(4711, 0).setEnv("SLURM_JOB_NAME", "Ocean"), RELAX_SYMBOL);
    ProcessRun otherJob = startStalledJob(createRankLaunch(900, 0), "spin");
    startCollector(port);
    Browser page = openPage(PHONE_WIDTH);
    page.evaluateScript(
        "getSelection().selectAllChildren(document.querySelector('%s dd')) ?? scrollTo(0, 300)"
            .formatted(getCardSelector(4711)));
    String selectedText = page.evaluateScript("String(getSelection())");

    otherJob.sendSignal("KILL");
    page.awaitText(getCardSelector(900), "Terminated abnormally");
    assertThat(page.evaluateScript("scrollY")).isEqualTo("300");
    assertThat(page.evaluateScript("String(getSelection())"))
        .isEqualTo(selectedText)
        .contains("kernel");

    page.sendKeys("input[name=job]", "ocean");
    assertThat(page.getVisibleText("h3")).isEqualTo("Job 4711 Ocean");
    String filteredUrl = page.evaluateScript("location.href");
    assertThat(filteredUrl).isEqualTo(address + "?job=ocean");
    startHealthyJob(createRankLaunch(901, 0));
    page.awaitText("output", "Showing 1 of 3");
    assertThat(page.openUrl(filteredUrl).getVisibleText("h3")).isEqualTo("Job 4711 Ocean");
    assertThat(page.openUrl(address + "?user=somebody-else").getVisibleText("h3")).isEmpty();
    assertThat(
            page.openUrl(address + "?user=" + System.getProperty("user.name")).getVisibleText("h3"))
        .hasLineCount(3);
  }

  @Test
  void marksDataStaleIfCollectorHangsOrExits() {
    startHealthyJob(createRankLaunch(1, 0));
    ProcessRun collector = startCollector(port);
    Browser page = openPage(PHONE_WIDTH);
    assertThat(page.getVisibleText("nav, h1, #connection-error"))
        .contains("Live", "No unhealthy jobs")
        .doesNotContain("stale", "Stale");

    collector.sendSignal("STOP");
    page.awaitText(
        "#connection-error", "The collector is unresponsive. This page shows stale data");
    assertThat(page.evaluateScript("document.title")).startsWith("Disconnected");
    assertThat(page.getVisibleText("nav, h3"))
        .contains("Stale data", "Job 1")
        .doesNotContain("Live");
    assertThat(page.evaluateScript("getComputedStyle(document.querySelector('main')).filter"))
        .contains("grayscale");
    collector.sendSignal("CONT");
    page.awaitText("nav", "Live");

    collector.close();
    page.awaitText("#connection-error", "The collector is unreachable");
    assertThat(page.getVisibleText("h3")).isEqualTo("Job 1");
    startCollector(port);
    page.awaitText("nav", "Live");
    assertThat(page.getVisibleText("#connection-error")).isEmpty();
    assertThat(page.evaluateScript("document.title")).doesNotContain("Disconnected");
  }

  @Test
  void showsRecordDirectoryAndSetupCommandsOnEmptyPage() throws IOException {
    ProcessRun collector = startCollector(port);
    Browser page = openPage(PHONE_WIDTH);

    String expectedMessage = tempDirectory.resolve("node") + " does not exist";
    assertThat(page.getVisibleText("#summary")).contains("Status is incomplete", expectedMessage);
    collector.awaitStderr(expectedMessage);
    Files.createDirectory(tempDirectory.resolve("node"));
    page.awaitText("h1", "No monitored jobs");
    assertThat(page.getVisibleText("main"))
        .contains(tempDirectory.resolve("node").toString(), "stallwatch run --", "-javaagent:");
  }

  @Test
  void showsOpenIncidentDespiteManyRecoveredIncidents() {
    startStalledJob(createRankLaunch(1, 0), RELAX_SYMBOL);
    ProcessRun slowJob = startTrainingJob(createRankLaunch(2, 0), "timeout=100ms", "spin", 300, 25);
    assertThat(slowJob.awaitExitCode(SlurmCluster.LONG_TIMEOUT)).isZero();
    startCollector(port);

    assertThat(HttpTestClient.fetchBody(address))
        .contains("1 unhealthy job", "solver::relax", "(timeout 1 s)", "finished", ", recurring");
  }
}
