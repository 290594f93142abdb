import json
import shutil
import subprocess
import zipfile

import psycopg
import pytest

from materialize_pipeline.embedded.clickhouse import release_engine
from materialize_pipeline.embedded.postgres import run_private_postgres
from materialize_pipeline.warehouse.client import Warehouse
from materialize_pipeline.warehouse.schema import migrate_schema
from materialize_pipeline.warehouse.state import Registration
from materialize_pipeline_tests.support.polling import wait_until
from materialize_pipeline_tests.support.project import Project
from materialize_pipeline_tests.support.records import make_fixes
from materialize_pipeline_tests.support.release import install_release


def copy_through_zip(source, target):
    """Keep no symbolic link, mode or empty directory."""
    with zipfile.ZipFile(target.with_suffix(".zip"), "w") as archive:
        for path in source.rglob("*"):
            if path.is_file():
                archive.write(path, path.relative_to(source))
        archive.extractall(target)


def copy_link_targets(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns(".s.PGSQL.5432"))
    for directory, _, _ in target.walk(top_down=False):
        directory.chmod(0o755)
        if not any(directory.iterdir()):
            directory.rmdir()


@pytest.mark.slow
def test_copies_of_postgres_start_beside_the_original(tmp_path_factory):
    directory = tmp_path_factory.mktemp("copies")
    with run_private_postgres(directory / "original") as url:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("CREATE TABLE persisted AS SELECT 7")
            connection.execute("CHECKPOINT")
        for copy in copy_through_zip, copy_link_targets:
            copy(directory / "original", directory / copy.__name__)
            with run_private_postgres(directory / copy.__name__) as copy_url, psycopg.connect(copy_url) as connection:
                assert connection.execute("SELECT * FROM persisted").fetchall() == [(7,)]
                connection.execute("CHECKPOINT")


@pytest.mark.parametrize("copy", [copy_through_zip, copy_link_targets])
def test_copy_of_clickhouse_is_read_and_written(tmp_path, copy):
    warehouse = Warehouse(None, tmp_path / "original")
    migrate_schema(warehouse)
    Registration(7).write(warehouse)
    release_engine()
    copy(tmp_path / "original", tmp_path / "copy")
    shutil.rmtree(tmp_path / "original")

    warehouse = Warehouse(None, tmp_path / "copy")
    assert Registration.read(warehouse).revision == 7
    assert warehouse.fetch_scalar(int, "SELECT count() FROM work_unit_investments") == 0
    with warehouse.create_staging_table("usage") as staging_table:
        warehouse.execute(f"INSERT INTO {staging_table} (run_id) VALUES ('a')")
        warehouse.execute(f"EXCHANGE TABLES usage AND {staging_table}")
    warehouse.execute("INSERT INTO chunks (chunk_id) VALUES ('a')")
    release_engine()
    assert warehouse.fetch_column(str, "SELECT run_id FROM usage UNION ALL SELECT chunk_id FROM chunks") == ["a", "a"]
    release_engine()


@pytest.mark.slow
def test_project_of_0_1_0_works_after_a_move_through_a_zip_file(tmp_path):
    (directory := tmp_path / "shop").mkdir()
    argv = [install_release().python, "-m", "materialize_pipeline", "run", Project(directory).write(*make_fixes(2))]
    subprocess.run(argv, cwd=directory, check=True)
    wait_until(lambda: not any(directory.rglob("postmaster.pid")))
    copy_through_zip(directory, tmp_path / "moved")
    shutil.rmtree(directory)

    project = Project(tmp_path / "moved")
    project.write(*make_fixes(3))
    result = json.loads(project.run_cli("run", "--json").stdout)
    assert (result["reused"], result["categorized"]) == (2, 1)
