package io.stallwatch.job;

import static io.stallwatch.job.Job.getFirstValue;

import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Derives a unique job id where several jobs can share the scheduler's id. Records of earlier
 * releases lack some of the required variables, and use the shared id.
 */
public final class JobIds {
  /** The default of torchrun's --rdzv-id. */
  private static final String DEFAULT_RUN_ID = "none";

  /** Matches torchrun's log directory, which mkdtemp creates with the run id as its prefix. */
  private static final Pattern ERROR_FILE_PATTERN =
      Pattern.compile(".*/(" + DEFAULT_RUN_ID + "_\\w+)/attempt_\\d+/\\d+/error\\.json");

  private JobIds() {}

  /**
   * Returns true if {@code id} is the job's unique id, or a shared id such as that of its job
   * array.
   */
  public static boolean matchesId(String id, Map<String, String> variables) {
    return id.equals(Job.identifyJob(variables).id())
        || Stream.of("SLURM_JOB_ID", "SLURM_ARRAY_JOB_ID", "LSB_JOBID", "TORCHELASTIC_RUN_ID")
            .map(variables::get)
            .anyMatch(id::equals);
  }

  /**
   * Returns the id that squeue prints. One task of an array has the array's id as its SLURM_JOB_ID.
   */
  static String getSlurmId(Map<String, String> variables) {
    String arrayId = getFirstValue(variables, "SLURM_ARRAY_JOB_ID");
    String taskId = getFirstValue(variables, "SLURM_ARRAY_TASK_ID");
    return arrayId.isEmpty() || taskId.isEmpty()
        ? getFirstValue(variables, "SLURM_JOB_ID")
        : arrayId + "_" + taskId;
  }

  /**
   * Returns the id of an LSF job. All elements of an array share LSB_JOBID, and their indexes start
   * at 1. Element 99[3] becomes 99_3, which needs no shell quoting.
   */
  static String getLsfId(Map<String, String> variables) {
    String jobId = getFirstValue(variables, "LSB_JOBID");
    String index = getFirstValue(variables, "LSB_JOBINDEX");
    return index.isEmpty() || index.equals("0") ? jobId : jobId + "_" + index;
  }

  /**
   * Returns the run id. For DEFAULT_RUN_ID, returns the most specific value that all ranks share.
   */
  static String getTorchrunId(Map<String, String> variables) {
    String runId = getFirstValue(variables, "TORCHELASTIC_RUN_ID");
    if (!runId.equals(DEFAULT_RUN_ID)) {
      return runId;
    }
    // The log directory and the id of "stallwatch run" differ between the nodes of one job.
    if (RankInfo.countTorchrunNodes(variables) == 1) {
      Matcher errorFile =
          ERROR_FILE_PATTERN.matcher(getFirstValue(variables, "TORCHELASTIC_ERROR_FILE"));
      if (errorFile.matches()) {
        return errorFile.group(1);
      }
      if (variables.containsKey(Job.LAUNCH_ID_VARIABLE)) {
        return runId + "_" + getFirstValue(variables, Job.LAUNCH_ID_VARIABLE);
      }
    }
    String address = getFirstValue(variables, "MASTER_ADDR");
    return address.isEmpty()
        ? runId
        : runId + "@" + address + ":" + getFirstValue(variables, "MASTER_PORT");
  }
}
