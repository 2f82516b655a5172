package io.stallwatch.collector.page;

import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.record.ProcessSummary.Gpu;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.text.Text;
import java.io.IOException;
import java.io.InputStream;
import java.time.Instant;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;

/**
 * Renders the status page of the node's jobs. The server sends complete HTML; page.js only
 * refreshes and filters it.
 */
public final class StatusPage {
  private static final int MAX_RECOVERED_PROCESSES = 20;
  private static final int MAX_CARDS_WITHOUT_OVERVIEW = 2;

  private static final String PAGE_TEMPLATE =
      """
      <!DOCTYPE html><html lang="en"><head><meta charset="utf-8">
      <meta name="viewport" content="width=device-width, initial-scale=1">
      <title>{}</title><link rel="icon" href="{}"><link rel="stylesheet" href="page.css">
      <script src="page.js" defer></script><noscript><meta http-equiv="refresh" content="5"></noscript>
      </head><body>
      <div id="connection-error" role="alert" hidden></div>
      <nav><p><b>Stallwatch</b> on <b>{}</b></p><p id="last-updated">As of {}</p></nav>
      <header id="summary">{}</header>
      <form id="filter" role="search" hidden>
      <label>Job <input name="job" type="search" placeholder="id or name" autocapitalize="none"></label>
      <label>User <input name="user" type="search" autocapitalize="none"></label><output></output></form>
      <main id="jobs">{}</main>
      <footer>Reading <code>{}</code> · <a href="metrics">metrics</a></footer>
      </body></html>
      """;

  private static final String NO_JOBS_TEMPLATE =
      """
      <section class="empty" data-key="empty"><p>This collector reads the flight records in <code>{}</code>.
      A job is listed from its first GPU call, if it was started in one of these ways:</p>
      <p><code class="command">stallwatch run -- ./solver</code></p>
      <p><code class="command">java -javaagent:stallwatch-agent.jar Job</code></p>
      <p>If a job is missing, check the path of the flight record in Stallwatch's startup message.
      A container must mount this directory. A job that exits successfully is removed immediately.</p></section>
      """;

  private record RecoveredProcess(MonitoredProcess process, List<Incident> incidents) {
    RecoveredProcess(MonitoredProcess process) {
      this(process, process.summary().incidents().stream().filter(Incident::isClosed).toList());
    }

    Incident getLastIncident() {
      return incidents.get(incidents.size() - 1);
    }

    Instant getLastIncidentTime() {
      return process.summary().toInstant(getLastIncident().timeNanos());
    }
  }

  private StatusPage() {}

  /** Reads the static file {@code resourceName} that the page references. */
  public static byte[] readResource(String resourceName) throws IOException {
    try (InputStream inputStream =
        Objects.requireNonNull(StatusPage.class.getResourceAsStream(resourceName))) {
      return inputStream.readAllBytes();
    }
  }

  public static String renderPage(String hostname, ScanResult scan) {
    List<JobGroup> jobs = JobGroup.fromScan(scan);
    List<JobGroup> unhealthyJobs = jobs.stream().filter(JobGroup::isUnhealthy).toList();
    JobCardRenderer cardRenderer = new JobCardRenderer(scan);
    String severityClass =
        !unhealthyJobs.isEmpty()
            ? "error"
            : !scan.formatSkipWarnings().isEmpty() ? "warning" : jobs.isEmpty() ? "neutral" : "ok";
    Html body =
        jobs.isEmpty()
            ? Html.fromTemplate(NO_JOBS_TEMPLATE, scan.baseDirectory())
            : Html.fromTemplate(
                "{}{}{}{}",
                renderSection(
                    "Overview",
                    unhealthyJobs.size() <= MAX_CARDS_WITHOUT_OVERVIEW
                        ? List.of()
                        : unhealthyJobs.stream().map(cardRenderer::renderOverviewLine).toList()),
                renderSection(
                    "Unhealthy jobs",
                    unhealthyJobs.stream().map(cardRenderer::renderCard).toList()),
                renderSection(
                    "Other jobs",
                    jobs.stream()
                        .skip(unhealthyJobs.size())
                        .map(cardRenderer::renderCard)
                        .toList()),
                renderSection("Recovered", renderRecoveredLines(scan)));
    return Html.fromTemplate(
            PAGE_TEMPLATE,
            (unhealthyJobs.isEmpty() ? "" : unhealthyJobs.size() + " unhealthy · ")
                + hostname
                + " · Stallwatch",
            createIconUrl(severityClass),
            hostname,
            JobCardRenderer.renderTime(scan.time()),
            renderSummary(scan, jobs.size(), unhealthyJobs.size(), severityClass),
            body,
            scan.baseDirectory())
        .toString();
  }

