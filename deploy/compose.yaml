# The whole stack on one machine, on a simulated market. See docs/operations.md.
#   export MONITOR_TOKEN=$(openssl rand -hex 24)
#   docker compose -f deploy/compose.yaml up --build
name: trading-behavior-monitor

x-monitor: &monitor
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    MONITOR_KAFKA__BOOTSTRAP_SERVERS: kafka:9092
    MONITOR_SERVICE__TOKEN_FILE: /run/secrets/monitor_token
    MONITOR_SERVICE__LOG_FORMAT: json
  volumes: ["data:/data"]

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      # Groups and transactions need three brokers unless told otherwise.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:9092"]
      interval: 15s
      start_period: 1m

  # Simulates a market, and trains on the days before its first planted change.
  prepare:
    <<: *monitor
    entrypoint: [sh, -ec]
    command:
      - |
        monitor simulate --out market
        monitor train market/orders.parquet --books market/books.parquet --before 2025-01-14 --model model
    healthcheck: {disable: true}

  feed:
    <<: *monitor
    command: publish market/orders.parquet --topic orders --books market/books.parquet --speed 120
    healthcheck: {disable: true}
    depends_on:
      kafka: {condition: service_healthy}
      prepare: {condition: service_completed_successfully}

  monitor:
    <<: *monitor
    command: run --topic orders --books-topic books --model model
    restart: unless-stopped # Also covers a start before the feed has created the topics.
    stop_grace_period: 45s # Longer than the slowest commit.
    secrets: [monitor_token]
    depends_on: [feed]

  # It holds agents' names and asks for no password, so only Grafana reaches it.
  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    secrets: [monitor_token]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${MONITOR_TOKEN:?set it to a long random token}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/monitor.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

secrets:
  monitor_token:
    environment: MONITOR_TOKEN

volumes:
  data:
  prometheus:
