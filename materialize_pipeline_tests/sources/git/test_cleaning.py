"""Content that no person wrote, or that was only moved or restored, counts no lines."""

import json
import random
from datetime import timedelta

import pytest

from materialize_pipeline.graph.paths import count_written_lines
from materialize_pipeline.sources.git import log
from materialize_pipeline.sources.git.cleaning.headers import has_generated_header
from materialize_pipeline.sources.git.field_reader import FieldReader
from materialize_pipeline_tests.support.git_store import GitStore, read_items
from materialize_pipeline_tests.support.repository import START, Repository


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "shop")


def make_lines(name, count):
    return "".join(f"{name}_{index} = 'text'\n" for index in range(count))


def get_sizes(items):
    return {item.title: count_written_lines(item.files or (), ()) for item in items.values()}


def read_sizes(repo):
    return get_sizes(read_items(repo.path))


@pytest.mark.parametrize("max_patch_bytes", [log.MAX_PATCH_BYTES, 1], ids=["loaded", "oversized"])
def test_whitespace_changes_count_nothing_and_keep_the_raw_counts(repo, monkeypatch, max_patch_bytes):
    monkeypatch.setattr(log, "MAX_PATCH_BYTES", max_patch_bytes)
    text = make_lines("a", 23)
    repo.commit("Start", {"a.py": make_lines("a", 20)})
    sha = repo.commit("CRLF", {"a.py": text.replace("\n", "\r\n")})
    repo.commit("Indent", {"a.py": text.replace("a_", "\ta_").replace(" = ", "=")})
    items = read_items(repo.path)
    assert get_sizes(items) == {"Start": (20, 0), "CRLF": (3, 0), "Indent": (0, 0)}
    assert [(file.added, file.deleted) for file in items[f"shop@{sha}"].files] == [(23, 20)]


def test_line_breaks_and_blank_lines_count_nothing(repo):
    repo.commit("Start", {"a.c": "int f() {\n  return g(1, 2);\n}\n"})
    repo.commit("Wrap", {"a.c": "int f()\n{\n  return g(1,\n    2);\n}\n"})
    repo.commit("Space", {"a.c": "int f()\n{\n\n  return g(1,\n    2);\n}\n\n"})
    assert read_sizes(repo) == {"Start": (3, 0), "Wrap": (0, 0), "Space": (0, 0)}


def test_moved_and_copied_content_counts_once(repo):
    first, second, third = (make_lines(name, 20) for name in "abc")
    repo.commit("Start", {"all.py": first + second + third})
    repo.commit("Reorder", {"all.py": third + first + second})
    repo.commit("Split", {"all.py": third, "a.py": first, "b.py": second + "new = 1"})
    repo.commit("Copy", {"v2/a.py": first}, date=START + timedelta(days=900))
    repo.commit("Twins", dict.fromkeys(["x/d.py", "y/d.py"], make_lines("d", 9)))
    repo.commit("Delete", {"all.py": None})
    repo.commit("Return", {"elsewhere.py": third})
    assert read_sizes(repo) == {
        "Start": (60, 0),
        "Reorder": (0, 0),
        "Split": (1, 0),
        "Copy": (0, 0),
        "Twins": (9, 0),
        "Delete": (0, 20),
        "Return": (0, 0),
    }


def test_few_equal_lines_in_different_files_are_no_move(repo):
    repo.commit("Start", {"a.c": "a\n}\n", "c.c": "c\nd\n"})
    repo.commit("Replace", {"a.c": None, "b.c": "long_name\n}\n", "c.c": " c\ne\n"})
    assert read_sizes(repo)["Replace"] == (3, 3)


def test_file_restored_without_a_revert_message_counts_nothing(repo):
    repo.commit("Start", {"a.py": make_lines("a", 20)}, date=START - timedelta(days=900))
    repo.commit("Rewrite", {"a.py": make_lines("b", 30)})
    repo.commit("Go back", {"a.py": make_lines("a", 20)})
    assert read_sizes(repo) == {"Start": (20, 0), "Rewrite": (30, 20), "Go back": (0, 0)}


def test_revert_and_reapplication_count_only_their_own_edits(repo):
    base, feature, later = make_lines("a", 20), make_lines("b", 30), make_lines("c", 4)
    repo.commit("Start", {"a.py": base})
    sha = repo.commit("Feature", {"a.py": base + feature, "new.py": make_lines("d", 10)})
    repo.commit("Later", {"a.py": later + base + feature})
    sha = repo.commit(f"Undo\n\nThis reverts commit {sha}.", {"a.py": later + base, "new.py": None})
    repo.commit(f"Redo\n\nThis reverts commit {sha}.", {"a.py": later + base + feature + "fix = 1\n"})
    repo.commit('Revert "Redo" (#7)\n\nReverts acme/shop#6', {"a.py": later + base + "\n"})
    sizes = read_sizes(repo)
    assert [sizes[title] for title in ("Feature", "Undo", "Redo")] == [(40, 0), (0, 0), (1, 0)]
    assert sizes['Revert "Redo" (#7)'] == (0, 0)


def test_commit_listed_in_blame_ignore_revs_counts_nothing_even_if_it_was_synced_before(repo):
    store = GitStore()
    repo.commit("Start", {"a.py": make_lines("a", 20)})
    sha = repo.commit("Quotes", {"a.py": make_lines("a", 20).replace("'", '"')})
    assert get_sizes(store.sync(repo.path))["Quotes"] == (20, 20)
    repo.commit("Ignore", {".git-blame-ignore-revs": f"# Quotes\r\n{sha} # black\r\n"})
    assert get_sizes(store.sync(repo.path)) == {"Start": (20, 0), "Quotes": (0, 0), "Ignore": (2, 0)}


def test_notebook_counts_only_its_source_lines(repo):
    def make_notebook(source, run):
        outputs = [{"output_type": "stream", "text": [f"{run} {index}\n" for index in range(50)]}]
        return json.dumps({"cells": [{"execution_count": run, "outputs": outputs, "source": source}]}, indent=1)

    repo.commit("Start", {"a.ipynb": make_notebook(["a\n", "b"], 1)})
    repo.commit("Run", {"a.ipynb": make_notebook(["a\n", "b"], 2)})
    repo.commit("Edit", {"a.ipynb": make_notebook("a\nb\nc", 3)})
    repo.commit("Break", {"a.ipynb": "<<<<<<<\n" + make_notebook("a", 4)})
    assert read_sizes(repo) == {"Start": (2, 0), "Run": (0, 0), "Edit": (1, 0), "Break": (0, 0)}


def test_file_counts_nothing_while_its_header_says_that_it_is_generated(repo):
    header, store = "// Code generated by shopgen. DO NOT EDIT.\n", GitStore()
    repo.commit("Start", {"q.go": header + make_lines("a", 50), "q.sql": make_lines("b", 3)})
    store.sync(repo.path)
    repo.commit("Grow", {"q.go": header + make_lines("a", 70)})
    repo.commit("Adopt", {"q.go": make_lines("a", 72)})
    repo.commit("Generate", {"q.go": header + make_lines("c", 50)})
    repo.commit("Delete", {"q.go": None})
    expected = {"Start": (3, 0), "Grow": (0, 0), "Adopt": (2, 1), "Generate": (0, 0), "Delete": (0, 0)}
    assert get_sizes(store.sync(repo.path)) == read_sizes(repo) == expected


