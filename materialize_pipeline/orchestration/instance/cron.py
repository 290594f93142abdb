"""Validates cron expressions with Dagster's own parser."""

from dagster._utils.schedules import is_valid_cron_string


def is_valid_cron(text: str) -> bool:
    return is_valid_cron_string(text)
