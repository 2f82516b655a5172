package io.stallwatch.collector.commands;

import io.stallwatch.collector.node.LocalProcess;
import io.stallwatch.collector.node.MonitoredProcess;
import io.stallwatch.collector.node.RecordFile;
import io.stallwatch.collector.node.Users;
import io.stallwatch.collector.ranks.JobReport;
import io.stallwatch.collector.ranks.JobReportFormatter;
import io.stallwatch.collector.ranks.JobReportLoader;
import io.stallwatch.collector.ranks.ReportSources;
import io.stallwatch.config.OptionException;
import io.stallwatch.format.Json;
import io.stallwatch.format.ReportFiles;
import io.stallwatch.format.ReportFormatter;
import io.stallwatch.job.Job;
import io.stallwatch.record.RecordDirectory;
import io.stallwatch.report.Report;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
    description =
        "Print the full report of a running or terminated process, or a job report that compares all ranks of a job.")
final class ReportCommand implements Callable<Integer> {
  private static final int MAX_SUGGESTED_JOB_IDS = 8;
  private static final Duration OWNER_COMMAND_TIMEOUT = Duration.ofSeconds(30);

  @Option(
      names = "--job",
      paramLabel = "ID",
      description =
          "Print the job report, which identifies the culprit rank and the root cause. \"all\" selects every job.")
  private @Nullable String jobId;

  @Option(names = "--last", description = "With --job: report only the latest step or restart.")
  private boolean selectsLatestAttempt;

  @Option(
      names = "--ended-first",
      paramLabel = "TASK:CODE",
      description = "With --job: the Slurm task that exited first, and its exit code.")
  private @Nullable String firstTaskExitOption;

  @Option(
      names = "--save",
      description =
          "With --job: instead of printing, write a report to report-dir for each of the job's flight records on this node.")
  private boolean savesReports;

  @Option(
      names = "--json",
      description = "Print JSON: one document for each process, or one for the job.")
  private boolean printsJson;

  @Parameters(
      paramLabel = "PATH|PID",
      arity = "0..*",
      description =
          "A flight record, a JSON report, a directory of such files, or a process ID. Default with --job: your records on this node, and report-dir.")
  private List<String> sources = List.of();

  @Mixin private final DirectoryOptions directoryOptions = new DirectoryOptions();

  @Override
  public Integer call() throws IOException, OptionException, InterruptedException {
    if (jobId == null && (selectsLatestAttempt || savesReports || firstTaskExitOption != null)) {
      throw new OptionException("--last, --save and --ended-first require --job");
    }
    if (jobId == null && sources.isEmpty()) {
      throw new OptionException("specify a PATH, a PID or --job; see stallwatch report --help");
    }
    if (jobId != null && savesReports) {
      return saveReports(JobReportLoader.createJobFilter(jobId));
    }
    List<Path> files = sources.isEmpty() ? listDefaultSources() : resolveSourceArguments();
    if (files.isEmpty()) {
      throw new IOException(
          "no flight record or report in "
              + (sources.isEmpty()
                      ? List.of(
                          getPrimaryRecordDirectory(),
                          directoryOptions.readOptions().getReportDirectory())
                      : sources)
                  .stream().map(Object::toString).collect(Collectors.joining(", ")));
    }
    return jobId == null ? printProcessReports(files) : printJobReports(jobId, files);
  }

  private File getPrimaryRecordDirectory() throws IOException, OptionException {
    return RecordDirectory.getPrimaryDirectory(
        directoryOptions.readOptions().getRecordDirectory(), Users.getCurrentUserId());
  }

  private List<Path> listCurrentUserRecords() throws IOException, OptionException {
    return ReportSources.listFilesInDirectories(
        ReportSources.listRecordDirectories(getPrimaryRecordDirectory()));
  }

  private List<Path> listDefaultSources() throws IOException, OptionException {
    List<Path> reportFiles =
        ReportSources.listFilesInDirectories(
            List.of(directoryOptions.readOptions().getReportDirectory().toPath()));
    return Stream.concat(listCurrentUserRecords().stream(), reportFiles.stream())
        .distinct()
        .sorted()
        .toList();
  }

  private List<Path> resolveSourceArguments() throws IOException, OptionException {
    List<Path> files = new ArrayList<>();
    for (String source : sources) {
      files.addAll(
          source.matches(MonitoredProcess.ID_PATTERN) && !Files.exists(Path.of(source))
              ? List.of(
                  directoryOptions
                      .createScanner(DirectoryOptions.RECORD_RETENTION)
                      .scanRecords()
                      .findProcess(source)
                      .recordPath())
              : ReportSources.listFilesRecursively(Path.of(source)));
    }
    return files;
  }

  private static void printReadError(Path file, IOException error) {
    CommandSupport.printError("cannot read " + file + ": " + Main.describeException(error));
  }

  private static Stream<Report> tryReadReport(Path file, boolean includesAllEvidence) {
    try {
      return Stream.of(ReportSources.readReport(file, includesAllEvidence));
    } catch (IOException e) {
      printReadError(file, e);
      return Stream.empty();
    }
  }

