package io.stallwatch.collector.ranks;

import io.stallwatch.collector.ranks.RankActivity.ActivityKind;
import io.stallwatch.record.JsonName;
import java.util.Comparator;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The cross-rank analysis of one attempt of a job. docs/account.schema.json describes its JSON
 * form. Users store job reports, so no JSON member is renamed or removed within a schema version.
 *
 * @param attempt a description of the restart and the step; empty for a job with only one attempt
 * @param groups the ranks grouped by identical activity, largest group first
 * @param missingRanks the ranks that have no record or report file
 * @param nonRankProcesses launchers, child processes of ranks, and processes of an earlier run
 * @param owner the name of the user who owns the files of these ranks
 */
public record JobReport(
    @JsonName("job") String jobId,
    @JsonName("attempt") String attempt,
    @JsonName("size") int rankCount,
    @JsonName("verdict") RootCauseSummary rootCause,
    @JsonName("groups") List<RankGroup> groups,
    @JsonName("missing") List<Integer> missingRanks,
    @JsonName("not_ranks") List<ProcessInfo> nonRankProcesses,
    @JsonName("owner") String owner) {

  public static final int SCHEMA_VERSION = 1;

  /** The complete output of {@code stallwatch report --job --json}. */
  public record Document(
      @JsonName("version") int version, @JsonName("accounts") List<JobReport> jobReports) {}

  /**
   * The result of the root cause analysis.
   *
   * @param ranks the culprit ranks; if the certainty is unknown, the ranks to investigate first
   * @param unnumberedProcesses like {@code ranks}, for processes without a unique rank number
   * @param process the first culprit, or null if it has no file
   */
  public record RootCauseSummary(
      @JsonName("kind") String kind,
      @JsonName("certainty") String certainty,
      @JsonName("ranks") List<Integer> ranks,
      @JsonName("unnumbered") List<String> unnumberedProcesses,
      @JsonName("text") String text,
      @JsonName("advice") String advice,
      @JsonName("process") @Nullable ProcessInfo process,
      @JsonName("line") @Nullable String sourceLine,
      @JsonName("stack") List<String> stack) {}

  /** Ranks with identical activity. {@code completedCollectiveCount} is the count for each rank. */
  public record RankGroup(
      @JsonName("ranks") List<Integer> ranks,
      @JsonName("unnumbered") List<String> unnumberedProcesses,
      @JsonName("activity") String activity,
      @JsonName("what") String activityDetail,
      @JsonName("collectives") long completedCollectiveCount,
      @JsonName("line") @Nullable String sourceLine,
      @JsonName("text") String text) {
    int getRankCount() {
      return ranks.size() + unnumberedProcesses.size();
    }
  }

  public record ProcessInfo(
      @JsonName("program") String program,
      @JsonName("host") String hostname,
      @JsonName("pid") int pid,
      @JsonName("exit_code") @Nullable Integer exitCode) {
    static ProcessInfo fromRank(RankSnapshot rank) {
      return new ProcessInfo(
          rank.identity().program(),
          rank.identity().hostname(),
          rank.identity().pid(),
          rank.timeline().exitCode());
    }

    String formatDescription() {
      return program + ", pid " + pid + " on " + hostname;
    }
  }

  static JobReport fromRankTable(RankTable rankTable, String owner) {
    RootCause analysisResult = RootCauseAnalyzer.analyzeRanks(rankTable);
    List<RankGroup> groups =
        RankTable.groupRanks(rankTable.ranks(), RankSnapshot::activity).values().stream()
            .map(ranks -> createGroup(rankTable.createRankSet(ranks), ranks))
            .sorted(Comparator.comparingInt(RankGroup::getRankCount).reversed())
            .toList();
    return new JobReport(
        rankTable.attempt().jobId(),
        rankTable.attempt().formatDescription(),
        rankTable.rankCount(),
        summarizeRootCause(rankTable, analysisResult),
        groups,
        rankTable.missingRanks().stream().boxed().toList(),
        rankTable.nonRankProcesses().stream().map(ProcessInfo::fromRank).toList(),
        owner);
  }

  private static RootCauseSummary summarizeRootCause(
      RankTable rankTable, RootCause analysisResult) {
    RankSet culpritSet =
        rankTable.createRankSet(analysisResult.culprits(), analysisResult.missingCulprits());
    RankSnapshot firstCulprit =
        analysisResult.culprits().isEmpty() ? null : analysisResult.culprits().get(0);
    RootCauseFormatter formatter = new RootCauseFormatter(rankTable, analysisResult, culpritSet);
    return new RootCauseSummary(
        analysisResult.kind().getExternalName(),
        analysisResult.certainty().getExternalName(),
        culpritSet.listRankNumbers(),
        culpritSet.unnumberedProcesses(),
        formatter.formatDescription(),
        formatter.formatAdvice(),
        firstCulprit == null ? null : ProcessInfo.fromRank(firstCulprit),
        firstCulprit == null ? null : getSourceLineOrNull(firstCulprit.activity()),
        firstCulprit == null ? List.of() : firstCulprit.stack());
  }

  private static RankGroup createGroup(RankSet rankSet, List<RankSnapshot> equivalentRanks) {
    RankActivity activity = equivalentRanks.get(0).activity();
    boolean isStackMissing =
        activity.kind() == ActivityKind.HOST
            && activity.detail().isEmpty()
            && activity.sourceLine().isEmpty();
    return new RankGroup(
        rankSet.listRankNumbers(),
        rankSet.unnumberedProcesses(),
        activity.kind().getExternalName(),
        activity.detail(),
        activity.completedCollectiveCount(),
        getSourceLineOrNull(activity),
        activity.formatDescription() + (isStackMissing ? "; no stack was captured" : ""));
  }

  private static @Nullable String getSourceLineOrNull(RankActivity activity) {
    return activity.sourceLine().isEmpty() ? null : activity.sourceLine();
  }
}
