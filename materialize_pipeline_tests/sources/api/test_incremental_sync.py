from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from materialize_pipeline.errors import PipelineError
from materialize_pipeline_tests.support.source_sync import MemoryStore, SimulatedCrash


def test_later_syncs_apply_edits_and_deletions_in_few_requests(server, api_store):
    server.populate(60)
    assert api_store.sync().titles == server.titles
    server.requests.clear()
    api_store.sync()
    assert len(server.requests) <= 5

    server.put(3, title="Edited")
    server.put(61)
    server.delete(58)
    server.requests.clear()
    assert api_store.sync().titles == server.titles
    assert len(server.requests) <= 7


@pytest.mark.parametrize("crash_at_step", [2, 3, 4])
def test_resumed_sync_fetches_no_page_twice_and_reads_later_edits(server, api_store, crash_at_step):
    server.populate(30)
    with pytest.raises(SimulatedCrash):
        api_store.sync(crash_at_step)
    page_count_before_crash = len(server.list_page_requests())
    server.put(1, title="Edited after the crash")
    server.put(30, title="Edited after the crash")
    server.wait(7 * 86_400)

    assert api_store.sync().titles == server.titles
    total_page_count = len(server.list_page_requests())
    server.requests.clear()
    MemoryStore(api_store.source).sync()
    assert page_count_before_crash >= 2
    assert total_page_count <= len(server.list_page_requests())


def test_changes_during_a_scan_are_not_lost(server, api_store):
    server.populate(20)
    api_store.sync()
    for number in range(1, 21):
        server.put(number, title="Edited")
    server.wait(86_400)
    server.requests.clear()

    def edit_before_second_page(request):
        if server.is_page(request) and len(server.list_page_requests()) == 2:
            for number in 1, 2, 20:
                server.delete(number)
            server.put(9, title="Late")

    server.intercept = edit_before_second_page
    assert api_store.sync().sync().titles == server.titles


def test_truncated_listing_is_an_error_until_it_is_complete(server, api_store):
    server.populate(20)
    server.max_listed_entries = 10
    for _ in range(2):
        with pytest.raises(PipelineError, match="incomplete listing"):
            api_store.sync()
    server.max_listed_entries = None
    assert api_store.sync().titles == server.titles


def test_truncated_listing_removes_no_existing_item(server, api_store):
    server.populate(20)
    api_store.sync()
    server.delete(1)
    server.max_listed_entries = 3
    with suppress(PipelineError):
        api_store.sync()
    assert server.titles.keys() <= api_store.items.keys()


ACTIONS = st.lists(st.tuples(st.sampled_from(["edit", "add", "delete", "wait", "crash", "sync"]), st.integers(0, 11)))


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(actions=ACTIONS.filter(lambda actions: len(actions) > 3))
def test_any_order_of_edits_deletions_and_crashes_equals_one_clean_sync(server, api_store, actions):
    server.entries.clear()
    server.populate(12)
    store = MemoryStore(api_store.source)
    for index, (action, argument) in enumerate(actions):
        number = sorted(server.entries)[argument % len(server.entries)]
        if action == "edit":
            server.put(number, title=f"Edit {index}")
        elif action == "add":
            server.put(13 + index)
        elif action == "delete" and len(server.entries) > 1:
            server.delete(number)
        elif action == "wait":
            server.wait(argument * 10_000)
        else:
            with suppress(SimulatedCrash):
                store.sync(argument if action == "crash" else None)
    assert store.sync().items == MemoryStore(store.source).sync().items
    assert store.titles == server.titles
