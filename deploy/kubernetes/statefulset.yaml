# A StatefulSet for its stable pod names, not for storage: a pod that returns under its old name
# aborts its predecessor's open transaction and takes its partitions back at once.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stream-ingest
spec:
  # No replicas: the autoscaler owns that number.
  serviceName: stream-ingest
  podManagementPolicy: Parallel
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # A worker commits, files its rejects and exits within 25 s of SIGTERM.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: stream-ingest
      containers:
        - name: worker
          image: stream-ingest
          args: ["run"]
          ports:
            - { name: metrics, containerPort: 9464 }
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: POD_NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
          envFrom:
            - secretRef: { name: stream-ingest }
          resources:
            # No CPU limit: throttling stretches transactions, and one worker fills little more than a core.
            requests: { cpu: "1", memory: 512Mi }
            # Room for the largest message that the default limits let in.
            limits: { memory: 1280Mi }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          # Stays green while Kafka or the store is down, since a restart would not help.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
            - { name: transforms, mountPath: /transforms, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: stream-ingest-config }
        - name: transforms
          configMap: { name: stream-ingest-transforms }
        - name: scratch
          emptyDir: {}
