import pytest

from materialize_pipeline.cli.output import open_output
from materialize_pipeline.errors import InputError


def test_failed_write_keeps_the_previous_file_and_leaves_no_temporary_file(tmp_path):
    (tmp_path / "old.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), open_output("old.csv") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.csv": "old"}
    for name in ("missing/new.csv", ".", "old.csv/new.csv"):
        with pytest.raises(InputError, match="Cannot write"), open_output(name):
            pass
