apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - statefulset.yaml
  - service.yaml
  - disruption-budget.yaml
  - autoscaler.yaml # Needs KEDA. Without it, remove this line and set replicas in statefulset.yaml.

labels:
  - pairs:
      app.kubernetes.io/name: stream-ingest
    includeSelectors: true

images:
  - name: stream-ingest
    newName: registry.example.com/stream-ingest
    newTag: 0.1.0

configMapGenerator:
  # The name carries a hash of the file, so a changed config restarts the pods one by one.
  - name: stream-ingest-config
    files: [stream-ingest.toml]
  # This name stays, so a changed transform is reloaded with no restart.
  - name: stream-ingest-transforms
    files: [transforms/requests.json]
    options:
      disableNameSuffixHash: true
