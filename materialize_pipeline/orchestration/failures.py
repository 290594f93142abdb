"""How a step or a tick fails, in the UI and under Dagster's own commands."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from materialize_pipeline.errors import find_expected_error
from materialize_pipeline.orchestration.instance.errors import translate_storage_errors


class UnitsFailedError(dg.Failure):
    """Some units of a chunk got no answer. Only their partitions show as failed."""


@contextmanager
def simplify_errors() -> Iterator[None]:
    """Re-raise an expected error without its causes and its stack, all of which Dagster would print."""
    try:
        with translate_storage_errors():
            yield
    except Exception as error:
        if expected_error := find_expected_error(error):
            raise copy.copy(expected_error) from None  # A copy has no traceback.
        raise
