"""Prerequisites that a developer's machine may lack, but CI must have."""

import os

import pytest


def require(condition, reason):
    """Skip the test unless `condition` is true. In CI, fail it instead."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
