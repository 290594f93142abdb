"""One execution of a cached step: a lookup task, up to `concurrency` worker tasks, and a task for each commit."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable
from contextlib import aclosing
from datetime import timedelta

from msgspec import Struct

from materialize_pipeline.cache.errors import CacheError
from materialize_pipeline.cache.packing import GroupPacker
from materialize_pipeline.cache.records import Document, StepResult, deduplicate_entities
from materialize_pipeline.cache.store import CacheStore
from materialize_pipeline.cache.windows import iter_windows

type ComputeGroup[Item] = Callable[[list[Item]], AsyncIterator[tuple[Item, Iterable[Document] | None]]]
type _Task = asyncio.Task[None]


class StepOptions[Item](Struct, frozen=True):
    """The arguments of `cached_batch_step`."""

    compute: ComputeGroup[Item]
    get_key: Callable[[Item], str]
    build_bucket_id: Callable[[str], str]
    group_size: int
    get_weight: Callable[[Item], float] | None
    max_weight: float | None
    concurrency: int
    window_size: int
    max_age: timedelta | None
    accept: Callable[[list[Document]], bool] | None

    @property
    def max_buffered_items(self) -> int:
        """Input pauses at this many items read but not yet yielded: two groups for each worker, plus one window."""
        return 2 * self.concurrency * self.group_size + self.window_size


class StepRun[Item]:
    def __init__(self, cache: CacheStore, options: StepOptions[Item]) -> None:
        self._cache, self._options = cache, options
        self._missed_items: dict[str, list[Item]] = {}
        """The items of each missed key, from its lookup until its commit. Only the first item is computed."""
        get_weight = options.get_weight
        self._key_packer = GroupPacker[str](
            group_size=options.group_size,
            weight=None if get_weight is None else lambda key: get_weight(self._missed_items[key][0]),
            max_weight=options.max_weight,
        )
        self._queued_groups: deque[list[str]] = deque()
        self._ready_results: deque[StepResult[Item]] = deque()
        self._buffered_item_count = 0
        self._lookup_tasks: set[_Task] = set()
        self._worker_tasks: set[_Task] = set()
        self._commit_tasks: set[_Task] = set()
        self._state_changed, self._result_consumed = asyncio.Event(), asyncio.Event()
        self._first_error: BaseException | None = None
        self._is_stopping = False

    async def iter_results(self, items: Iterable[Item] | AsyncIterable[Item]) -> AsyncGenerator[StepResult[Item]]:
        self._spawn_task(self._look_up_items(items), self._lookup_tasks)
        try:
            while self._ready_results or self._lookup_tasks or self._worker_tasks or self._commit_tasks:
                if self._ready_results:
                    self._buffered_item_count -= 1
                    self._result_consumed.set()
                    yield self._ready_results.popleft()
                else:
                    self._state_changed.clear()
                    await self._state_changed.wait()
            if self._first_error:
                raise self._first_error
        finally:
            self._stop_tasks(self._lookup_tasks | self._worker_tasks)
            while tasks := self._lookup_tasks | self._worker_tasks | self._commit_tasks:
                await asyncio.wait(tasks)

    async def _look_up_items(self, items: Iterable[Item] | AsyncIterable[Item]) -> None:
        async with aclosing(iter_windows(items, self._options.window_size)) as windows:
            async for window in windows:
                self._buffered_item_count += len(window)
                await self._look_up_window(window)
                await self._wait_for_capacity()
        self._enqueue_groups(self._key_packer.flush())

    async def _look_up_window(self, window: list[Item]) -> None:
        options = self._options
        items_by_key: dict[str, list[Item]] = {}
        # Join in-flight keys before the lookup. A key that is committed during the lookup would otherwise be neither a
        # hit nor in flight, and would be computed twice.
        for item in window:
            key = options.get_key(item)
            (self._missed_items.get(key) or items_by_key.setdefault(key, [])).append(item)
        buckets = [options.build_bucket_id(key) for key in items_by_key]
        lookup_results = await self._cache.get_documents_many(buckets, max_age=options.max_age)
        for (key, items), documents in zip(items_by_key.items(), lookup_results, strict=True):
            if documents is not None and (options.accept is None or options.accept(documents)):
                self._emit_results(items, documents, cached=True)
            else:
                self._missed_items[key] = items
                self._enqueue_groups(self._key_packer.add(key))

    async def _wait_for_capacity(self) -> None:
        max_buffered_items = self._options.max_buffered_items
        # Prevents a deadlock: duplicates of the open group's keys can fill the buffer without completing the group.
        if sum(len(self._missed_items[key]) for key in self._key_packer.open_group) >= max_buffered_items:
            self._enqueue_groups(self._key_packer.flush())
        while self._buffered_item_count >= max_buffered_items:
            self._result_consumed.clear()
            await self._result_consumed.wait()

    def _enqueue_groups(self, groups: list[list[str]]) -> None:
        for group in groups:
            self._queued_groups.append(group)
            if len(self._worker_tasks) < self._options.concurrency:
                self._spawn_task(self._run_worker(), self._worker_tasks)

    async def _run_worker(self) -> None:
        try:
            while self._queued_groups and not self._is_stopping:
                if commit_tasks := await self._compute_group(self._queued_groups.popleft()):
                    await asyncio.wait(commit_tasks)
        except Exception as error:
            # The done callback runs one event loop iteration later, when another group may already have started.
            self._record_error(error)

    async def _compute_group(self, keys: list[str]) -> list[_Task]:
        """Start a commit task for each result without awaiting it, so that simultaneous results share a transaction."""
        remaining_keys, commit_tasks = dict.fromkeys(keys), []
        results = self._options.compute([self._missed_items[key][0] for key in keys])
        try:
            async for item, documents in results:
                key = self._options.get_key(item)
                if key not in remaining_keys:
                    raise CacheError("compute yielded an item twice, or an item that is not in its group.")
                del remaining_keys[key]
                if documents is None:
                    self._emit_results(self._missed_items.pop(key), None, cached=False)
                else:
                    commit = self._commit_documents(key, deduplicate_entities(documents, Document))
                    commit_tasks.append(self._spawn_task(commit, self._commit_tasks))
        finally:
            if isinstance(results, AsyncGenerator):
                await results.aclose()
        for key in remaining_keys:
            self._emit_results(self._missed_items.pop(key), None, cached=False)
        return commit_tasks

    async def _commit_documents(self, key: str, documents: list[Document]) -> None:
        await self._cache.put_documents(self._options.build_bucket_id(key), documents)
        self._emit_results(self._missed_items.pop(key), documents, cached=False)

    def _emit_results(self, items: list[Item], documents: list[Document] | None, *, cached: bool) -> None:
        self._ready_results.extend(StepResult(item, documents, cached) for item in items)
        self._state_changed.set()

    def _spawn_task(self, coroutine: Coroutine[None, None, None], tasks: set[_Task]) -> _Task:
        def on_task_done(task: _Task) -> None:
            tasks.discard(task)
            error = CacheError("A task of the cached step was cancelled.") if task.cancelled() else task.exception()
            if error:
                self._record_error(error)
            # A group can be enqueued between a worker's last check of the queue and this callback.
            if tasks is self._worker_tasks and self._queued_groups and not self._is_stopping:
                self._spawn_task(self._run_worker(), tasks)
            self._state_changed.set()

        task = asyncio.create_task(coroutine)
        task.add_done_callback(on_task_done)
        tasks.add(task)
        return task

    def _record_error(self, error: BaseException) -> None:
        """On the first error, stop the lookups and start no further group. Later errors are ignored."""
        if not self._is_stopping:
            self._first_error = error
            self._stop_tasks(self._lookup_tasks)

    def _stop_tasks(self, tasks: set[_Task]) -> None:
        self._is_stopping = True
        for task in tasks:
            task.cancel()
