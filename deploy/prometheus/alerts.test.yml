# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a table that rejects 10% alerts, and one that rejects 1% does not
    interval: 1m
    input_series:
      - series: stream_ingest_rows_total{project="web", table="bad", outcome="published"}
        values: 0+90x30
      - series: stream_ingest_rows_total{project="web", table="bad", outcome="rejected"}
        values: 0+10x30
      - series: stream_ingest_rows_total{project="web", table="good", outcome="published"}
        values: 0+99x30
      - series: stream_ingest_rows_total{project="web", table="good", outcome="rejected"}
        values: 0+1x30
    promql_expr_test:
      - expr: ALERTS{alertname="StreamIngestRejectRateHigh", alertstate="firing"}
        eval_time: 5m
        exp_samples: []
      - expr: ALERTS{alertname="StreamIngestRejectRateHigh", alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: ALERTS{alertname="StreamIngestRejectRateHigh", alertstate="firing", severity="warning", project="web", table="bad"}
            value: 1

  - name: lag is added up over a topic's partitions
    interval: 1m
    input_series:
      - series: stream_ingest_consumer_lag{topic="deep", partition="0"}
        values: 600000x30
      - series: stream_ingest_consumer_lag{topic="deep", partition="1"}
        values: 600000x30
      - series: stream_ingest_consumer_lag{topic="shallow", partition="0"}
        values: 600000x30
    promql_expr_test:
      - expr: ALERTS{alertname="StreamIngestLagHigh", alertstate="firing"}
        eval_time: 10m
        exp_samples: []
      - expr: ALERTS{alertname="StreamIngestLagHigh", alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: ALERTS{alertname="StreamIngestLagHigh", alertstate="firing", severity="warning", topic="deep"}
            value: 1

  - name: a stuck worker is stalled, but not a busy, idle or paused one
    interval: 1m
    input_series:
      - series: stream_ingest_consumer_lag{instance="stuck"}
        values: 5x30
      - series: stream_ingest_messages_total{instance="stuck"}
        values: 7x30
      - series: stream_ingest_consumer_lag{instance="busy"}
        values: 5x30
      - series: stream_ingest_messages_total{instance="busy"}
        values: 0+7x30
      - series: stream_ingest_consumer_lag{instance="idle"}
        values: 0x30
      - series: stream_ingest_messages_total{instance="idle"}
        values: 7x30
      - series: stream_ingest_consumer_lag{instance="paused"}
        values: 5x30
      - series: stream_ingest_messages_total{instance="paused"}
        values: 7x30
      - series: stream_ingest_paused_partitions{instance="paused"}
        values: 1x30
    promql_expr_test:
      - expr: ALERTS{alertname="StreamIngestStalled", alertstate="firing"}
        eval_time: 3m
        exp_samples: []
      - expr: ALERTS{alertname="StreamIngestStalled", alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - labels: ALERTS{alertname="StreamIngestStalled", alertstate="firing", severity="critical", instance="stuck"}
            value: 1

  - name: a paused table alerts until it is resumed
    interval: 1m
    input_series:
      - series: stream_ingest_paused_partitions{project="web", table="requests"}
        values: 0 0 2 2 2 2 0 0
    promql_expr_test:
      - expr: ALERTS{alertname="StreamIngestTablePaused", alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertname="StreamIngestTablePaused", alertstate="firing"}
        eval_time: 4m
        exp_samples:
          - labels: ALERTS{alertname="StreamIngestTablePaused", alertstate="firing", severity="critical", project="web", table="requests"}
            value: 1
      - expr: ALERTS{alertname="StreamIngestTablePaused", alertstate="firing"}
        eval_time: 7m
        exp_samples: []

  - name: an archiver whose lag never falls is behind, but not one that flushes
    interval: 1m
    input_series:
      - series: stream_ingest_archiver_lag{instance="stuck"}
        values: 0+3x20
      - series: stream_ingest_archiver_lag{instance="flushing"}
        values: 9 40 20 9 40 20 9 40 20 9 40 20 9 40 20 9 40 20 9 40 20
      - series: stream_ingest_archiver_lag{instance="idle"}
        values: 0x20
    promql_expr_test:
      - expr: ALERTS{alertname="StreamIngestArchiverBehind", alertstate="firing"}
        eval_time: 5m
        exp_samples: []
      - expr: ALERTS{alertname="StreamIngestArchiverBehind", alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - labels: ALERTS{alertname="StreamIngestArchiverBehind", alertstate="firing", severity="warning", instance="stuck"}
            value: 1

  - name: the first loss alerts, and so does a later one
    interval: 1m
    input_series:
      - series: stream_ingest_lost_offsets_total{job="stream-ingest", topic="raw"}
        values: _x5 40x30 45x10
    promql_expr_test:
      - expr: ALERTS{alertname="StreamIngestOffsetsLost", alertstate="firing"}
        eval_time: 3m
        exp_samples: []
      - expr: ALERTS{alertname="StreamIngestOffsetsLost", alertstate="firing"}
        eval_time: 7m
        exp_samples:
          - labels: ALERTS{alertname="StreamIngestOffsetsLost", alertstate="firing", severity="critical", job="stream-ingest", topic="raw"}
            value: 1
      - expr: ALERTS{alertname="StreamIngestOffsetsLost", alertstate="firing"}
        eval_time: 30m
        exp_samples: []
      - expr: ALERTS{alertname="StreamIngestOffsetsLost", alertstate="firing"}
        eval_time: 40m
        exp_samples:
          - labels: ALERTS{alertname="StreamIngestOffsetsLost", alertstate="firing", severity="critical", job="stream-ingest", topic="raw"}
            value: 1
      # The dashboard's query, which has data only after a loss.
      - expr: sum by (topic) (stream_ingest_lost_offsets_total{job="stream-ingest"})
        eval_time: 40m
        exp_samples:
          - labels: '{topic="raw"}'
            value: 45

  - name: steady retries alert, and a short outage does not
    interval: 1m
    input_series:
      - series: stream_ingest_retries_total{dependency="store"}
        values: 0+4x20
      - series: stream_ingest_retries_total{dependency="broker"}
        values: 0x5 9x15
    promql_expr_test:
      - expr: ALERTS{alertname="StreamIngestDependencyFailing", alertstate="firing"}
        eval_time: 3m
        exp_samples: []
      - expr: ALERTS{alertname="StreamIngestDependencyFailing", alertstate="firing"}
        eval_time: 12m
        exp_samples:
          - labels: ALERTS{alertname="StreamIngestDependencyFailing", alertstate="firing", severity="warning", dependency="store"}
            value: 1

  - name: a refused reload alerts, and an applied one does not
    interval: 1m
    input_series:
      - series: stream_ingest_reloads_total{job="stream-ingest", result="applied"}
        values: 0 1x40
      - series: stream_ingest_reloads_total{job="stream-ingest", result="refused"}
        values: _x5 1x35
    promql_expr_test:
      - expr: ALERTS{alertname="StreamIngestReloadRefused", alertstate="firing"}
        eval_time: 3m
        exp_samples: []
      - expr: ALERTS{alertname="StreamIngestReloadRefused", alertstate="firing"}
        eval_time: 7m
        exp_samples:
          - labels: ALERTS{alertname="StreamIngestReloadRefused", alertstate="firing", severity="warning", job="stream-ingest"}
            value: 1
      - expr: ALERTS{alertname="StreamIngestReloadRefused", alertstate="firing"}
        eval_time: 30m
        exp_samples: []

  - name: repeated restarts alert, and a single one does not
    interval: 1m
    input_series:
      - series: stream_ingest_worker_restarts_total{instance="looping"}
        values: 0+1x20
      - series: stream_ingest_worker_restarts_total{instance="once"}
        values: 0x5 1x15
    promql_expr_test:
      - expr: ALERTS{alertname="StreamIngestWorkerRestarting", alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertname="StreamIngestWorkerRestarting", alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - labels: ALERTS{alertname="StreamIngestWorkerRestarting", alertstate="firing", severity="warning", instance="looping"}
            value: 1

  - name: a worker that stops answering is down
    interval: 1m
    input_series:
      - series: up{job="stream-ingest", instance="gone"}
        values: 1 1 0x10
      - series: up{job="stream-ingest", instance="fine"}
        values: 1x12
    promql_expr_test:
      - expr: ALERTS{alertname="StreamIngestDown", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: ALERTS{alertname="StreamIngestDown", alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - labels: ALERTS{alertname="StreamIngestDown", alertstate="firing", severity="critical", job="stream-ingest", instance="gone"}
            value: 1

  - name: having no worker at all alerts too
    interval: 1m
    input_series:
      - series: up{job="other"}
        values: 1x12
    promql_expr_test:
      - expr: ALERTS{alertname="StreamIngestDown", alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - labels: ALERTS{alertname="StreamIngestDown", alertstate="firing", severity="critical", job="stream-ingest"}
            value: 1
