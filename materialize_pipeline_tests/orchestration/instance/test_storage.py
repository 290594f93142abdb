from materialize_pipeline_tests.support.polling import wait_until

FROM_OTHER_SESSIONS = """FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""


def test_instance_replaces_terminated_connections_and_closes_all_on_exit(project):
    with project.stores.connect() as connection:
        with project.open_instance() as instance:
            for _ in range(2):
                connection.execute(f"SELECT pg_terminate_backend(pid, 5000) {FROM_OTHER_SESSIONS}")
                assert not (instance.get_runs() or instance.all_asset_keys() or instance.all_instigator_state())
        wait_until(lambda: connection.execute(f"SELECT count(*) {FROM_OTHER_SESSIONS}").fetchone() == (0,), timeout=20)
