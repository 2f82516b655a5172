# Omit this file if Grafana already has a Prometheus data source: each dashboard has a data source selector.
apiVersion: 1
datasources:
  - name: Stallwatch # provisioning replaces any data source of the same name
    uid: stallwatch
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      timeInterval: 30s # scrape_interval in prometheus.yml
