import csv
import json
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from materialize_pipeline.errors import InputError
from materialize_pipeline.report import export
from materialize_pipeline.warehouse.views import VIEWS
from materialize_pipeline_tests.support.cli import invoke_cli
from materialize_pipeline_tests.support.records import make_commit, make_issue

FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1"]
PLAIN_TEXTS = ['a "quoted", line\nand another', "naïve 日本語", "1-1", "\\N"]


def read_csv(path, encoding="utf-8"):
    with Path(path).open(newline="", encoding=encoding) as file:
        return list(csv.DictReader(file))


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def test_every_view_exports_completely_in_every_format_and_formulas_are_escaped(project, monkeypatch):
    monkeypatch.setattr(export, "ROW_GROUP_BYTES", 500)
    texts = [*FORMULAS, *PLAIN_TEXTS]
    issues = [make_issue(f"PAY-{index + 1}", "=title", body=text, labels=["=a"]) for index, text in enumerate(texts)]
    project.run(project.write(*issues, make_commit("fix: crash (#7)", lines=3)))
    for view in VIEWS:
        for extension in ("csv", "jsonl", "parquet"):
            invoke_cli("export", view, "-o", f"{view}.{extension}")
        table, columns = pq.read_table(f"{view}.parquet"), [name for name, *_ in project.fetch_rows(f"DESCRIBE {view}")]
        counts = {len(read_csv(f"{view}.csv")), len(read_jsonl(f"{view}.jsonl")), table.num_rows}
        assert counts == {project.fetch_scalar(f"SELECT count() FROM {view}")}
        assert table.column_names == columns == Path(f"{view}.csv").read_text().splitlines()[0].split(",")

    bodies_by_id = dict(project.fetch_rows("SELECT item_id, body FROM work_items WHERE kind = 'issue'"))
    assert {"=1+1", "@SUM(A1)", *PLAIN_TEXTS} <= set(bodies_by_id.values())
    csv_rows_by_id = {row["item_id"]: row for row in read_csv("work_items.csv")}
    for item_id, body in bodies_by_id.items():
        assert csv_rows_by_id[item_id]["body"] == (body if body in PLAIN_TEXTS else f"'{body}")
    assert [csv_rows_by_id["PAY-1"][name] for name in ("title", "labels", "closed_at")] == ["'=title", '["=a"]', ""]
    for rows in (read_jsonl("work_items.jsonl"), pq.read_table("work_items.parquet").to_pylist()):
        assert {row["item_id"]: row["body"] for row in rows if row["kind"] == "issue"} == bodies_by_id
    assert pq.ParquetFile("work_items.parquet").num_row_groups > 1

    mix = project.fetch_scalar("SELECT theme_distribution FROM work_unit_investments")
    unit, effort = (pq.read_table(f"work_unit_{name}.parquet").to_pylist()[0] for name in ("investments", "effort"))
    assert dict(unit["theme_distribution"]) == mix
    assert json.loads(read_csv("work_unit_investments.csv")[0]["theme_distribution"]) == mix
    assert unit["to_ts"] == datetime(2026, 3, 2, 10, tzinfo=UTC)
    assert (effort["day"], effort["is_bot"], effort["effort_lines"]) == (date(2026, 3, 2), False, 3)

    assert invoke_cli("export", "work_unit_effort", "-o", "-", "--bom").stdout_bytes.startswith(
        b"\xef\xbb\xbfwork_unit_id,"
    )


def test_unknown_extension_is_rejected():
    with pytest.raises(InputError, match="--format"):
        invoke_cli("export", "work_items", "-o", "items.xlsx")
