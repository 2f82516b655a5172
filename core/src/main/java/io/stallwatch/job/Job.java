package io.stallwatch.job;

import io.stallwatch.record.JsonName;
import io.stallwatch.record.ProcessSummary;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The scheduler job and the rank of a process. Unknown components are empty strings. */
public record Job(
    @JsonName("scheduler") String scheduler,
    @JsonName("id") String id,
    @JsonName("name") String name,
    @JsonName("step") String step,
    @JsonName("rank") String rank,
    @JsonName("restarts") String restartCount) {

  /**
   * The variable that {@code stallwatch run} sets to identify the processes whose metrics it
   * exports.
   */
  public static final String METRICS_ID_VARIABLE = "_STALLWATCH_RUN";

  /** The variable that {@code stallwatch run} sets to identify the processes in its job report. */
  public static final String LAUNCH_ID_VARIABLE = "_STALLWATCH_LAUNCH";

  /**
   * The variables in which a launcher gives the number of ranks. The native core treats a process
   * as a rank if any is above 1. SLURM_NTASKS is excluded, since a batch script has it too.
   */
  public static final String WORLD_SIZE_VARIABLES =
      "WORLD_SIZE OMPI_COMM_WORLD_SIZE PMI_SIZE JSM_NAMESPACE_SIZE FLUX_JOB_SIZE SLURM_STEP_NUM_TASKS";

  /**
   * The allowlist of variables that are copied to records and reports. It excludes variables that
   * can contain a secret, such as LSB_JOBNAME, which defaults to the whole command line.
   */
  public static final String RECORDED_VARIABLES =
      """
      SLURM_JOB_ID SLURM_JOB_NAME SLURM_STEP_ID SLURM_PROCID SLURM_RESTART_COUNT SLURM_ARRAY_JOB_ID \
      SLURM_ARRAY_TASK_ID PBS_JOBID PBS_JOBNAME LSB_JOBID JSM_NAMESPACE_RANK FLUX_JOB_ID FLUX_TASK_RANK CONTAINER_ID \
      KUBERNETES_SERVICE_PORT HOSTNAME JOB_COMPLETION_INDEX OMPI_COMM_WORLD_RANK PMI_RANK PMIX_RANK \
      CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_LAUNCH_BLOCKING CUDA_MODULE_LOADING CUDA_CACHE_DISABLE \
      CUDA_FORCE_PTX_JIT CUDA_MPS_PIPE_DIRECTORY OMP_NUM_THREADS OMP_TARGET_OFFLOAD OMP_DEFAULT_DEVICE _STALLWATCH_RUN \
      _STALLWATCH_LAUNCH PMIX_NAMESPACE RANK GROUP_WORLD_SIZE TORCHELASTIC_RUN_ID TORCHELASTIC_RESTART_COUNT \
      SLURM_NTASKS SLURM_JOB_NUM_NODES LSB_JOBINDEX MASTER_ADDR MASTER_PORT TORCHELASTIC_ERROR_FILE \
      """
          + WORLD_SIZE_VARIABLES;

  private static final Pattern YARN_CONTAINER_PATTERN =
      Pattern.compile("container_(?:e\\d+_)?(\\d+_\\d+)_(\\d{1,9})_(\\d{1,18})");

  /**
   * Identifies the job of a process. A launcher that only queries the GPU count inherits the
   * scheduler's rank, which belongs to one of its workers. A process that has called only cuInit
   * therefore has no rank, unless it is a torchrun worker.
   */
  public static Job identifyJob(ProcessSummary summary) {
    Map<String, String> variables = summary.identity().variables();
    boolean hasOnlyInitialized =
        summary.incidents().isEmpty()
            && summary.oldestCall() == null
            && summary.counters().callCounts().keySet().stream().allMatch("cuInit"::equals);
    RankInfo rankInfo = RankInfo.fromVariables(variables);
    return identifyJob(
        variables, hasOnlyInitialized && !rankInfo.isInnermost() ? "" : rankInfo.rank());
  }

  public static Job identifyJob(Map<String, String> variables) {
    return identifyJob(variables, RankInfo.fromVariables(variables).rank());
  }

  private static Job identifyJob(Map<String, String> variables, String rank) {
    // Flux often runs inside another scheduler's allocation, so the Flux job takes precedence.
    if (variables.containsKey("FLUX_JOB_ID")) {
      return new Job("flux", getFirstValue(variables, "FLUX_JOB_ID"), "", "", rank, "");
    }
    if (variables.containsKey("SLURM_JOB_ID")) {
      return new Job(
          "slurm",
          JobIds.getSlurmId(variables),
          getFirstValue(variables, "SLURM_JOB_NAME"),
          getFirstValue(variables, "SLURM_STEP_ID"),
          rank,
          variables.getOrDefault("SLURM_RESTART_COUNT", "0"));
    }
    if (variables.containsKey("PBS_JOBID")) {
      return new Job(
          "pbs",
          getFirstValue(variables, "PBS_JOBID"),
          getFirstValue(variables, "PBS_JOBNAME"),
          "",
          rank,
          "");
    }
    if (variables.containsKey("LSB_JOBID")) {
      return new Job("lsf", JobIds.getLsfId(variables), "", "", rank, "");
    }
    Matcher yarnMatcher = YARN_CONTAINER_PATTERN.matcher(getFirstValue(variables, "CONTAINER_ID"));
    if (yarnMatcher.matches()) {
      return new Job(
          "yarn",
          "application_" + yarnMatcher.group(1),
          "",
          "",
          String.valueOf(Long.parseLong(yarnMatcher.group(3))),
          String.valueOf(Integer.parseInt(yarnMatcher.group(2)) - 1));
    }
    if (variables.containsKey("KUBERNETES_SERVICE_PORT")) {
      return new Job(
          "kubernetes",
          getKubernetesJobName(
              getFirstValue(variables, "HOSTNAME"),
              getFirstValue(variables, "JOB_COMPLETION_INDEX")),
          "",
          "",
          rank,
          "");
    }
    if (variables.containsKey("TORCHELASTIC_RUN_ID")) {
      return new Job("torchrun", JobIds.getTorchrunId(variables), "", "", rank, "");
    }
    if (variables.containsKey("PMIX_NAMESPACE")) {
      return new Job("mpirun", getFirstValue(variables, "PMIX_NAMESPACE"), "", "", rank, "");
    }
    return new Job("", "", "", "", rank, "");
  }

  /**
   * Returns the job name from an indexed job's hostname, {@code <job>-<index>}; for any other pod,
   * {@code hostname}.
   */
  private static String getKubernetesJobName(String hostname, String completionIndex) {
    return !completionIndex.isEmpty() && hostname.endsWith("-" + completionIndex)
        ? hostname.substring(0, hostname.length() - completionIndex.length() - 1)
        : hostname;
  }

  static String getFirstValue(Map<String, String> variables, String... names) {
    for (String name : names) {
      String value = variables.getOrDefault(name, "");
      if (!value.isEmpty()) {
        return value;
      }
    }
    return "";
  }
}
