package io.stallwatch.collector.ranks;

import io.stallwatch.format.ReportFiles;
import io.stallwatch.job.JobIds;
import io.stallwatch.job.RankInfo;
import io.stallwatch.report.Report;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.time.DateTimeException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.BiConsumer;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Creates job reports from the flight records and JSON reports of the ranks. */
public final class JobReportLoader {
  /** The job id that selects every job, including jobs without an id. */
  public static final String ALL_JOBS_ID = "all";

  /**
   * The task that the scheduler saw exit first. A killed process cannot record its exit, and
   * timestamps cannot establish the order if its peers exit immediately afterwards.
   */
  public record FirstTaskExit(String taskId, int exitCode) {
    boolean matchesReport(Report report) {
      Map<String, String> variables = report.process().variables();
      return report.process().state().equals("vanished")
          && taskId.equals(variables.get("SLURM_PROCID"))
          // The exit of a task that launches several workers does not identify the worker that
          // died.
          && String.valueOf(RankInfo.fromVariables(variables).worldSize())
              .equals(variables.get("SLURM_STEP_NUM_TASKS"));
    }
  }

  private JobReportLoader() {}

  /**
   * Returns a filter that accepts the environment variables of the processes of job {@code jobId}.
   */
  public static Predicate<Map<String, String>> createJobFilter(String jobId) {
    return variables -> jobId.equals(ALL_JOBS_ID) || JobIds.matchesId(jobId, variables);
  }

  /**
   * Returns one job report for each attempt of each selected job of each file owner, sorted by
   * owner and then oldest first.
   *
   * @param firstTaskExit the task that the scheduler saw exit first, or null if unknown
   * @param errorHandler called for each file that cannot be read; the other files are still
   *     analyzed
   */
  public static List<JobReport> loadReports(
      List<Path> files,
      Predicate<Map<String, String>> jobFilter,
      @Nullable FirstTaskExit firstTaskExit,
      BiConsumer<Path, IOException> errorHandler) {
    // Any user can claim any job id, so files of different owners are never compared.
    Map<String, List<Path>> filesByOwner = new TreeMap<>();
    for (Path file : files) {
      try {
        String owner = Files.getOwner(file, LinkOption.NOFOLLOW_LINKS).getName();
        filesByOwner.computeIfAbsent(owner, name -> new ArrayList<>()).add(file);
      } catch (IOException e) {
        errorHandler.accept(file, e);
      }
    }
    List<JobReport> jobReports = new ArrayList<>();
    filesByOwner.forEach(
        (owner, ownerFiles) -> {
          List<RankSnapshot> rankSnapshots =
              ownerFiles.parallelStream()
                  .flatMap(file -> readRankSnapshot(file, jobFilter, firstTaskExit, errorHandler))
                  .toList();
          jobReports.addAll(createReports(rankSnapshots, owner));
        });
    return jobReports;
  }

  /**
   * Returns the latest job report of {@code user}; if there is none, the latest job report of each
   * owner.
   */
  public static List<JobReport> selectLatest(List<JobReport> jobReports, String user) {
    Map<String, JobReport> latestByOwner = new TreeMap<>();
    jobReports.forEach(jobReport -> latestByOwner.put(jobReport.owner(), jobReport));
    JobReport userReport = latestByOwner.get(user);
    return userReport != null ? List.of(userReport) : List.copyOf(latestByOwner.values());
  }

  static List<JobReport> createReports(List<RankSnapshot> rankSnapshots, String owner) {
    return RankTable.fromSnapshots(rankSnapshots).stream()
        .map(rankTable -> JobReport.fromRankTable(rankTable, owner))
        .toList();
  }

  private static Stream<RankSnapshot> readRankSnapshot(
      Path file,
      Predicate<Map<String, String>> jobFilter,
      @Nullable FirstTaskExit firstTaskExit,
      BiConsumer<Path, IOException> errorHandler) {
    try {
      Report report = ReportSources.readReport(file, false);
      if (!jobFilter.test(report.process().variables())) {
        return Stream.empty();
      }
      RankSnapshot rank = RankSnapshot.fromReport(report, ReportFiles.isPrecautionaryReport(file));
      return Stream.of(
          firstTaskExit != null && firstTaskExit.matchesReport(report)
              ? rank.withExitCode(firstTaskExit.exitCode())
              : rank);
    } catch (IOException e) {
      errorHandler.accept(file, e);
    } catch (DateTimeException | ArithmeticException e) {
      errorHandler.accept(file, new IOException("invalid timestamp: " + e.getMessage(), e));
    }
    return Stream.empty();
  }
}
