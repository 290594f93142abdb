import asyncio
import json
import stat
import zipfile
from pathlib import Path

import pytest

from materialize_pipeline.backup.archive import open_archive
from materialize_pipeline.backup.create import create_backup
from materialize_pipeline.backup.restore import restore_stores
from materialize_pipeline.cli import cli
from materialize_pipeline.errors import InputError, PipelineError
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline.postgres import backup as postgres_backup
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.tables import TABLES
from materialize_pipeline.warehouse.user_settings import list_active_settings
from materialize_pipeline_tests.support.cli import invoke_cli
from materialize_pipeline_tests.support.llm import build_settings, build_units, categorize_units, format_states
from materialize_pipeline_tests.support.polling import wait_until, wait_until_async
from materialize_pipeline_tests.support.records import make_fixes, make_issue
from materialize_pipeline_tests.support.repository import Repository
from materialize_pipeline_tests.support.stores import lose_clickhouse, lose_postgres

RULE = "[[rules]]\ncategory = 'docs'\ntitle = 'step 0'\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "backup.zip"


def restore(project, file):
    with open_archive(file) as archive:
        restore_stores(archive, project.stores)


def save_override(project, item_id, category):
    project.stores.save_user_settings("override", {item_id: category and {category: 1.0}})


def read_overrides(project):
    return {row.name: json.loads(row.value) for row in list_active_settings(project.stores.warehouse, "override")}


def rewrite_archive(file, edit):
    """Call `edit` with the manifest and the other members by name, and store its changes."""
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    edit(manifest, members)
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


@pytest.mark.slow
def test_new_home_on_a_server_gets_the_views_and_settings_and_pays_nothing(project, new_project, llm, file):
    project.configure(f"# Ours\npostgres_url = 'postgresql://ann:hunter2@unused/db'\n{RULE}")
    source = project.write(*make_fixes(4), make_issue("PAY-1", 'Tabs\t, "quotes", \\N and \u2028 stay text'))
    save_override(project, "PAY-1", "risk.security")
    project.run(source, model="m")
    expected_views = project.snapshot_views()
    invoke_cli("backup", file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    Path(source).unlink()

    target = new_project(over_http=True)
    invoke_cli("restore", file)
    assert target.snapshot_views() == expected_views
    assert (target.directory / "materialize.toml").read_text() == f"# Ours\n{RULE}"
    assert (target.run(model="m").tally.unfinished, llm.billed_unit_count) == (0, 3)

    invoke_cli("backup", file)
    restore(target := new_project(), file)
    assert target.snapshot_views() == expected_views


@pytest.mark.slow
def test_newer_answers_corrections_and_removals_are_kept(project, llm, file):
    repository = Repository(project.directory / "shop")
    repository.commit("feat: add checkout", {"a.py": "1\n"})
    repository.commit("fix: round totals", {"a.py": "2\n"})
    kept_source = project.write(make_issue("PAY-1", "Draft"), make_issue("PAY-2", "Refunds"), *make_fixes(2))
    removed_source = project.write(make_issue("HR-1", "Salaries"), name="private.jsonl")
    save_override(project, "PAY-1", "risk.security")
    save_override(project, "PAY-2", "risk.security")
    project.run(kept_source, removed_source, "shop", model="m")
    create_backup(project.stores, file)

    repository.run_git("reset", "--hard", "HEAD~")
    save_override(project, "PAY-1", "quality.bugfix")
    save_override(project, "PAY-2", None)
    Pipeline().remove_source(removed_source)
    project.write(make_issue("PAY-1", "Final"), *make_fixes(3))
    project.run(model="m", force=True)
    answers_query = "SELECT * FROM answers FINAL ORDER BY input_hash"
    expected = project.snapshot_views(), project.fetch_rows(answers_query), llm.billed_unit_count

    invoke_cli("restore", file)
    project.run(model="m")
    assert (project.snapshot_views(), project.fetch_rows(answers_query), llm.billed_unit_count) == expected


@pytest.mark.slow
def test_lost_items_return_to_a_home_that_has_synced_others_since(project, file):
    export = project.write(make_issue("PAY-1", "Draft"), name="export.jsonl")
    corrections = project.write(make_issue("PAY-1", "Corrected"), make_issue("PAY-2", "Lost"), name="later.jsonl")
    Pipeline().sync([export, corrections])
    create_backup(project.stores, file)
    Path(corrections).unlink()
    lose_clickhouse(project)
    project.write(make_issue("PAY-1", "Draft"), make_issue("PAY-3", "New"), name="export.jsonl")
    with pytest.raises(PipelineError, match="Restore a backup"):
        Pipeline().sync()

    invoke_cli("restore", file)
    Pipeline().sync()
    assert project.fetch_rows("SELECT title FROM work_items ORDER BY item_id") == [("Corrected",), ("Lost",), ("New",)]
    assert project.fetch_rows("SELECT DISTINCT error FROM work_sources") == [("",)]


@pytest.mark.slow
def test_restore_that_crashes_at_any_table_is_completed_by_the_next(project, llm, file, monkeypatch):
    project.run(project.write(*make_fixes(3)), model="m")
    create_backup(project.stores, file)

    def count_rows():
        tables = TABLES.keys() - {"state"}
        return {table: project.fetch_scalar(f"SELECT count() FROM {table} SETTINGS final = 1") for table in tables}

    expected, insert = (project.snapshot_views(), count_rows()), Warehouse.insert
    for crash_table in "answers_stage", "usage_stage", "state_stage", "items_stage", "syncs":
        lose_clickhouse(project)
        lose_postgres(project)

        def insert_or_crash(warehouse, table, rows, crash_table=crash_table):
            if table == crash_table:
                raise KeyboardInterrupt
            insert(warehouse, table, rows)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Warehouse, "insert", insert_or_crash)
            restore(project, file)
        restore(project, file)
        assert (project.snapshot_views(), count_rows()) == expected


