package io.stallwatch.collector.page;

import io.stallwatch.collector.node.DiagnosisSummary;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.ScanResult;
import io.stallwatch.config.OptionException;
import io.stallwatch.config.Options;
import io.stallwatch.record.ProcessSummary.Incident;
import io.stallwatch.text.Text;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;

/**
 * Creates the detail fields that the status page and the status table show below the headline of an
 * incident.
 */
final class IncidentDetails {
  enum FieldFormat {
    TEXT,
    IDENTIFIER,
    COMMAND
  }

  record DetailField(String label, FieldFormat format, String text) {}

  private static final int MAX_TEXT_LENGTH = 600;

  /** Matches an argument that needs no shell quoting. */
  private static final String SHELL_SAFE_PATTERN = "[\\w./:@+,=-]+";

  private final String quotedDirectory;
  private final String directoryOption;
  private final Map<Integer, Long> processCountByPid;

  IncidentDetails(ScanResult scan) {
    String baseDirectory = scan.baseDirectory().toString();
    quotedDirectory =
        baseDirectory.matches(SHELL_SAFE_PATTERN)
            ? baseDirectory
            : "'" + baseDirectory.replace("'", "'\\''") + "'";
    directoryOption = isDefaultDirectory(scan.baseDirectory()) ? "" : " --dir=" + quotedDirectory;
    processCountByPid =
        scan.processes().stream()
            .collect(Collectors.groupingBy(MonitoredProcess::getPid, Collectors.counting()));
  }

  private static boolean isDefaultDirectory(Path baseDirectory) {
    try {
      return Options.loadOptions(Map.of(), Map.of())
          .getRecordDirectory()
          .toPath()
          .equals(baseDirectory);
    } catch (OptionException e) {
      return false;
    }
  }

  List<DetailField> createFields(MonitoredProcess process) {
    DiagnosisSummary diagnosis = Objects.requireNonNull(process.diagnosis());
    Incident incident = process.findPrimaryIncident();
    List<DetailField> fields = new ArrayList<>();
    fields.add(createTextField("Likely cause", diagnosis.cause().text()));
    if (!diagnosis.kernelNames().isEmpty()) {
      String kernelNames =
          String.join(", ", diagnosis.kernelNames()) + (diagnosis.hasMoreKernels() ? ", ..." : "");
      String label =
          diagnosis.areKernelsRunning()
              ? "Kernel"
              : diagnosis.kernelNames().size() > 1 ? "Suspects" : "Suspect";
      fields.add(
          new DetailField(
              label, FieldFormat.IDENTIFIER, Text.truncateText(kernelNames, MAX_TEXT_LENGTH)));
    }
    if (incident != null && !incident.message().equals(diagnosis.cause().text())) {
      fields.add(createTextField("Detected as", incident.message()));
    }
    fields.add(createTextField("To do", diagnosis.cause().advice()));
    if (process.isAlive() && !process.state().equals("unkillable")) {
      fields.add(createTextField("Next", process.summary().decision().formatDescription()));
    }
    fields.add(new DetailField("Report", FieldFormat.COMMAND, formatReportCommand(process)));
    String jobId = process.job().id();
    if (StatusFormatter.isWaitingForPeer(process) && jobId.matches(SHELL_SAFE_PATTERN)) {
      fields.add(
          new DetailField(
              "Job report",
              FieldFormat.COMMAND,
              "stallwatch report --job=" + jobId + " " + quotedDirectory));
    }
    return fields;
  }

  private static DetailField createTextField(String label, String text) {
    return new DetailField(label, FieldFormat.TEXT, Text.truncateText(text, MAX_TEXT_LENGTH));
  }

  /**
   * Returns the command that prints the full report of {@code process}. The command uses the unique
   * id if the pid is ambiguous, because a pid in a container differs from the pid on the node.
   */
  String formatReportCommand(MonitoredProcess process) {
    boolean isPidUnique =
        process.getPid() > 1 && processCountByPid.getOrDefault(process.getPid(), 0L) == 1;
    return "stallwatch report"
        + directoryOption
        + " "
        + (isPidUnique ? "" + process.getPid() : process.getUniqueId());
  }
}
