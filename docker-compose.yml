# The brokers, Jaeger and PostgreSQL, on loopback only. `integration-tests/stack` reads its versions from here.
name: antecede

x-health: &health
  interval: 2s
  timeout: 15s
  retries: 60

services:
  rabbitmq:
    image: rabbitmq:4.2.5
    environment:
      STACK_BIND: 0.0.0.0
    volumes:
      - ./integration-tests/config/rabbitmq.conf:/etc/rabbitmq/rabbitmq.conf:ro
      - ./integration-tests/config/rabbitmq-plugins:/etc/rabbitmq/enabled_plugins:ro
    ports: ["127.0.0.1:5672:5672"]
    healthcheck:
      <<: *health
      # As root, an early check would create an Erlang cookie that the server cannot read.
      test: [CMD, gosu, rabbitmq, rabbitmq-diagnostics, -q, check_port_connectivity]

  nats:
    image: nats:2.15.3-alpine
    command: [nats-server, --config, /config/nats.conf]
    environment:
      STACK_NATS_LISTEN: '"0.0.0.0:4222"'
      STACK_NATS_MONITOR: '"127.0.0.1:8222"'
      STACK_DATA: '"/data"'
    volumes: ["./integration-tests/config:/config:ro"]
    ports: ["127.0.0.1:4222:4222"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8222/healthz"]

  kafka:
    image: apache/kafka:4.4.0
    entrypoint: [bash, -ec]
    command:
      - |
        sed 's|STACK_BIND|0.0.0.0|g; s|STACK_DATA|/tmp/kafka|' /config/kafka.properties > /tmp/kafka.properties
        /opt/kafka/bin/kafka-storage.sh format --ignore-formatted -t YW50ZWNlZGUtc3RhY2stMQ -c /tmp/kafka.properties
        exec /opt/kafka/bin/kafka-server-start.sh /tmp/kafka.properties
    volumes: ["./integration-tests/config:/config:ro"]
    # Other containers use kafka:19092.
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "127.0.0.1:9092"]

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    command: [--config, /config/jaeger.yaml]
    environment:
      STACK_BIND: 0.0.0.0
      STACK_CONFIG: /config
    volumes: ["./integration-tests/config:/config:ro"]
    ports:
      - 127.0.0.1:16686:16686
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:16686/api/v3/services"]

  postgres:
    image: postgres:18.6-alpine
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust
    command: [postgres, -c, fsync=off]
    # Not the usual port, which a developer's own server often has.
    ports: ["127.0.0.1:15432:5432"]
    healthcheck:
      <<: *health
      # Over TCP, since the image's first start runs a server on the socket alone.
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -U, postgres]
