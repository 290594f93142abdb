import asyncio
import json

import psycopg
import pytest
from click.testing import CliRunner

from materialize_pipeline.cache import Document, PostgresCache, Source, bucket_id
from materialize_pipeline.cli import cache as cache_commands
from materialize_pipeline.cli import cli
from materialize_pipeline.errors import InputError, PipelineError


def invoke_cache(*arguments, stdin=None):
    return CliRunner().invoke(cli, ["cache", *arguments], input=stdin, catch_exceptions=False)


def count_buckets():
    return {step["step"]: step["buckets"] for step in json.loads(invoke_cache("stats", "--json").stdout)["steps"]}


@pytest.fixture(autouse=True)
def populated_cache(clean_environment, postgres_url, monkeypatch):
    """Two buckets of the step `llm` and one of `pages`, last used 400 days ago."""

    async def populate_cache():
        async with PostgresCache(postgres_url) as cache:
            for key in "01":
                document = Document(id=key, source_id=f"s{key}", payload=None)
                await cache.put_documents(bucket_id("llm", {}, key), [document])
            await cache.put_sources(bucket_id("pages", {}, "0"), [Source(id="s0", payload="text")])

    asyncio.run(populate_cache())
    with psycopg.connect(postgres_url) as connection:
        timestamp = "now() - interval '400 days'"
        connection.execute(
            f"UPDATE materialize_cache.buckets SET written_at = {timestamp}, last_accessed = {timestamp}"
        )
        connection.execute(f"UPDATE materialize_cache.entities SET last_accessed = {timestamp}")
    monkeypatch.setenv("MATERIALIZE_POSTGRES_URL", postgres_url)


def test_stats_is_a_table_of_count_buckets():
    lines = invoke_cache("stats").stdout.splitlines()
    assert [line.split()[:5] for line in lines[1:3]] == [
        ["llm", "documents", "2", "0", "2"],
        ["pages", "sources", "1", "0", "1"],
    ]
    assert lines[-1].startswith("3 distinct entities")


def test_commands_without_a_selection_and_dry_runs_delete_nothing():
    assert invoke_cache("gc").stdout == "Deleted 0 buckets and 0 entities.\n"
    assert [invoke_cache(*arguments).exit_code for arguments in (["clear"], ["forget"], ["clear", "llm", "--all"])] == [
        2,
        2,
        2,
    ]
    assert invoke_cache("clear", "--all", "--dry-run", "--yes").stdout == "Would delete 3 buckets (llm: 2, pages: 1).\n"
    assert count_buckets() == {"llm": 2, "pages": 1}


@pytest.mark.parametrize(
    ("arguments", "expected_counts"),
    [
        (["clear", "llm"], {"pages": 1}),
        (["clear", "--all"], {}),
        (["forget", "s0"], {"llm": 1}),
        (["gc", "--older-than", "399"], {}),
        (["gc", "--older-than", "399", "--step", "pages"], {"llm": 2}),
    ],
)
def test_noninteractive_deletion_requires_yes(arguments, expected_counts):
    with pytest.raises(InputError, match="--yes"):
        invoke_cache(*arguments)
    assert count_buckets() == {"llm": 2, "pages": 1}
    assert invoke_cache(*arguments, "--yes").exit_code == 0
    assert count_buckets() == expected_counts


def test_confirmation_defaults_to_no(monkeypatch):
    monkeypatch.setattr(cache_commands, "_is_interactive", lambda: True)
    assert invoke_cache("clear", "llm", stdin="\n").exit_code == 1
    assert invoke_cache("clear", "llm", stdin="y\n").stdout.endswith("Deleted 2 buckets (llm: 2) and 2 entities.\n")


def test_unknown_step_and_unreachable_server_are_expected_errors(monkeypatch, tmp_path):
    with pytest.raises(InputError, match="Its steps are llm, pages"):
        invoke_cache("clear", "lmm", "--yes")
    monkeypatch.setenv("MATERIALIZE_POSTGRES_URL", f"postgresql:///db?host={tmp_path}")
    with pytest.raises(PipelineError, match="Cannot reach Postgres"):
        invoke_cache("stats")
