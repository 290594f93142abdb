import csv
import io
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from materialize_pipeline.sources.files import jira_csv
from materialize_pipeline_tests.support.file_samples import (
    JIRA_CSV,
    make_csv_with_dates,
)
from materialize_pipeline_tests.support.source_sync import get_sync_error, sync_file


def rewrite_csv(**dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(csv.reader(io.StringIO(JIRA_CSV)))
    return file.getvalue()


def test_export_is_read():
    story, subtask = sync_file(JIRA_CSV).items.values()
    assert (story.title, story.body, story.labels) == ('Pay, "later"', "One\nTwo", ("web", "café"))
    assert (story.type, story.parent, story.done) == ("Story", "PAY-90", True)
    assert story.closed_at == datetime(2025, 12, 6, 0, 34, tzinfo=UTC)
    assert (subtask.labels, subtask.parent, subtask.done, subtask.closed_at) == ((), "PAY-1", False, None)


CSV_VARIANTS = {
    "semicolons": rewrite_csv(delimiter=";"),
    "all quoted": rewrite_csv(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "unicode text": rewrite_csv(delimiter="\t").encode("utf-16"),
    "windows-1252": JIRA_CSV.encode("cp1252"),
    "windows line ends": JIRA_CSV.replace("\n", "\r\n"),
    "separator line": "sep=;\n" + rewrite_csv(delimiter=";"),
    "title and blank rows": "Our issues,,\n,,\n" + JIRA_CSV + ",,,,\n\n",
    "unmapped column with extra rows": JIRA_CSV.replace("Link)\n", "Link),Mine\n") + "," * 13 + "0\n",
    "upper-case headers": JIRA_CSV.replace("Issue key", " ISSUE KEY "),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_resaved_export_yields_the_same_items(variant):
    assert sync_file(CSV_VARIANTS[variant]).items == sync_file(JIRA_CSV).items


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("title", ["é", "Größe", "¿Año? ½ €", "“ÉTÉ” – ™", "Fix charset=latin-1 é"])
@pytest.mark.parametrize("header", ["Summary,Issue key", '"Summary","Issue key"', "Résumé,Clé", "# Issues\nTitle,Key"])
def test_short_export_is_decoded_correctly(header, title, encoding):
    store = sync_file(f"{header}\n{title},PAY-1\n".encode(encoding))
    assert store.titles == {"PAY-1": title}
    assert any("windows-1252" in note for note in store.notes) == (encoding == "cp1252")


def test_too_many_rows_are_rejected(monkeypatch):
    monkeypatch.setattr(jira_csv, "MAX_ROWS", 1)
    assert "more than 1 issues" in get_sync_error(JIRA_CSV)


def test_concatenated_exports_may_have_different_columns():
    assert sync_file(JIRA_CSV + "\ufeffIssue key,Summary\nPAY-3,Third\n").titles["PAY-3"] == "Third"


@pytest.mark.parametrize(
    "content",
    [
        "Résumé,Clé de ticket,État,Création\nTitre,PAY-1,Terminé(e),05/déc./25 2:05 PM",
        "Zusammenfassung,Vorgangsschlüssel,Status,Erstellt\nTitel,PAY-1,Fertig,05/Dez/25 14:05",
        "Resumen,Clave de incidencia,Estado,Creada\nTítulo,PAY-1,Cerrado,05/dic/25 2:05 p. m.",
        "Resumo,Chave da item,Status,Criado\nTítulo,PAY-1,Concluído,05/dez/25 2:05 PM",
        "Тема,Ключ проблемы,Статус,Создано\nТема,PAY-1,Готово,05/дек/25 2:05 PM",
        "要約,課題キー,ステータス,作成日\n件名,PAY-1,完了,25/12/05 14:05",
        "概要,问题关键字,状态,创建日期\n标题,PAY-1,完成,05/十二月/25 2:05 下午",
    ],
)
def test_translated_export_is_read(content):
    (item,) = sync_file(content).items.values()
    assert (item.done, item.created_at) == (True, datetime(2025, 12, 5, 14, 5, tzinfo=UTC))


def test_missing_column_is_reported_and_can_be_mapped():
    content = "Avain,Summary,Otsikko\nPAY-1,Wrong,Right\n"
    assert "lacks the column Issue key." in get_sync_error(content)
    assert sync_file(content, columns={"Avain": "key", "otsikko": "title"}).titles == {"PAY-1": "Right"}
    assert "no field 'kee'" in get_sync_error(content, columns={"Avain": "kee"})


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (make_csv_with_dates("2026-01-01", "29:10.8"), "line 3: in column 'Created', '29:10.8' is not a date"),
        (make_csv_with_dates("30/Feb/26"), "line 2: '30/Feb/26' is not a date"),
        (make_csv_with_dates("1/jui/26"), "is not a date"),
        (JIRA_CSV + "Total,,3\n", "line 5: in column 'Issue key', '' is not an issue key"),
        (JIRA_CSV + '"Cut off,PAY-3', "line 5: a quoted cell"),
        (JIRA_CSV + "Cut off,PAY-3,103,Sto", "line 5: the file ends in the middle"),
        ("Issue key,Summary\nPAY-1,One, two\n", "line 2: the row has 3 cells, but the header has 2"),
        (b"PK\x03\x04\x14\x00\x81\x8d", "save it as CSV"),
    ],
)
def test_malformed_export_is_rejected_with_its_line(content, expected_message):
    assert expected_message in get_sync_error(content)


@given(title=st.text('a ,;\t"\n\x00\x1bé\u2028日😀'), delimiter=st.sampled_from(",;\t"))
def test_any_title_round_trips(tmp_path_factory, title, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([["Summary", "Issue key"], [f"a{title}", "PAY-1"]])
    assert sync_file(file.getvalue(), tmp_path_factory.getbasetemp() / "any.csv").titles == {"PAY-1": f"a{title}"}
