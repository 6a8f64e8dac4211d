apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: stream-ingest
spec:
  scaleTargetRef:
    kind: StatefulSet
    name: stream-ingest
  # Never 0: the lag is reported by the workers themselves.
  minReplicaCount: 1
  # Pods beyond the number of input partitions would stand idle.
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 60
        # Each step is a rebalance, so shrink slowly.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - { type: Pods, value: 1, periodSeconds: 120 }
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: sum(stream_ingest_consumer_lag{job="stream-ingest"})
        # One pod for this many waiting messages.
        threshold: "100000"
