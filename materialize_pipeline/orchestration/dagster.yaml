# Dagster keeps its runs, events and schedules in the pipeline's Postgres: the embedded one, started on demand,
# or the one at MATERIALIZE_POSTGRES_URL.
storage:
  custom:
    module: materialize_pipeline.orchestration.storage
    class: PipelineStorage

telemetry:
  enabled: false

nux:
  enabled: false

# No asset has an automation condition or a freshness policy, so their daemons would only use CPU.
auto_materialize:
  enabled: false
  use_sensors: false

freshness:
  enabled: false

# Keeps Dagster's DEBUG-level step events off the terminal. The UI still shows them.
python_logs:
  python_log_level: INFO

# Steps write to the event log. Capturing stdout and stderr as well would redirect the CLI's own output.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

run_coordinator:
  module: dagster._core.run_coordinator
  class: QueuedRunCoordinator
  config:
    max_concurrent_runs: 4
    dequeue_interval_seconds: 1

# Fails a run whose launcher never starts it. The sensor fails a run whose process has died.
run_monitoring:
  enabled: true
  start_timeout_seconds: 180
  poll_interval_seconds: 30

retention:
  schedule:
    purge_after_days: 30
  sensor:
    purge_after_days:
      skipped: 1
      failure: 7
      success: 30
