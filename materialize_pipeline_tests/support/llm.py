"""Fixtures and helpers for the LLM tests. Run as a module, it is a worker process that a test can kill:

python -m materialize_pipeline_tests.support.llm POSTGRES_URL UNIT_COUNT SETTINGS_JSON
"""

import asyncio
import subprocess
import sys
from contextlib import aclosing, contextmanager

import msgspec
import pytest

from materialize_pipeline.cache import PostgresCache
from materialize_pipeline.domain.answers import Answer, Evidence, EvidenceLine, Failure
from materialize_pipeline.domain.usage import TokenUsage
from materialize_pipeline.postgres.budget import list_usage
from materialize_pipeline.postgres.schema import migrate_schema
from materialize_pipeline.settings import LlmSettings, Settings
from materialize_pipeline.steps.chunk.llm_categorizer import request_llm_answers
from materialize_pipeline_tests.fakes.llm import LlmServer


@pytest.fixture
def server(monkeypatch):
    """The fake LLM server, with OPENAI_BASE_URL set and no API key."""
    with LlmServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.fixture
def database_url(postgres_url):
    migrate_schema(postgres_url)
    return postgres_url


def build_unit(index):
    """Return evidence that contains the text `<index>`, for `LlmServer.marked`."""
    return Evidence.from_lines(
        (EvidenceLine("issue", f"Fix the cart <{index}>"), EvidenceLine("text", "It loses items. " * 20))
    )


def build_units(stop, start=0):
    return [build_unit(index) for index in range(start, stop)]


def build_settings(model="stand-in", concurrency=4, max_tokens=None, taxonomy=None, **llm_options):
    """The result captures the environment, so call this after the fixtures have set it."""
    llm = LlmSettings(**{"batch_poll_seconds": 0.01, **llm_options})
    return Settings(model=model, concurrency=concurrency, max_tokens=max_tokens, taxonomy=taxonomy or {}, llm=llm)


async def _iter_async(values):
    for value in values:
        yield value


async def categorize_units(database_url, units, settings=None, *, run_id="run", force=False, received=None):
    """Return the outcomes in the order of `units`. Each is also appended to `received` on arrival."""
    outcomes = [] if received is None else received
    async with PostgresCache(database_url) as cache:
        stream = request_llm_answers(
            _iter_async(units),
            settings=settings or build_settings(),
            cache=cache,
            postgres_url=database_url,
            run_id=run_id,
            force=force,
        )
        async with aclosing(stream):
            async for outcome in stream:
                outcomes.append(outcome)
    outcomes_by_evidence = {outcome.evidence: outcome for outcome in outcomes}
    assert len(outcomes) == len(outcomes_by_evidence) == len(units)
    return [outcomes_by_evidence[evidence] for evidence in units]


def format_states(outcomes):
    """Return one letter for each outcome: `a` answered, `c` cached, `f` failed or `p` pending."""
    letters = {Answer: "a", Failure: "f", type(None): "p"}
    return "".join("c" if outcome.cached else letters[type(outcome.result)] for outcome in outcomes)


def read_recorded_usage(database_url, run_id=None):
    rows = list_usage(database_url, run_id)
    return TokenUsage(*(sum(getattr(row, name) for row in rows) for name in TokenUsage.__struct_fields__))


def get_billed_usage(server):
    return TokenUsage(server.billed_request_count, server.input_tokens, server.output_tokens)


@contextmanager
def run_worker(database_url, unit_count, settings):
    """Yield a process that categorizes `unit_count` units, and kill it on exit."""
    argv = [sys.executable, "-m", __name__, database_url, str(unit_count), msgspec.json.encode(settings.config)]
    with subprocess.Popen(argv, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def main():
    postgres_url, unit_count, settings_json = sys.argv[1:]
    settings = msgspec.json.decode(settings_json, type=Settings)
    asyncio.run(categorize_units(postgres_url, build_units(int(unit_count)), settings))


if __name__ == "__main__":
    main()
