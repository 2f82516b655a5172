package io.stallwatch.collector.ranks;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.collector.node.Users;
import io.stallwatch.job.Job;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;

/**
 * Prints the job report after a launcher such as torchrun has failed under {@code stallwatch run}.
 * The preloaded core starts this class with three arguments: the run id, the record directory and
 * the report directory.
 */
public final class JobReportMain {
  private JobReportMain() {}

  public static void main(String[] arguments) throws IOException {
    List<Path> directories =
        new ArrayList<>(ReportSources.listRecordDirectories(new File(arguments[1])));
    directories.add(Path.of(arguments[2]));
    List<Path> files = ReportSources.listFilesInDirectories(directories);
    String user = Users.getCurrentUser().getName();
    List<JobReport> reportsToPrint =
        loadReports(files, variables -> arguments[0].equals(variables.get(Job.LAUNCH_ID_VARIABLE)))
            .stream()
            .filter(jobReport -> jobReport.owner().equals(user))
            .filter(JobReportMain::shouldPrintReport)
            .map(localReport -> includeOtherNodes(localReport, files))
            .toList();
    if (!reportsToPrint.isEmpty()) {
      System.err.write(
          ("stallwatch: " + JobReportFormatter.formatReports(reportsToPrint)).getBytes(UTF_8));
      System.err.flush();
    }
  }

  /**
   * Returns true if {@code jobReport} has a root cause and files from several ranks. A script that
   * starts one rank of many finds only that rank's files, and must not report the other ranks as
   * missing.
   */
  private static boolean shouldPrintReport(JobReport jobReport) {
    int presentRankCount = jobReport.rankCount() - jobReport.missingRanks().size();
    return presentRankCount > 1 && !jobReport.rootCause().kind().equals("none");
  }

  /**
   * Extends {@code localReport} with the ranks of other nodes, each of which has a separate
   * torchrun process and run id. Only a scheduler's job id matches them safely: torchrun's id is
   * "none" by default, including for earlier jobs.
   */
  private static JobReport includeOtherNodes(JobReport localReport, List<Path> files) {
    if (localReport.missingRanks().isEmpty()) {
      return localReport;
    }
    Predicate<Map<String, String>> hasScheduler =
        variables -> !Set.of("", "torchrun").contains(Job.identifyJob(variables).scheduler());
    return loadReports(
            files, hasScheduler.and(JobReportLoader.createJobFilter(localReport.jobId())))
        .stream()
        .filter(mergedReport -> mergedReport.owner().equals(localReport.owner()))
        .filter(
            mergedReport ->
                mergedReport.jobId().equals(localReport.jobId())
                    && mergedReport.attempt().equals(localReport.attempt()))
        .findFirst()
        .orElse(localReport);
  }

  /**
   * Ignores unreadable files: such a file either belongs to another job or appears as a missing
   * rank.
   */
  private static List<JobReport> loadReports(
      List<Path> files, Predicate<Map<String, String>> jobFilter) {
    return JobReportLoader.loadReports(files, jobFilter, null, (file, error) -> {});
  }
}
