# A stack to try on one machine: docker compose -f deploy/compose/compose.yaml up --build
# Its keys are made up and nothing is replicated, so it publishes its ports on loopback only.
name: stream-ingest

x-store-keys:
  - &store-key ${STORE_KEY:-local-key}
  - &store-secret ${STORE_SECRET:-local-secret}

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # These default to a cluster of three, and no transaction begins on a smaller one.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list
      interval: 10s
      timeout: 20s
      retries: 12

  topics:
    image: apache/kafka:4.4.0
    depends_on:
      kafka: { condition: service_healthy }
    entrypoint: ["sh", "-ec"]
    command:
      - |
        for topic in requests.raw requests stream-ingest.rejects; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 \
            --create --if-not-exists --topic "$$topic" --partitions 4
        done

  minio:
    image: quay.io/minio/minio:RELEASE.2025-04-22T22-12-26Z
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:9001:9001"]
    volumes: ["minio:/data"]
    # A folder that is there at the start becomes a bucket.
    entrypoint: ["sh", "-c", "mkdir -p /data/rejects && exec minio server /data --console-address :9001"]
    environment:
      MINIO_ROOT_USER: *store-key
      MINIO_ROOT_PASSWORD: *store-secret

  worker:
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    command: ["run", "--workers", "2"]
    # The host name is part of a worker's identity. Docker's own changes with each new container.
    hostname: worker
    ports: ["127.0.0.1:9464:9464"]
    depends_on:
      topics: { condition: service_completed_successfully }
      minio: { condition: service_started }
    environment:
      STORE_KEY: *store-key
      STORE_SECRET: *store-secret
    volumes:
      - ./stream-ingest.toml:/config/stream-ingest.toml:ro
      - ../../transforms:/transforms:ro
    read_only: true
    tmpfs: ["/tmp"]
    cap_drop: ["ALL"]
    restart: unless-stopped
    stop_grace_period: 35s
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz')"]
      interval: 15s

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/stream-ingest.json
    volumes:
      - ../grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ../grafana/provider.yaml:/etc/grafana/provisioning/dashboards/stream-ingest.yaml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/stream-ingest.json:ro

volumes:
  kafka:
  minio:
