package io.stallwatch.collector.page;

import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.collector.page.IncidentDetails.DetailField;
import io.stallwatch.record.ProcessSummary.Gpu;
import io.stallwatch.text.Text;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;

/** Renders the card of a job on the status page: its owner, its incidents and its processes. */
final class JobCardRenderer {
  private static final int MAX_NAME_LENGTH = 120;

  private final Instant now;
  private final IncidentDetails incidentDetails;

  JobCardRenderer(ScanResult scan) {
    now = scan.time();
    incidentDetails = new IncidentDetails(scan);
  }

  /** Renders the data attributes that the filter in page.js matches. */
  static Html renderFilterAttributes(MonitoredProcess process) {
    String searchText =
        String.join(
            " ", process.job().id(), process.job().name(), process.summary().identity().program());
    return Html.fromTemplate(
        "data-user=\"{}\" data-job=\"{}\"",
        process.getUserName(),
        Text.truncateText(searchText, 400));
  }

  /** Renders {@code time} in UTC. page.js converts it to the browser's time zone. */
  static Html renderTime(Instant time) {
    Instant truncatedTime = time.truncatedTo(ChronoUnit.SECONDS);
    return Html.fromTemplate("<time datetime=\"{}\">{}</time>", truncatedTime, truncatedTime);
  }

  Html renderCard(JobGroup job) {
    MonitoredProcess firstProcess = job.getFirstProcess();
    List<List<MonitoredProcess>> incidentGroups = job.getIncidentGroups();
    MonitoredProcess mostUrgentProcess =
        incidentGroups.isEmpty()
            ? job.processes().stream()
                .filter(MonitoredProcess::isAlive)
                .findFirst()
                .orElse(firstProcess)
            : incidentGroups.get(0).get(0);
    return Html.fromTemplate(
        """
        <article class="job {}" id="{}" data-key="{}" {}>
        <header><h3>{} <span class="name">{}</span></h3><p><b class="user">{}</b> · {}</p></header>
        <div>{}</div>
        <table><thead><tr><th>State<th>Rank<th>PID<th>Program<th>GPU<th>Activity<th>GPU progress</thead>
        <tbody>{}</tbody></table></article>
        """,
        getSeverityClass(mostUrgentProcess),
        getAnchorId(job),
        JobGroup.getJobKey(firstProcess),
        renderFilterAttributes(firstProcess),
        firstProcess.job().id().isEmpty()
            ? job.formatTitle()
            : StatusFormatter.capitalizeFirstLetter(job.formatTitle()),
        Text.truncateText(firstProcess.job().name(), MAX_NAME_LENGTH),
        firstProcess.getUserName(),
        formatJobSize(job),
        Html.concatFragments(incidentGroups.stream().map(this::renderIncidentGroup)),
        Html.concatFragments(job.processes().stream().map(this::renderProcessRow)));
  }

  private static String getAnchorId(JobGroup job) {
    return JobGroup.getJobKey(job.getFirstProcess()).replaceAll("[^\\w.-]", "-");
  }

  /** Renders a one-line summary of the unhealthy {@code job} that links to its card. */
  Html renderOverviewLine(JobGroup job) {
    MonitoredProcess mostUrgentProcess = job.getIncidentGroups().get(0).get(0);
    return Html.fromTemplate(
        """
        <a class="list-row {}" href="#{}" data-key="{}" {}><span><b>{}</b> · {}</span> \
        <strong>{}</strong> <span class="truncated">{}</span></a>\
        """,
        getSeverityClass(mostUrgentProcess),
        getAnchorId(job),
        JobGroup.getJobKey(mostUrgentProcess),
        renderFilterAttributes(job.getFirstProcess()),
        mostUrgentProcess.getUserName(),
        job.formatTitle(),
        StatusFormatter.formatHeadline(mostUrgentProcess, now),
        Objects.requireNonNull(mostUrgentProcess.diagnosis()).cause().text());
  }

