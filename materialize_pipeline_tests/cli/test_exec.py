import os


def test_child_gets_the_store_variables_and_signals_and_sets_the_exit_status(project):
    script = 'trap "exit 7" TERM; test -f "$DAGSTER_HOME/dagster.yaml" && echo "$MATERIALIZE_POSTGRES_URL"; '
    with project.start_cli("exec", "sh", "-c", script + "while sleep 0.1; do :; done") as process:
        assert process.stdout.readline().strip() == os.environ["MATERIALIZE_POSTGRES_URL"]
        process.terminate()
        assert process.wait(60) == 7


def test_missing_program_is_an_input_error(project):
    assert "Cannot run './missing': No such file" in project.run_cli("exec", "./missing", status=2).stderr
