# A job's exporter can terminate with the job, and a Pushgateway retains the last push indefinitely. Each "unless" below
# therefore drops series whose heartbeat is both old and unchanged. A node with clock skew meets only the first condition.
groups:
  - name: stallwatch-records
    rules:
      - record: hpc_job_state:stallwatch_processes:sum
        expr: |
          sum by (user, hpc_job, state) (stallwatch_process_state
            unless on (instance, job, run) timestamp(stallwatch_collector_last_scan_timestamp_seconds)
            - (stallwatch_collector_last_scan_timestamp_seconds == stallwatch_collector_last_scan_timestamp_seconds offset 1m) > 45) > 0
      - record: user:stallwatch_lost_gpu_seconds:rate5m
        expr: sum by (user) (rate(stallwatch_lost_gpu_seconds_total[5m]))

  - name: stallwatch-alerts
    rules:
      # Uses a timestamp, not a rate: a first incident has no earlier sample, and the process may exit between two scrapes.
      - alert: StallwatchIncident
        expr: time() - stallwatch_last_incident_timestamp_seconds < 600
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} incident in job {{ $labels.hpc_job }} of {{ $labels.user }} on {{ $labels.instance }}"
          # The template queries the cause. With a join, an updated cause would change the labels and create a new alert.
          description: &cause >-
            {{ with printf "stallwatch_process_cause{instance=%q,user=%q,process=%q}" $labels.instance $labels.user $labels.process | query -}}
            Likely cause: {{ . | first | label "why" }}.
            {{- with . | first | label "kernel" }} Running kernel: {{ . }}.{{ end }}
            {{ end }}For the full report, run stallwatch report {{ $labels.process }} on the node.
          runbook: docs/runbook.md#stallwatchincident
      - alert: StallwatchJobStuck
        expr: |
          stallwatch_process_state{state=~"stalled|deadlocked|failed"} == 1
            unless ignoring (state) timestamp(stallwatch_last_heartbeat_timestamp_seconds)
            - (stallwatch_last_heartbeat_timestamp_seconds == stallwatch_last_heartbeat_timestamp_seconds offset 1m) > 45
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.hpc_job }} of {{ $labels.user }} on {{ $labels.instance }} is {{ $labels.state }}"
          description: *cause
          runbook: docs/runbook.md#stallwatchjobstuck
      - alert: StallwatchJobIdle
        expr: |
          stallwatch_process_state{state="idle"} == 1
            unless ignoring (state) timestamp(stallwatch_last_heartbeat_timestamp_seconds)
            - (stallwatch_last_heartbeat_timestamp_seconds == stallwatch_last_heartbeat_timestamp_seconds offset 1m) > 45
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.hpc_job }} of {{ $labels.user }} on {{ $labels.instance }} has a host hang"
          description: *cause
          runbook: docs/runbook.md#stallwatchjobidle
      - alert: StallwatchProcessVanished
        expr: stallwatch_process_state{state="vanished"} == 1 and on (instance, user, process) time() - stallwatch_last_heartbeat_timestamp_seconds < 600
        labels: {severity: info}
        annotations:
          summary: "A process terminated abnormally in job {{ $labels.hpc_job }} of {{ $labels.user }} on {{ $labels.instance }}"
          description: *cause
          runbook: docs/runbook.md#stallwatchprocessvanished
      # An unkillable process has no heartbeat, so this rule uses the collector's scan timestamp.
      - alert: StallwatchProcessUnkillable
        expr: |
          stallwatch_process_state{state="unkillable"} == 1
            unless on (instance, job, run) timestamp(stallwatch_collector_last_scan_timestamp_seconds)
            - (stallwatch_collector_last_scan_timestamp_seconds == stallwatch_collector_last_scan_timestamp_seconds offset 1m) > 45
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A process is unkillable in job {{ $labels.hpc_job }} of {{ $labels.user }} on {{ $labels.instance }}"
          description: "A thread is blocked in the Linux kernel. Run stallwatch check; the node may need a reboot."
          runbook: docs/runbook.md#stallwatchprocessunkillable
      - alert: StallwatchHardwareError
        expr: sum without (cause, why, kernel) (stallwatch_process_cause{cause="hardware"}) and on (instance, user, process) time() - stallwatch_last_heartbeat_timestamp_seconds < 600
        labels: {severity: warning}
        annotations:
          summary: "A GPU fault in job {{ $labels.hpc_job }} of {{ $labels.user }} on {{ $labels.instance }}"
          description: "The CUDA error indicates a fault of the GPU or the node. Confirm it with stallwatch check before draining."
          runbook: docs/runbook.md#stallwatchhardwareerror
      - alert: StallwatchCallsUnwatched
        expr: rate(stallwatch_unwatched_calls_total[5m]) > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "GPU calls are not monitored in job {{ $labels.hpc_job }} of {{ $labels.user }} on {{ $labels.instance }}"
          description: "More than 1,024 live threads of the process have used the GPU. Calls of the excess threads are not monitored."
          runbook: docs/runbook.md#stallwatchcallsunwatched
      # Excludes groups with the label run: a job's own exporter pushes them, and they outlive the job by design.
      - alert: StallwatchCollectorDown
        expr: up{job="stallwatch"} == 0 or time() - stallwatch_collector_last_scan_timestamp_seconds{run=""} > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No current Stallwatch metrics from {{ $labels.instance }}"
          description: "The collector has stopped, or its text file or pushed group is stale."
          runbook: docs/runbook.md#stallwatchcollectordown
      - alert: StallwatchRecordsSkipped
        expr: stallwatch_collector_skipped_records > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The collector on {{ $labels.instance }} skips records: {{ $labels.reason }}"
          description: "The processes of the skipped records have no metrics. Run stallwatch status on the node for details."
          runbook: docs/runbook.md#stallwatchrecordsskipped