  /** Formats the process and GPU counts, such as "4 processes on 4 × NVIDIA H200". */
  private static String formatJobSize(JobGroup job) {
    List<Gpu> gpus = job.processes().stream().flatMap(p -> p.summary().gpus().stream()).toList();
    long gpuCount = gpus.stream().map(Gpu::uuid).distinct().count();
    String modelNames =
        gpus.stream().map(Gpu::name).distinct().limit(3).collect(Collectors.joining(", "));
    return Text.formatCount(job.processes().size(), "process", "processes")
        + (gpuCount == 0
            ? ""
            : " on " + gpuCount + " × " + Text.truncateText(modelNames, MAX_NAME_LENGTH));
  }

  /** Returns the CSS class that sets the severity color of {@code process}. */
  private static String getSeverityClass(MonitoredProcess process) {
    if (process.isUnhealthy()) {
      return process.state().equals("idle") || StatusFormatter.isWaitingForPeer(process)
          ? "warning"
          : "error";
    }
    return process.state().equals("running") ? "ok" : "neutral";
  }

  private Html renderIncidentGroup(List<MonitoredProcess> incidentGroup) {
    MonitoredProcess firstProcess = incidentGroup.get(0);
    return Html.fromTemplate(
        """
        <section class="problem {}" data-key="{}">
        <h4><span>{}</span> <small>{}{} · {} {}</small></h4><dl>{}</dl></section>
        """,
        getSeverityClass(firstProcess),
        firstProcess.getUniqueId(),
        StatusFormatter.capitalizeFirstLetter(StatusFormatter.formatHeadline(firstProcess, now)),
        JobGroup.formatRanksOrPids(incidentGroup),
        formatRestartSuffix(firstProcess),
        firstProcess.isAlive() ? "since" : "at",
        renderTime(
            firstProcess.isAlive()
                ? firstProcess.getUnhealthyStartTime()
                : firstProcess.getLastHeartbeatTime()),
        Html.concatFragments(
            incidentDetails.createFields(firstProcess).stream()
                .map(JobCardRenderer::renderDetailField)));
  }

  /** Formats the restart count, because a requeued job has the same id as its earlier runs. */
  private static String formatRestartSuffix(MonitoredProcess process) {
    String restarts = process.job().restartCount();
    return restarts.matches("[1-9]\\d{0,5}") ? ", restart " + restarts : "";
  }

  private static Html renderDetailField(DetailField field) {
    String valueTemplate =
        switch (field.format()) {
          case TEXT -> "{}";
          case IDENTIFIER -> "<code>{}</code>";
          case COMMAND -> "<code class=\"command\">{}</code> <button type=\"button\">Copy</button>";
        };
    return Html.fromTemplate(
        "<div data-key=\"{}\"><dt>{}<dd>" + valueTemplate + "</div>",
        field.label(),
        field.label(),
        field.text());
  }

  private Html renderProcessRow(MonitoredProcess process) {
    List<Gpu> gpus = process.summary().gpus();
    return Html.fromTemplate(
        """
        <tr data-key="{}"><td><b class="state {}">{}</b><td data-label="rank">{}<td data-label="PID">{}\
        <td>{}<td data-label="GPU">{}<td class="activity">{}<td data-label="GPU progress">{}</tr>\
        """,
        process.getUniqueId(),
        getSeverityClass(process),
        StatusFormatter.formatState(process),
        Text.truncateText(process.job().rank(), 20),
        process.getPid(),
        Text.truncateText(process.summary().identity().program(), MAX_NAME_LENGTH),
        Html.concatFragments(gpus.stream().map(JobCardRenderer::renderGpu)),
        Text.truncateText(ProcessStatus.formatActivity(process, now), 2 * MAX_NAME_LENGTH),
        ProcessStatus.formatLastProgress(process, now));
  }

  /**
   * Renders the UUID prefix of {@code gpu}, as nvidia-smi -L lists it. The device ordinals of a
   * process can differ from those of the node.
   */
  private static Html renderGpu(Gpu gpu) {
    return Html.fromTemplate(
        "<code title=\"{}\">{}</code> ", gpu.uuid(), ProcessStatus.getUuidPrefix(gpu));
  }
}
