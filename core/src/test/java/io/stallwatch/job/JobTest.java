package io.stallwatch.job;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Arrays;
import java.util.Map;
import java.util.stream.Collectors;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class JobTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      SLURM_JOB_ID=7 SLURM_STEP_ID=1 SLURM_PROCID=3 SLURM_RESTART_COUNT=2 | slurm/7/1/3/2
      SLURM_JOB_ID=7 SLURM_PROCID=0 OMPI_COMM_WORLD_RANK=5                | slurm/7//5/0
      SLURM_JOB_ID=7 SLURM_PROCID=0 FLUX_JOB_ID=f2a FLUX_TASK_RANK=4      | flux/f2a//4/
      SLURM_JOB_ID=7 SLURM_PROCID=0 RANK=3 WORLD_SIZE=4                   | slurm/7//3/0
      SLURM_JOB_ID=7 SLURM_PROCID=2 RANK=captain                          | slurm/7//2/0
      SLURM_JOB_ID=5000 SLURM_ARRAY_JOB_ID=5000 SLURM_ARRAY_TASK_ID=7     | slurm/5000_7///0
      TORCHELASTIC_RUN_ID=a1 RANK=1 OMPI_COMM_WORLD_RANK=0                | torchrun/a1//1/
      SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4                        | slurm/7///0
      SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_JOB_NUM_NODES=1                 | slurm/7///0
      SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_ID=0        | slurm/7/0/0/0
      SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4 PMI_RANK=2             | slurm/7//2/0
      LSB_JOBID=99 LSB_JOBINDEX=3                                         | lsf/99_3///
      LSB_JOBID=99 LSB_JOBINDEX=0                                         | lsf/99///
      PMIX_NAMESPACE=1971 OMPI_COMM_WORLD_RANK=2                          | mpirun/1971//2/
      PBS_JOBID=12.server PMI_RANK=1                                      | pbs/12.server//1/
      LSB_JOBID=99 PMIX_RANK=8                                            | lsf/99//8/
      CONTAINER_ID=container_e17_1410901177871_0001_02_000005             | yarn/application_1410901177871_0001//5/1
      CONTAINER_ID=container_1410901177871_0001_01_000002                 | yarn/application_1410901177871_0001//2/0
      KUBERNETES_SERVICE_PORT=443 HOSTNAME=solver-3 JOB_COMPLETION_INDEX=3| kubernetes/solver//3/
      KUBERNETES_SERVICE_PORT=443 HOSTNAME=web-7d4b9-x2x                  | kubernetes/web-7d4b9-x2x///
      CONTAINER_ID=3f2a HOSTNAME=laptop                                   | ////
      """)
  void identifiesJobFromSchedulerVariables(String environment, String expected) {
    Map<String, String> variables = parseVariables(environment);
    Job job = Job.identifyJob(variables);

    assertThat(
            String.join("/", job.scheduler(), job.id(), job.step(), job.rank(), job.restartCount()))
        .isEqualTo(expected);
    assertThat(Job.RECORDED_VARIABLES.split(" ", -1)).containsAll(variables.keySet());
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      SLURM_PROCID=1 SLURM_STEP_ID=2 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=4              | 1/4/step 2
      SLURM_PROCID=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 RANK=9 WORLD_SIZE=16        | 9/16/step 0
      SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 RANK=9                                      | 9/0/
      SLURM_STEP_ID=0 OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6 PMIX_NAMESPACE=1971 | 5/6/mpirun 1971
      RANK=0 WORLD_SIZE=2 GROUP_WORLD_SIZE=1 TORCHELASTIC_RESTART_COUNT=1               | 0/2/torchrun's restart 1
      RANK=0 WORLD_SIZE=2 GROUP_WORLD_SIZE=2 TORCHELASTIC_RESTART_COUNT=1               | 0/2/
      """)
  void readsWorldSizeFromLauncherThatSetsRank(String environment, String expected) {
    RankInfo rankInfo = RankInfo.fromVariables(parseVariables(environment));

    assertThat(rankInfo.rank() + "/" + rankInfo.worldSize() + "/" + rankInfo.launchId())
        .isEqualTo(expected);
    assertThat(Job.RECORDED_VARIABLES.split(" ", -1))
        .containsAll(parseVariables(environment).keySet());
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      GROUP_WORLD_SIZE=1 MASTER_ADDR=n1 _STALLWATCH_LAUNCH=5-9 TORCHELASTIC_ERROR_FILE=/t/none_a_1/attempt_2/3/error.json | none_a_1
      GROUP_WORLD_SIZE=1 MASTER_ADDR=n1 _STALLWATCH_LAUNCH=5-9 TORCHELASTIC_ERROR_FILE=/dev/null                          | none_5-9
      GROUP_WORLD_SIZE=1 MASTER_ADDR=n1 MASTER_PORT=80                                                                    | none@n1:80
      GROUP_WORLD_SIZE=2 MASTER_ADDR=n1 MASTER_PORT=80 TORCHELASTIC_ERROR_FILE=/t/none_a_1/attempt_2/3/error.json         | none@n1:80
      GROUP_WORLD_SIZE=2 _STALLWATCH_LAUNCH=5-9                                                                           | none
      """)
  void derivesAnIdForTorchrunsDefaultRunId(String environment, String expectedId) {
    Map<String, String> variables = parseVariables("TORCHELASTIC_RUN_ID=none " + environment);

    assertThat(Job.identifyJob(variables).id()).isEqualTo(expectedId);
    assertThat(Job.RECORDED_VARIABLES.split(" ", -1)).containsAll(variables.keySet());
  }

  private static Map<String, String> parseVariables(String environment) {
    return Arrays.stream(environment.split(" ", -1))
        .map(pair -> pair.split("=", 2))
        .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
  }
}
