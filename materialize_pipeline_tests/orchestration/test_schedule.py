import dagster as dg
import pytest

from materialize_pipeline.errors import InputError
from materialize_pipeline.orchestration.defs import build_defs
from materialize_pipeline.settings import DagsterSettings, Settings
from materialize_pipeline_tests.support.daemon import FULL_CYCLE, count_members
from materialize_pipeline_tests.support.records import make_fixes


def evaluate_schedule(daemon):
    with dg.build_schedule_context(daemon.instance) as context:
        return daemon.defs.resolve_schedule_def("sync_sources").evaluate_tick(context)


def test_the_schedule_syncs_the_registered_sources_one_sync_at_a_time(daemon, project):
    assert "No source is known" in evaluate_schedule(daemon).skip_message
    daemon.sync(*make_fixes(2))
    project.write(*make_fixes(3))
    assert len(evaluate_schedule(daemon).run_requests) == 1
    assert daemon.execute(dg.RunRequest(job_name="sync")).success
    assert daemon.run_until_idle() == FULL_CYCLE
    assert count_members(project) == 3

    daemon.instance.create_run_for_job(daemon.defs.resolve_job_def("sync"))
    assert "has not ended" in evaluate_schedule(daemon).skip_message


@pytest.mark.parametrize("cron", ["hourly", "61 * * * *", "* * * * * *"])
def test_a_bad_cron_expression_is_rejected_with_an_example(cron):
    with pytest.raises(InputError, match=r"dagster\.sync_schedule .* five fields"):
        build_defs(Settings(dagster=DagsterSettings(sync_schedule=cron)))


def test_an_empty_cron_expression_means_no_schedule():
    assert not build_defs(Settings(dagster=DagsterSettings(sync_schedule=""))).schedules
