# Example: use the scrape job that matches each collector's export method.
global:
  scrape_interval: 30s # the dashboards need 1m or less
rule_files: [rules.yml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
scrape_configs:
  - job_name: stallwatch # serve --listen
    static_configs:
      - targets: ["127.0.0.1:9877"]
  - job_name: node # serve --textfile
    static_configs:
      - targets: ["127.0.0.1:9100"]
  - job_name: pushgateway # serve --push, run --push
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9091"]
