package io.stallwatch.collector.page;

import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.text.Text;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Formats the node's processes for a terminal: one row per process, followed by the details of each
 * incident.
 */
public final class StatusTable {
  private static final List<String> COLUMN_HEADERS =
      List.of("STATE", "USER", "JOB", "RANK", "PID", "PROGRAM", "GPU", "PROGRESS", "ACTIVITY");

  private StatusTable() {}

  public static String formatStatus(ScanResult scan) {
    List<JobGroup> jobs = JobGroup.fromScan(scan);
    List<List<String>> rows = new ArrayList<>(List.of(COLUMN_HEADERS));
    jobs.forEach(
        job -> job.processes().forEach(process -> rows.add(formatCells(process, scan.time()))));
    StringBuilder output =
        new StringBuilder(
            jobs.isEmpty()
                ? "No monitored processes in "
                    + Text.escapeControlCharacters(scan.baseDirectory().toString())
                    + ".\n"
                : alignColumns(rows));
    IncidentDetails incidentDetails = new IncidentDetails(scan);
    for (JobGroup job : jobs) {
      for (List<MonitoredProcess> incidentGroup : job.getIncidentGroups()) {
        MonitoredProcess firstProcess = incidentGroup.get(0);
        String headline =
            "%s of %s, %s: %s"
                .formatted(
                    job.formatTitle(),
                    firstProcess.getUserName(),
                    JobGroup.formatRanksOrPids(incidentGroup),
                    StatusFormatter.formatHeadline(firstProcess, scan.time()));
        output.append('\n').append(Text.escapeControlCharacters(headline)).append('\n');
        incidentDetails
            .createFields(firstProcess)
            .forEach(
                field ->
                    output.append(
                        "  "
                            + field.label().toLowerCase(Locale.ROOT)
                            + ": "
                            + Text.escapeControlCharacters(field.text())
                            + "\n"));
      }
    }
    scan.formatSkipWarnings()
        .forEach(
            warning ->
                output.append("\nWarning: " + Text.escapeControlCharacters(warning) + ".\n"));
    return output.toString();
  }

  private static List<String> formatCells(MonitoredProcess process, Instant now) {
    Integer exitCode = process.isAlive() ? null : process.summary().exitCode();
    return Stream.of(
            StatusFormatter.formatState(process) + (exitCode == null ? "" : " (" + exitCode + ")"),
            process.getUserName(),
            Text.truncateText((process.job().id() + " " + process.job().name()).strip(), 40),
            process.job().rank(),
            String.valueOf(process.getPid()),
            Text.truncateText(process.summary().identity().program(), 40),
            process.summary().gpus().stream()
                .map(ProcessStatus::getUuidPrefix)
                .collect(Collectors.joining(",")),
            ProcessStatus.formatLastProgress(process, now),
            ProcessStatus.formatActivity(process, now))
        .map(
            cell ->
                cell.isEmpty() ? "-" : Text.escapeControlCharacters(Text.truncateText(cell, 100)))
        .toList();
  }

  public static String alignColumns(List<List<String>> rows) {
    int[] columnWidths = new int[rows.get(0).size()];
    for (List<String> cells : rows) {
      for (int i = 0; i < columnWidths.length; i++) {
        columnWidths[i] = Math.max(columnWidths[i], cells.get(i).length());
      }
    }
    StringBuilder output = new StringBuilder();
    for (List<String> cells : rows) {
      for (int i = 0; i < columnWidths.length; i++) {
        output
            .append(cells.get(i))
            .append(
                i + 1 == columnWidths.length
                    ? "\n"
                    : " ".repeat(columnWidths[i] - cells.get(i).length() + 2));
      }
    }
    return output.toString();
  }
}
