"""Simulates Dagster's daemon in this process: evaluates the sensor, and executes the runs that it requests."""

import time
from types import SimpleNamespace

import dagster as dg

from materialize_pipeline.orchestration import cursor, partitions
from materialize_pipeline.orchestration.defs import build_defs
from materialize_pipeline.orchestration.instance.recording import INVESTMENTS_KEY
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline.settings import Settings, load_settings
from materialize_pipeline.stores import Stores

FULL_CYCLE = ["dispatch", "chunk", "finalize"]


class Daemon:
    def __init__(self, project, instance, monkeypatch):
        self.project, self.instance = project, instance
        self.defs = build_defs(Settings(), open_stores=lambda: Stores(load_settings()))
        self.sensor = self.defs.resolve_sensor_def("after_sync")
        self.cursor = self.skip_reason = None
        self._clock_offset = 0
        monkeypatch.setattr(cursor, "time", SimpleNamespace(time=lambda: time.time() + self._clock_offset))

    def sync(self, *records):
        Pipeline().sync([self.project.write(*records)])

    def evaluate_tick(self):
        """Return the sensor's run requests."""
        with dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs) as context:
            result = self.sensor.evaluate_tick(context)
        self.cursor, self.skip_reason = result.cursor, result.skip_message
        return result.run_requests

    def execute(self, request, **options):
        job = self.defs.resolve_job_def(request.job_name)
        config = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}, **request.run_config}
        return job.execute_in_process(config, self.instance, tags=request.tags, raise_on_error=False, **options)

    def run_until_idle(self):
        """Execute the sensor's requests until it has none, and return the job names."""
        job_names = []
        while requests := self.evaluate_tick():
            job_names += [self.execute(request).dagster_run.job_name for request in requests]
            assert len(job_names) < 30, job_names
        return job_names

    def execute_chunk(self, first_index=0, last_index=-1, tags=None, **config):
        """Execute a range of the registered partitions, as the UI would."""
        keys = self.list_registered_keys()
        tags = partitions.build_range_tags(keys[first_index], keys[last_index]) | (tags or {})
        run_config = {"ops": {"work_unit_investments": {"config": config}}}
        return self.execute(dg.RunRequest(job_name="chunk", tags=tags, run_config=run_config))

    def advance_clock(self, seconds):
        """Advance the sensor's clock, and age the checkpoints."""
        self._clock_offset += seconds
        self.execute_sql(
            t"UPDATE materialize.checkpoints SET updated_at = updated_at - make_interval(secs => {seconds})"
        )

    def advance_day(self):
        """Advance the sensor's clock by a day, and age the recorded usage."""
        self.advance_clock(86_400)
        self.execute_sql("""
            WITH days AS (DELETE FROM materialize.llm_daily_usage RETURNING *)
            INSERT INTO materialize.llm_daily_usage
            SELECT day - 1, tokens, exhausted_limit, exhausted_run_id FROM days;
            UPDATE materialize.llm_usage SET updated_at = updated_at - interval '1 day'""")
        warehouse = self.project.stores.warehouse
        warehouse.execute(
            "INSERT INTO usage SELECT * REPLACE (subtractDays(updated_at, 1) AS updated_at) FROM llm_usage"
        )

    def cancel(self, request):
        """Cancel the request's run before it starts."""
        run = self.instance.create_run_for_job(self.defs.resolve_job_def(request.job_name), tags=request.tags)
        self.instance.report_run_canceled(run)

    def execute_sql(self, statement):
        with self.project.stores.connect() as connection:
            result = connection.execute(statement)
            return result.fetchall() if result.description else None

    def list_registered_keys(self):
        return list(partitions.list_registered_keys(self.instance))

    def list_statuses(self):
        return get_partition_statuses(self.instance)


def get_partition_statuses(instance):
    """Return the statuses that the UI shows, in key order."""
    keys = partitions.list_registered_keys(instance)
    statuses = instance.get_status_by_partition(INVESTMENTS_KEY, keys, partitions.work_units) or {}
    return [statuses[key].value.lower() if statuses.get(key) else "missing" for key in keys]


def count_members(project):
    return project.fetch_scalar("SELECT uniqExact(item_id) FROM work_unit_membership")


def get_failure(result):
    [event] = result.get_step_failure_events()
    error = event.step_failure_data.error
    return error.cause or error
