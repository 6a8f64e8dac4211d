apiVersion: 1
providers:
  - name: stream-ingest
    options:
      path: /etc/grafana/dashboards
