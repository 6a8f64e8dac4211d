# For the compose stack. Elsewhere, take alerts.yml and scrape the workers under the same job name.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: stream-ingest
    static_configs:
      - targets: ["worker:9464"]
