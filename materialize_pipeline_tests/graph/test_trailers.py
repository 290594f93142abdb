import pytest

from materialize_pipeline.graph.trailers import Trailers, parse_trailers

ANN, BO = "Ann Lee <ann@example.org>", "Bo Ash <bo@example.org>"


@pytest.mark.parametrize(
    ("body", "reviewers"),
    [
        (f"Text.\n\nReviewed-by: {ANN}\nreviewed-by: {BO}\nSigned-off-by: Cy <cy@example.org>", [ANN, BO]),
        (f"Reviewers: {ANN}, Bo\n Ash <bo@example.org>\n\nMore text", [ANN, BO]),
        (f"Reviewers: {ANN}, Bo Ash\n<bo@example.org>\nSigned-off-by: Cy <cy@example.org>", [ANN, BO]),
        (f"Reviewers: {ANN},\r\n{BO}\r\n", [ANN, BO]),
        (f"Reviewer: {ANN} and {BO}.", [ANN, BO]),
        (f"Approved-by: Ann Lee\nApproved-by: {BO}\n(cherry picked from commit 1a2b)", ["Ann Lee", BO]),
        ("Reviewed-by: Lee, Ann <ann@example.org>", ["Lee, Ann <ann@example.org>"]),
        ("Reviewers: ann, bo, #payments\n\nReviewed By: bo", ["bo"]),
        ("Reviewers: @ann @bo @acme/payments", ["@ann", "@bo"]),
        ("Reviewers: please look at the cache first", []),
        ("Reviewers: none\nReviewed-by:\nReviewed-by: <name>", []),
        (f"> Reviewed-by: {ANN}\nIt was not Reviewed-by: {BO}", []),
    ],
)
def test_reviewers(body, reviewers):
    assert parse_trailers(body) == Trailers(reviewers=tuple(reviewers))


def test_each_co_author_is_listed_once():
    body = f"* Cart\n\nCo-Authored-By: {ANN}\n\n* Tax\n\nCo-authored-by: {ANN}\nCo-developed-by: {BO}"
    assert parse_trailers(body) == Trailers(co_authors=(ANN, BO))
