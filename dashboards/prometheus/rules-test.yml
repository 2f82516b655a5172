rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: hpc_job_state:stallwatch_processes:sum
    interval: 1m
    input_series:
      - series: 'stallwatch_process_state{user="u1",hpc_job="7",instance="n1",process="9-a",state="stalled"}'
        values: '1x5'
      - series: 'stallwatch_process_state{user="u1",hpc_job="7",instance="n1",process="9-a",state="running"}'
        values: '0x5'
    promql_expr_test:
      - expr: hpc_job_state:stallwatch_processes:sum
        eval_time: 5m
        exp_samples:
          - {labels: 'hpc_job_state:stallwatch_processes:sum{user="u1",hpc_job="7",state="stalled"}', value: 1}
  - name: user:stallwatch_lost_gpu_seconds:rate5m
    interval: 1m
    input_series:
      - series: 'stallwatch_lost_gpu_seconds_total{user="u1",hpc_job="7",instance="n1",process="9-a"}'
        values: '0+120x5'
    promql_expr_test:
      - expr: user:stallwatch_lost_gpu_seconds:rate5m
        eval_time: 5m
        exp_samples:
          - {labels: 'user:stallwatch_lost_gpu_seconds:rate5m{user="u1"}', value: 2}
  - name: StallwatchIncident
    interval: 1m
    input_series:
      - series: 'stallwatch_last_incident_timestamp_seconds{user="u1",hpc_job="7",instance="n1",process="9-a",kind="fatal"}'
        values: '_ _ 100 100x20'
    alert_rule_test:
      - {alertname: StallwatchIncident, eval_time: 1m, exp_alerts: []}
      - alertname: StallwatchIncident
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: "info", user: "u1", hpc_job: "7", instance: "n1", process: "9-a", kind: "fatal"}
            exp_annotations:
              summary: "fatal incident in job 7 of u1 on n1"
              description: "For the full report, run stallwatch report 9-a on the node."
              runbook: docs/runbook.md#stallwatchincident
      - {alertname: StallwatchIncident, eval_time: 12m, exp_alerts: []}
  - name: StallwatchJobStuck
    interval: 1m
    input_series:
      - series: 'stallwatch_process_state{user="u1",hpc_job="7",instance="n1",process="9-a",state="stalled"}'
        values: '0 1x5 0x5'
      - series: 'stallwatch_process_state{user="u1",hpc_job="7",instance="n1",process="9-a",state="running"}'
        values: '1 0x5 1x5'
      - series: 'stallwatch_process_cause{user="u1",hpc_job="7",instance="n1",process="9-a",cause="kernel-running",why="a kernel is still running",kernel="solver::relax"}'
        values: '_ 1x5'
      - series: 'stallwatch_last_heartbeat_timestamp_seconds{user="u1",hpc_job="7",instance="n1",process="9-a"}'
        values: '0+60x12'
    alert_rule_test:
      - {alertname: StallwatchJobStuck, eval_time: 2m, exp_alerts: []}
      - alertname: StallwatchJobStuck
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: "warning", user: "u1", hpc_job: "7", instance: "n1", process: "9-a", state: "stalled"}
            exp_annotations:
              summary: "Job 7 of u1 on n1 is stalled"
              description: "Likely cause: a kernel is still running. Running kernel: solver::relax. For the full report, run stallwatch report 9-a on the node."
              runbook: docs/runbook.md#stallwatchjobstuck
      - {alertname: StallwatchJobStuck, eval_time: 8m, exp_alerts: []}
  - name: StallwatchJobIdle
    interval: 1m
    input_series:
      - series: 'stallwatch_process_state{user="u1",hpc_job="7",instance="n1",process="9-a",state="idle"}'
        values: '1x12 0x3'
      - series: 'stallwatch_process_cause{user="u1",hpc_job="7",instance="n1",process="9-a",cause="peer-wait",why="this rank waits for a peer in MPI_Barrier"}'
        values: '1x12'
    alert_rule_test:
      - {alertname: StallwatchJobIdle, eval_time: 5m, exp_alerts: []}
      - alertname: StallwatchJobIdle
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: "warning", user: "u1", hpc_job: "7", instance: "n1", process: "9-a", state: "idle"}
            exp_annotations:
              summary: "Job 7 of u1 on n1 has a host hang"
              description: "Likely cause: this rank waits for a peer in MPI_Barrier. For the full report, run stallwatch report 9-a on the node."
              runbook: docs/runbook.md#stallwatchjobidle
      - {alertname: StallwatchJobIdle, eval_time: 14m, exp_alerts: []}
  - name: StallwatchProcessVanished
    interval: 1m
    input_series:
      - series: 'stallwatch_process_state{user="u1",hpc_job="7",instance="n1",process="9-a",state="vanished"}'
        values: '0 1x20'
      - series: 'stallwatch_last_heartbeat_timestamp_seconds{user="u1",hpc_job="7",instance="n1",process="9-a"}'
        values: '60x20'
    alert_rule_test:
      - {alertname: StallwatchProcessVanished, eval_time: 0m, exp_alerts: []}
      - alertname: StallwatchProcessVanished
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: "info", user: "u1", hpc_job: "7", instance: "n1", process: "9-a", state: "vanished"}
            exp_annotations:
              summary: "A process terminated abnormally in job 7 of u1 on n1"
              description: "For the full report, run stallwatch report 9-a on the node."
              runbook: docs/runbook.md#stallwatchprocessvanished
      - {alertname: StallwatchProcessVanished, eval_time: 12m, exp_alerts: []}
  - name: StallwatchProcessUnkillable
    interval: 1m
    input_series:
      - series: 'stallwatch_process_state{user="u1",hpc_job="7",instance="n1",process="9-a",state="unkillable"}'
        values: '1x4 0x2'
      - series: 'stallwatch_last_heartbeat_timestamp_seconds{user="u1",hpc_job="7",instance="n1",process="9-a"}'
        values: '0x6'
      - series: 'stallwatch_collector_last_scan_timestamp_seconds{instance="n1"}'
        values: '0+60x6'
    alert_rule_test:
      - {alertname: StallwatchProcessUnkillable, eval_time: 1m, exp_alerts: []}
      - alertname: StallwatchProcessUnkillable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: "critical", user: "u1", hpc_job: "7", instance: "n1", process: "9-a", state: "unkillable"}
            exp_annotations:
              summary: "A process is unkillable in job 7 of u1 on n1"
              description: "A thread is blocked in the Linux kernel. Run stallwatch check; the node may need a reboot."
              runbook: docs/runbook.md#stallwatchprocessunkillable
      - {alertname: StallwatchProcessUnkillable, eval_time: 6m, exp_alerts: []}
  - name: StallwatchHardwareError
    interval: 1m
    input_series:
      - series: 'stallwatch_process_cause{user="u1",hpc_job="7",instance="n1",process="9-a",cause="hardware",why="a fault of the GPU"}'
        values: '_ 1x20'
      - series: 'stallwatch_process_cause{user="u1",hpc_job="7",instance="n1",process="8-a",cause="illegal-address"}'
        values: '1x9'
      - series: 'stallwatch_last_heartbeat_timestamp_seconds{user="u1",hpc_job="7",instance="n1",process="8-a"}'
        values: '60x20'
      - series: 'stallwatch_last_heartbeat_timestamp_seconds{user="u1",hpc_job="7",instance="n1",process="9-a"}'
        values: '60x20'
    alert_rule_test:
      - {alertname: StallwatchHardwareError, eval_time: 0m, exp_alerts: []}
      - alertname: StallwatchHardwareError
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: "warning", user: "u1", hpc_job: "7", instance: "n1", process: "9-a"}
            exp_annotations:
              summary: "A GPU fault in job 7 of u1 on n1"
              description: "The CUDA error indicates a fault of the GPU or the node. Confirm it with stallwatch check before draining."
              runbook: docs/runbook.md#stallwatchhardwareerror
      - {alertname: StallwatchHardwareError, eval_time: 12m, exp_alerts: []}
  - name: StallwatchCallsUnwatched
    interval: 1m
    input_series:
      - series: 'stallwatch_unwatched_calls_total{user="u1",hpc_job="7",instance="n1",process="9-a"}'
        values: '0+5x10 50x10'
    alert_rule_test:
      - {alertname: StallwatchCallsUnwatched, eval_time: 2m, exp_alerts: []}
      - alertname: StallwatchCallsUnwatched
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: "info", user: "u1", hpc_job: "7", instance: "n1", process: "9-a"}
            exp_annotations:
              summary: "GPU calls are not monitored in job 7 of u1 on n1"
              description: "More than 1,024 live threads of the process have used the GPU. Calls of the excess threads are not monitored."
              runbook: docs/runbook.md#stallwatchcallsunwatched
      - {alertname: StallwatchCallsUnwatched, eval_time: 18m, exp_alerts: []}
  - name: StallwatchCollectorDown
    interval: 1m
    input_series:
      - series: 'up{job="stallwatch",instance="n1"}'
        values: '0x7 1x3'
    alert_rule_test:
      - {alertname: StallwatchCollectorDown, eval_time: 2m, exp_alerts: []}
      - alertname: StallwatchCollectorDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "n1", job: "stallwatch"}
            exp_annotations:
              summary: "No current Stallwatch metrics from n1"
              description: "The collector has stopped, or its text file or pushed group is stale."
              runbook: docs/runbook.md#stallwatchcollectordown
      - {alertname: StallwatchCollectorDown, eval_time: 9m, exp_alerts: []}
  - name: StallwatchRecordsSkipped
    interval: 1m
    input_series:
      - series: 'stallwatch_collector_skipped_records{instance="n1",reason="corrupt"}'
        values: '1x17 0x2'
    alert_rule_test:
      - {alertname: StallwatchRecordsSkipped, eval_time: 5m, exp_alerts: []}
      - alertname: StallwatchRecordsSkipped
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: "info", instance: "n1", reason: "corrupt"}
            exp_annotations:
              summary: "The collector on n1 skips records: corrupt"
              description: "The processes of the skipped records have no metrics. Run stallwatch status on the node for details."
              runbook: docs/runbook.md#stallwatchrecordsskipped
      - {alertname: StallwatchRecordsSkipped, eval_time: 19m, exp_alerts: []}
  - name: the last push of an exporter that terminated with its job
    interval: 1m
    input_series:
      - series: 'stallwatch_process_state{user="u1",hpc_job="7",instance="n1",job="stallwatch",run="1-5",process="1-a",state="stalled"}'
        values: '1x60'
      - series: 'stallwatch_last_heartbeat_timestamp_seconds{user="u1",hpc_job="7",instance="n1",job="stallwatch",run="1-5",process="1-a"}'
        values: '0x60'
      - series: 'stallwatch_process_state{user="u1",hpc_job="7",instance="n1",job="stallwatch",run="1-5",process="2-a",state="idle"}'
        values: '1x60'
      - series: 'stallwatch_last_heartbeat_timestamp_seconds{user="u1",hpc_job="7",instance="n1",job="stallwatch",run="1-5",process="2-a"}'
        values: '0x60'
      - series: 'stallwatch_process_state{user="u1",hpc_job="7",instance="n1",job="stallwatch",run="1-5",process="3-a",state="unkillable"}'
        values: '1x60'
      - series: 'stallwatch_last_heartbeat_timestamp_seconds{user="u1",hpc_job="7",instance="n1",job="stallwatch",run="1-5",process="3-a"}'
        values: '0x60'
      - series: 'stallwatch_collector_last_scan_timestamp_seconds{instance="n1",job="stallwatch",run="1-5"}'
        values: '0x60'
    alert_rule_test:
      - {alertname: StallwatchJobStuck, eval_time: 2m, exp_alerts: []}
      - {alertname: StallwatchJobStuck, eval_time: 60m, exp_alerts: []}
      - {alertname: StallwatchJobIdle, eval_time: 60m, exp_alerts: []}
      - {alertname: StallwatchProcessUnkillable, eval_time: 60m, exp_alerts: []}
      - {alertname: StallwatchCollectorDown, eval_time: 60m, exp_alerts: []}
    promql_expr_test:
      - {expr: 'hpc_job_state:stallwatch_processes:sum', eval_time: 60m, exp_samples: []}
  - name: a node whose clock is an hour behind
    interval: 1m
    input_series:
      - series: 'stallwatch_process_state{user="u1",hpc_job="7",instance="n1",process="9-a",state="stalled"}'
        values: '1x9'
      - series: 'stallwatch_last_heartbeat_timestamp_seconds{user="u1",hpc_job="7",instance="n1",process="9-a"}'
        values: '-3600+60x9'
    promql_expr_test:
      - expr: count(ALERTS{alertname="StallwatchJobStuck", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{}', value: 1}]
