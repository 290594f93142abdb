import subprocess
import sys

CHECK_IMPORTS = """
import sys
from pathlib import Path
from materialize_pipeline.settings import Settings
from materialize_pipeline.sources import files, github, jira
for source_type, name in (files.FileSource, Path("x")), (github.GitHubSource, "a/b"), (jira.JiraSource, "A"):
    assert not source_type(name, Settings()).is_unchanged("")
assert not {"httpx2", "psycopg", "asyncio", "babel", "charset_normalizer", "csv"} & set(sys.modules)
"""


def test_change_check_imports_no_client_and_no_csv_reader():
    subprocess.run([sys.executable, "-c", CHECK_IMPORTS], check=True)
