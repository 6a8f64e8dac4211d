apiVersion: v1
kind: Service
metadata:
  name: stream-ingest
spec:
  clusterIP: None
  # A pod that is not ready is the one whose metrics matter most.
  publishNotReadyAddresses: true
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
