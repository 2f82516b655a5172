package io.stallwatch.job;

import java.util.List;
import java.util.Map;

/**
 * The rank of a process, and the launcher that assigned it. Launchers nest, and a process inherits
 * the variables of all of them, so the innermost launcher takes precedence.
 *
 * @param rank empty if no launcher assigned a rank
 * @param worldSize the number of ranks; 0 if unknown
 * @param launcherDepth greater for a launcher that runs inside another, as torchrun does inside
 *     srun
 * @param launchId text that distinguishes the launches of these ranks within one job
 */
public record RankInfo(String rank, int worldSize, int launcherDepth, String launchId) {
  /** The variable names of one launcher. The first of {@code sizeVariables} that is set is used. */
  private record LauncherVariables(String rankVariable, List<String> sizeVariables) {
    LauncherVariables(String rankVariable, String... sizeVariables) {
      this(rankVariable, List.of(sizeVariables));
    }
  }

  /** The known launchers, outermost first. */
  private static final List<LauncherVariables> LAUNCHERS =
      List.of(
          new LauncherVariables("JOB_COMPLETION_INDEX"),
          new LauncherVariables("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"),
          new LauncherVariables("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
          new LauncherVariables("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
          new LauncherVariables(
              "PMIX_RANK", "JSM_NAMESPACE_SIZE", "FLUX_JOB_SIZE", "SLURM_STEP_NUM_TASKS"),
          new LauncherVariables("PMI_RANK", "PMI_SIZE"),
          new LauncherVariables("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
          new LauncherVariables("RANK", "WORLD_SIZE"));

  public static RankInfo fromVariables(Map<String, String> variables) {
    for (int launcherDepth = LAUNCHERS.size(); launcherDepth > 0; launcherDepth--) {
      LauncherVariables launcher = LAUNCHERS.get(launcherDepth - 1);
      int rank = parseInteger(Job.getFirstValue(variables, launcher.rankVariable()));
      if (rank >= 0
          && !(launcher.rankVariable().equals("SLURM_PROCID") && isOutsideSlurmStep(variables))) {
        int worldSize =
            Math.max(
                0,
                parseInteger(
                    Job.getFirstValue(variables, launcher.sizeVariables().toArray(String[]::new))));
        return new RankInfo(
            String.valueOf(rank), worldSize, launcherDepth, formatLaunchId(variables));
      }
    }
    return new RankInfo("", 0, 0, formatLaunchId(variables));
  }

  /**
   * Returns true if the variables describe a Slurm allocation but no step of srun. A batch script
   * has SLURM_PROCID=0 and the allocation's SLURM_NTASKS, though Slurm starts no peers for it.
   */
  private static boolean isOutsideSlurmStep(Map<String, String> variables) {
    return Job.getFirstValue(variables, "SLURM_PROCID").equals("0")
        && !Job.getFirstValue(variables, "SLURM_JOB_NUM_NODES", "SLURM_NTASKS").isEmpty()
        && Job.getFirstValue(variables, "SLURM_STEP_ID", "SLURM_STEP_NUM_TASKS").isEmpty();
  }

  /** Returns 1 if GROUP_WORLD_SIZE is not set. */
  static int countTorchrunNodes(Map<String, String> variables) {
    return Math.max(1, parseInteger(Job.getFirstValue(variables, "GROUP_WORLD_SIZE")));
  }

  /** Returns true if the process is a torchrun worker, which never launches further ranks. */
  boolean isInnermost() {
    return launcherDepth == LAUNCHERS.size();
  }

  private static String formatLaunchId(Map<String, String> variables) {
    // mpirun starts local ranks outside any Slurm step, and remote ranks inside a step.
    boolean isMpirunRank = variables.containsKey("OMPI_COMM_WORLD_RANK");
    String stepId = Job.getFirstValue(variables, isMpirunRank ? "PMIX_NAMESPACE" : "SLURM_STEP_ID");
    // Each node's torchrun has its own restart count, so the counts of a multi-node job can
    // differ.
    int restartCount =
        countTorchrunNodes(variables) > 1
            ? 0
            : parseInteger(Job.getFirstValue(variables, "TORCHELASTIC_RESTART_COUNT"));
    return (stepId.isEmpty() ? "" : (isMpirunRank ? "mpirun " : "step ") + stepId)
        + (restartCount > 0
            ? (stepId.isEmpty() ? "" : ", ") + "torchrun's restart " + restartCount
            : "");
  }

  /** Returns {@code text} as an integer, or -1 if it is not one. */
  private static int parseInteger(String text) {
    try {
      return text.isEmpty() ? -1 : Integer.parseInt(text);
    } catch (NumberFormatException e) {
      return -1;
    }
  }
}
