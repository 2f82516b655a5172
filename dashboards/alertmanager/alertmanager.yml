# Example: routes job alerts to the job's owner, grouped across ranks, and node alerts to the operators.
route:
  receiver: operators
  group_by: [alertname, instance]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: ['alertname =~ "Stallwatch(Incident|JobStuck|JobIdle|ProcessVanished|CallsUnwatched)"']
      receiver: job-owners
      group_by: [alertname, user, hpc_job]
receivers:
  - name: operators
    webhook_configs:
      - url: http://127.0.0.1:5001/operators
  - name: job-owners
    webhook_configs:
      - url: http://127.0.0.1:5001/job-owners
