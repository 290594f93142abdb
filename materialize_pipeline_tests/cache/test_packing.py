import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from materialize_pipeline.cache import CacheInputError, cached_batch_step
from materialize_pipeline.cache.packing import pack_groups
from materialize_pipeline_tests.support.cache import DictionaryStore


@pytest.mark.parametrize(
    ("items", "expected_groups"),
    [
        ([], []),
        ([1, 1, 1, 1], [[1, 1, 1], [1]]),
        ([4, 6, 1], [[4, 6], [1]]),
        ([50, 0, 1, 50], [[50], [0, 1], [50]]),
    ],
)
def test_groups_are_bounded_by_size_and_weight(items, expected_groups):
    assert pack_groups(items, group_size=3, weight=int, max_weight=10) == expected_groups


def test_groups_without_weight_are_bounded_by_size():
    assert pack_groups(iter("abc"), group_size=2, weight=None, max_weight=None) == [["a", "b"], ["c"]]


@pytest.mark.parametrize("options", [{"group_size": 0}, {"weight": None}, {"max_weight": None}])
def test_invalid_bounds_are_rejected(options):
    with pytest.raises(CacheInputError):
        pack_groups([], **{"group_size": 1, "weight": int, "max_weight": 1} | options)


@given(items=st.lists(st.integers(0, 30), unique=True), group_size=st.integers(1, 5), window=st.integers(1, 5))
def test_pack_groups_returns_the_groups_that_a_step_computes(items, group_size, window):
    bounds, computed_groups = {"group_size": group_size, "weight": int, "max_weight": 25}, []

    async def compute_group(group):
        computed_groups.append(group)
        for item in group:
            yield item, []

    async def run_step():
        results = cached_batch_step(
            DictionaryStore(), "step", {}, items, compute_group, key=str, window=window, **bounds
        )
        return [result.item async for result in results]

    assert sorted(asyncio.run(run_step())) == sorted(items)
    assert computed_groups == pack_groups(items, **bounds)
