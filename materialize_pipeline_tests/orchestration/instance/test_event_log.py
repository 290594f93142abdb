from collections import Counter

import dagster as dg
import sqlalchemy as sa

from materialize_pipeline.orchestration.instance.recording import INVESTMENTS_KEY
from materialize_pipeline_tests.support.records import make_commit, make_fixes


def test_statement_and_connection_counts_do_not_grow_with_partitions(new_project):
    counts = Counter()

    def measure_run(unit_count):
        project = new_project()
        counts.clear()
        project.run(project.write(*make_fixes(unit_count)))
        run_counts = counts.copy()
        with project.open_instance() as instance:
            assert len(instance.get_materialized_partitions(INVESTMENTS_KEY)) == unit_count
        return run_counts

    listeners = [
        (sa.Engine, "before_cursor_execute", lambda *_: counts.update(statements=1)),
        (sa.Pool, "connect", lambda *_: counts.update(connections=1)),
    ]
    for listener in listeners:
        sa.event.listen(*listener)
    try:
        small_run, large_run = measure_run(5), measure_run(500)
    finally:
        for listener in listeners:
            sa.event.remove(*listener)
    assert 0 < large_run["statements"] <= small_run["statements"] + 20  # A slow machine flushes more batches.
    assert large_run["connections"] <= 10


def test_each_partition_is_planned_and_materialized_under_its_own_key(project):
    title = 'fix: "quoted" `code` ![x](y) \\ é'
    project.run(project.write(make_commit(title), *make_fixes(3)))
    expected_keys = {key for (key,) in project.fetch_rows("SELECT partition_key FROM work_unit_investments")}
    with project.open_instance() as instance:
        run = instance.get_runs(dg.RunsFilter(job_name="chunk"))[0]
        events = [entry.dagster_event for entry in instance.all_logs(run.run_id) if entry.dagster_event]
    planned_keys = [event.partition for event in events if event.is_asset_materialization_planned]
    materializations = [
        event.step_materialization_data.materialization for event in events if event.is_step_materialization
    ]
    materialized_keys = [materialization.partition for materialization in materializations]
    assert sorted(planned_keys) == sorted(materialized_keys) == sorted(expected_keys)
    assert sum(f"{title} | " in materialization.metadata["unit"].text for materialization in materializations) == 1
