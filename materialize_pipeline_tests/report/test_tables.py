from materialize_pipeline.report.tables import render_table


def test_columns_are_aligned_by_display_width():
    table = render_table(["Step", "Count"], [["答え", "1,200"], ["fetch", "3"], ["", ""]], right_aligned=[1])
    assert table.split("\n") == ["Step   Count", "答え   1,200", "fetch      3", ""]


def test_cells_are_not_parsed_wrapped_or_truncated(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    long_cell = " ".join(["word"] * 100)
    table = render_table(None, [["[bold]a[/bold] :smile:", long_cell, "two\nlines\x1b[2J"]])
    assert table == f"[bold]a[/bold] :smile:  {long_cell}  two lines[2J"


def test_table_without_rows_has_only_its_headers():
    assert render_table(["Step", "Count"], []) == "Step  Count"
    assert render_table(None, []) == ""