@pytest.mark.slow
def test_backup_during_a_run_has_every_answer_that_had_arrived(project, new_project, llm, file):
    project.configure("concurrency = 1\n[llm]\nunits_per_request = 1")
    llm.latency = 0.3
    with project.start_cli("run", project.write(*make_fixes(400)), "--model=m") as process:
        try:
            wait_until(lambda: llm.billed_unit_count >= 6, 120)
            create_backup(project.stores, file)
            assert process.poll() is None
        finally:
            process.kill()
    restore(target := new_project(), file)
    llm.latency = 0
    tally = target.run(model="m").tally
    assert (tally.reused >= 4, tally.reused + tally.categorized) == (True, 400)


async def test_cached_answers_and_an_open_batch_are_not_requested_again(project, new_project, llm, file):
    url, settings = project.stores.postgres_url, build_settings(batch=True, max_tokens=10**6)
    await categorize_units(url, build_units(6))
    llm.batch_api.is_paused = True
    task = asyncio.create_task(categorize_units(url, build_units(12), settings, run_id="stopped"))
    await wait_until_async(lambda: llm.batch_api.poll_count)
    await asyncio.to_thread(create_backup, project.stores, file)
    task.cancel()
    await asyncio.wait([task])

    await asyncio.to_thread(restore, target := new_project(), file)
    llm.batch_api.is_paused = False
    outcomes = await categorize_units(target.stores.postgres_url, build_units(12), settings)
    assert set(format_states(outcomes)) <= {"a", "c"}
    assert (llm.billed_unit_count, len(llm.batch_api.batches)) == (12, 1)


