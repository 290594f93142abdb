import dagster as dg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from materialize_pipeline.orchestration.instance.opening import open_instance
from materialize_pipeline.postgres.connection import connect
from materialize_pipeline.settings import Settings


@dg.asset
def logging_asset(context):
    context.log.info("executed")


def test_instance_uses_its_url_argument_and_never_stores_it(postgres_url, tmp_path, monkeypatch, capfd):
    password = conninfo_to_dict(postgres_url).get("password", "pg-secret-8810")  # The embedded server accepts any.
    settings = Settings(home=str(tmp_path / "home"))
    (tmp_path / "materialize.toml").write_text("loading this fails")
    monkeypatch.setenv("MATERIALIZE_POSTGRES_URL", "connecting to this fails")
    with open_instance(settings, make_conninfo(postgres_url, password=password)) as instance:
        assert dg.materialize([logging_asset], instance=instance).success
        instance_info = instance.info_str()

    with connect(postgres_url) as connection:
        dump_query = "SELECT schema_to_xml('materialize_dagster', true, false, '')::text"
        [(stored_text,)] = connection.execute(dump_query)
    file_texts = [path.read_text(errors="replace") for path in (tmp_path / "home").rglob("*") if path.is_file()]
    assert "executed" in stored_text
    assert [text for text in (stored_text, instance_info, *file_texts, *capfd.readouterr()) if password in text] == []
