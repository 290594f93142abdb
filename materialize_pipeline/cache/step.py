"""Cached steps: map a function over items, and compute only the cache misses."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable
from datetime import timedelta

from materialize_pipeline.cache.buckets import make_bucket_id_factory
from materialize_pipeline.cache.errors import require_positive
from materialize_pipeline.cache.records import Document, StepResult
from materialize_pipeline.cache.step_run import ComputeGroup, StepOptions, StepRun
from materialize_pipeline.cache.store import CacheStore

DEFAULT_CONCURRENCY = 16
DEFAULT_WINDOW_SIZE = 256


def cached_step[Item](
    cache: CacheStore,
    step: str,
    config: object,
    items: Iterable[Item] | AsyncIterable[Item],
    compute: Callable[[Item], Awaitable[Iterable[Document] | None]],
    *,
    key: Callable[[Item], str],
    concurrency: int = DEFAULT_CONCURRENCY,
    window: int = DEFAULT_WINDOW_SIZE,
    max_age: timedelta | None = None,
    accept: Callable[[list[Document]], bool] | None = None,
) -> AsyncGenerator[StepResult[Item]]:
    """Like `cached_batch_step`, but `compute` takes one item and returns its documents, or None to cache nothing."""

    async def compute_group(group: list[Item]) -> AsyncGenerator[tuple[Item, Iterable[Document] | None]]:
        yield group[0], await compute(group[0])

    return cached_batch_step(
        cache,
        step,
        config,
        items,
        compute_group,
        key=key,
        group_size=1,
        concurrency=concurrency,
        window=window,
        max_age=max_age,
        accept=accept,
    )


def cached_batch_step[Item](
    cache: CacheStore,
    step: str,
    config: object,
    items: Iterable[Item] | AsyncIterable[Item],
    compute: ComputeGroup[Item],
    *,
    key: Callable[[Item], str],
    group_size: int,
    weight: Callable[[Item], float] | None = None,
    max_weight: float | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    window: int = DEFAULT_WINDOW_SIZE,
    max_age: timedelta | None = None,
    accept: Callable[[list[Document]], bool] | None = None,
) -> AsyncGenerator[StepResult[Item]]:
    """Yield one result for each item, in completion order. Iterate inside `contextlib.aclosing`.

    Items are looked up `window` at a time, in `bucket_id(step, config, key(item))`. A hit that is older than `max_age`,
    or that `accept` rejects, is a miss. Misses are packed in input order into groups of at most `group_size` items and
    `max_weight`, and at most `concurrency` groups are computed at once. `compute(group)` yields `(item, documents)`
    pairs. An item that it omits, or pairs with None, has no result and is not cached. Items whose key is already in
    flight share that computation and its result.

    A result is committed before it is yielded, and before its worker starts another group. After an error, no new
    group starts: running groups finish, their results are yielded, and the error is raised. Cancelling or closing the
    generator cancels the running groups and commits the results that they have yielded.
    """
    require_positive(concurrency=concurrency, window=window)
    options = StepOptions(
        compute=compute,
        get_key=key,
        build_bucket_id=make_bucket_id_factory(step, config),
        group_size=group_size,
        get_weight=weight,
        max_weight=max_weight,
        concurrency=concurrency,
        window_size=window,
        max_age=max_age,
        accept=accept,
    )
    return StepRun(cache, options).iter_results(items)
