from contextlib import ExitStack

import pytest

from materialize_pipeline.postgres.checkpoints import Checkpoints, list_keys_in_backoff
from materialize_pipeline.postgres.connection import connect
from materialize_pipeline.postgres.schema import migrate_schema
from materialize_pipeline_tests.support.polling import wait_until


@pytest.fixture
def start_worker(postgres_url):
    migrate_schema(postgres_url)
    with ExitStack() as stack:
        yield lambda model_version="m@1", forced_run_id="": Checkpoints(
            stack.enter_context(connect(postgres_url)), model_version, forced_run_id
        )


def test_live_claim_is_respected_and_a_dead_one_is_taken(start_worker, postgres_url):
    survivor = start_worker()
    with connect(postgres_url) as connection:
        assert Checkpoints(connection, "m@1").claim({"a~1": "x"}) == ({"a~1"}, set())
        assert survivor.claim({"a~1": "x", "b~2": "y"}) == ({"b~2"}, set())

    wait_until(lambda: survivor.claim({"a~1": "x"}) == ({"a~1"}, set()))


def test_same_evidence_under_another_key_waits_for_the_first_worker(start_worker):
    first, second = start_worker(), start_worker()
    first.claim({"a~1": "x"})
    assert second.claim({"b~2": "x"}) == (set(), set())

    first.finish({"a~1": ""})
    assert second.claim({"a~1": "x", "b~2": "x"}) == ({"b~2"}, {"a~1"})


def test_completion_applies_to_one_model_version_and_one_forced_run(start_worker):
    for model_version, forced_run_id in ("m@1", ""), ("m@2", ""), ("m@1", "r1"), ("m@1", "r2"):
        checkpoints = start_worker(model_version, forced_run_id)
        assert checkpoints.claim({"a~1": "x"}) == ({"a~1"}, set())
        checkpoints.finish({"a~1": ""})

    assert start_worker(forced_run_id="r1").claim({"a~1": "x"}) == (set(), {"a~1"})


def test_failed_key_can_be_claimed_again_and_its_backoff_doubles(start_worker, postgres_url):
    checkpoints = start_worker()

    def is_in_backoff_after(seconds):
        assert checkpoints.claim({"a~1": "x"})[0] == {"a~1"}
        checkpoints.finish({"a~1": "HTTP 500"})
        with connect(postgres_url) as connection:
            connection.execute(
                t"UPDATE materialize.checkpoints SET updated_at = now() - make_interval(secs => {seconds})"
            )
            return list_keys_in_backoff(connection, "m@1") == {"a~1"}

    assert [is_in_backoff_after(seconds) for seconds in (90, 90, 250)] == [False, True, False]
