service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
    logs:
      level: warn

extensions:
  jaeger_storage:
    backends:
      memory:
        memory:
          max_traces: 100000
  jaeger_query:
    storage:
      traces: memory
    enable_tracing: false
    http:
      endpoint: ${env:STACK_BIND}:16686
    grpc:
      endpoint: 127.0.0.1:16685
    ui:
      config_file: ${env:STACK_CONFIG}/jaeger-ui.json

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:STACK_BIND}:4317
      http:
        endpoint: ${env:STACK_BIND}:4318

exporters:
  jaeger_storage_exporter:
    trace_storage: memory