  private int printProcessReports(List<Path> files) throws InterruptedException {
    int printedCount = 0;
    for (Path file : files) {
      String text = formatReport(file);
      if (text != null) {
        Main.STDOUT.print((printedCount > 0 && !printsJson ? "\n" : "") + text);
        printedCount++;
      }
    }
    return printedCount == files.size() ? 0 : 1;
  }

  /** Returns the report of {@code file}, or null after printing why it cannot be read. */
  private @Nullable String formatReport(Path file) throws InterruptedException {
    LocalProcess writer = findWriterOfOtherUser(file);
    if (writer != null) {
      try {
        return OwnerCommand.runAsOwner(
            writer,
            List.of("report", "--json=" + printsJson, file.toAbsolutePath().toString()),
            OWNER_COMMAND_TIMEOUT);
      } catch (IOException e) {
        CommandSupport.printError(
            "no native or Python stacks of process " + writer.pid() + ": " + e.getMessage());
      }
    }
    return tryReadReport(file, true)
        .map(report -> printsJson ? Json.toJson(report) : ReportFormatter.formatFull(report))
        .findFirst()
        .orElse(null);
  }

  /**
   * Returns the live writer of the record {@code file} if this process is root and the writer
   * belongs to another user; otherwise null.
   */
  private static @Nullable LocalProcess findWriterOfOtherUser(Path file) {
    try (RecordFile recordFile = RecordFile.openRecord(file)) {
      return Users.isRoot(Users.getCurrentUser())
          ? recordFile.findWriter().filter(writer -> !writer.isOwnedByCurrentUser()).orElse(null)
          : null;
    } catch (IOException e) {
      return null; // if the file is a record, reading the report prints the error
    }
  }

  private int saveReports(Predicate<Map<String, String>> jobFilter)
      throws IOException, OptionException {
    String reportDirectory = directoryOptions.readOptions().getReportDirectory().getPath();
    for (Path file : sources.isEmpty() ? listCurrentUserRecords() : resolveSourceArguments()) {
      for (Report report :
          ReportSources.isJson(file) ? List.<Report>of() : tryReadReport(file, false).toList()) {
        if (jobFilter.test(report.process().variables())) {
          ReportFiles.saveFinalReport(report, reportDirectory);
        }
      }
    }
    return 0;
  }

  /**
   * Returns true if {@code variables} belong to another restart of the current job. If the current
   * restart has written no file, the report of an earlier restart must not be printed as the
   * latest.
   */
  private static boolean isFromEarlierRestart(Map<String, String> variables) {
    Job currentJob = Job.identifyJob(System.getenv());
    Job recordedJob = Job.identifyJob(variables);
    return currentJob.id().equals(recordedJob.id())
        && !currentJob.restartCount().equals(recordedJob.restartCount());
  }

  private JobReportLoader.@Nullable FirstTaskExit parseFirstTaskExit() throws OptionException {
    if (firstTaskExitOption == null) {
      return null;
    }
    if (!firstTaskExitOption.matches("\\d{1,9}:\\d{1,3}")) {
      throw new OptionException(
          "--ended-first expects TASK:CODE, such as 2:137, not " + firstTaskExitOption);
    }
    String[] parts = firstTaskExitOption.split(":", 2);
    return new JobReportLoader.FirstTaskExit(parts[0], Integer.parseInt(parts[1]));
  }

  private int printJobReports(String requestedJobId, List<Path> files)
      throws IOException, OptionException {
    Set<String> availableJobIds = new ConcurrentSkipListSet<>();
    Predicate<Map<String, String>> jobFilter =
        JobReportLoader.createJobFilter(requestedJobId)
            .and(variables -> !selectsLatestAttempt || !isFromEarlierRestart(variables));
    List<JobReport> jobReports =
        JobReportLoader.loadReports(
            files,
            variables -> {
              availableJobIds.add(Job.identifyJob(variables).id());
              return jobFilter.test(variables);
            },
            parseFirstTaskExit(),
            ReportCommand::printReadError);
    if (jobReports.isEmpty()) {
      availableJobIds.removeAll(List.of("", requestedJobId));
      throw new IOException(
          "none of the "
              + files.size()
              + " records and reports belongs to job "
              + requestedJobId
              + (selectsLatestAttempt ? " since its latest restart" : "")
              + "; valid values for --job: "
              + Stream.concat(
                      availableJobIds.stream().limit(MAX_SUGGESTED_JOB_IDS),
                      Stream.of(JobReportLoader.ALL_JOBS_ID))
                  .collect(Collectors.joining(", ")));
    }
    List<JobReport> selectedReports =
        selectsLatestAttempt
            ? JobReportLoader.selectLatest(jobReports, Users.getCurrentUser().getName())
            : jobReports;
    Main.STDOUT.print(
        printsJson
            ? Json.toJson(new JobReport.Document(JobReport.SCHEMA_VERSION, selectedReports))
            : JobReportFormatter.formatReports(selectedReports));
    return 0;
  }
}