  private static String createIconUrl(String severityClass) {
    String fillColor =
        severityClass.equals("error")
            ? "crimson"
            : severityClass.equals("ok") ? "seagreen" : "gray";
    return "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 2 2'>"
        + "<circle cx='1' cy='1' r='.8' fill='"
        + fillColor
        + "'/></svg>";
  }

  private static Html renderSummary(
      ScanResult scan, int jobCount, int unhealthyJobCount, String severityClass) {
    List<String> skipWarnings = scan.formatSkipWarnings();
    String headline =
        unhealthyJobCount > 0
            ? Text.formatCount(unhealthyJobCount, "unhealthy job", "unhealthy jobs")
            : !skipWarnings.isEmpty()
                ? "Status is incomplete"
                : jobCount == 0 ? "No monitored jobs" : "No unhealthy jobs";
    long unhealthyGpuCount =
        scan.processes().stream()
            .filter(process -> process.isAlive() && process.isUnhealthy())
            .flatMap(process -> process.summary().gpus().stream().map(Gpu::uuid))
            .distinct()
            .count();
    return Html.fromTemplate(
        "<h1 class=\"{}\">{}</h1><p>{} · {}{}</p><ul class=\"scan-warnings\">{}</ul>",
        severityClass,
        headline,
        Text.formatCount(jobCount, "job", "jobs"),
        Text.formatCount(
            scan.processes().stream().filter(MonitoredProcess::isAlive).count(),
            "live process",
            "live processes"),
        unhealthyGpuCount == 0
            ? ""
            : " · "
                + Text.formatCount(unhealthyGpuCount, "GPU", "GPUs")
                + " held by unhealthy processes",
        Html.concatFragments(
            skipWarnings.stream()
                .map(
                    warning ->
                        Html.fromTemplate(
                            "<li>{}.", StatusFormatter.capitalizeFirstLetter(warning)))));
  }

  private static Html renderSection(String title, List<Html> items) {
    return items.isEmpty()
        ? Html.EMPTY
        : Html.fromTemplate(
            "<section class=\"section\" data-key=\"{}\"><h2>{}</h2>{}</section>\n",
            title,
            title,
            Html.concatFragments(items.stream()));
  }

  /**
   * Renders one line for each process with a closed incident. Open incidents are shown on the job
   * cards, so the MAX_RECOVERED_PROCESSES limit cannot hide them.
   */
  private static List<Html> renderRecoveredLines(ScanResult scan) {
    return scan.processes().stream()
        .map(RecoveredProcess::new)
        .filter(recoveredProcess -> !recoveredProcess.incidents().isEmpty())
        .sorted(Comparator.comparing(RecoveredProcess::getLastIncidentTime).reversed())
        .limit(MAX_RECOVERED_PROCESSES)
        .map(recoveredProcess -> renderRecoveredLine(recoveredProcess, scan.time()))
        .toList();
  }

  private static Html renderRecoveredLine(RecoveredProcess recoveredProcess, Instant now) {
    MonitoredProcess process = recoveredProcess.process();
    return Html.fromTemplate(
        """
        <p class="list-row" data-key="{}" {}><span><b>{}</b> · {}, {}</span> <span>{} ago{}</span> \
        <span>{}</span></p>\
        """,
        process.getUniqueId(),
        JobCardRenderer.renderFilterAttributes(process),
        process.getUserName(),
        new JobGroup(List.of(process)).formatTitle(),
        JobGroup.formatRanksOrPids(List.of(process)),
        StatusFormatter.formatDuration(recoveredProcess.getLastIncidentTime(), now),
        recoveredProcess.incidents().size() > 1 ? ", recurring" : "",
        recoveredProcess.getLastIncident().message());
  }
}
