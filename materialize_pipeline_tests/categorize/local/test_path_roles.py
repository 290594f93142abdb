"""Classification of file paths."""

import pytest

from materialize_pipeline.categorize.local.path_roles import classify_paths


@pytest.mark.parametrize(
    ("paths", "expected_roles"),
    [
        ("src/test/java/Cart.java, core/CartTest.java, cart_test.go, ui/cart.spec.ts", {"test"}),
        ("src/contest.py, src/Latest.java, src/history.py, src/com/example/Cart.java", {"source"}),
        ("docs/testing.rst, tests/README.md", {"docs"}),
        ("CHANGELOG.md, pom.xml, .github/workflows/test.yml, yarn.lock", {"build", "ci", "lock"}),
    ],
)
def test_paths_are_classified_by_role(paths, expected_roles):
    assert classify_paths(paths.split(", ")) == expected_roles
