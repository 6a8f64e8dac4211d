# Each alert has an entry in docs/runbook.md and a test in alerts.test.yml.
groups:
  - name: stream-ingest
    rules:
      - alert: StreamIngestRejectRateHigh
        expr: |
          sum by (job, project, table) (rate(stream_ingest_rows_total{outcome="rejected"}[5m]))
            / sum by (job, project, table) (rate(stream_ingest_rows_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.project }}.{{ $labels.table }} is rejecting over 5% of its rows"
          runbook: docs/runbook.md#streamingestrejectratehigh

      - alert: StreamIngestLagHigh
        expr: sum by (job, topic) (stream_ingest_consumer_lag) > 1000000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over a million messages are waiting in {{ $labels.topic }}"
          runbook: docs/runbook.md#streamingestlaghigh

      - alert: StreamIngestStalled
        expr: |
          sum by (job, instance) (stream_ingest_consumer_lag) > 0
            unless sum by (job, instance) (increase(stream_ingest_messages_total[2m])) > 0
            unless sum by (job, instance) (stream_ingest_paused_partitions) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has input waiting and commits nothing"
          runbook: docs/runbook.md#streamingeststalled

      - alert: StreamIngestTablePaused
        expr: sum by (job, project, table) (stream_ingest_paused_partitions) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A reject threshold has paused {{ $labels.project }}.{{ $labels.table }}"
          runbook: docs/runbook.md#streamingesttablepaused

      # The lag falls at each flush. One that never falls means that nothing is being filed.
      - alert: StreamIngestArchiverBehind
        expr: |
          stream_ingest_archiver_lag > 1000000
            or (stream_ingest_archiver_lag > 0 and resets(stream_ingest_archiver_lag[5m]) == 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Rejects are waiting to be filed by {{ $labels.instance }}"
          runbook: docs/runbook.md#streamingestarchiverbehind

      # increase() misses a series' first value, and here the first is the one that matters.
      - alert: StreamIngestOffsetsLost
        expr: |
          sum by (job, topic) (
            increase(stream_ingest_lost_offsets_total[15m]) > 0
            or (stream_ingest_lost_offsets_total > 0 unless stream_ingest_lost_offsets_total offset 15m)
          )
        labels: { severity: critical }
        annotations:
          summary: "Retention removed messages from {{ $labels.topic }} before they were read"
          runbook: docs/runbook.md#streamingestoffsetslost

      - alert: StreamIngestDependencyFailing
        expr: sum by (job, dependency) (rate(stream_ingest_retries_total[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.dependency }} keeps failing"
          runbook: docs/runbook.md#streamingestdependencyfailing

      - alert: StreamIngestReloadRefused
        expr: |
          sum by (job) (
            increase(stream_ingest_reloads_total{result="refused"}[15m]) > 0
            or (stream_ingest_reloads_total{result="refused"} > 0
              unless stream_ingest_reloads_total{result="refused"} offset 15m)
          )
        labels: { severity: warning }
        annotations:
          summary: "A changed transform was refused, and the old one is still in use"
          runbook: docs/runbook.md#streamingestreloadrefused

      - alert: StreamIngestWorkerRestarting
        expr: increase(stream_ingest_worker_restarts_total[15m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "Worker processes on {{ $labels.instance }} keep dying"
          runbook: docs/runbook.md#streamingestworkerrestarting

      - alert: StreamIngestDown
        expr: up{job="stream-ingest"} == 0 or absent(up{job="stream-ingest"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A worker cannot be scraped, or there is none"
          runbook: docs/runbook.md#streamingestdown
