import shutil

import pytest

from materialize_pipeline.errors import InputError
from materialize_pipeline.pipeline import Pipeline
from materialize_pipeline.progress import Progress
from materialize_pipeline_tests.support.records import make_fixes, make_issue
from materialize_pipeline_tests.support.repository import Repository


class MessageRecorder(Progress, list):
    show_message = list.append


def test_reading_a_file_with_repeated_ids_again_undoes_no_correction(project):
    records = [
        make_issue("PAY-1", "Draft"),
        make_issue("PAY-1", "Final"),
        make_issue("PAY-2", "Draft"),
        make_issue("PAY-2", "Final"),
    ]
    corrections = project.write({"kind": "delete", "id": "PAY-1"}, make_issue("PAY-2", "Corrected"), name="b.jsonl")
    Pipeline().sync([project.write(*records), corrections])
    messages = MessageRecorder(["start"])
    Pipeline(progress=messages).sync(project.write(*records, make_issue("PAY-3", "New")))
    assert project.fetch_rows("SELECT item_id, title FROM work_items ORDER BY 1") == [
        ("PAY-2", "Corrected"),
        ("PAY-3", "New"),
    ]
    assert ": 1 new or changed" in messages[-1]


def test_renamed_repository_is_counted_once_and_a_removed_one_is_reported(project):
    Repository(project.directory / "app").commit("feat: add checkout", {"a.py": "1\n2\n"})
    project.run("app")
    (project.directory / "app").rename(project.directory / "jira")
    project.run("jira")
    assert project.fetch_rows("SELECT repo, effort_lines FROM work_unit_effort") == [("jira", 2)]
    shutil.rmtree(project.directory / "jira")
    messages = MessageRecorder(["start"])
    assert Pipeline(progress=messages).run().tally.units == 1
    assert any("no longer exists" in message for message in messages)


def test_broken_registered_source_is_reported_after_the_others_are_categorized(project):
    project.run(project.write(*make_fixes(1), name="a.jsonl"), project.write(*make_fixes(1, start=5), name="b.jsonl"))
    project.write(*make_fixes(2), name="a.jsonl")
    (project.directory / "b.jsonl").write_text('{"kind": "com')
    with pytest.raises(InputError, match=r"b\.jsonl"):
        project.run()
    assert project.count_statuses() == {"ok": 3}


def test_source_is_removed_by_the_name_that_it_was_synced_under(project):
    target = project.write(*make_fixes(1), name="~$january.jsonl")
    (project.directory / "latest.jsonl").symlink_to(target)
    (project.directory / "sub").mkdir()
    Pipeline().sync(["latest.jsonl", "~$january.jsonl", "sub/../~$january.jsonl"])
    Pipeline().remove_source("latest.jsonl")
    assert project.fetch_rows("SELECT source FROM work_sources") == [(target,)]


@pytest.mark.parametrize("name", ["", "caf\udce9.jsonl", "x" * 5000])
def test_invalid_source_name_is_an_input_error(name):
    with pytest.raises(InputError):
        Pipeline().sync([name])


def test_correcting_a_files_repository_moves_its_items(project):
    (project.directory / "issues.json").write_text('[{"number": 7, "title": "Cart empties"}]')
    for repo in "acme/shop", "Acme/Cart":
        Pipeline().sync(["issues.json"], file_repo=repo)
    assert project.fetch_rows("SELECT item_id FROM work_items") == [("acme/cart#7",)]


def test_mapped_column_replaces_jiras_own_only_in_a_file_that_has_it(project):
    project.configure('[files.columns]\nOtsikko = "title"')
    (project.directory / "plain.csv").write_text("Issue key,Summary\nPAY-1,Own\n")
    (project.directory / "mapped.csv").write_text("Issue key,Summary,Otsikko\nPAY-2,Own,Mapped\n")
    Pipeline().sync(["plain.csv", "mapped.csv"])
    assert project.fetch_rows("SELECT title FROM work_items ORDER BY item_id") == [("Own",), ("Mapped",)]
