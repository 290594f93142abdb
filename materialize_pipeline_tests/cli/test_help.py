import click

from materialize_pipeline.cli import COMMAND_SUMMARIES, cli
from materialize_pipeline_tests.support.cli import invoke_cli


def test_command_summaries_equal_the_commands_docstrings():
    commands = [cli.get_command(click.Context(cli), name) for name in COMMAND_SUMMARIES]
    assert {command.name: command.get_short_help_str(limit=200) for command in commands} == COMMAND_SUMMARIES


def test_help_lists_every_command_with_its_summary():
    help_text = " ".join(invoke_cli("--help").stdout.split())
    assert help_text.endswith(" ".join(f"{name} {summary}" for name, summary in COMMAND_SUMMARIES.items()))