@pytest.mark.parametrize(
    "header",
    [
        "/**\n * Copyright Acme\n *\n * @generated SignedSource<<abc>>\n */",
        "\ufeff//------\n// <auto-generated>",
        "# -*- coding: utf-8 -*-\n# Generated by the protocol buffer compiler.  DO NOT EDIT!",
        "# Generated by Django 5.1 on 2026-03-01",
        "#\n# This file is autogenerated by pip-compile with Python 3.12",
        "/* automatically generated by rust-bindgen 0.69.4 */",
        "/**\n * Autogenerated by Thrift Compiler (0.9.3)",
        '<?xml version="1.0"?>\n<!-- WARNING: this file was automatically generated -->',
        '"""AUTO-GENERATED FILE"""',
        "// GENERATED CODE - DO NOT MODIFY BY HAND",
        "-- Do not edit: generated from schema.yaml",
        "/**\n * NOTE: This class is auto generated by OpenAPI Generator (https://openapi-generator.tech).",
    ],
)
def test_generated_header_conventions_are_recognized(header):
    assert has_generated_header(b"a.txt", f"{header}\ncode\n".encode())


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.java", "// TODO Auto-generated method stub"),
        ("a.java", "// Auto-generated method stub"),
        ("a.py", "# Validates the tokens that are\n# generated by the server."),
        ("a.py", 'HEADER = "# Code generated by x. DO NOT EDIT."'),
        ("a.py", 'HEADER = """\n# Code generated by x. DO NOT EDIT.\n"""'),
        ("a.py", "# Skips the files that are marked `@generated`."),
        ("a.py", "\n" * 50 + "# Code generated by x. DO NOT EDIT."),
        ("a.go.tmpl", "// Code generated by x. DO NOT EDIT."),
        ("build.gradle", "/*\n * This file was generated by the Gradle 'init' task."),
        ("README.md", "# Generated code"),
        ("README.md", "<!-- START doctoc generated TOC, do not edit this section -->"),
    ],
)
def test_mention_of_generation_is_no_header(path, text):
    assert not has_generated_header(path.encode(), f"{text}\ncode\n".encode())


def test_squashed_subtree_counts_nothing(repo):
    trailers = f"git-subtree-dir: libs/money\ngit-subtree-split: {'a' * 40}"
    repo.commit(f"Squashed 'libs/money/' content from commit aaaaaaa\n\n{trailers}", {"m.py": make_lines("a", 50)})
    repo.commit(f"Use it (#2)\n\n{trailers}", {"libs/money/n.py": make_lines("b", 50), "p.py": make_lines("c", 3)})
    assert sorted(read_sizes(repo).values()) == [(0, 0), (3, 0)]


def test_raw_counts_equal_those_of_numstat_for_unusual_content(repo):
    content = "x\n" * 5_000 + "\0\n\0diff --git a b\n++ a\n-- b\n@@ c\nindex 1..2"
    repo.commit("Start", {"a": content, "link": "a\nb\n", "empty": ""})
    repo.commit("Edit", {"a": content.replace("a\n", "b\n") + "\n"})
    (repo.path / "link").unlink()
    (repo.path / "link").symlink_to("b")
    repo.commit("Link", {})
    for item in read_items(repo.path).values():
        numstat = repo.run_git("show", "--format=", "--numstat", item.id.partition("@")[2])
        assert [f"{file.added}\t{file.deleted}\t{file.path}" for file in item.files] == numstat.splitlines()


def test_terminator_that_spans_two_blocks_is_found():
    reader = FieldReader(iter([b"a\n", b"\0b", b"\n", b"c\n", b"\0"]))
    assert [reader.read_field(b"\n\0"), reader.read_field(b"\n\0"), reader.peek_byte()] == [b"a", b"b\nc", b""]


def test_shallow_clone_keeps_the_cleaned_sizes(repo, tmp_path):
    for title, name in (("Start", "a"), ("Rewrite", "b"), ("Go back", "a")):
        repo.commit(title, {"a.py": make_lines(name, 20)})
    store = GitStore()
    expected_items = store.sync(repo.clone(tmp_path / "clone").path).copy()
    assert store.sync(repo.clone(tmp_path / "clone", "--depth=2").path) == expected_items


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
def test_sizes_do_not_depend_on_the_order_of_syncs(repo, seed):
    rng, store = random.Random(seed), GitStore()
    contents = [make_lines(name, 8) for name in "abc"] + ["# @generated\n" + make_lines("d", 8), "x\n"]
    repo.commit("Start")
    for step in range(14):
        date = START + timedelta(days=40 * step + rng.randint(-100, 100))
        if is_merge := rng.random() < 0.3:
            repo.run_git("switch", "--quiet", "-C", "topic", rng.choice(repo.run_git("rev-list", "HEAD").split()))
        repo.commit(f"Step {step}", {f"{rng.choice('wxy')}.py": rng.choice(contents)}, date=date)
        if is_merge:
            repo.run_git("switch", "--quiet", "main")
            repo.run_git("merge", "--quiet", "--no-ff", "--strategy-option=theirs", "topic", date=date)
        if rng.random() < 0.6:
            store.sync(repo.path)
    assert store.sync(repo.path) == read_items(repo.path)