def test_archive_of_the_first_schemas_goes_through_the_migrations(project, new_project, file):
    save_override(project, "PAY-1", "risk.security")
    create_backup(project.stores, file)

    def downgrade(manifest, members):
        manifest |= {"clickhouse_version": 1, "postgres_version": 1}
        manifest["clickhouse_tables"]["answers"] = """(
            input_hash String, model_version String, is_llm Bool, taxonomy String, mix Map(String, Float64),
            themes Map(String, Float64), quotes Array(String), run_id String, computed_at DateTime64(3, 'UTC')
        ) ENGINE = ReplacingMergeTree(computed_at) ORDER BY (input_hash, model_version)"""
        answer = {"input_hash": "h", "is_llm": True, "quotes": ["a"], "computed_at": "1970-01-01T00:00:07Z"}
        members["clickhouse/answers.jsonl"] = json.dumps(answer)
        members["clickhouse/state.jsonl"] = json.dumps({"key": "schema", "value": "1 views"})
        members["clickhouse/choices.jsonl"] = ""
        manifest["postgres_tables"] = {"materialize.choices": manifest["postgres_tables"]["materialize.choices"]}

    rewrite_archive(file, downgrade)
    save_override(target := new_project(), "PAY-2", "quality.bugfix")
    restore(target, file)
    assert target.fetch_rows("SELECT input_hash, quote_checksums = [CRC32('a')], sequence FROM answers FINAL") == [
        ("h", 1, 7000)
    ]
    assert read_overrides(target) == {"PAY-1": {"risk.security": 1.0}, "PAY-2": {"quality.bugfix": 1.0}}


def test_added_tables_are_restored_once_without_further_code(project, file, monkeypatch):
    monkeypatch.setitem(TABLES, "notes", "(note String, due Nullable(Date)) ENGINE = MergeTree ORDER BY tuple()")
    warehouse = project.stores.warehouse
    warehouse.execute("INSERT INTO notes (note) VALUES ('lost'), ('kept')")
    with project.stores.connect() as connection:
        connection.execute("CREATE TABLE materialize.notes (note text PRIMARY KEY)")
        connection.execute("INSERT INTO materialize.notes VALUES ('lost'), ('kept')")
        create_backup(project.stores, file)
        warehouse.execute("ALTER TABLE notes UPDATE note = 'new' WHERE note = 'lost'")
        connection.execute("UPDATE materialize.notes SET note = 'new' WHERE note = 'lost'")
        restore(project, file)
        postgres_rows = connection.execute("SELECT note FROM materialize.notes ORDER BY 1").fetchall()
    assert postgres_rows == project.fetch_rows("SELECT note FROM notes ORDER BY 1") == [("kept",), ("lost",), ("new",)]


def test_every_postgres_table_has_a_key_that_means_the_same_in_any_database(project):
    with project.stores.connect() as connection:
        for table in postgres_backup.list_tables(connection):
            cursor = connection.execute(t"""
                SELECT pg_get_serial_sequence({table}, attname) FROM pg_constraint
                JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY(conkey)
                WHERE conrelid = {table}::regclass AND contype = 'p'""")
            assert set(cursor) == {(None,)}, table


def test_damaged_or_newer_archive_is_refused_before_anything_is_created(project, file, tmp_path, monkeypatch):
    project.configure(RULE)
    save_override(project, "PAY-1", "risk.security")
    create_backup(project.stores, file)
    content = file.read_bytes()
    (directory := tmp_path / "target").mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.delenv("MATERIALIZE_HOME")

    def assert_refused(expected_message):
        with pytest.raises(InputError, match=expected_message):
            cli(["restore", str(file)], standalone_mode=False)
        assert list(directory.iterdir()) == []

    offset = content.index(b"clickhouse/choices.jsonl") + 70
    for damaged_content in b"", content[:-30], content[:offset] + b"\xff\xfe\xfd" + content[offset + 3 :]:
        file.write_bytes(damaged_content)
        assert_refused("is damaged")
    for key in "format_version", "clickhouse_version", "postgres_version", "cache_version":
        file.write_bytes(content)
        rewrite_archive(file, lambda manifest, _, key=key: manifest.update({key: manifest[key] + 1}))
        assert_refused("from a later release")
    file.write_bytes(content)
    rewrite_archive(file, lambda _, members: members.pop("clickhouse/answers.jsonl"))
    assert_refused("is damaged")


def test_backup_of_empty_stores_leaves_the_previous_file(project, file):
    file.write_text("previous")
    with pytest.raises(InputError, match="are empty"):
        create_backup(project.stores, file)
    assert [path.read_text() for path in file.parent.iterdir()] == ["previous"]
