"""Runs commands in the test process."""

from click.testing import CliRunner

from materialize_pipeline.cli import cli


def invoke_cli(*arguments, status=0, **options):
    """Run a command and assert its exit status. A `PipelineError` propagates."""
    result = CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result
