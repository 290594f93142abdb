# Launches runs on Celery workers. These keys replace the built-in ones; see operations.md.
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    # Variable names instead of URLs, so that the UI shows no password.
    broker:
      env: CELERY_BROKER_URL
    backend:
      env: CELERY_RESULT_BACKEND

run_coordinator:
  module: dagster._core.run_coordinator
  class: QueuedRunCoordinator
  config:
    # The workers' total concurrency. A run that waits 3 minutes for a worker fails and is retried.
    max_concurrent_runs: 2
    dequeue_interval_seconds: 1
